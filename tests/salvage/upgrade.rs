//! From formats 1 and 2 to format 3, crashed and failed at every call.

use std::collections::BTreeSet;

use seenlog::internals::{Fault, Manifest, Step, Version};
use seenlog::{Entry, Store};

use crate::crashes::{crashes_during, failing};
use crate::formats::world_with;
use crate::support::World;

const FIXTURES: [&str; 8] = [
    "1/killed",
    "1/killed-in-checkpoint",
    "1/exact",
    "1/expiring",
    "1/killed-bitmap",
    "2/steered",
    "2/expiring",
    "2/bitmap",
];

fn fixtures() -> impl Iterator<Item = World> {
    FIXTURES.into_iter().map(|name| world_with(&format!("format-{name}")))
}

fn format_of(world: &World, store: &str) -> u8 {
    world.disk.files()[&std::path::Path::new(store).join("MANIFEST")][8]
}

/// The count of keys, every entry, and every host that has one.
fn contents(store: &Store) -> BTreeSet<String> {
    let stats = store.stats().unwrap();
    // Where keys expire, the count is only a bound.
    let keys = stats.expire_after.is_none().then_some(stats.keys);
    let mut lines = BTreeSet::from([format!("{keys:?} keys, {} done", stats.done)]);
    if stats.capacity.is_none() {
        let show = |entry: Entry| {
            format!("{entry:?} {:?} {:?} {:?}", entry.payload(), entry.group(), entry.depth())
        };
        lines.extend(
            store.pending().unwrap().chain(store.failed().unwrap()).map(Result::unwrap).map(show),
        );
        let hosts = store.hosts().unwrap().map(Result::unwrap).collect::<Vec<_>>();
        assert_eq!(
            hosts.iter().map(|host| host.pending + host.failed).sum::<u64>(),
            stats.pending + stats.failed
        );
        let busy = hosts.iter().filter(|host| host.pending + host.failed > 0);
        lines.extend(
            busy.map(|host| format!("{}: {} entries", host.name, host.pending + host.failed)),
        );
    }
    lines
}

fn read(world: &World, path: &str) -> BTreeSet<String> {
    assert_eq!(world.verify(path).unwrap().damage, []);
    contents(&world.options(path).read_only(true).open(path).unwrap())
}

/// Makes a change that leaves the store's contents as they were.
fn upgrade(world: &World, path: &str) -> seenlog::Result<Store> {
    let store = world.options(path).open(path)?;
    match store.stats()?.capacity {
        None => store.set_value("upgraded", "yes")?,
        Some(_) => store.compact()?,
    }
    Ok(store)
}

#[test]
fn a_writer_that_changes_nothing_keeps_its_format_even_if_it_is_cut_short() {
    for world in fixtures() {
        let (format, expected) = (format_of(&world, "/store"), read(&world, "/store"));
        let idle = || {
            let store = world.open("/store");
            if store.stats().unwrap().capacity.is_none() {
                assert_eq!(store.drop_matching(|_| false).unwrap(), 0);
                store.push_many(&[]).unwrap();
            }
            for step in [Step::Checkpoint, Step::Compaction] {
                assert!(!store.step(step).unwrap());
            }
            store.close().unwrap();
        };
        for world in crashes_during(&world, idle) {
            assert_eq!(
                (format_of(&world, "/store"), read(&world, "/store")),
                (format, expected.clone())
            );
        }
        assert!(
            world.paths("/store", "journal").iter().all(|it| world.disk.files()[it][8] == format)
        );
    }
}

#[test]
fn readers_and_backups_keep_the_format_and_a_change_leaves_it() {
    for world in fixtures() {
        let (files, expected) = (world.files("/store"), read(&world, "/store"));
        world.backup("/store", "/copy").unwrap();
        assert!(world.repair("/store", "/new").unwrap().is_safe());
        assert!(world.files("/store") == files);
        assert_eq!(
            [format_of(&world, "/copy"), format_of(&world, "/new")],
            [format_of(&world, "/store"), 3]
        );
        for path in ["/store", "/copy", "/new"] {
            upgrade(&world, path).unwrap().close().unwrap();
            assert_eq!(
                (format_of(&world, path), read(&world, path)),
                (3, expected.clone()),
                "{path}"
            );
        }
    }
}

#[test]
fn an_upgrade_that_is_cut_short_at_any_call_loses_nothing() {
    for world in fixtures() {
        let (expected, mut formats) = (read(&world, "/store"), BTreeSet::new());
        let format = format_of(&world, "/store");
        for world in crashes_during(&world, || upgrade(&world, "/store").unwrap().close().unwrap())
        {
            formats.insert(format_of(&world, "/store"));
            assert_eq!(read(&world, "/store"), expected);
            assert_eq!(contents(&world.open("/store")), expected);
            assert_eq!(read(&world, "/store"), expected);
        }
        assert_eq!(formats, [format, 3].into());
    }
}

#[test]
fn an_upgrade_that_fails_at_any_call_loses_nothing() {
    for sound in fixtures().take(2) {
        let expected = read(&sound, "/store");
        for call in 0.. {
            let world = sound.fork();
            let open = || upgrade(&world, "/store");
            let Some(opened) = failing(&world, call, Fault::NoSpace, open) else { break };
            assert!(opened.iter().all(|store| contents(store) == expected), "call {call}");
            drop(opened);
            assert_eq!(contents(&world.open("/store")), expected, "call {call}");
        }
    }
}

#[test]
fn spellings_that_were_hosts_of_their_own_share_one_limit_afterwards() {
    let world = world_with("format-1/killed");
    upgrade(&world, "/store").unwrap().close().unwrap();
    let store = world.options("/store").per_host(1).open("/store").unwrap();
    let leases = store.lease_many(usize::MAX).unwrap();
    let groups = BTreeSet::from_iter(leases.iter().map(|lease| lease.group()));
    assert!(leases.len() > 1 && groups.len() == leases.len(), "{leases:?}");
}

#[test]
fn the_writer_that_upgrades_format_1_saves_the_counts_of_hosts_as_it_closes() {
    let (world, path) = (world_with("format-1/killed"), "/store/MANIFEST".as_ref());
    upgrade(&world, "/store").unwrap().close().unwrap();
    assert!(Manifest::decode(&world.disk.files()[path], path).unwrap().are_hosts_counted);
}

#[test]
fn a_damaged_store_is_not_upgraded() {
    let world = world_with("format-1/exact");
    world.edit(&world.paths("/store", "run")[0], |bytes| bytes[0] ^= 1);
    let files = world.files("/store");
    assert!(matches!(world.options("/store").open("/store"), Err(seenlog::Error::Damaged { .. })));
    assert!(world.files("/store") == files);
}

#[test]
fn a_value_outlasts_the_first_checkpoint_of_a_store_that_never_had_an_entry() {
    let world = World::new();
    drop(world.open("/store"));
    world.edit("/store/MANIFEST".as_ref(), |bytes| {
        let manifest = Manifest::decode(bytes, "MANIFEST".as_ref()).unwrap();
        *bytes = Manifest { version: Version::V1, ..manifest }.encode();
    });
    world.open("/store").set_value("state", "kept").unwrap();
    world.open("/store").compact().unwrap();
    assert_eq!(world.open("/store").value("state").unwrap().unwrap(), b"kept");
}
