//! The measurements. Each checks the answers that it times, and fails if one is wrong.

pub mod billion;
pub mod budgets;
pub mod calls;
pub mod frontier;
pub mod history;
pub mod large;
pub mod speed;

use std::ops::Range;

const BATCH_KEYS: u64 = 10_000;

/// Cuts `ids` into ranges of `size`.
fn batches(ids: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    ids.clone().step_by(size as usize).map(move |start| start..ids.end.min(start + size))
}
