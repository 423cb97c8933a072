//! What `work` and `crawl` share: their store, their messages, their output and their ending.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use super::lists::{Feed, Input};
use super::metrics::{self, Endpoint};
use super::store_args::{self, set};
use super::term::units::{self, show_count, show_count_of};
use super::term::{Failure, Outcome, Output, Progress, message, signals};
use super::waiting;
use crate::model::clip;
use crate::store::output::Bookmark;
use crate::worker::{Counts, LineFile, News, Page, Seeds, Sink, Supervisor, WorkError};
use crate::{HostState, Lease, Options, Store, location};

/// How much of a URL a message shows.
const SHOWN_URL_BYTES: usize = 200;

/// The flags by which a run meets other processes.
#[derive(clap::Args)]
pub struct SharingArgs {
    /// Work beside other processes on the same folder. Give each its own output file
    #[arg(long, conflicts_with = "no_listen")]
    pub shared: bool,

    /// Serve the store's counts to Prometheus, at a port on loopback or at HOST:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = metrics::parse_address)]
    metrics: Option<SocketAddr>,
}

impl SharingArgs {
    /// Opens the store, runs on it with any metrics served, and closes it.
    pub fn run(
        &self,
        open: impl FnOnce() -> Outcome<Store>,
        run: impl FnOnce(&Store) -> Outcome,
    ) -> Outcome {
        signals::catch()?;
        let endpoint = self.metrics.map(Endpoint::bind).transpose()?;
        let store = open()?;
        let outcome = match endpoint {
            Some(endpoint) => endpoint.serve_during(&store, || run(&store)),
            None => run(&store),
        };
        store_args::close(store, outcome)
    }
}

/// The flags that say when a host takes the blame for failures, and how long it is waited for.
#[derive(clap::Args)]
pub struct OutageArgs {
    /// Once N pages of a host have failed in a row, rest the host and probe it, at no cost in
    /// attempts. 0 always blames the page [default: 5]
    #[arg(long, value_name = "N")]
    rest_after_failures: Option<u32>,

    /// Wait this long for a host that is down, and then leave its entries to the next run
    /// [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    max_outage: Option<Duration>,
}

impl OutageArgs {
    pub fn apply(&self, options: Options) -> Options {
        let options = set(options, Options::rest_after_failures, self.rest_after_failures);
        set(options, Options::max_outage, self.max_outage)
    }
}

/// What one job is called, and several.
pub type JobName = [&'static str; 2];

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    match units::parse_duration(text)? {
        Duration::ZERO => {
            Err("nothing ends in no time: name a longer one, or leave --timeout out".into())
        }
        limit => Ok(limit),
    }
}

/// Starts to read the lists of seeds.
pub fn read_seeds(inputs: Vec<Input>, budget_bytes: u64) -> Outcome<Vec<Box<dyn Seeds>>> {
    inputs.into_iter().map(|input| Ok(Box::new(Feed::lines(input, budget_bytes)?) as _)).collect()
}

impl Seeds for Feed {
    fn next(&mut self, is_stopping: &dyn Fn() -> bool) -> Result<Option<Vec<&[u8]>>, WorkError> {
        let batch = self.next_batch(is_stopping);
        let batch = batch.map_err(|error| WorkError::System(error.to_string()))?;
        Ok(batch.map(|batch| batch.lines().collect()))
    }
}

/// Where the pages' lines go: to a file exactly once, or else to standard output.
pub fn open_lines(store: &Store, path: Option<&Path>) -> Outcome<Box<dyn Sink>> {
    if let Some(path) = path {
        return Ok(Box::new(LineFile::open(store, path)?));
    }
    let mut output = Output::stdout()?;
    output.end_half_line()?;
    Ok(Box::new(output))
}

