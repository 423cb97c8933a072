//! Merging snapshots, and merging runs. A merge changes no answer, so it needs no turn.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use super::checkpoint::drafted;
use super::tiers;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::frontier::{Ledger, Queue, RowScan, Run};
use crate::index::Handover;
use crate::snapshot::{Merge, Snapshot, SnapshotScan};

/// Closing waits for a merge that writes no more than this, and calls a larger one off.
const QUICK_MERGE_BYTES: u64 = 32 << 20;
/// A new key costs a cache miss in each snapshot, so they are merged sooner than runs.
const WIDEST_SNAPSHOT_MERGE: usize = 4;
/// The sections of a new snapshot that take over at a time: about 2 MiB of bitmaps.
const HANDOVER_SECTIONS: usize = 64;

/// The files that merges choose from, oldest first. A checkpoint may add to their ends meanwhile;
/// only a merge takes any away.
struct Inputs {
    snapshots: Vec<Arc<Snapshot>>,
    runs: Vec<Arc<Run>>,
    /// As of the last checkpoint: a row may leave the runs only once no replay can need it.
    ledger: Arc<Ledger>,
}

impl Inputs {
    /// At most about.
    fn live_bytes(&self, run: &Run) -> u64 {
        *run.live_bytes(&self.ledger).end()
    }

    /// The merges that are due, best first. Runs that are all retired cost nothing; then come
    /// those half retired, in rows or in bytes, so that an entry that stays pins little more than
    /// itself.
    fn due_runs(&self, width: usize) -> Vec<Range<usize>> {
        let is_thin = |run: &Run| 2 * run.live_bytes(&self.ledger).start() <= run.name().bytes;
        let sizes: Vec<_> = self.runs.iter().map(|run| self.live_bytes(run)).collect();
        let mut thin: Vec<_> = (0..sizes.len()).filter(|&run| is_thin(&self.runs[run])).collect();
        thin.sort_by_key(|&run| sizes[run]);
        thin.into_iter().map(|run| run..run + 1).chain(tiers::all_due(&sizes, width)).collect()
    }

    fn due_snapshots(&self, width: usize, horizon: u64) -> Vec<Range<usize>> {
        let oldest = self.snapshots.first();
        let expired = oldest.filter(|oldest| oldest.contents().latest_stamp <= horizon);
        expired.map(|_| 0..1).into_iter().chain(due_tiers(&self.snapshots, 0, width)).collect()
    }
}

/// The merges that are due among the snapshots from `first` on.
fn due_tiers(snapshots: &[Arc<Snapshot>], first: usize, width: usize) -> Vec<Range<usize>> {
    let sizes: Vec<_> = snapshots[first..].iter().map(|snapshot| snapshot.marks()).collect();
    let due = tiers::all_due(&sizes, width.min(WIDEST_SNAPSHOT_MERGE));
    due.map(|files| first + files.start..first + files.end).collect()
}

/// Does the first of these merges that can be done. One that lacks room, or has a damaged input,
/// must not hold up the smaller ones: files would pile up without end.
fn first_possible(
    due: Vec<Range<usize>>,
    merge: impl Fn(Range<usize>) -> Result<()>,
) -> Option<Result<()>> {
    let mut obstacle = None;
    for chosen in due {
        match merge(chosen) {
            Err(error @ Error::Damaged { .. }) => obstacle.get_or_insert(error),
            Err(error) if error.io_kind() == Some(ErrorKind::StorageFull) => {
                obstacle.get_or_insert(error)
            }
            outcome => return Some(outcome),
        };
    }
    obstacle.map(Err)
}

impl Writer {
    fn inputs(&self) -> Inputs {
        let frontier = self.state.frontier.lock();
        Inputs {
            snapshots: self.snapshots(),
            runs: frontier.backlog.runs().cloned().collect(),
            ledger: frontier.backlog.checkpointed_ledger(),
        }
    }

    fn snapshots(&self) -> Vec<Arc<Snapshot>> {
        self.state.index.read().exact().map_or_else(Vec::new, |index| index.snapshots().to_vec())
    }

    /// Does the merge of runs and the merge of snapshots that are due. Returns whether any was.
    pub fn merge(&self) -> Result<bool> {
        let _merging = self.merging.lock();
        let (inputs, width) = (self.inputs(), self.state.tuning.merge_width);
        // Each is tried whatever befalls the other: it may free the room that the other lacks.
        let runs = first_possible(inputs.due_runs(width), |runs| self.merge_runs(&inputs, runs));
        let snapshots = inputs.due_snapshots(width, self.state.horizon());
        let snapshots = first_possible(snapshots, |snapshots| {
            self.merge_snapshots(&inputs.snapshots, snapshots)
        });
        match (runs, snapshots) {
            (None, None) => Ok(false),
            (Some(Ok(())), _) | (_, Some(Ok(()))) => Ok(true),
            (Some(Err(error)), _) | (_, Some(Err(error))) => Err(error),
        }
    }

    /// Slows a writer that has outrun the merges. One that fails is put off: inserts go on.
    pub fn catch_up_on_merges(&self) {
        while self.are_merges_overdue() && self.merge().unwrap_or(false) {}
    }

    pub fn are_merges_overdue(&self) -> bool {
        let Inputs { snapshots, runs, .. } = self.inputs();
        tiers::is_overdue(snapshots.len().max(runs.len()), self.state.tuning.merge_width)
    }

