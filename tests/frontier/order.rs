//! Which entry is leased next.

use std::time::Duration;

use seenlog::{Options, Push};

use crate::support::*;

#[test]
fn a_host_rests_between_leases_even_if_it_ran_empty() {
    let rig = Rig::new(Options::new().host_delay(SECOND));
    rig.push_all(&["http://a/1", "http://a/2", "http://b/1"]);
    assert_eq!(rig.drain(), ["http://a/1", "http://b/1"]);
    rig.push("http://b/2").unwrap();
    rig.clock.advance(SECOND - Duration::from_millis(1));
    assert!(rig.has_none_ready());
    rig.clock.advance(Duration::from_millis(1));
    assert_eq!(rig.drain(), ["http://a/2", "http://b/2"]);
}

#[test]
fn the_crawl_is_over_at_once_when_a_resting_host_is_dropped() {
    let rig = Rig::new(Options::new().host_delay(DAY));
    rig.push_all(&urls(0..2));
    assert_eq!(rig.drain(), urls(0..1));
    assert!(rig.lease_within(1, Duration::ZERO).unwrap().is_some());
    rig.drop_matching(|_| true).unwrap();
    assert!(rig.lease_within(1, Duration::ZERO).unwrap().is_none());
}

#[test]
fn a_busy_host_yields_to_an_idle_one_whose_rows_are_in_a_later_run() {
    let mut rig = Rig::tuned(Options::new().least_busy_first(true), small());
    rig.push_all(&["https://busy.example/1", "https://busy.example/2"]);
    rig.compact().unwrap();
    rig.push(Push::new("https://idle.example/").payload(&vec![1; 200 << 10])).unwrap();
    rig.insert("a change, at which the full journal is checkpointed").unwrap();
    rig.reopen();
    let leased = urls_of(&rig.lease_many(3).unwrap());
    assert_eq!(
        leased,
        ["https://busy.example/1", "https://idle.example/", "https://busy.example/2"]
    );
}

#[test]
fn frozen_rows_go_before_recent_ones_when_the_row_that_was_next_is_gone() {
    let rig = Rig::tuned(Options::new().per_host(1), small());
    rig.push_all(&["http://a/1", "http://a/2"]);
    let first = rig.next();
    rig.drop_matching(|entry| entry.url() == b"http://a/2").unwrap();
    rig.compact().unwrap();
    rig.push(Push::new("http://a/3").payload(&vec![1; 200 << 10])).unwrap();
    assert!(rig.has_none_ready());
    // The journal is full, so this freezes the third row.
    rig.push("http://a/4").unwrap();
    assert!(rig.has_none_ready());
    rig.complete(first, &[]).unwrap();
    assert_eq!(rig.drain(), ["http://a/3", "http://a/4"]);
}