/// What was printed cannot be taken back, so a crash may repeat the last lines.
impl Sink for Output {
    fn save(
        &mut self,
        _: &Store,
        _: &[Lease],
        pages: &mut [Page],
    ) -> Result<Option<Bookmark>, WorkError> {
        let mut lines = pages.iter().filter_map(|page| page.lines.strip_suffix(b"\n"));
        let printed = lines.try_for_each(|line| self.line(line));
        match printed.and_then(|()| self.flush()).and_then(|()| self.sync()) {
            Ok(()) => Ok(None),
            Err(Failure::Failed(text)) => Err(WorkError::System(text)),
            Err(_) => Err(WorkError::OutputClosed),
        }
    }
}

/// Says what a run that has ended by itself leaves behind. Exit 1 if any entry is parked, or
/// belongs to a host that is down.
pub fn check_leftovers(store: &Store, location: &Path, are_traps_named: bool) -> Outcome {
    let down = waiting::report_leftovers(store, are_traps_named)?;
    let failed = store.stats()?.failed;
    let parked = (failed > 0).then(|| {
        format!(
            "{} parked as failed in {}: `seenlog failed --json` says why, and `seenlog retry` requeues",
            show_count_of(failed, "entry is", "entries are"),
            location::display(location),
        )
    });
    match (down, parked) {
        (Some(down), Some(parked)) => {
            message::say(format_args!("seenlog: {down}"));
            Err(Failure::Failed(parked))
        }
        (down, parked) => down.or(parked).map_or(Ok(()), |text| Err(Failure::Failed(text))),
    }
}

/// Stops the run at a signal, and shows what happens in it.
pub struct Terminal {
    pub progress: Progress,
    attempts: u32,
    job_name: JobName,
}

impl Terminal {
    pub fn new(attempts: u32, job_name: JobName) -> Self {
        Self { progress: Progress::spinner("starting"), attempts, job_name }
    }
}

impl Supervisor for Terminal {
    fn stop_requests(&self) -> usize {
        signals::count()
    }

    fn tell(&self, news: News) {
        let text = match news {
            News::Progress(counts) => {
                let text = format!("{}, {} running", describe(counts), counts.running);
                return self.progress.set_message(text);
            }
            News::Waiting(jobs) => {
                let jobs = show_count_of(jobs.into(), self.job_name[0], self.job_name[1]);
                format!("waiting for {jobs} to finish; Ctrl-C again to stop at once")
            }
            News::Failed { url, reason, attempt } => {
                let attempts = self.attempts.max(attempt);
                format!("{}: {reason:.1000} (attempt {attempt} of {attempts})", show_url(url))
            }
            News::Outage { url, reason, host } => {
                let state = if host.state == HostState::Down { "is down" } else { "is failing" };
                let (url, host) = (show_url(url), waiting::name_host(host));
                format!("{url}: {reason:.1000} ({host} {state}, so this costs no attempt)")
            }
            News::Parked { url, reason } => format!("{}: {reason:.1000} (parked)", show_url(url)),
            News::Resting { host, time } => {
                format!("{} rests for {}", show_url(host), units::show_duration(time))
            }
            News::Skipped { url, fault } => {
                format!("warning: {}: output {fault}: skipped", show_url(url))
            }
        };
        message::say(format_args!("seenlog: {text}"));
    }
}

/// The outcome of a run, in which a signal that broke off its output counts as that signal.
pub fn outcome_of<T>(run: Result<T, WorkError>) -> Outcome<T> {
    if matches!(run, Err(WorkError::OutputClosed)) {
        signals::check()?;
    }
    Ok(run?)
}

pub fn describe(counts: Counts) -> String {
    let failed = show_count_of(counts.failed_attempts, "failed attempt", "failed attempts");
    format!("{} done, {failed}", show_count(counts.done))
}

fn show_url(url: &[u8]) -> String {
    // It is cut last, or a password could lose the `@` by which it is known.
    let url = message::escape(url);
    match clip(&url, SHOWN_URL_BYTES) {
        start if start.len() < url.len() => format!("{start}..."),
        _ => url,
    }
}
