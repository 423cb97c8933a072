//! Outages of minutes and days, on a clock that the test sets.

use std::time::Duration;

use seenlog::{HostState, Lease, Options, Order};

use crate::support::*;

/// Crawls with eight workers until the crawl is drained, and returns the second of each request
/// that failed. Each second, the workers go on until nothing is ready.
fn crawl(rig: &Rig, fails: impl Fn(u32, &Lease) -> bool) -> Vec<u32> {
    let mut failures = Vec::new();
    for second in 0..100_000 {
        loop {
            let Some(leases) = rig.lease_within(8, Duration::ZERO).unwrap() else {
                return failures;
            };
            if leases.is_empty() {
                break;
            }
            for lease in leases {
                if fails(second, &lease) {
                    failures.push(second);
                    rig.fail(lease, "no route to host").unwrap();
                } else {
                    rig.complete(lease, &[]).unwrap();
                }
            }
        }
        rig.clock.advance(SECOND);
    }
    panic!("the crawl never ended");
}

/// A crawl of one host that has answered, with this many pages left.
fn under_way(options: Options, pages: usize) -> Rig {
    let rig = Rig::new(options);
    rig.push_all(&urls(0..pages + 1));
    rig.complete(rig.next(), &[]).unwrap();
    rig
}

fn number(lease: &Lease) -> usize {
    url_of(lease).rsplit('/').next().unwrap().parse().unwrap()
}

fn state(rig: &Rig) -> HostState {
    rig.host("example.com").unwrap().state
}

#[test]
fn an_outage_of_two_minutes_parks_nothing_and_the_host_gets_a_few_probes() {
    for order in [Order::Fifo, Order::Lifo] {
        let rig = under_way(Options::new().order(order), 2000);
        let failures = crawl(&rig, |second, _| second < 120);
        assert_eq!(failures, [0, 0, 0, 0, 0, 0, 0, 0, 1, 3, 7, 15, 31, 61, 91]);
        assert_eq!((rig.counts(), rig.stats().unwrap().done), ([0, 0, 0], 2001));
    }
}

#[test]
fn a_slow_crawl_whose_retries_go_first_loses_no_page_to_an_outage() {
    let rig = under_way(Options::new().order(Order::Lifo).host_delay(5 * SECOND), 20);
    crawl(&rig, |second, _| second < 120);
    assert_eq!(rig.counts(), [0, 0, 0]);
}

#[test]
fn a_loss_of_the_network_parks_nothing_though_each_host_has_one_page() {
    let rig = under_way(Options::new(), 0);
    rig.push_all(&Vec::from_iter((0..200).map(|host| format!("https://h{host}.example/"))));
    let failures = crawl(&rig, |second, _| second < 120);
    assert!(failures.len() < 200 * 10, "{} failures", failures.len());
    assert_eq!(rig.counts(), [0, 0, 0]);
}

#[test]
fn a_kill_in_an_outage_costs_no_attempt() {
    let mut rig = under_way(Options::new(), 6);
    for _ in 0..20 {
        while let Some(lease) = rig.lease().unwrap() {
            rig.fail(lease, "no route to host").unwrap();
        }
        rig.kill();
        rig.clock.advance(10 * SECOND);
    }
    assert_eq!(rig.counts(), [6, 0, 0]);
}

#[test]
fn the_time_between_two_runs_is_no_part_of_an_outage() {
    let mut rig = under_way(Options::new(), 20);
    rig.unreachable(rig.next(), "refused").unwrap();
    rig.reopen();
    rig.clock.advance(DAY);
    crawl(&rig, |second, _| second < 120);
    assert_eq!(rig.counts(), [0, 0, 0]);
}

#[test]
fn a_host_that_stays_down_ends_the_run_and_the_next_run_tries_it_again() {
    let mut rig = under_way(Options::new(), 100);
    assert_eq!(crawl(&rig, |_, _| true).last(), Some(&601));
    assert_eq!(
        (state(&rig), rig.counts(), rig.stats().unwrap().held),
        (HostState::Down, [100, 0, 0], 100)
    );

    rig.reopen();
    assert_eq!(state(&rig), HostState::Down);
    assert_eq!(crawl(&rig, |_, _| true), [0]);
    rig.reopen();
    assert_eq!((crawl(&rig, |_, _| false), rig.counts()), (vec![], [0, 0, 0]));
}

#[test]
fn a_process_that_stays_up_still_probes_a_host_that_is_down() {
    let rig = under_way(Options::new(), 10);
    crawl(&rig, |_, _| true);
    rig.clock.advance(700 * SECOND);
    assert_eq!(rig.drain().len(), 10);
}

#[test]
fn a_host_that_has_never_answered_is_given_up_within_seconds() {
    for (pages, last_second) in [(1, 6), (2000, 3)] {
        let rig = Rig::new(Options::new());
        rig.push_all(&urls(0..pages));
        assert_eq!(crawl(&rig, |_, _| true).last(), Some(&last_second));
        assert_eq!((state(&rig), rig.counts()), (HostState::Down, [pages as u64, 0, 0]));
    }
}

#[test]
fn bad_pages_of_a_healthy_host_are_parked() {
    let every_third = |lease: &Lease| number(lease) % 3 == 1;
    let the_last_four = |lease: &Lease| number(lease) > 296;
    for (is_bad, parked) in [(&every_third as &dyn Fn(&Lease) -> bool, 100), (&the_last_four, 4)] {
        let rig = under_way(Options::new(), 300);
        for _ in 0..3 {
            assert_eq!(crawl(&rig, |_, lease| is_bad(lease)).len(), 3 * parked);
            assert_eq!(rig.counts(), [0, 0, parked as u64]);
            if parked > 4 {
                break;
            }
            rig.retry_failed().unwrap();
        }
    }
}

#[test]
fn a_run_of_bad_pages_does_not_hide_the_good_ones_behind_it() {
    for order in [Order::Fifo, Order::Lifo] {
        let rig = under_way(Options::new().order(order), 1000);
        crawl(&rig, |_, lease| (400..600).contains(&number(lease)));
        assert_eq!((rig.stats().unwrap().done, rig.counts()), (801, [0, 0, 200]));
    }
}
