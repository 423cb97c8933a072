//! One entry, from its lease to the record of how it ended.

use std::pin::Pin;
use std::time::Duration;

use super::page::Page;
use super::recorder::Recorder;
use super::supervisor::{News, Supervisor, WorkError};
use crate::model::{Setback, WriteBatch};
use crate::{Entry, Lease, Store};

pub type Attempt<'a> = Pin<Box<dyn Future<Output = Result<Verdict, WorkError>> + Send + 'a>>;

/// What is done for each entry.
pub trait Job: Sync {
    /// An error stops the run, and leaves the entry pending.
    fn attempt<'a>(&'a self, entry: &'a Entry, supervisor: &'a dyn Supervisor) -> Attempt<'a>;

    /// How many more attempts may begin just now, beside those that are running.
    fn room(&self, _running: u32) -> u32 {
        u32::MAX
    }

    /// Is shown seeds before they are pushed.
    fn meet_seeds(&self, _urls: &[&[u8]]) -> Result<(), WorkError> {
        Ok(())
    }

    /// Is asked when nothing is left and nothing is out. Returns whether it has pushed more.
    fn find_more(&self) -> Result<bool, WorkError> {
        Ok(false)
    }

    /// Whether the run is to end, once the attempts that have begun are over.
    fn has_had_enough(&self) -> bool {
        false
    }

    /// Ends attempts that cannot look at the supervisor, when it wants them stopped at once.
    fn interrupt(&self) {}
}

/// Whether it has come back because its time was due, and not because it was pushed.
#[cfg(feature = "crawl")]
pub fn is_revisit(entry: &Entry) -> bool {
    entry.fields().interval_ms > 0
}

pub enum Verdict {
    /// Done, and recorded along with other pages.
    Done(Page),
    /// Another attempt may go better.
    Fail(String),
    /// Its whole host failed. It costs the entry no attempt.
    Unreachable(String),
    /// Its host refuses every page, so the run gives that host up.
    ShutOut(String),
    Untried(Untried),
    /// No attempt can do better.
    Park(String),
    /// The whole host is left alone for this long. It costs the entry no attempt.
    Rest(Duration),
    /// The entry lets others go first for this long, at no cost in attempts.
    Defer(Duration),
    /// The entry is pending again, at no cost in attempts.
    GiveBack,
}

/// An entry's turn went to another request, or had to be put off. It keeps its place.
#[derive(Default)]
pub struct Untried {
    /// Whether that request has shown its host to be well.
    pub is_host_well: bool,
    /// How long its host is left alone.
    pub rest: Duration,
    /// What that request has left to be saved.
    pub page: Option<Box<Page>>,
    /// A value for the store to keep, by its name.
    pub value: Option<(String, Vec<u8>)>,
}

pub enum Ending {
    Failed,
    /// Left to the recorder.
    Submitted,
    PutBack,
}

impl Verdict {
    pub(super) fn record(
        self,
        lease: Lease,
        store: &Store,
        recorder: &Recorder,
        supervisor: &dyn Supervisor,
    ) -> Result<Ending, WorkError> {
        let entry = Entry::clone(&lease);
        let (url, attempt) = (entry.url(), entry.attempts().saturating_add(1));
        let fail = |lease, setback: Setback<&str>| {
            // An outage costs the entry nothing, and is found again if a power cut loses it.
            let skips_sync = matches!(setback, Setback::Unreachable(_));
            store.write(vec![lease], &WriteBatch::of_setback(setback).skipping_sync(skips_sync))?;
            let (host, reason) = (store.host(entry.group())?, setback.reason().unwrap_or_default());
            supervisor.tell(match host.outage {
                Some(_) => News::Outage { url, reason, host: &host },
                None => News::Failed { url, reason, attempt },
            });
            Ok(Ending::Failed)
        };
        match self {
            Self::Fail(reason) => return fail(lease, Setback::Fail(&reason)),
            Self::Unreachable(reason) => return fail(lease, Setback::Unreachable(&reason)),
            Self::ShutOut(reason) => return fail(lease, Setback::ShutOut(&reason)),
            Self::Untried(Untried { is_host_well, rest, page, value }) => {
                if let Some(page) = page {
                    recorder.submit(None, *page);
                }
                // First, since whoever has the host's next lease will look for it.
                if let Some((name, bytes)) = value {
                    let batch = WriteBatch::of_value(&name, Some(&bytes));
                    store.write(Vec::new(), &batch.skipping_sync(true))?;
                }
                let batch = WriteBatch::of_setback(Setback::Untried { is_host_well, rest });
                store.write(vec![lease], &batch.skipping_sync(true))?;
            }
            Self::Park(reason) => {
                store.park(lease, &reason)?;
                supervisor.tell(News::Parked { url, reason: &reason });
                return Ok(Ending::Failed);
            }
            Self::Done(page) => {
                recorder.submit(Some(lease), page);
                return Ok(Ending::Submitted);
            }
            Self::Rest(time) => {
                store.throttle(lease, time)?;
                supervisor.tell(News::Resting { host: &entry.group(), time });
            }
            Self::Defer(time) => _ = store.defer(lease, time)?,
            Self::GiveBack => {}
        }
        Ok(Ending::PutBack)
    }
}
