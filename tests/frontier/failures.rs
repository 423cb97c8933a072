//! Attempts, back-off, deferral and time-outs.

use std::time::Duration;

use seenlog::{Options, Push};

use crate::support::*;

/// Asserts that the next entry is ready after exactly this long.
#[track_caller]
fn wait_exactly(rig: &Rig, wait: Duration) {
    rig.clock.advance(wait - Duration::from_millis(1));
    assert!(rig.has_none_ready());
    rig.clock.advance(Duration::from_millis(1));
    drop(rig.next());
}

#[test]
fn a_failure_backs_off_twice_as_long_each_time_and_is_then_parked() {
    let mut rig =
        Rig::new(Options::new().rest_after_failures(0).max_attempts(3).backoff(10 * SECOND));
    rig.push(Push::new("a").priority(4).payload("kept")).unwrap();
    let id = rig.next().id();
    for (attempts, backoff) in [(0, 10 * SECOND), (1, 20 * SECOND)] {
        let lease = rig.next();
        assert_eq!(lease.attempts(), attempts);
        assert!(rig.fail(lease, "refused").unwrap());
        rig.kill();
        assert_eq!(rig.counts(), [1, 0, 0]);
        wait_exactly(&rig, backoff);
    }
    rig.fail(rig.next(), "refused again").unwrap();

    rig.kill();
    assert_eq!(rig.counts(), [0, 0, 1]);
    assert!(rig.lease_blocking().unwrap().is_none());
    let parked = &entries(rig.failed())[0];
    assert_eq!((parked.id(), parked.attempts(), parked.reason()), (id, 3, Some("refused again")));
    assert_eq!((parked.priority(), parked.payload()), (4, &b"kept"[..]));
}

#[test]
fn a_long_reason_is_cut_between_characters() {
    let rig = Rig::new(Options::new());
    rig.push("a").unwrap();
    rig.park(rig.next(), &"€".repeat(2000)).unwrap();
    assert_eq!(entries(rig.failed())[0].reason(), Some(&*"€".repeat(4096 / 3)));
}

#[test]
fn deferring_costs_no_attempt_and_outlasts_a_restart() {
    let mut rig = Rig::new(Options::new().max_attempts(1));
    rig.push("a").unwrap();
    for _ in 0..3 {
        assert!(rig.defer(rig.next(), DAY).unwrap());
        rig.compact().unwrap();
        rig.reopen();
        assert!(entries(rig.pending())[0].not_before().is_some());
        wait_exactly(&rig, DAY);
    }
    let lease = rig.next();
    assert_eq!((lease.attempts(), lease.not_before()), (0, None));
}

#[test]
fn the_longest_delays_do_not_wrap_around() {
    let rig = Rig::new(Options::new().backoff(Duration::MAX).host_delay(Duration::MAX));
    rig.push_all(&["http://a/", "http://b/", "http://b/next"]);
    rig.defer(rig.next(), Duration::MAX).unwrap();
    rig.fail(rig.next(), "no").unwrap();
    rig.clock.advance(10_000 * DAY);
    assert!(rig.has_none_ready());
    assert_eq!(rig.counts(), [3, 0, 0]);
}

#[test]
fn a_time_out_counts_as_an_attempt() {
    let rig =
        Rig::new(Options::new().lease_timeout(SECOND).max_attempts(2).backoff(Duration::ZERO));
    rig.push("a").unwrap();
    let _first = rig.next();
    rig.clock.advance(SECOND);
    let second = rig.next();
    assert_eq!((second.attempts(), second.reason()), (1, Some("its lease timed out")));
    rig.clock.advance(SECOND);
    assert!(rig.lease_blocking().unwrap().is_none());
    assert_eq!(listed(rig.failed()), ["a"]);
}

#[test]
fn a_lease_dropped_after_its_time_out_has_still_cost_an_attempt() {
    let rig = Rig::new(Options::new().lease_timeout(SECOND).max_attempts(1));
    rig.push("a").unwrap();
    let lease = rig.next();
    rig.clock.advance(SECOND);
    drop(lease);
    assert!(rig.lease().unwrap().is_none());
    assert_eq!(listed(rig.failed()), ["a"]);
}

#[test]
fn renewing_extends_a_lease_but_revives_none() {
    let rig = Rig::new(Options::new().lease_timeout(10 * SECOND));
    rig.push("a").unwrap();
    let lease = rig.next();
    for _ in 0..3 {
        rig.clock.advance(9 * SECOND);
        assert!(rig.renew(&lease).unwrap());
    }
    rig.clock.advance(10 * SECOND);
    assert!(!rig.renew(&lease).unwrap());
    assert_eq!(rig.counts(), [1, 0, 0]);
}

#[test]
fn a_late_complete_pushes_its_links_and_other_late_calls_do_nothing() {
    let options = Options::new()
        .rest_after_failures(0)
        .lease_timeout(SECOND)
        .backoff(Duration::ZERO)
        .max_attempts(9);
    let rig = Rig::new(options);
    rig.push("page").unwrap();
    let [completed, failed, parked, deferred, dropped, current] = [(); 6].map(|()| {
        rig.clock.advance(SECOND);
        rig.next()
    });
    assert!(!rig.fail(failed, "late").unwrap());
    assert!(!rig.park(parked, "late").unwrap());
    assert!(!rig.defer(deferred, DAY).unwrap());
    drop(dropped);
    assert_eq!(rig.complete(completed, &[Push::new("link")]).unwrap(), [true]);

    assert_eq!((rig.counts(), current.attempts()), ([1, 1, 0], 5));
    rig.complete(current, &[]).unwrap();
    assert_eq!(rig.drain(), ["link"]);
}

#[test]
fn however_many_entries_fall_due_at_once_one_call_moves_a_few() {
    const ENTRIES: usize = 40_000;
    let rig = Rig::new(Options::new());
    rig.push_all(&urls(0..ENTRIES));
    for lease in rig.lease_many(ENTRIES).unwrap() {
        rig.defer(lease, SECOND).unwrap();
    }
    rig.clock.advance(SECOND);
    let before = rig.stats().unwrap().journal_bytes;
    rig.complete(rig.next(), &[]).unwrap();
    assert!(rig.stats().unwrap().journal_bytes - before < 1_100_000);
    assert_eq!(rig.drain(), urls(1..ENTRIES));
}

#[test]
fn a_failure_is_cleared_wherever_its_row_lies_and_stays_cleared() {
    let mut rig = Rig::new(Options::new());
    let again = |rig: &Rig, url: &str| {
        rig.push(Push::new(url).force(true)).unwrap();
        assert_eq!(rig.drain(), [url]);
    };
    rig.push_all(&["in a run", "left", "in the journal", "parked later"]);
    (0..2).for_each(|_| _ = rig.park(rig.next(), "404").unwrap());
    rig.compact().unwrap();
    rig.park(rig.next(), "404").unwrap();
    rig.kill();
    let last = rig.next();
    again(&rig, "in a run");
    again(&rig, "in the journal");
    rig.park(last, "404").unwrap();
    again(&rig, "parked later");
    rig.kill();
    assert_eq!((rig.counts(), listed(rig.failed())), ([0, 0, 1], vec!["left".into()]));
}
