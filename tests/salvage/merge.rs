use std::collections::BTreeSet;
use std::thread;

use seenlog::internals::{Disk, open_to_merge};
use seenlog::{Error, Mode, Normalization, Options, Order, Push};

use crate::samples::Sample;
use crate::support::{Contents, DAY, START_MS, World, drain, push, url, urls};

/// What a store with `ours` holds once it has taken `theirs` in.
pub fn union(mut ours: Contents, theirs: &Contents) -> Contents {
    let held = ours.entries();
    ours.seen.extend(&theirs.seen);
    for (ours, theirs) in [(&mut ours.pending, &theirs.pending), (&mut ours.failed, &theirs.failed)]
    {
        ours.extend(theirs.iter().filter(|key| !held.contains(key)));
        ours.sort_unstable();
    }
    ours
}

#[test]
fn a_merge_is_the_union_and_a_second_adds_nothing() {
    for sample in Sample::ALL {
        let world = World::new();
        let mut expected = Contents::default();
        for (path, first) in [("/store", 0), ("/near", 10), ("/far", 70)] {
            world.clock.set_wall_ms(START_MS);
            sample.make(&world, path, first);
            expected = union(expected, &sample.contents(first));
        }
        let others = (world.files("/near"), world.files("/far"));
        let store = world.open("/store");
        let before = store.stats().unwrap();
        let added = store.merge_from(&["/near", "/far"]).unwrap();
        let after = store.stats().unwrap();
        assert_eq!(Contents::of(&store).unwrap(), expected, "{sample:?}");
        assert_eq!(added.pending, after.pending - before.pending);
        assert_eq!(added.failed, after.failed - before.failed);
        let new_keys = (expected.seen.len() - sample.contents(0).seen.len()) as u64;
        let slack = if sample == Sample::Bitmap { 5 } else { 0 };
        assert!(added.keys.abs_diff(new_keys) <= slack, "{sample:?}: {added:?}");
        if sample != Sample::Expiring {
            assert_eq!(after.keys, before.keys + added.keys);
        }

        assert_eq!(store.merge_from(&["/far", "/near", "/store"]).unwrap(), Default::default());
        assert_eq!(store.stats().unwrap(), after);
        store.close().unwrap();
        assert_eq!(world.read_sound("/store"), expected);
        let keys = world.verify("/store").unwrap().keys;
        assert_eq!(keys, sample.contents(0).seen.len() as u64 + added.keys);
        assert!((world.files("/near"), world.files("/far")) == others);
    }
}

#[test]
fn more_than_fits_in_memory_is_merged_and_leaves_no_scratch_file() {
    let mut world = World::full_size();
    world.tuning.compaction_width = 2;
    world.tuning.table_keys = Some(1500);
    for (path, numbers) in [("/store", 0..4000), ("/other", 3000..20_000)] {
        push(&world.open(path), numbers);
    }
    let store = world.open("/store");
    let added = store.merge_from(&["/other"]).unwrap();
    assert_eq!((added.keys, added.pending), (16_000, 16_000));
    assert_eq!(world.verify("/store").unwrap().files, world.files("/store").len() as u64);
    assert_eq!(world.verify("/store").unwrap().keys, 20_000);
    assert!(drain(&store).into_iter().eq(0..20_000));
}

#[test]
fn a_few_keys_merge_into_many() {
    let world = World::full_size();
    let store = world.open("/store");
    store.insert_many(&urls(0..5000)).unwrap();
    store.compact().unwrap();
    store.forget(url(4999)).unwrap();
    world.open("/other").insert_many(&urls(4997..5002)).unwrap();
    assert_eq!(store.merge_from(&["/other"]).unwrap().keys, 3);
    assert_eq!(world.verify("/store").unwrap().keys, 5002);
}

#[test]
fn a_backup_that_went_its_own_way_merges_back() {
    let world = Sample::Exact.world();
    world.backup("/store", "/copy").unwrap();
    push(&world.open("/copy"), 100..150);
    let expected = union(Sample::Exact.contents(0), &world.read("/copy").unwrap());
    let added = world.open("/store").merge_from(&["/copy"]).unwrap();
    assert_eq!((added.keys, added.pending, added.failed), (50, 50, 0));
    assert_eq!(world.read_sound("/store"), expected);
}

#[test]
fn entries_follow_the_stores_own_in_their_order_and_share_its_hosts() {
    for (order, expected) in [(Order::Fifo, [0, 5, 1, 10, 2]), (Order::Lifo, [2, 10, 1, 5, 0])] {
        let world = World::new();
        let store = world.options("/store").order(order).per_host(1).open("/store").unwrap();
        let other = world.open("/other");
        for (store, number) in [(&store, 0), (&other, 5), (&other, 1), (&other, 10), (&other, 2)] {
            assert!(store.push(url(number)).unwrap());
        }
        // The store's schedule is built before the merge, and the other has a lease out.
        drop(store.lease().unwrap());
        let _out = other.lease().unwrap();
        store.merge_from(&["/other"]).unwrap();

        let ids = store.pending().unwrap().map(|entry| entry.unwrap().id());
        assert_eq!(BTreeSet::from_iter(ids).len(), 5);
        // Numbers 0, 5 and 10 are of one host.
        let mut leases = store.lease_many(5).unwrap();
        assert_eq!(leases.len(), 3);
        leases.clear();
        for number in expected {
            let lease = store.lease().unwrap().unwrap();
            assert_eq!(lease.url(), url(number).as_bytes());
            store.complete(lease, &[]).unwrap();
        }
    }
}

