//! Leaving an older format. That waits for the first change, since it cannot be undone.

use std::sync::Arc;

use super::writer::{Current, WriteGuard, Writer};
use crate::error::Result;
use crate::folder::format::{Frame, Journal, Record, Version};

impl Writer {
    /// If so, nothing is checkpointed or compacted unasked: the new files would upgrade the store.
    pub(super) fn awaits_upgrade(&self) -> bool {
        self.current.lock().journal.version < Version::LATEST
    }

    /// Whether the hosts' entries were counted for an upgrade, and no file holds the counts. Until a
    /// checkpoint does, each open must take them again.
    pub(super) fn has_unsaved_counts(&self) -> bool {
        let are_saved = self.state.manifest.lock().are_hosts_counted;
        let exact = self.state.as_exact().filter(|_| !are_saved && !self.awaits_upgrade());
        exact.is_some_and(|exact| exact.with_catalog(|catalog| catalog.hosts.totals.hosts > 0))
    }
}

impl WriteGuard<'_> {
    /// The journal that takes this frame. One of an older format takes only what recovery writes.
    pub(super) fn journal_for(&self, frame: &Frame) -> Result<Arc<Journal>> {
        let old = self.writer.journal();
        let is_of_recovery = |record| matches!(record, Record::Crash(_) | Record::Release(_));
        if old.version == Version::LATEST || frame.records().all(is_of_recovery) {
            return Ok(old);
        }
        let (new, mut edit) = self.next_journal()?;
        self.writer.state.publish(&mut edit)?;
        let mut current = self.writer.current.lock();
        *current = Current {
            journal: Arc::new(new),
            earlier_journals: current.earlier_journals + 1,
            earlier_bytes: current.journal_bytes(),
        };
        Ok(current.journal.clone())
    }
}
