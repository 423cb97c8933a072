//! The progress of a command that sorts lines into two kinds, such as new and repeated.

use std::io::{self, IsTerminal};

use super::failure::Outcome;
use super::progress::Progress;
use super::{signals, units};
use crate::cli::lists::{Batch, Feed, Input};

pub struct Tally {
    progress: Progress,
    names: [&'static str; 2],
    counts: [u64; 2],
    input_bytes: u64,
}

impl Tally {
    pub fn new(input: &Input, names: [&'static str; 2]) -> Self {
        // A bar would overwrite what the user is typing.
        let is_typed = input.reads_stdin() && io::stdin().is_terminal();
        let progress =
            if is_typed { Progress::hidden() } else { Progress::reading(input.total_bytes) };
        let tally = Self { progress, names, counts: [0; 2], input_bytes: 0 };
        tally.progress.set_message(tally.describe_counts());
        tally
    }

    /// Hands each batch to `sort`, which is to count its lines, until the end or a signal.
    pub fn read(
        &mut self,
        mut feed: Feed,
        mut sort: impl FnMut(&Batch, &mut Self) -> Outcome,
    ) -> Outcome {
        while let Some(batch) = feed.next_batch(|| signals::count() > 0)? {
            sort(batch, self)?;
        }
        signals::check()
    }

    /// Counts lines of a batch: `true` for the first kind, `false` for the second. Returns how many
    /// are of the first.
    pub fn add(&mut self, batch: &Batch, kinds: &[bool]) -> usize {
        let first = kinds.iter().filter(|&&is_first| is_first).count();
        self.counts[0] += first as u64;
        self.counts[1] += (kinds.len() - first) as u64;
        self.input_bytes = batch.input_bytes();
        self.progress.set_message(self.describe_counts());
        self.progress.set_bytes_read(self.input_bytes);
        first
    }

    /// Ends with the summary line, unless an error is about to take its place.
    pub fn finish(self, outcome: Outcome) -> Outcome {
        let lines = units::show_count_of(self.counts.iter().sum(), "line", "lines");
        let (size, counts) = (units::show_size(self.input_bytes), self.describe_counts());
        self.progress.conclude(outcome, format_args!("{lines} ({size}): {counts}"))
    }

    fn describe_counts(&self) -> String {
        let [first, second] = self.counts.map(units::show_count);
        format!("{first} {}, {second} {}", self.names[0], self.names[1])
    }
}
