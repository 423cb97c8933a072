//! Which entry is leased next.

use std::time::Duration;

use seenlog::{Options, Order, Push};

use crate::support::*;

fn push_with_priorities(rig: &Rig) {
    let entries = [("a", 0), ("b", -1), ("c", i32::MAX), ("d", 0), ("e", i32::MIN), ("f", -1)];
    for (name, priority) in entries {
        // Each is of a host of its own: the order holds across hosts.
        rig.push(Push::new(name).priority(priority).group(name)).unwrap();
    }
}

#[test]
fn the_highest_priority_goes_first_and_then_the_oldest() {
    let rig = Rig::new(Options::new());
    push_with_priorities(&rig);
    assert_eq!(rig.drain(), ["c", "a", "d", "b", "f", "e"]);
}

#[test]
fn last_in_first_out_is_a_setting_of_the_store() {
    let rig = Rig::new(Options::new().order(Order::Lifo));
    push_with_priorities(&rig);
    assert_eq!(rig.drain(), ["c", "d", "a", "f", "b", "e"]);
    assert!(Options::new().read_only(true).order(Order::Fifo).open(rig.path()).is_err());
}

#[test]
fn a_host_at_its_limit_is_not_in_the_way_of_others() {
    let rig = Rig::new(Options::new().per_host(2));
    rig.push_all(&urls(0..50_000));
    rig.compact().unwrap();
    rig.push(Push::new("https://small.example/").priority(-1)).unwrap();

    let mut leases = rig.lease_many(100).unwrap();
    assert_eq!(urls_of(&leases), [&urls(0..2)[..], &["https://small.example/".into()]].concat());
    assert!(rig.has_none_ready());
    rig.complete(leases.remove(0), &[]).unwrap();
    assert_eq!(urls_of(&rig.lease_many(100).unwrap()), urls(2..3));
}

#[test]
fn a_host_is_the_same_whatever_its_case_port_or_user() {
    let rig = Rig::new(Options::new().per_host(1));
    rig.push_all(&["http://a.example/", "https://me@A.example:8443/", "http://b.a.example/"]);
    let leases = rig.lease_many(3).unwrap();
    assert_eq!(urls_of(&leases), ["http://a.example/", "http://b.a.example/"]);
}

#[test]
fn a_group_takes_the_place_of_the_host() {
    let rig = Rig::new(Options::new().per_host(1));
    for (url, group) in [("http://a/1", "x"), ("http://b/1", "x"), ("http://a/2", "y")] {
        rig.push(Push::new(url).group(group)).unwrap();
    }
    assert_eq!(urls_of(&rig.lease_many(3).unwrap()), ["http://a/1", "http://a/2"]);
}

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
fn the_least_busy_host_can_go_first() {
    let rig = Rig::new(Options::new().least_busy_first(true));
    rig.push_all(&["http://a/1", "http://a/2", "http://b/1"]);
    assert_eq!(urls_of(&rig.lease_many(3).unwrap()), ["http://a/1", "http://b/1", "http://a/2"]);
}

#[test]
fn dropping_retires_what_matches_in_any_state_and_leaves_it_seen() {
    let mut rig = Rig::new(Options::new());
    let pushed = ["trap/failed", "trap/waiting", "trap/leased", "trap/pending", "page"];
    rig.push_all(&pushed);
    rig.park(rig.next(), "no").unwrap();
    rig.defer(rig.next(), DAY).unwrap();
    let leased = rig.next();

    assert_eq!(rig.drop_matching(|entry| entry.url().starts_with(b"trap/")).unwrap(), 4);
    assert!(!rig.fail(leased, "too late").unwrap());
    rig.kill();
    assert_eq!(rig.push_all(&pushed), [false; 5]);
    assert_eq!((rig.counts(), rig.drain()), ([1, 0, 0], vec!["page".to_owned()]));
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
