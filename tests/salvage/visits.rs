//! The ids of visits through restores, repairs, merges and expiry.

use std::collections::BTreeSet;
use std::time::Duration;

use seenlog::internals::PowerCut;
use seenlog::{Completion, Push, Revisit, Store, VisitId};

use crate::support::World;

const PAGE: &str = "https://a.example/";
const HOUR: Duration = Duration::from_secs(3600);

/// Completes the next page, which comes back in an hour.
fn visit(store: &Store) -> VisitId {
    let lease = store.lease_many(1).unwrap().pop().unwrap();
    let id = lease.visit_id();
    store.complete_with(lease, Completion::new().revisit(Revisit::after(HOUR))).unwrap();
    id
}

/// Finds the page, and visits it for the last time.
fn find(store: &Store) -> VisitId {
    assert!(store.push(PAGE).unwrap());
    let id = visit(store);
    store.drop_matching(|_| true).unwrap();
    id
}

#[test]
fn a_restored_backup_repeats_a_first_visit_and_reuses_no_later_id() {
    let world = World::new();
    let store = world.open("/store");
    world.backup("/store", "/before").unwrap();
    store.push(PAGE).unwrap();
    let first = visit(&store);
    world.backup("/store", "/after").unwrap();
    let later = |store: &Store| {
        world.clock.advance(HOUR);
        visit(store)
    };
    let (second, third) = (later(&store), later(&store));

    let restored = world.open("/before");
    restored.push(PAGE).unwrap();
    assert_eq!(visit(&restored), first);
    let restored_later = world.open("/after");
    assert_eq!(later(&restored_later), second);
    let ids = [first, second, third, later(&restored), later(&restored_later)];
    assert_eq!(BTreeSet::from(ids).len(), ids.len());
}

#[test]
fn a_forget_outlives_a_power_cut_a_backup_a_repair_and_a_merge() {
    for is_compacted in [false, true] {
        let world = World::new();
        let store = world.open("/store");
        let first = find(&store);
        store.forget(PAGE).unwrap();
        if is_compacted {
            store.compact().unwrap();
        }
        let world = world.on(world.disk.after_power_cut(PowerCut::LoseAll));
        assert!(world.verify("/store").unwrap().is_sound());
        world.backup("/store", "/backup").unwrap();
        assert_eq!(world.repair("/store", "/repaired").unwrap().forgotten_entries, 0);
        world.open("/merged").merge_from(&["/store"]).unwrap();
        let ids = ["/store", "/backup", "/repaired", "/merged"].map(|it| find(&world.open(it)));
        assert_ne!(ids[0], first);
        assert_eq!(ids, [ids[0]; 4]);
    }
}

#[test]
fn a_repair_keeps_the_id_of_each_entry() {
    let world = World::new();
    let store = world.open("/store");
    store.push_many(&[Push::new(PAGE), Push::new(PAGE).force(true)]).unwrap();
    let ids = |store: &Store| -> Vec<_> {
        store.pending().unwrap().map(|entry| entry.unwrap().visit_id()).collect()
    };
    let before = ids(&store);
    store.close().unwrap();
    assert_eq!(world.repair("/store", "/repaired").unwrap().forgotten_entries, 0);
    assert_eq!(ids(&world.open("/repaired")), before);
}

#[test]
fn a_push_after_expiry_is_a_new_visit_and_one_after_a_restore_is_not() {
    let world = World::new();
    let store = world.options("/store").expire_after(HOUR).open("/store").unwrap();
    let mut ids = BTreeSet::new();
    for backup in ["/1", "/2", "/3"] {
        store.compact().unwrap();
        world.backup("/store", backup).unwrap();
        let id = find(&store);
        assert_eq!(find(&world.open(backup)), id);
        assert!(ids.insert(id));
        world.clock.advance(HOUR);
    }
}
