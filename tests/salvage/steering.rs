//! Hosts, rules, revisits and values through verify, backup, repair and merge.

use std::time::Duration;

use seenlog::internals::{Checksum, Frame, Record};
use seenlog::{Completion, GroupBy, HostChange, Push, Revisit, Rule, Store};

use crate::support::{DAY, World, id_of, url};

const STEERED: [&str; 14] = [
    "host2.example: 2 pending, 0 done, 0 failed, paused, None None None None",
    "host1.example: 0 pending, 1 done, 1 failed, ready, None None Some(9) Some(\"status 404\")",
    "host3.example: 2 pending, 0 done, 0 failed, resting, None None None None",
    "host4.example: 2 pending, 0 done, 0 failed, ready, None None None None",
    "host0.example: 1 pending, 1 done, 0 failed, resting, Some(1s) Some(2) None None",
    "empty.example: 0 pending, 0 done, 0 failed, ready, None None Some(5) None",
    "*: 7 pending, 2 done, 1 failed, ready, None Some(4) None None",
    "block */4 refused 0",
    "block */10 refused 1",
    "max-depth 7 refused 0",
    "offset = 7",
    "state = new",
    "revisit https://host0.example/0 at depth 3 with etag",
    "revisit https://host4.example/14 at depth 0 with ",
];

/// A store at `/store` with each kind of state both in a catalog and in the journal after it.
fn steered_store(world: &World) -> Store {
    let store = world.options("/store").group_by(GroupBy::Domain).open("/store").unwrap();
    let set = |name: &str, change| drop(store.set_host(name, change).unwrap());
    let lease = || store.lease().unwrap().unwrap();
    let urls = Vec::from_iter((0..10).map(url));
    store.push_many(&Vec::from_iter(urls.iter().map(|url| Push::new(url).depth(3)))).unwrap();
    set("host2.example", HostChange::new().pause());
    set("host0.example", HostChange::new().delay(Duration::from_secs(1)));
    set("*", HostChange::new().per_host(4));
    store.change_rules(&[Rule::Block("*/4".into()), Rule::MaxDepth(7)], &[]).unwrap();
    store.set_value("state", "old").unwrap();
    let revisit = Completion::new().revisit(Revisit::after(DAY)).payload("etag");
    store.complete_with(lease(), revisit.value("offset", "7")).unwrap();
    store.park(lease(), "status 404").unwrap();
    store.throttle(lease(), DAY).unwrap();
    drop(lease());
    store.compact().unwrap();

    set("host0.example", HostChange::new().per_host(2));
    set("host1.example", HostChange::new().quota(9));
    set("empty.example", HostChange::new().quota(5));
    store.change_rules(&[Rule::Block("*/10".into())], &[]).unwrap();
    store.complete(lease(), &[Push::new(&url(10))]).unwrap();
    store.push(Push::new(&url(14)).after(2 * DAY)).unwrap();
    store.set_value("state", "new").unwrap();
    store
}

pub fn killed_world() -> World {
    let world = World::new();
    let _store = steered_store(&world);
    world.fork()
}

fn closed_world() -> World {
    let world = World::new();
    steered_store(&world).close().unwrap();
    world
}

fn steering_of(world: &World, path: &str) -> Vec<String> {
    assert_eq!(world.verify(path).unwrap().damage, []);
    let store = world.options(path).read_only(true).open(path).unwrap();
    assert_eq!(store.stats().unwrap().group_by, GroupBy::Domain);
    let hosts =
        store.hosts().unwrap().map(Result::unwrap).chain([store.host("*").unwrap()]).map(|host| {
            let counts =
                format!("{} pending, {} done, {} failed", host.pending, host.done, host.failed);
            let settings = format!("{:?} {:?} {:?}", host.delay, host.per_host, host.quota);
            format!("{}: {counts}, {}, {settings} {:?}", host.name, host.state, host.last_error)
        });
    let rules =
        store.rules().unwrap().into_iter().map(|(rule, count)| format!("{rule} refused {count}"));
    let values = store
        .values("")
        .map(Result::unwrap)
        .map(|(name, bytes)| format!("{name} = {}", bytes.escape_ascii()));
    let revisits = store.revisits().unwrap().map(Result::unwrap).map(|entry| {
        let (url, payload) = (entry.url().escape_ascii(), entry.payload().escape_ascii());
        format!("revisit {url} at depth {} with {payload}", entry.depth())
    });
    sorted(hosts.chain(rules).chain(values).chain(revisits))
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    std::collections::BTreeSet::from_iter(lines).into_iter().collect()
}

#[track_caller]
pub fn assert_whole(world: &World, path: &str) {
    assert_eq!(steering_of(world, path), sorted(STEERED.into_iter().map(str::to_owned)));
}

#[test]
fn a_backup_and_a_repair_keep_all_of_it() {
    let world = killed_world();
    assert_whole(&world, "/store");
    world.backup("/store", "/copy").unwrap();
    assert_whole(&world, "/copy");
    assert!(world.repair("/store", "/new").unwrap().is_safe());
    assert_whole(&world, "/new");
    world.edit("/store/MANIFEST".as_ref(), Vec::clear);
    assert!(world.repair("/store", "/newer").unwrap().is_safe());
    assert_whole(&world, "/newer");
}

