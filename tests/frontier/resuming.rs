//! What becomes of leases that are never ended.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use seenlog::{Options, Order, Push, Rule};

use crate::support::*;

#[test]
fn push_100_close_complete_30_push_5_and_kill_leaves_75() {
    let mut rig = Rig::new(Options::new());
    rig.push_all(&urls(0..100));
    rig.reopen();
    rig.complete_all(rig.lease_many(30).unwrap()).unwrap();
    rig.push_all(&urls(100..105));
    rig.kill();
    assert_eq!((rig.counts(), rig.drain()), ([75, 0, 0], urls(30..105)));
}

#[test]
fn lease_64_complete_10_and_kill_leaves_54() {
    let mut rig = Rig::new(Options::new());
    rig.push_all(&urls(0..64));
    let mut leases = rig.lease_many(64).unwrap();
    rig.complete_all(leases.drain(..10).collect()).unwrap();
    assert_eq!(rig.counts(), [0, 54, 0]);
    rig.kill();
    assert_eq!((rig.counts(), rig.drain()), ([54, 0, 0], urls(10..64)));
}

#[test]
fn a_torn_complete_neither_retires_its_page_nor_marks_its_links() {
    let mut rig = Rig::new(Options::new());
    rig.push("page").unwrap();
    rig.complete(rig.next(), &["a", "b"].map(Push::new)).unwrap();
    let files = std::fs::read_dir(rig.path()).unwrap().map(|file| file.unwrap().path());
    let journal = files.filter(|file| file.extension().is_some_and(|kind| kind == "journal")).max();
    let journal = std::fs::File::options().write(true).open(journal.unwrap()).unwrap();
    journal.set_len(journal.metadata().unwrap().len() - 1).unwrap();
    rig.kill();
    assert_eq!(rig.contains_many(&["a", "b"]).unwrap(), [false, false]);
    assert_eq!(rig.drain(), ["page"]);
}

#[test]
fn a_lease_dropped_during_a_batch_is_pending_after_it() {
    let rig = Rig::new(Options::new());
    rig.push("a").unwrap();
    let (lease, batch) = (rig.next(), rig.batch(&["b"]).unwrap());
    drop(lease);
    batch.commit().unwrap();
    assert_eq!(rig.drain(), ["a"]);
}

#[test]
fn an_entry_out_during_three_crashes_is_a_suspect_and_two_more_park_it() {
    let mut rig = Rig::new(Options::new());
    rig.push_all(&["before", "poison", "after"]);
    for _ in 0..3 {
        let leases = rig.lease_many(9).unwrap();
        assert_eq!(leases.len(), 3);
        rig.compact().unwrap();
        rig.kill();
    }
    rig.push("innocent").unwrap();
    rig.complete(rig.next(), &[]).unwrap();
    for _ in 0..2 {
        let leases = rig.lease_many(9).unwrap();
        assert_eq!(urls_of(&leases), ["poison", "innocent"]);
        assert!(rig.has_none_ready());
        rig.kill();
    }
    assert_eq!(rig.drain(), ["after", "innocent"]);
    let parked = entries(rig.failed());
    assert_eq!(Vec::from_iter(parked.iter().map(url_of)), ["poison"]);
    assert!(parked[0].reason().unwrap().contains("5 crashes"));
}

/// Leaves a page out during four crashes, and then puts pages of two hosts ahead of it.
fn rig_with_a_last_chance(options: Options) -> Rig {
    let mut rig = Rig::new(options.order(Order::Lifo));
    rig.push("http://a/unlucky").unwrap();
    for crash in 1..=4 {
        rig.clock.advance(Duration::from_secs(60));
        let _out = rig.next();
        if crash == 4 {
            rig.push_all(&["http://a/1", "http://a/2", "http://b/1"]);
            rig.compact().unwrap();
        }
        rig.kill();
    }
    rig
}

#[test]
fn a_suspect_that_one_more_crash_would_park_goes_ahead_of_its_turn() {
    let rig = rig_with_a_last_chance(Options::new());
    assert_eq!(rig.drain(), ["http://a/unlucky", "http://b/1", "http://a/2", "http://a/1"]);
}

#[test]
fn a_last_chance_waits_for_its_hosts_delay_and_starts_the_next() {
    let delay = Duration::from_secs(10);
    let rig = rig_with_a_last_chance(Options::new().host_delay(delay));
    for expected in ["http://b/1", "http://a/unlucky", "http://a/2"] {
        let lease = rig.next();
        assert_eq!(url_of(&lease), expected);
        assert!(rig.has_none_ready());
        rig.complete(lease, &[]).unwrap();
        rig.clock.advance(delay);
    }
}

#[test]
fn a_last_chance_that_a_rule_refuses_is_blocked() {
    let rig = rig_with_a_last_chance(Options::new());
    rig.change_rules(&[Rule::Block("*/unlucky".into())], &[]).unwrap();
    assert_eq!(rig.drain(), ["http://b/1", "http://a/2", "http://a/1"]);
    assert_eq!(rig.stats().unwrap().held, 1);
}

#[test]
fn only_crashes_in_a_row_count() {
    let mut rig = Rig::new(Options::new());
    rig.push_all(&["a", "b"]);
    for round in 0..9 {
        let leases = rig.lease_many(2).unwrap();
        assert_eq!(leases.len(), 2);
        if round % 3 == 2 { rig.reopen() } else { rig.kill() }
    }
}

#[test]
fn a_page_that_makes_its_worker_panic_is_parked_in_the_end() {
    let rig = Rig::new(Options::new());
    rig.push_all(&["poison", "page"]);
    for _ in 0..5 {
        let lease = rig.next();
        let worker = AssertUnwindSafe(move || panic::resume_unwind(Box::new(url_of(&lease))));
        let _ = panic::catch_unwind(worker);
    }
    assert_eq!(listed(rig.failed()), ["poison"]);
    assert_eq!(rig.drain(), ["page"]);
}