#[test]
fn an_entry_keeps_its_key_group_attempts_reason_and_wait() {
    let world = World::new();
    let other = world.open("/other");
    other.push(Push::new("page").key("key").group("group").priority(7).payload("data")).unwrap();
    other.fail(other.lease().unwrap().unwrap(), "status 503").unwrap();
    let store = world.open("/store");
    store.merge_from(&["/other"]).unwrap();
    let [ours, theirs] = [&store, &other].map(|store| {
        let entry = store.pending().unwrap().next().unwrap().unwrap();
        let texts = [entry.url(), &entry.group(), entry.payload()].map(<[u8]>::to_vec);
        let reason = entry.reason().map(str::to_owned);
        (texts, entry.digest(), entry.priority(), entry.attempts(), reason, entry.not_before())
    });
    assert_eq!(ours, theirs);
    assert!(store.lease().unwrap().is_none());
    world.clock.advance(DAY);
    assert!(store.lease().unwrap().is_some());
}

#[test]
fn a_lease_stays_good_across_a_merge_and_a_waiting_worker_wakes() {
    let world = World::new();
    push(&world.open("/other"), 1..2);
    let store = world.open("/store");
    push(&store, 0..1);
    let lease = store.lease().unwrap().unwrap();
    thread::scope(|scope| {
        let worker = scope.spawn(|| store.lease_blocking().unwrap().unwrap().url().to_vec());
        store.merge_from(&["/other"]).unwrap();
        assert_eq!(worker.join().unwrap(), url(1).as_bytes());
    });
    store.complete(lease, &[]).unwrap();
    store.close().unwrap();
    assert_eq!(world.read_sound("/store").pending, [1]);
}

#[test]
fn each_key_keeps_the_later_of_its_times() {
    let world = World::new();
    let [store, other] = ["/store", "/other"].map(|path| Sample::Expiring.open(&world, path));
    for (store, numbers) in [(&other, 0..10), (&store, 10..20), (&other, 15..25), (&store, 20..30)]
    {
        store.insert_many(&urls(numbers)).unwrap();
        world.clock.advance(8 * DAY);
    }
    assert_eq!(store.merge_from(&["/other"]).unwrap().keys, 0);
    for first_seen in [10, 15, 20, 30] {
        assert_eq!(world.read_sound("/store").seen, (first_seen..30).collect());
        world.clock.advance(8 * DAY);
    }
}

#[test]
fn a_key_with_several_times_keeps_its_latest_when_a_small_store_is_merged_in() {
    let world = World::full_size();
    let [store, other] = ["/store", "/other"].map(|path| Sample::Expiring.open(&world, path));
    store.insert_many(&urls(0..2000)).unwrap();
    store.compact().unwrap();
    world.clock.advance(8 * DAY);
    other.insert(url(0)).unwrap();
    world.clock.advance(8 * DAY);
    store.push(Push::new(&url(0)).force(true)).unwrap();
    store.merge_from(&["/other"]).unwrap();
    world.clock.advance(29 * DAY);
    assert!(store.contains(url(0)).unwrap());
}

#[test]
fn stores_that_differ_are_refused_by_name_before_anything_changes() {
    type Settings = fn(Options) -> Options;
    let (plain, bitmap): (Settings, Settings) = (|o| o, |o| o.mode(Mode::Bitmap).capacity(500));
    let cases: [(&str, Settings, Settings); 7] = [
        ("mode", plain, bitmap),
        ("mode", bitmap, plain),
        ("bitmap size", bitmap, |o| o.mode(Mode::Bitmap).capacity(5000)),
        ("key scheme", plain, |o| o.key_scheme("fingerprint")),
        ("normalize", |o| o.normalize(Normalization::new()), plain),
        (
            "normalize",
            |o| o.normalize(Normalization::new()),
            |o| o.normalize(Normalization::new().sort_query(true)),
        ),
        ("expire-after", plain, |o| o.expire_after(DAY)),
    ];
    for (name, ours, theirs) in cases {
        let world = World::new();
        for (path, settings) in [("/store", ours), ("/like", ours), ("/unlike", theirs)] {
            settings(world.options(path)).open(path).unwrap().insert(path).unwrap();
        }
        let (before, others) = (world.disk.files(), ["/like", "/unlike"]);
        for error in [
            world.open("/store").merge_from(&others).unwrap_err(),
            open_to_merge("/new".as_ref(), &others, &world.options("/new")).unwrap_err(),
        ] {
            let Error::Mismatch { path, setting, .. } = error else { panic!("{error}") };
            assert_eq!((path.to_str().unwrap(), setting), ("/unlike", name));
        }
        assert!(world.disk.files() == before && world.disk.list("/new".as_ref()).is_err());
    }
}

#[test]
fn a_new_store_takes_the_settings_of_the_first_other() {
    for sample in Sample::ALL {
        let world = sample.world();
        let store = open_to_merge("/new".as_ref(), &["/store"], &world.options("/new")).unwrap();
        store.merge_from(&["/store"]).unwrap();
        store.close().unwrap();
        assert_eq!(Contents::of(&sample.open(&world, "/new")).unwrap(), sample.contents(0));
    }
}

#[test]
fn damage_in_the_last_other_leaves_the_store_as_it_was() {
    for sample in Sample::ALL {
        let sound = sample.world();
        sample.make(&sound, "/near", 10);
        sample.make(&sound, "/far", 70);
        let before = sound.read("/store").unwrap();
        for damaged in sound.files("/far").into_keys() {
            let world = sound.fork();
            world.edit(&damaged, |bytes| bytes[20] ^= 1);
            let store = world.open("/store");
            let error = store.merge_from(&["/near", "/far"]).unwrap_err();
            assert!(matches!(&error, Error::Damaged { path, .. } if *path == damaged), "{error}");
            assert_eq!(Contents::of(&store).unwrap(), before);
            assert_eq!(world.verify("/store").unwrap().files, world.files("/store").len() as u64);
        }
    }
}
