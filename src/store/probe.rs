//! What a simulator must know to call into a store from the middle of a background step, on the
//! step's own thread, without waiting for itself.

use super::Store;

#[doc(hidden)]
impl Store {
    /// Whether marking this many digests would first rotate the journal.
    pub fn is_checkpoint_due(&self, digests: usize) -> bool {
        let turn = self.writer().and_then(|writer| writer.turn());
        turn.is_ok_and(|turn| turn.is_checkpoint_due(digests))
    }

    /// Whether marking this many digests would wait for a checkpoint or a merge under way.
    pub fn would_wait(&self, digests: usize) -> bool {
        let Ok(writer) = self.writer() else { return false };
        self.is_checkpoint_due(digests)
            && (self.state.frozen.is_locked()
                || self.state.manifest.is_locked()
                || (writer.merging.is_locked() && writer.are_merges_overdue()))
    }
}
