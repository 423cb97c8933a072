//! Random workloads, crashed at every call and failed at every call.
//!
//! A failure prints its seed. `SEENLOG_CRASH_SEED=N` runs that seed alone.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::harness::check::Tally;
use crate::harness::run::{self, Outcome};
use crate::harness::scenario::{Action, Checks, FAULTS, Op, Scenario};

/// The lowest bits of a seed choose among four flavours and two durabilities.
const SETUPS: u64 = 8;

fn number_from(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

fn run(scenario: &Scenario) -> Outcome {
    catch_unwind(AssertUnwindSafe(|| run::run(scenario))).unwrap_or_else(|panic| {
        eprintln!("to replay this test: SEENLOG_CRASH_SEED={}", scenario.setup.seed);
        resume_unwind(panic)
    })
}

/// Gives `test` seeds from `first` on, a round of all setups at a time, until it has checked
/// enough crash states.
fn sweep(first: u64, states: u64, mut test: impl FnMut(u64) -> Tally) -> Tally {
    if let Some(seed) = number_from("SEENLOG_CRASH_SEED") {
        return test(seed);
    }
    let (mut tally, mut seed) = (Tally::default(), first);
    while tally.states() < states || !seed.is_multiple_of(SETUPS) {
        tally += test(seed);
        seed += 1;
    }
    println!("{} crash states from seeds {first}..{seed}: {tally:?}", tally.states());
    tally
}

#[test]
fn a_crash_at_any_call_leaves_a_prefix_with_all_that_was_acknowledged() {
    let (mut written, mut removed, mut intrusions) = (BTreeSet::new(), BTreeSet::new(), 0);
    let tally = sweep(0, 50_000, |seed| {
        let outcome = run(&Scenario::from_seed(seed, 60, Action::is_faultless));
        written.extend(outcome.written);
        removed.extend(outcome.removed);
        intrusions += outcome.intrusions;
        outcome.tally
    });
    if number_from("SEENLOG_CRASH_SEED").is_none() {
        // The workloads did reach checkpoints, merges, interleavings and second crashes.
        for kind in ["journal", "snapshot", "bitmaps", "run", "ledger", "catalog", "dictionary"] {
            assert!(written.contains(kind) && removed.contains(kind), "no {kind} was replaced");
        }
        assert!(intrusions > 100 && tally.in_recovery > 1000, "{intrusions}, {tally:?}");
    }
}

#[test]
fn crashes_amid_faults_and_a_full_disk_lose_nothing_acknowledged() {
    sweep(1000, 20_000, |seed| {
        let scenario = Scenario::from_seed(seed, 100, |_| true);
        run(&Scenario { checks: Checks::OneCallIn(8), ..scenario }).tally
    });
}

#[test]
fn a_seed_replays_to_the_same_bytes() {
    for seed in 0..SETUPS {
        let scenario =
            Scenario { checks: Checks::Never, ..Scenario::from_seed(seed, 200, |_| true) };
        let [first, second] = [(); 2].map(|()| run(&scenario));
        assert_eq!((first.view, first.now_ms), (second.view, second.now_ms));
        let [first, second] = [first.disk.files(), second.disk.files()];
        let odd = first.iter().zip(&second).find(|(one, other)| one != other);
        assert!(first == second, "seed {seed}: {:?}", odd.map(|(file, _)| file.0));
    }
}

#[test]
fn a_fault_at_any_call_loses_nothing_acknowledged() {
    sweep(2000, 1, |seed| fail_each_call(seed, 20));
}

/// Runs a workload once for each of its calls and each fault.
fn fail_each_call(seed: u64, length: usize) -> Tally {
    let sound = Scenario::from_seed(seed, length, Action::is_faultless);
    let calls = run(&Scenario { checks: Checks::Never, ..sound.clone() }).calls;
    let mut tally = Tally::default();
    for after_calls in 0..calls {
        for faults in FAULTS {
            let mut scenario = Scenario { checks: Checks::AfterFault, ..sound.clone() };
            scenario.ops.insert(0, Op { action: Action::Fault { after_calls, faults }, seed });
            tally += run(&scenario).tally;
        }
    }
    tally
}

#[test]
#[ignore = "takes minutes; see docs/testing.md"]
fn a_million_crash_states() {
    let states = number_from("SEENLOG_CRASH_STATES").unwrap_or(1_000_000);
    sweep(number_from("SEENLOG_CRASH_FIRST_SEED").unwrap_or(10_000), states, |seed| {
        let has_faults = (seed / 16).is_multiple_of(2);
        run(&Scenario::from_seed(seed, 100, |action| has_faults || action.is_faultless())).tally
    });
}
