//! Rests and revisits over hours and days, on a clock that the test sets.

use std::time::Duration;

use seenlog::internals::Clock;
use seenlog::{Completion, HostChange, Options, Push, Revisit};

use crate::support::*;

#[test]
fn an_adaptive_interval_shrinks_and_grows_within_its_bounds() {
    let mut rig = Rig::new(Options::new());
    rig.push_all(&urls(0..1));
    let mut intervals = Vec::new();
    for has_changed in [true, false, false, false, false, true, true, true] {
        let revisit = Revisit::adaptive(has_changed, 16 * SECOND, 60 * SECOND);
        rig.complete_with(rig.next(), Completion::new().revisit(revisit)).unwrap();
        rig.kill();
        let mut seconds = 0;
        // A retry in between must not lose the interval.
        while !rig.lease().unwrap().is_some_and(|lease| rig.defer(lease, Duration::ZERO).unwrap()) {
            rig.clock.advance(SECOND);
            seconds += 1;
        }
        intervals.push(seconds);
    }
    assert_eq!(intervals, [16, 24, 36, 54, 60, 30, 16, 16]);
}

#[test]
fn a_clock_that_was_far_ahead_costs_a_host_one_delay_at_most() {
    let mut rig = Rig::new(Options::new());
    rig.set_host("example.com", HostChange::new().delay(10 * SECOND)).unwrap();
    rig.push_all(&urls(0..2));
    let now_ms = rig.clock.wall_ms();
    rig.clock.set_wall_ms(2 * now_ms);
    assert_eq!(rig.drain().len(), 1);
    rig.clock.set_wall_ms(now_ms);
    rig.reopen();
    assert!(rig.has_none_ready());
    rig.clock.advance(10 * SECOND);
    assert_eq!(rig.drain().len(), 1);
}

#[test]
fn a_rest_ends_on_time_though_the_machine_slept_through_it() {
    let rig = Rig::new(Options::new());
    rig.push_all(&urls(0..2));
    rig.throttle(rig.next(), DAY).unwrap();
    assert!(rig.has_none_ready());
    rig.clock.set_wall_ms(rig.clock.wall_ms() + DAY.as_millis() as u64);
    assert_eq!(rig.drain().len(), 2);
}

#[test]
fn a_page_has_one_revisit_however_often_it_is_queued_again() {
    let (mut rig, again) =
        (Rig::new(Options::new()), || Completion::new().revisit(Revisit::after(DAY)));
    rig.push(Push::new("put off").after(DAY)).unwrap();
    for round in 0..6 {
        for url in ["page", "put off"] {
            rig.forget(url).unwrap();
            rig.push_many(&[Push::new(url), Push::new(url).force(round % 2 == 1)]).unwrap();
        }
        let pages = rig.lease_many(9).unwrap().into_iter().map(|lease| (lease, again()));
        rig.complete_all(pages.collect()).unwrap();
        assert_eq!(rig.stats().unwrap().revisits, 3);
        if round % 3 == 1 {
            rig.kill();
        }
    }
}
