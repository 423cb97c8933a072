//! The ways in which a command ends early, and their exit codes.

use std::io::ErrorKind::{Interrupted, QuotaExceeded, StorageFull};

use super::{message, signals};
use crate::Error;
use crate::cli::lists::ListError;
use crate::worker::WorkError;

const FAILED: u8 = 1;
pub const USAGE: u8 = 2;
const LOCKED: u8 = 3;
const DAMAGED: u8 = 4;
/// Shells report a signal as this plus its number.
const SIGNALLED: u8 = 128;

/// What follows "free some space" when a writer's store has no room.
pub const WHEN_FULL: &str = "or run `seenlog drop` and `seenlog compact`, which can use the room \
                             that the store holds back in its RESERVE file";
/// The same for the commands that have drawn on the reserve already.
pub const WHEN_FULL_DESPITE_RESERVE: &str =
    "since the room that the store holds back in its RESERVE file was not enough";

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The library's error, which decides the exit code.
    Store(Error),
    /// Exit 1, with a message.
    Failed(String),
    /// Exit 2, with a message.
    Usage(String),
    /// Exit 4, with a message.
    Damaged(String),
    /// A signal asked for a stop. Nothing is said.
    Interrupted(u8),
    /// Whoever read standard output has had enough, as `head` does. That is no error.
    OutputClosed,
}

impl Failure {
    /// Whether the command was asked to stop, with nothing wrong.
    pub fn is_clean_stop(&self) -> bool {
        matches!(self, Self::Interrupted(_) | Self::OutputClosed)
    }

    /// Adds the next step to the message, if the store's disk or quota is full.
    pub fn advise_when_full(self, next_step: Option<&str>) -> Self {
        match (&self, next_step) {
            (Self::Store(error @ Error::Io { source, .. }), Some(next_step))
                if matches!(source.kind(), StorageFull | QuotaExceeded) =>
            {
                Self::Failed(format!("{error}, {next_step}"))
            }
            _ => self,
        }
    }

    /// Prints the message, if there is one, and returns the exit code.
    pub fn report(self) -> u8 {
        let (code, text) = match self {
            // The signal ended a wait for another process.
            Self::Store(error) if error.io_kind() == Some(Interrupted) && signals::count() > 0 => {
                return signals::check().map_or_else(Self::report, |()| FAILED);
            }
            Self::Store(error @ Error::Locked { .. }) => (LOCKED, error.to_string()),
            Self::Store(error @ Error::Damaged { .. }) => (DAMAGED, error.to_string()),
            Self::Store(error @ Error::Invalid { .. }) => (USAGE, error.to_string()),
            Self::Store(error @ Error::Mismatch { setting, .. }) => {
                (FAILED, format!("{error}: {}", advise_on_mismatch(setting)))
            }
            Self::Store(error) => (FAILED, error.to_string()),
            Self::Failed(text) => (FAILED, text),
            Self::Usage(text) => (USAGE, text),
            Self::Damaged(text) => (DAMAGED, text),
            Self::Interrupted(signal) => return SIGNALLED + signal,
            Self::OutputClosed => return 0,
        };
        message::say(format_args!("seenlog: {text}"));
        code
    }
}

fn advise_on_mismatch(setting: &str) -> String {
    match setting {
        "key scheme" => "its keys are not lines, so this command cannot look them up".into(),
        "normalize" => {
            "leave out --no-normalize, --normalize and the flags that imply it, or name a new store"
                .into()
        }
        "history" => "leave out --no-history, or name a new store".into(),
        _ => format!("leave out --{}, or name a new store", setting.replace(' ', "-")),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

impl From<ListError> for Failure {
    fn from(error: ListError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<WorkError> for Failure {
    fn from(error: WorkError) -> Self {
        match error {
            WorkError::Store(error) => Self::Store(error),
            WorkError::OutputClosed => Self::OutputClosed,
            error => Self::Failed(error.to_string()),
        }
    }
}

/// The outcome of some work and of the clean-up after it: the first error, and otherwise the
/// reason why the work stopped.
pub fn worse<T>(work: Outcome<T>, clean_up: Outcome) -> Outcome<T> {
    match work {
        Err(failure) if !failure.is_clean_stop() => Err(failure),
        work => clean_up.and(work),
    }
}
