//! The threads that sync, checkpoint and compact. Each has its own, so that a long compaction delays no
//! checkpoint, and a checkpoint no sync.

use std::io::ErrorKind;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::compaction::Compactor;
use super::environment::Step;
use super::signals::STEPS;
use super::writer::Writer;
use crate::disk::platform;
use crate::error::{Error, Result};

impl Writer {
    /// Returns whether there may be more of this step to do at once.
    pub fn step(&self, step: Step) -> Result<bool> {
        let has_worked = match step {
            Step::Sync => self.journal().sync().map(|()| false),
            _ if self.awaits_upgrade() => Ok(false),
            Step::Checkpoint => self.checkpoint().inspect(|_| self.prepare_table()),
            Step::Compaction => self.compactor().map_or(Ok(false), Compactor::run_due),
        }?;
        if has_worked {
            self.size_reserve();
        }
        Ok(has_worked)
    }

    pub fn spawn(self: &Arc<Self>, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
        for step in STEPS {
            let writer = self.clone();
            let builder = thread::Builder::new().name(format!("seenlog-{step:?}").to_lowercase());
            let thread = builder.spawn(move || writer.serve(step));
            threads
                .push(thread.map_err(|error| Error::io("start a thread for", self.path(), error))?);
        }
        Ok(())
    }

    fn serve(&self, step: Step) {
        if step == Step::Compaction {
            platform::thread::lower_priority();
        }
        let mut has_warned = false;
        while !self.signals.is_stopping() {
            match self.step(step) {
                Ok(true) => has_warned = false,
                Ok(false) => self.signals.wait(step),
                Err(error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        put_off(step, &error);
                    }
                    self.signals.wait(step);
                }
            }
        }
    }
}

/// Reports a step that failed. Nothing is lost by that: the files that it would replace stay.
pub fn put_off(step: Step, error: &Error) {
    let work = match step {
        _ if error.io_kind() == Some(ErrorKind::Interrupted) => return,
        // The next change reports it to the caller.
        _ if matches!(error, Error::Poisoned { .. } | Error::Replaced { .. }) => return,
        // That was said when it was found.
        Step::Compaction if error.damaged_file().is_some() => return,
        Step::Sync => return log::error!("{error}"),
        Step::Checkpoint => "a checkpoint",
        Step::Compaction => "a compaction",
    };
    log::warn!("{work} is put off: {error}");
}
