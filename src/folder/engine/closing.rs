//! Closing a store, so that the next open has nothing to recover.

use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use super::background::put_off;
use super::edit::Edit;
use super::environment::Step;
use super::writer::{WriteGuard, Writer};
use crate::error::{Error, Result};

/// The next open would have to look up each host that the journal has changed.
const MOST_HOSTS_TO_REPLAY: usize = 1 << 15;

impl Writer {
    pub(super) fn close(&self, threads: Vec<JoinHandle<()>>, by_crash: bool) -> Result<()> {
        // The thread that syncs stops now, and closing may outlast the second that it promises.
        // A failure poisons the writer, which is how it is reported.
        let _ = self.journal().sync();
        self.signals.stop();
        for thread in threads {
            // A thread that panicked has said so, and published nothing by halves.
            let _ = thread.join();
        }
        self.check_claim()?;
        let guard = self.lock()?;
        self.is_closed.store(true, Ordering::Release);

        // After a crash, the leases stay out, and the next open counts it against them.
        let by_crash = by_crash || thread::panicking();
        let released = self.reserve.lend_to(|| {
            let Some(frontier) = guard.frontier() else { return Ok(()) };
            frontier.record_drops()?;
            if by_crash { Ok(()) } else { frontier.release_all() }
        });
        self.tidy(&guard);
        // With the journal's length in the manifest, no damage to it can pass for a torn write.
        let journal = self.journal();
        journal.finish()?;
        if self.state.manifest().journals.last() != Some(&journal.name()) {
            let edit =
                || Edit { journals: vec![journal.name()], keeps_format: true, ..Edit::default() };
            self.reserve.lend_to(|| self.install(edit()))?;
        }
        self.size_reserve();
        self.reserve.refill();
        released.and(self.poison().check())
    }

    /// Finishes the background work that is quick, and frees the space of a drained frontier.
    fn tidy(&self, guard: &WriteGuard) {
        if self.awaits_upgrade() {
            return;
        }
        let space = &self.state.space;
        let is_drained = self.pressure(0).spent_bytes > space.limits.journal_bytes / 256;
        let is_ahead = self.state.tally().greatest_stamp > space.expiry().ceiling;
        let changed = self.state.as_exact().map(|it| it.with_catalog(|all| all.hosts.changed()));
        let is_wide = changed > Some(MOST_HOSTS_TO_REPLAY);
        let is_due = is_drained || is_ahead || is_wide || self.has_unsaved_counts();
        let rotated = if is_due { guard.rotate() } else { Ok(()) };
        if let Err(error) = rotated.and_then(|()| self.checkpoint()) {
            put_off(Step::Checkpoint, &error);
        }
        let Some(compactor) = self.compactor() else { return };
        let report = |error: &Error| put_off(Step::Compaction, error);
        while compactor.run_due().inspect_err(report).unwrap_or(false) {}
    }
}
