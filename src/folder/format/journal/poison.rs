use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::disk::platform::fork::process_id;
use crate::error::{Error, Result};

/// Remembers a failure after which a writer no longer knows what the disk holds.
///
/// A failed sync may mark its pages clean without writing them, so that a retry succeeds and
/// proves nothing. Only recovery can tell what is there.
#[derive(Debug)]
pub struct Poison {
    store: PathBuf,
    opened_by: u32,
    cause: OnceLock<String>,
}

impl Poison {
    pub fn new(store: &Path) -> Self {
        Self { store: store.to_owned(), opened_by: process_id(), cause: OnceLock::new() }
    }

    /// Passes on the outcome of a call that must not fail, and remembers if it did.
    pub fn unless<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            self.cause.get_or_init(|| error.to_string());
        })
    }

    pub fn check(&self) -> Result<()> {
        match self.cause.get() {
            None => Ok(()),
            Some(cause) => Err(Error::Poisoned {
                path: self.store.clone(),
                cause: cause.clone(),
                answers: Vec::new(),
            }),
        }
    }

    /// A forked child has the writer's memory, but none of its threads, and not the lock.
    pub fn check_process(&self) -> Result<()> {
        if self.opened_by == process_id() {
            return Ok(());
        }
        Err(Error::Forked { path: self.store.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_process_that_opened_the_store_passes() {
        let own = Poison::new(Path::new("store"));
        assert!(own.check_process().is_ok());
        let parents = Poison { opened_by: own.opened_by + 1, ..own };
        assert!(matches!(parents.check_process(), Err(Error::Forked { .. })));
    }
}
