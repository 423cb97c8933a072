//! Entries live on disk, and give their space back.

use std::fs;

use seenlog::{Error, Options, Push};

use crate::support::*;

const ENTRIES: usize = 10_000;
const PAYLOAD: [u8; 500] = [1; 500];
/// What may remain of a drained frontier: its keys, and a little journal.
const REMAINS_BYTES: u64 = 20 * ENTRIES as u64 + (100 << 10);

fn filled() -> Rig {
    let rig = Rig::tuned(Options::new(), small());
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
        rig.complete_many(rig.lease_many(100).unwrap(), &[]).unwrap();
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
fn reopening_and_leasing_read_no_entry_but_the_heads() {
    let mut rig = filled();
    rig.compact().unwrap();
    // Whatever reads the spoiled entry is told so.
    rig.reopen_after(|files| {
        let run = files.iter().find(|file| file.extension().is_some_and(|kind| kind == "run"));
        let mut bytes = fs::read(run.unwrap()).unwrap();
        let url = &urls(ENTRIES / 2..ENTRIES)[0];
        let middle = memchr::memmem::find(&bytes, url.as_bytes()).unwrap();
        bytes[middle] ^= 1;
        fs::write(run.unwrap(), bytes).unwrap();
    });
    assert_eq!(rig.counts(), [ENTRIES as u64, 0, 0]);
    assert_eq!(urls_of(&rig.lease_many(100).unwrap()), urls(0..100));
    assert!(matches!(rig.lease_many(ENTRIES), Err(Error::Damaged { .. })));
    assert_eq!(rig.counts(), [ENTRIES as u64, 0, 0]);
}