    /// Leaves one snapshot and one run, with nothing in them that is forgotten, expired or retired.
    pub fn merge_all(&self) -> Result<()> {
        let _merging = self.merging.lock();
        let inputs = self.inputs();
        let Inputs { snapshots, runs, .. } = &inputs;
        if runs.len() > 1 || runs.iter().any(|run| run.live_rows(&inputs.ledger) < run.rows()) {
            self.merge_runs(&inputs, 0..runs.len())?;
        }
        let expires = self.state.settings.expire_after_ms.is_some();
        if snapshots.len() > 1
            || snapshots.iter().any(|file| expires || file.contents().forgotten > 0)
        {
            self.merge_snapshots(snapshots, 0..snapshots.len())?;
        }
        Ok(())
    }

    /// A long merge makes way for those that fall due among newer snapshots, or they would pile up
    /// until writers had to wait for it. If one of those fails, its turn comes again afterwards.
    fn merge_snapshots(&self, all: &[Arc<Snapshot>], chosen: Range<usize>) -> Result<()> {
        let mut known = all.len();
        self.merge_snapshots_with(all, chosen.clone(), &mut || {
            let all = self.snapshots();
            if all.len() != known {
                let due = due_tiers(&all, chosen.end, self.state.tuning.merge_width);
                let merged =
                    first_possible(due, |newer| self.merge_snapshots_with(&all, newer, &mut || ()));
                known = if matches!(merged, Some(Ok(()))) { 0 } else { all.len() };
            }
        })
    }

    fn merge_snapshots_with(
        &self,
        all: &[Arc<Snapshot>],
        chosen: Range<usize>,
        between_sections: &mut dyn FnMut(),
    ) -> Result<()> {
        let (state, horizon) = (&self.state, self.state.horizon());
        let has_older = chosen.start > 0;
        let files = &all[chosen.clone()];
        let last_journal = files.iter().map(|file| file.contents().last_journal).max().unwrap_or(0);
        // The oldest snapshots hide nothing, so those that have wholly expired need not be read.
        let expired =
            files.iter().take_while(|file| !has_older && file.contents().latest_stamp <= horizon);
        let files = &files[expired.count()..];
        let proceed = self.admit(files.iter().map(|file| file.name().bytes).sum())?;

        let sources =
            files.iter().rev().map(|file| Box::new(SnapshotScan::new(file)) as _).collect();
        let merge = Merge::new(sources, state.limits.section_marks, horizon, has_older);
        let mut drafts = Vec::new();
        let written = merge.write(&state.files, last_journal, |_| {
            between_sections();
            proceed()
        });
        let output = drafted(written?, &mut drafts);
        let obsolete = state.publish(drafts, &self.poison, |manifest| {
            manifest.snapshots.splice(chosen.clone(), output.as_ref().map(Snapshot::name));
        })?;
        let output = output.map(Arc::new);
        if let Some(output) = &output {
            self.hand_over(&chosen, output);
        }
        if let Some(index) = state.index.write().exact_mut() {
            index.replace(chosen, output);
        }
        state.files.folder.discard(obsolete);
        Ok(())
    }

    fn hand_over(&self, inputs: &Range<usize>, output: &Arc<Snapshot>) {
        let starts = (0..output.section_count()).step_by(HANDOVER_SECTIONS);
        for start in starts.take_while(|_| !self.signals.is_stopping()) {
            let sections = output.section_count().min(start + HANDOVER_SECTIONS);
            output.load_bitmaps(start..sections);
            if let Some(index) = self.state.index.write().exact_mut() {
                index.hand_over(Handover {
                    inputs: inputs.clone(),
                    output: output.clone(),
                    sections,
                });
            }
        }
    }

    fn merge_runs(&self, inputs: &Inputs, chosen: Range<usize>) -> Result<()> {
        let state = &self.state;
        let files = &inputs.runs[chosen.clone()];
        let proceed = self.admit(files.iter().map(|run| inputs.live_bytes(run)).sum())?;

        let (ledger, order) = (inputs.ledger.clone(), state.settings.order);
        let rows = RowScan::new(ledger, order, 0..=Queue::MAX, files.iter().cloned(), []);
        let mut drafts = Vec::new();
        let output =
            drafted(rows.write(&state.files, state.tuning.chunk_bytes, &proceed)?, &mut drafts);
        let obsolete = state.publish(drafts, &self.poison, |manifest| {
            manifest.runs.splice(chosen.clone(), output.as_ref().map(Run::name));
        })?;
        state.frontier.lock().backlog.replace(chosen, output.map(Arc::new));
        state.files.folder.discard(obsolete);
        Ok(())
    }

    /// Checks that there is room for a merge's output, and returns the question that it must keep
    /// asking: whether to go on.
    fn admit(&self, output_bytes: u64) -> Result<impl Fn() -> Result<()>> {
        let proceed = move || {
            if output_bytes > QUICK_MERGE_BYTES && self.signals.is_stopping() {
                return Err(Error::io(
                    "finish a merge in",
                    self.path(),
                    ErrorKind::Interrupted.into(),
                ));
            }
            Ok(())
        };
        proceed()?;
        self.poison.check()?;
        if output_bytes > 0 {
            // Some room is left to the journal and the checkpoints, which cannot be put off.
            let reserve = output_bytes.min(2 * self.state.limits.journal_bytes);
            self.state.files.folder.require_room(output_bytes + reserve)?;
        }
        Ok(proceed)
    }
}
