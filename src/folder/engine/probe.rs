//! What a simulator must know to call into a store from the middle of a background step, on the
//! step's own thread, without waiting for itself.

use super::compaction::Compactor;
use super::writer::Writer;

impl Writer {
    pub fn hosts_in_memory(&self) -> usize {
        self.state.as_exact().map_or(0, |it| it.with_catalog(|catalog| catalog.hosts.in_memory()))
    }

    /// Whether marking this many digests would first rotate the journal.
    pub fn is_checkpoint_due(&self, digests: usize) -> bool {
        self.lock().is_ok_and(|guard| guard.is_checkpoint_due(self.pressure(digests)))
    }

    /// Whether marking this many digests would wait for a checkpoint or a compaction under way.
    pub fn would_wait(&self, digests: usize) -> bool {
        self.is_checkpoint_due(digests)
            && (self.state.frozen.is_locked()
                || self.state.manifest.is_locked()
                || (self.compacting.is_locked()
                    && self.compactor().is_some_and(Compactor::is_overdue)))
    }
}
