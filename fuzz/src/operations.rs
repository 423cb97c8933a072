//! Operations, background steps, faults and crashes in any order, against the model.

use crate::harness::run::run;
use crate::harness::scenario::{Checks, Op, Scenario, Setup};

const MOST_OPERATIONS: usize = 100;

pub fn check(data: &[u8]) {
    let Some((&seed, ops)) = data.split_first_chunk() else { return };
    let setup = Setup::from_seed(u16::from_le_bytes(seed).into());
    let ops = ops.as_chunks().0.iter().map(|&bytes| Op::from_bytes(setup.flavour, bytes));
    run(&Scenario {
        setup,
        ops: ops.take(MOST_OPERATIONS).collect(),
        checks: Checks::OneCallIn(64),
    });
}
