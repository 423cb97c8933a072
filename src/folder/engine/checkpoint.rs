//! Checkpoints: rotating the journal, and writing out the state that this freezes.

use std::sync::Arc;

use super::edit::{Cause, Edit, FrozenState};
use super::environment::Step;
use super::mode::Pressure;
use super::writer::{Current, WriteGuard, Writer};
use crate::error::Result;
use crate::flags::count_flagged;
use crate::folder::format::{Journal, Version};
use crate::folder::index::keep_first_of_each;
use crate::model::key::Digest;

/// A store that crashes over and over must not gather journals without end.
const EARLIER_JOURNALS_LIMIT: usize = 8;

impl WriteGuard<'_> {
    /// Flags the first of each digest that is `seen`, or that is not, and makes room to mark them.
    /// So a full disk is known before the caller acts on the answer.
    pub fn ask(&self, digests: &[Digest], seen: bool) -> Result<Vec<bool>> {
        let mut flags = self.writer.state.contains(digests)?;
        flags.iter_mut().for_each(|flag| *flag = *flag == seen);
        keep_first_of_each(digests, &mut flags);
        match count_flagged(&flags) {
            0 => {}
            changes => self.make_room(changes)?,
        }
        Ok(flags)
    }

    /// Starts a checkpoint if one is due before this many more digests are marked.
    pub(super) fn make_room(&self, digests: usize) -> Result<()> {
        let pressure = self.writer.pressure(digests);
        self.writer.size_reserve_for(pressure);
        if self.is_checkpoint_due(pressure) {
            if let Some(compactor) = self.writer.compactor() {
                compactor.catch_up();
            }
            self.rotate()?;
        } else if pressure.wants_table && pressure.must_grow {
            // Waits for the one that is being made, in place of making a second.
            self.writer.prepare_table();
        } else if pressure.wants_table {
            self.writer.signals.wake(Step::Checkpoint);
        }
        Ok(())
    }

    pub(super) fn is_checkpoint_due(&self, pressure: Pressure) -> bool {
        let (state, current) = (&self.writer.state, self.writer.current.lock().clone());
        let (tally, expiry) = (state.tally(), state.space.expiry());
        let journal_limit = state.space.limits.journal_bytes;
        let is_full = pressure.is_memory_full
            || current.journal_bytes() >= journal_limit
            || pressure.spent_bytes > journal_limit / 8
            || tally.greatest_stamp > expiry.ceiling
            || tally.first_stamp.is_some_and(|stamp| stamp <= expiry.horizon);
        ((tally.has_records && is_full) || current.earlier_journals >= EARLIER_JOURNALS_LIMIT)
            && !self.writer.awaits_upgrade()
    }

    /// Freezes all that is recent, if anything is.
    pub fn rotate_if_used(&self) -> Result<()> {
        if self.writer.state.tally().has_records { self.rotate() } else { Ok(()) }
    }

    /// Freezes all that is recent, and goes on in a new journal.
    ///
    /// One frozen state at most is in memory. A writer that outruns the checkpoints waits here.
    pub(super) fn rotate(&self) -> Result<()> {
        let state = &self.writer.state;
        let mut frozen = state.frozen.lock();
        self.writer.write_out(&mut frozen)?;

        state.mode().prepare_freeze()?;
        let (old, (new, edit)) = (self.writer.journal(), self.next_journal()?);
        self.writer.install(Edit { cause: Cause::Rotation, ..edit })?;
        *frozen = Some(state.freeze(old.number));
        *self.writer.current.lock() =
            Current { journal: Arc::new(new), earlier_journals: 0, earlier_bytes: 0 };
        self.writer.signals.wake(Step::Checkpoint);
        Ok(())
    }

    /// A journal to go on in, and the edit that makes it the last.
    pub(super) fn next_journal(&self) -> Result<(Journal, Edit)> {
        // A crash leaves a prefix only if the old journal is durable before the new one is.
        let old = self.writer.journal();
        old.sync()?;
        let (new, draft) = self.writer.state.space.create_journal(Version::LATEST)?;
        new.sync()?;
        let journals = vec![old.name(), new.name()];
        Ok((new, Edit { drafts: vec![draft], journals, ..Edit::default() }))
    }
}

impl Writer {
    /// Writes the frozen state out. Returns whether there was one.
    pub fn checkpoint(&self) -> Result<bool> {
        self.write_out(&mut self.state.frozen.lock())
    }

    pub(super) fn prepare_table(&self) {
        // A rotation meanwhile would make a third table.
        let _frozen = self.state.frozen.lock();
        if let Some(exact) = self.state.as_exact() {
            exact.prepare_table(&self.state.space);
        }
    }

    fn write_out(&self, slot: &mut Option<FrozenState>) -> Result<bool> {
        let (state, Some(frozen)) = (&self.state, *slot) else { return Ok(false) };
        let files = state.mode().write_frozen(&state.space, frozen, state.stamp())?;
        self.install(Edit { cause: Cause::Checkpoint(frozen), ..files })?;
        *slot = None;
        self.signals.wake(Step::Compaction);
        Ok(true)
    }
}