#[test]
fn every_flipped_byte_of_the_catalog_is_caught_and_no_loss_is_called_safe() {
    let sound = closed_world();
    let catalog = &sound.paths("/store", "catalog")[0];
    for offset in 0..sound.files("/store")[catalog].len() {
        let world = sound.fork();
        world.edit(catalog, |bytes| bytes[offset] ^= 0x10);
        assert_eq!(world.verify("/store").unwrap().damage[0].path, *catalog, "{offset}");
        let report = world.repair("/store", "/new").unwrap();
        assert!(report.has_lost_settings && !report.is_safe(), "{offset}: {report:?}");
        // The entry that the lost rule had set aside is not stranded.
        assert_eq!(world.verify("/new").unwrap().damage, []);
        let saved = world.open("/new");
        saved.set_host("host2.example", HostChange::new().resume()).unwrap();
        assert_eq!(saved.stats().unwrap().held, 0);
        assert_eq!((report.pending, report.failed), (9, 1));
    }
}

#[test]
fn every_flipped_byte_of_a_dictionary_is_caught_and_no_loss_is_called_safe() {
    let sound = closed_world();
    let dictionary = &sound.paths("/store", "dictionary")[0];
    for offset in 0..sound.files("/store")[dictionary].len() {
        let world = sound.fork();
        world.edit(dictionary, |bytes| bytes[offset] ^= 0x10);
        assert_eq!(world.verify("/store").unwrap().damage[0].path, *dictionary, "{offset}");
        let report = world.repair("/store", "/new").unwrap();
        assert!(report.has_lost_settings && !report.is_safe(), "{offset}: {report:?}");
        assert_eq!(world.verify("/new").unwrap().damage, []);
        assert_eq!((report.pending, report.failed), (9, 1));
    }
}

#[test]
fn a_repair_that_loses_a_journalled_setting_says_so() {
    let world = closed_world();
    world.edit(&world.paths("/store", "journal")[0], |bytes| {
        let offset = memchr::memmem::find(bytes, b"empty.example").unwrap();
        bytes[offset] ^= 1;
    });
    assert!(world.repair("/store", "/new").unwrap().has_lost_settings);
}

#[test]
fn a_damaged_page_of_hosts_costs_only_its_own() {
    let world = World::full_size();
    let store = world.open("/store");
    let urls = Vec::from_iter((0..1000).map(|host| format!("http://{host}.example/")));
    store.push_many(&Vec::from_iter(urls.iter().map(Push::new))).unwrap();
    store.complete_all(store.lease_many(1000).unwrap()).unwrap();
    store.set_host("999.example", HostChange::new().pause()).unwrap();
    store.set_value("offset", "7").unwrap();
    store.compact().unwrap();
    store.close().unwrap();

    let dictionary = &world.paths("/store", "dictionary")[0];
    let bytes = &world.files("/store")[dictionary];
    let page_of = |text: &[u8]| memchr::memmem::find(bytes, text).unwrap() / 4096;
    let steered_pages = [page_of(b"offset"), page_of(b"999.example")];
    for page in 0..bytes.len() / 4096 {
        let world = world.fork();
        world.edit(dictionary, |bytes| bytes[page * 4096] ^= 1);
        let is_safe = world.repair("/store", "/new").unwrap().is_safe();
        assert_eq!(is_safe, !steered_pages.contains(&page), "page {page}");
        let saved = world.open("/new");
        assert!((850..=1000).contains(&saved.stats().unwrap().done));
        let is_paused = saved.host("999.example").unwrap().state.to_string() == "paused";
        let are_kept = [saved.value("offset").unwrap().is_some(), is_paused];
        assert_eq!(are_kept, steered_pages.map(|own| own != page), "page {page}");
    }
}

#[test]
fn verify_counts_the_entries_of_each_host() {
    let world = closed_world();
    let journal = &world.paths("/store", "journal")[0];
    let number = journal.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    // This record of format 1 does not say whose row it takes out.
    let mut frame = Frame::default();
    frame.push(Record::Retire(9));
    world.edit(journal, |bytes| {
        let checksum = Checksum::for_file(id_of("/store"), number);
        bytes.extend(frame.seal(checksum, bytes.len() as u64, 0));
    });
    let cause = &world.verify("/store").unwrap().damage[0].cause;
    assert_eq!(cause, "the store should hold 2 pending entries of a host, and its files hold 1");
}

#[test]
fn a_merge_adds_what_the_store_lacks_and_adds_it_once() {
    let world = killed_world();
    let open = |path| world.options(path).group_by(GroupBy::Domain).open(path).unwrap();
    let store = open("/all");
    for _ in 0..2 {
        store.merge_from(&["/store"]).unwrap();
        assert_eq!(steering_of(&world, "/all"), sorted(STEERED.into_iter().map(String::from)));
    }
    assert_eq!(store.lease_many(99).unwrap().len(), 1);

    let own = open("/own");
    own.set_value("state", "own").unwrap();
    own.set_host("host1.example", HostChange::new().quota(1)).unwrap();
    own.change_rules(&[Rule::MaxDepth(3)], &[]).unwrap();
    own.merge_from(&["/store"]).unwrap();
    assert_eq!(own.value("state").unwrap().unwrap(), b"own");
    assert_eq!(own.host("host1.example").unwrap().quota, Some(1));
    assert_eq!(own.refusing_rule("http://a/", 4).unwrap(), Some(Rule::MaxDepth(3)));
    assert!(world.open("/by-host").merge_from(&["/store"]).is_err());
}
