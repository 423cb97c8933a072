//! What passes between a run and whoever started it.

use std::time::Duration;

use crate::{Error, Host};

pub trait Supervisor: Sync {
    /// How often the run was asked to stop. Once lets the running jobs finish; more stops them.
    fn stop_requests(&self) -> usize;

    fn tell(&self, news: News);
}

/// URLs that may still be arriving while the run goes on.
pub trait Seeds: Send {
    /// Waits for the next ones: `None` at the end, or once `is_stopping` says so.
    fn next(&mut self, is_stopping: &dyn Fn() -> bool) -> Result<Option<Vec<&[u8]>>, WorkError>;
}

pub enum News<'a> {
    Progress(Counts),
    /// The run was asked to stop, and waits for this many jobs.
    Waiting(u32),
    Failed {
        url: &'a [u8],
        reason: &'a str,
        attempt: u32,
    },
    /// A failure for which the host took the blame.
    Outage {
        url: &'a [u8],
        reason: &'a str,
        host: &'a Host,
    },
    Parked {
        url: &'a [u8],
        reason: &'a str,
    },
    Resting {
        host: &'a [u8],
        time: Duration,
    },
    /// A line of a job's output was left out.
    Skipped {
        url: &'a [u8],
        fault: &'a str,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub running: u32,
    pub done: u64,
    pub failed_attempts: u64,
}

/// What stops a run, and is no page's fault. Whatever was not done stays pending.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkError {
    /// The store failed, or a file that pages are saved in.
    #[error(transparent)]
    Store(#[from] Error),
    /// A setting cannot be used, or a list of seeds, a program, a thread or a temporary file failed.
    #[error("{0}")]
    System(String),
    /// The error that the caller's own function returned for a page.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
    /// Whoever read the output has had enough.
    #[error("the output was closed")]
    OutputClosed,
}
