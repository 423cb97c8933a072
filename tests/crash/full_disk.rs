//! Making a store smaller on a disk that it has filled.

use std::io::ErrorKind;
use std::ops::Range;

use seenlog::internals::{PowerCut, Step, Tuning};
use seenlog::{Entry, Error, Push, Store};

use crate::rig::Rig;

const DISK_BYTES: u64 = 1 << 20;

fn urls(numbers: Range<u64>) -> Vec<String> {
    numbers
        .map(|number| format!("https://{}.example/{number}", ["good", "trap"][number as usize % 2]))
        .collect()
}

fn is_trap(entry: &Entry) -> bool {
    entry.url().starts_with(b"https://trap.")
}

/// Pushes until the disk is full, and has something else take what is left. Returns the entries.
fn fill(rig: &Rig, store: &Store) -> u64 {
    for first in (0..).step_by(50) {
        let urls = urls(first..first + 50);
        match store.push_many(&Vec::from_iter(urls.iter().map(Push::new))) {
            Ok(_) => drop(store.step(Step::Checkpoint)),
            Err(Error::Io { source, .. }) if source.kind() == ErrorKind::StorageFull => {
                rig.disk.set_capacity(Some(rig.disk.used_bytes()));
                return first;
            }
            Err(error) => panic!("{error}"),
        }
    }
    unreachable!()
}

fn rig(journal_limit_bytes: u64, reserve_limit_bytes: u64) -> Rig {
    let rig = Rig::new();
    rig.disk.set_capacity(Some(DISK_BYTES));
    Rig { tuning: Tuning { journal_limit_bytes, reserve_limit_bytes, ..Tuning::default() }, ..rig }
}

#[test]
fn drop_and_compact_make_room_with_the_reserve_and_no_crash_meanwhile_loses_a_page() {
    // All in the journal; and in many runs, each of which must make room for the next.
    for rig in [rig(64 << 20, 64 << 20), rig(64 << 10, 192 << 10)] {
        let store = rig.open();
        let entries = fill(&rig, &store);
        store.close().unwrap();
        rig.disk.set_capacity(Some(rig.disk.used_bytes()));
        let kills = rig.kills_during(|| {
            let store = rig.open();
            assert_eq!(store.drop_matching(is_trap).unwrap(), entries / 2);
            store.close().unwrap();
            let store = rig.open();
            store.compact().unwrap();
            store.close().unwrap();
        });
        let more = urls(entries..entries + 200);
        rig.open().push_many(&Vec::from_iter(more.iter().map(Push::new))).unwrap();
        for crashed in
            kills.iter().step_by(7).flat_map(|kill| [kill.clone(), kill.cut(PowerCut::LoseAll)])
        {
            let good =
                crashed.open().pending().unwrap().filter(|entry| !is_trap(entry.as_ref().unwrap()));
            assert_eq!(good.count() as u64, entries / 2);
        }
    }
}

#[test]
fn a_crawl_that_is_restarted_on_a_full_disk_does_not_use_the_reserve_up() {
    let rig = rig(64 << 20, 64 << 20);
    let store = rig.open();
    let entries = fill(&rig, &store);
    drop(store);
    rig.disk.set_capacity(Some(rig.disk.used_bytes()));
    let more = urls(entries..entries + 50);
    for _ in 0..50 {
        rig.open().push_many(&Vec::from_iter(more.iter().map(Push::new))).unwrap_err();
    }
    let store = rig.open();
    assert_eq!(store.drop_matching(is_trap).unwrap(), entries / 2);
    store.compact().unwrap();
}
