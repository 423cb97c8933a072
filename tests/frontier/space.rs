//! Entries live on disk, and give their space back.

use std::fs;

use seenlog::{Error, Options, Push};

use crate::support::*;

const ENTRIES: usize = 10_000;
const PAYLOAD: [u8; 500] = [1; 500];
/// What may remain of a drained frontier: its keys, and a little journal. These stores keep no history.
const REMAINS_BYTES: u64 = 20 * ENTRIES as u64 + (100 << 10);

fn filled() -> Rig {
    let rig = Rig::tuned(Options::new().history(false), small());
    for batch in urls(0..ENTRIES).chunks(200) {
        let pushes = batch.iter().map(|url| Push::new(url).payload(&PAYLOAD));
        rig.push_many(&Vec::from_iter(pushes)).unwrap();
        rig.catch_up();
    }
    assert!(rig.bytes_on_disk() > (ENTRIES * PAYLOAD.len()) as u64);
    rig
}

fn complete(rig: &Rig, entries: usize) {
    for _ in 0..entries / 100 {
        rig.complete_all(rig.lease_many(100).unwrap()).unwrap();
        rig.catch_up();
    }
}

#[test]
fn space_returns_as_entries_drain() {
    let rig = filled();
    let full = rig.bytes_on_disk();
    complete(&rig, ENTRIES * 8 / 10);
    assert!(rig.bytes_on_disk() < full / 2, "{} of {full}", rig.bytes_on_disk());
    complete(&rig, ENTRIES * 2 / 10);
    assert!(rig.lease_blocking().unwrap().is_none());
    rig.catch_up();
    assert!(rig.bytes_on_disk() < REMAINS_BYTES, "{}", rig.bytes_on_disk());
}

#[test]
fn stuck_entries_pin_nothing_else() {
    let rig = filled();
    let leased = rig.next();
    complete(&rig, ENTRIES / 2);
    rig.defer(rig.next(), DAY).unwrap();
    rig.park(rig.next(), "stuck").unwrap();
    complete(&rig, ENTRIES / 2);
    assert!(rig.has_none_ready());
    rig.catch_up();
    assert_eq!(rig.counts(), [1, 1, 1]);
    assert!(rig.bytes_on_disk() < REMAINS_BYTES, "{}", rig.bytes_on_disk());
    drop(leased);
    assert_eq!(rig.next().payload(), PAYLOAD);
}

#[test]
fn dropped_entries_return_their_space_by_the_close() {
    let mut rig = filled();
    assert_eq!(rig.drop_matching(|_| true).unwrap(), ENTRIES as u64);
    rig.reopen();
    assert!(rig.bytes_on_disk() < REMAINS_BYTES, "{}", rig.bytes_on_disk());
}

#[test]
fn a_few_huge_entries_return_their_space_while_many_small_ones_stay() {
    const HUGE_BYTES: usize = 1 << 20;
    let (rig, payload) = (Rig::tuned(Options::new(), small()), vec![1; HUGE_BYTES]);
    rig.push_all(&urls(0..1000));
    for url in urls(1000..1010) {
        rig.push(Push::new(&url).priority(1).payload(&payload)).unwrap();
    }
    rig.compact().unwrap();
    assert!(rig.bytes_on_disk() > 10 * HUGE_BYTES as u64);
    rig.complete_all(rig.lease_many(10).unwrap()).unwrap();
    let _first_small = rig.next();
    rig.catch_up();
    assert!(rig.bytes_on_disk() < HUGE_BYTES as u64, "{}", rig.bytes_on_disk());
}

/// Reopens the store with one byte flipped, where `bytes` last occur in a run. Whatever reads its
/// page is told so.
fn spoil(rig: &mut Rig, bytes: &[u8]) {
    rig.reopen_after(|files| {
        let runs = files.iter().filter(|file| file.extension().is_some_and(|kind| kind == "run"));
        let mut found = runs.filter_map(|run| {
            let contents = fs::read(run).unwrap();
            memchr::memmem::rfind(&contents, bytes).map(|offset| (run, contents, offset))
        });
        let (run, mut contents, offset) = found.next().unwrap();
        contents[offset] ^= 1;
        fs::write(run, contents).unwrap();
    });
}

#[test]
fn reopening_and_leasing_read_no_entry_but_the_heads() {
    let mut rig = filled();
    rig.compact().unwrap();
    spoil(&mut rig, urls(ENTRIES / 2..ENTRIES)[0].as_bytes());
    assert_eq!(rig.counts(), [ENTRIES as u64, 0, 0]);
    assert_eq!(urls_of(&rig.lease_many(100).unwrap()), urls(0..100));
    assert!(matches!(rig.lease_many(ENTRIES), Err(Error::Damaged { .. })));
    assert_eq!(rig.counts(), [ENTRIES as u64, 0, 0]);
}

#[test]
fn a_resumed_crawl_reads_no_entry_that_was_done() {
    let mut rig = filled();
    rig.compact().unwrap();
    complete(&rig, 2000);
    spoil(&mut rig, urls(1000..1001)[0].as_bytes());
    assert_eq!(rig.drain(), urls(2000..ENTRIES));
}

#[test]
fn a_run_is_left_unread_until_its_turn_comes() {
    let mut rig = Rig::tuned(Options::new(), small());
    rig.push_all(&urls(0..100));
    rig.compact().unwrap();
    let (later, payload) = ("https://later.example/", vec![1; 200 << 10]);
    rig.push(Push::new(later).payload(&payload)).unwrap();
    rig.insert("a change, at which the full journal is checkpointed").unwrap();
    rig.catch_up();
    // A digest occurs in its row, and then in the index.
    let digest = rig.digests(&[later])[0].to_bytes();
    spoil(&mut rig, &digest);
    assert_eq!(urls_of(&rig.lease_many(100).unwrap()), urls(0..100));
    assert!(matches!(rig.lease_many(101), Err(Error::Damaged { .. })));
}
