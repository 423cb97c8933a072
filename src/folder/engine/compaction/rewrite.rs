//! Writing the output of a compaction.

use std::io::ErrorKind;

use super::Compactor;
use crate::error::{Error, Result};
use crate::folder::engine::edit::Edit;
use crate::folder::engine::exact::correct_stamps;
use crate::folder::format::FileRef;
use crate::folder::frontier::RowScan;
use crate::folder::history::{Event, History};
use crate::folder::index::{SnapshotScan, Union};
use crate::model::{Queue, UrlState, is_seen};

/// Closing waits for a compaction that writes no more than this, and calls a larger one off.
const QUICK_COMPACTION_BYTES: u64 = 32 << 20;

impl Compactor<'_> {
    pub(super) fn rewrite_runs(
        self,
        removed: Vec<FileRef>,
        mut between_chunks: impl FnMut(),
    ) -> Result<Edit> {
        let (space, (mut inputs, ledger)) = (self.space(), self.runs());
        inputs.retain(|run| removed.contains(&run.name()));
        // Measuring may take many reads, which a compaction that cannot be done anyway is spared.
        self.admit(inputs.iter().map(|run| *run.estimate_live_bytes(&ledger).start()).sum())?;
        let output_bytes =
            inputs.iter().map(|run| run.measure_live_bytes(&ledger)).sum::<Result<_>>()?;
        self.admit(output_bytes)?;

        let rows =
            RowScan::new(ledger.clone(), space.settings.order, 0..=Queue::MAX, inputs.clone(), []);
        let mut edit = Edit { removed, ..Edit::default() };
        edit.add_run(rows.write(&space.files, space.tuning.chunk_bytes, || {
            between_chunks();
            self.proceed(output_bytes)
        })?);
        // Rows that share a serial number would seem retired, and be rewritten without end.
        if edit.runs.iter().any(|run| run.live_rows(&ledger) < run.rows) {
            return Err(inputs[0].malformed(0));
        }
        Ok(edit)
    }

    pub(super) fn rewrite_snapshots(
        self,
        removed: Vec<FileRef>,
        mut between_sections: impl FnMut(),
    ) -> Result<Edit> {
        let (space, mut inputs) = (self.space(), self.exact.snapshots());
        let (horizon, has_older) = (space.expiry().horizon, inputs[0].name() != removed[0]);
        inputs.retain(|file| removed.contains(&file.name()));
        let last_journal = inputs.iter().map(|file| file.contents.last_journal).max().unwrap_or(0);
        // A snapshot whose times have all expired is read only for the few keys that never do.
        let lasting =
            inputs.iter().filter(|file| has_older || is_seen(file.contents.latest_stamp, horizon));
        let output_bytes = lasting.map(|file| file.name().bytes).sum();
        self.admit(output_bytes)?;

        let sources =
            inputs.iter().rev().map(|file| Box::new(SnapshotScan::new(file)) as _).collect();
        let marks = Union::new(sources, space.limits.section_marks, horizon, has_older);
        let mut edit = Edit { removed, ..Edit::default() };
        edit.add_snapshot(marks.write(&space.files, last_journal, |marks| {
            correct_stamps(marks, space.expiry(), self.writer.state.stamp());
            between_sections();
            self.proceed(output_bytes)
        })?);
        Ok(edit)
    }

    pub(super) fn rewrite_histories(
        self,
        removed: Vec<FileRef>,
        mut between_blocks: impl FnMut(),
    ) -> Result<Edit> {
        let mut inputs = self.exact.history_files();
        // An event that is left out must uncover no older one.
        let has_oldest = inputs[0].name() == removed[0];
        let state = &self.writer.state;
        let drops_unseen = has_oldest && state.may_have_lost_keys(&self.exact.frontier.lock());
        inputs.retain(|file| removed.contains(&file.name()));
        let output_bytes = removed.iter().map(|file| file.bytes).sum();
        self.admit(output_bytes)?;

        let age = inputs.iter().map(|file| file.footer.age).max().unwrap_or(0);
        let mut proceed = || {
            between_blocks();
            self.proceed(output_bytes)
        };
        let mut newest = History::of_files(inputs).newest(|keys, states| {
            proceed()?;
            let are_seen =
                if drops_unseen { state.contains(keys)? } else { vec![true; keys.len()] };
            let is_over = |state: &UrlState| matches!(state, UrlState::Done | UrlState::Dropped);
            Ok(states.iter().zip(are_seen).map(|(state, seen)| seen || !is_over(state)).collect())
        })?;
        if drops_unseen {
            // A power cut must not undo a forget for which an event was left out.
            self.writer.journal().sync()?;
        }
        if has_oldest {
            let (ledger, horizon) = (self.runs().1, self.space().expiry().horizon);
            let is_over = |event: &Event| match event.state {
                UrlState::Pending | UrlState::Failed => !ledger.is_live(event.serial),
                state => state == UrlState::New || event.has_expired(horizon),
            };
            newest.leave_out(is_over, &mut proceed)?;
        }
        let mut edit = Edit { removed, ..Edit::default() };
        edit.add_history(newest.write(&self.space().files, age, proceed)?);
        Ok(edit)
    }

    pub(super) fn rewrite_dictionaries(
        self,
        removed: Vec<FileRef>,
        mut between_items: impl FnMut(),
    ) -> Result<Edit> {
        let mut inputs = self.exact.dictionaries();
        let has_older = inputs.0[0].name() != removed[0];
        inputs.0.retain(|file| removed.contains(&file.name()));
        let output_bytes = inputs.sizes().sum();
        self.admit(output_bytes)?;

        let mut edit = Edit { removed, ..Edit::default() };
        edit.add_dictionary(inputs.merge(&self.space().files, has_older, || {
            between_items();
            self.proceed(output_bytes)
        })?);
        Ok(edit)
    }

    /// Whether a compaction that writes this much may begin.
    fn admit(self, output_bytes: u64) -> Result<()> {
        self.proceed(output_bytes)?;
        self.writer.poison().check()?;
        if output_bytes > 0 {
            // Some room is left to the journal and the checkpoints, which cannot be put off.
            let margin = output_bytes.min(2 * self.space().limits.journal_bytes);
            let margin = if self.writer.reserve.is_lent() { 0 } else { margin };
            self.space().files.folder.require_room(output_bytes + margin)?;
        }
        Ok(())
    }

    /// Whether it may go on.
    fn proceed(self, output_bytes: u64) -> Result<()> {
        if output_bytes > QUICK_COMPACTION_BYTES && self.writer.signals.is_stopping() {
            return Err(Error::io(
                "finish a compaction in",
                self.space().path(),
                ErrorKind::Interrupted.into(),
            ));
        }
        Ok(())
    }
}
