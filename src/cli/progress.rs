//! Progress and the summary line. Both appear only where standard error is a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};
use std::{env, thread};

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;

use super::failure::Outcome;
use super::feed::Batch;
use super::input::{Input, Source};
use super::{message, units};

/// Work that is over sooner shows no bar.
const DELAY: Duration = Duration::from_millis(200);
const TICK: Duration = Duration::from_millis(100);
const DRAWS_A_SECOND: u8 = 10;

const SIZED: &str = "{percent}% of {total_bytes}, {bytes_per_sec}, {msg}, {eta} left";
const UNSIZED: &str = "{spinner} {bytes}, {bytes_per_sec}, {msg}, {elapsed}";
const SPINNER: &str = "{spinner} {msg}, {elapsed}";

/// The bar on the screen, which other output has to get around.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Takes the bar off the screen while something else is written there.
pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
    let shown = SHOWN.lock().clone();
    match shown {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Unlike indicatif's own target, this one also draws where `TERM` is not set.
fn terminal() -> ProgressDrawTarget {
    if env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return ProgressDrawTarget::hidden();
    }
    ProgressDrawTarget::term_like_with_hz(Box::new(Term::buffered_stderr()), DRAWS_A_SECOND)
}

/// A line on the terminal that shows work going on. Dropping it clears the line.
pub struct Progress {
    bar: Option<ProgressBar>,
    started: Instant,
}

impl Progress {
    /// For work of unknown length.
    pub fn spinner(activity: impl Into<String>) -> Self {
        let progress = Self::show(SPINNER, None);
        progress.set_message(|| activity.into());
        progress
    }

    fn hidden() -> Self {
        Self { bar: None, started: Instant::now() }
    }

    fn show(template: &str, length: Option<u64>) -> Self {
        let mut progress = Self::hidden();
        if let (true, Ok(style)) =
            (io::stderr().is_terminal(), ProgressStyle::with_template(template))
        {
            let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden());
            bar.set_style(style);
            *SHOWN.lock() = Some(bar.clone());
            progress.bar = Some(bar.clone());
            // If no thread can be had, the work goes on without a bar.
            let _ = thread::Builder::new().spawn(move || {
                thread::sleep(DELAY);
                if !bar.is_finished() {
                    bar.set_draw_target(terminal());
                    bar.enable_steady_tick(TICK);
                }
            });
        }
        progress
    }

    /// Changes the text. It is made only if there is a terminal to show it on.
    pub fn set_message(&self, text: impl FnOnce() -> String) {
        if let Some(bar) = &self.bar {
            bar.set_message(text());
        }
    }

    /// Replaces the bar with a summary and the time taken.
    pub fn finish(self, summary: impl Display) {
        let seconds = self.started.elapsed().as_secs_f64();
        drop(self);
        if io::stderr().is_terminal() {
            message::say(format_args!("{summary} in {seconds:.1} s"));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
            *SHOWN.lock() = None;
        }
    }
}

/// The progress of a command that sorts lines into two kinds, such as new and repeated.
pub struct Tally {
    progress: Progress,
    names: [&'static str; 2],
    counts: [u64; 2],
    input_bytes: u64,
}

impl Tally {
    pub fn new(input: &Input, names: [&'static str; 2]) -> Self {
        let reads_stdin = input.sources.iter().any(|source| matches!(source, Source::Stdin));
        let progress = match input.total_bytes {
            // A bar would overwrite what the user is typing.
            _ if reads_stdin && io::stdin().is_terminal() => Progress::hidden(),
            Some(total_bytes) => Progress::show(SIZED, Some(total_bytes)),
            None => Progress::show(UNSIZED, None),
        };
        let tally = Self { progress, names, counts: [0; 2], input_bytes: 0 };
        tally.progress.set_message(|| tally.describe_counts());
        tally
    }

    /// Counts lines of a batch: `true` for the first kind, `false` for the second.
    pub fn add(&mut self, batch: &Batch, kinds: &[bool]) {
        let first = kinds.iter().filter(|&&is_first| is_first).count();
        self.counts[0] += first as u64;
        self.counts[1] += (kinds.len() - first) as u64;
        self.input_bytes = batch.input_bytes();
        self.progress.set_message(|| self.describe_counts());
        if let Some(bar) = &self.progress.bar {
            bar.set_position(self.input_bytes);
        }
    }

    /// Ends with the summary line, unless an error is about to take its place.
    pub fn finish(self, outcome: Outcome) -> Outcome {
        let stopped = match &outcome {
            Ok(()) => "",
            Err(failure) if failure.is_clean_stop() => "stopped after ",
            Err(_) => return outcome,
        };
        let lines = units::show_count_of(self.counts.iter().sum(), "line", "lines");
        let (size, counts) = (units::show_size(self.input_bytes), self.describe_counts());
        self.progress.finish(format_args!("{stopped}{lines} ({size}): {counts}"));
        outcome
    }

    fn describe_counts(&self) -> String {
        let [first, second] = self.counts.map(units::show_count);
        format!("{first} {}, {second} {}", self.names[0], self.names[1])
    }
}
