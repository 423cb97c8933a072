//! One entry, from its lease to the record of how it ended.

use std::time::Duration;

use super::page::Page;
use super::recorder::Recorder;
use super::supervisor::{News, Supervisor, WorkError};
use crate::model::Setback;
use crate::{Entry, Lease, Store};

/// What is done for each entry.
pub trait Job: Sync {
    /// An error stops the run, and leaves the entry pending.
    fn attempt(&self, entry: &Entry, supervisor: &dyn Supervisor) -> Result<Verdict, WorkError>;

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
    /// Its turn went to another request, which may have shown that its host is well, or have left
    /// records for the archive.
    Untried { is_host_well: bool, records: Vec<u8> },
    /// No attempt can do better.
    Park(String),
    /// The whole host is left alone for this long. It costs the entry no attempt.
    Rest(Duration),
    /// The entry lets others go first for this long, at no cost in attempts.
    Defer(Duration),
    /// The entry is pending again, at no cost in attempts.
    GiveBack,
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
            store.set_back(lease, setback)?;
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
            Self::Untried { is_host_well, records } => {
                if !records.is_empty() {
                    recorder.submit(None, Page { records, ..Page::default() });
                }
                store.set_back(lease, Setback::Untried { is_host_well })?;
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
