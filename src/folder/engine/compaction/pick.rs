//! Choosing the files to compact.

use std::ops::Range;
use std::sync::Arc;

use super::{Compactor, tiers};
use crate::disk::Kind;
use crate::folder::dictionary::Dictionary;
use crate::folder::format::FileRef;
use crate::folder::frontier::{Ledger, Run};
use crate::folder::history::HistoryFile;
use crate::folder::index::Snapshot;
use crate::model::is_seen;

/// A new key costs a cache miss in each snapshot, so they are compacted sooner than runs.
const MOST_SNAPSHOTS_AT_ONCE: usize = 4;
/// A history is looked into less often than a snapshot, and costs more to rewrite.
const MOST_HISTORIES_AT_ONCE: usize = 8;

/// Neighbours among the files of one kind, oldest first. They are named and not held
/// open, since a file that is open cannot be freed in steps.
pub struct Inputs {
    pub kind: Kind,
    pub files: Vec<FileRef>,
}

impl Inputs {
    fn of_runs(runs: &[Arc<Run>]) -> Self {
        Self { kind: Kind::Run, files: runs.iter().map(|run| run.name()).collect() }
    }

    fn of_histories(files: &[Arc<HistoryFile>]) -> Self {
        Self { kind: Kind::History, files: files.iter().map(|file| file.name()).collect() }
    }

    fn of_dictionaries(files: &[Arc<Dictionary>]) -> Self {
        Self { kind: Kind::Dictionary, files: files.iter().map(|file| file.name()).collect() }
    }

    fn of_snapshots(snapshots: &[Arc<Snapshot>]) -> Self {
        Self { kind: Kind::Snapshot, files: snapshots.iter().map(|file| file.name()).collect() }
    }
}

impl Compactor<'_> {
    /// Oldest first, with the ledger of the last checkpoint: a row may leave the runs only once no
    /// replay can need it.
    pub(super) fn runs(self) -> (Vec<Arc<Run>>, Arc<Ledger>) {
        self.exact
            .with_rows(|rows| (rows.runs().cloned().collect(), rows.checkpointed_ledger.clone()))
    }

    /// What is due among the runs from `first` on, best first. Runs that are all retired cost
    /// nothing; then come those half retired, in rows or in bytes, so that an entry that stays pins
    /// little more than itself.
    pub(super) fn due_runs(self, first: usize) -> Vec<Inputs> {
        let (runs, ledger) = self.runs();
        let (least, most): (Vec<_>, Vec<_>) =
            runs.iter().map(|run| run.estimate_live_bytes(&ledger).into_inner()).unzip();
        let is_thin = |&run: &usize| 2 * least[run] <= runs[run].name().bytes;
        let mut thin: Vec<_> = (first..runs.len()).filter(is_thin).collect();
        thin.sort_by_key(|&run| most[run]);
        let tiers = tiers::all_due(&most, first, self.space().limits.compaction_width);
        thin.into_iter().map(alone).chain(tiers).map(|due| Inputs::of_runs(&runs[due])).collect()
    }

    /// What is due among the snapshots from `first` on: the oldest if it has wholly expired, any
    /// that a wrong clock has stamped, and then the tiers.
    pub(super) fn due_snapshots(self, first: usize) -> Vec<Inputs> {
        let (files, expiry) = (self.exact.snapshots(), self.space().expiry());
        let is_stale = |&file: &usize| {
            let stamp = files[file].contents.latest_stamp;
            stamp > expiry.ceiling || (file == 0 && !is_seen(stamp, expiry.horizon))
        };
        let sizes: Vec<_> = files.iter().map(|file| file.marks).collect();
        let width = self.space().limits.compaction_width.min(MOST_SNAPSHOTS_AT_ONCE);
        let due = (first..files.len())
            .filter(is_stale)
            .map(alone)
            .chain(tiers::all_due(&sizes, first, width));
        due.map(|due| Inputs::of_snapshots(&files[due])).collect()
    }

    pub(super) fn due_histories(self, first: usize) -> Vec<Inputs> {
        let files = self.exact.history_files();
        let sizes: Vec<_> = files.iter().map(|file| file.footer.events).collect();
        let width = self.space().limits.compaction_width.min(MOST_HISTORIES_AT_ONCE);
        tiers::all_due(&sizes, first, width).map(|due| Inputs::of_histories(&files[due])).collect()
    }

    pub(super) fn due_dictionaries(self, first: usize) -> Vec<Inputs> {
        let (files, width) = (self.exact.dictionaries(), self.space().limits.dictionary_width());
        let sizes: Vec<_> = files.sizes().collect();
        tiers::all_due(&sizes, first, width)
            .map(|due| Inputs::of_dictionaries(&files.0[due]))
            .collect()
    }

    /// `None` if rewriting them would change nothing.
    pub(super) fn all_dictionaries(self) -> Option<Inputs> {
        let files = self.exact.dictionaries().0;
        (files.len() > 1).then(|| Inputs::of_dictionaries(&files))
    }

    /// Even a single file may have events that no longer hold.
    pub(super) fn all_histories(self) -> Option<Inputs> {
        let files = self.exact.history_files();
        (!files.is_empty()).then(|| Inputs::of_histories(&files))
    }

    /// `None` if rewriting them would change nothing.
    pub(super) fn all_runs(self) -> Option<Inputs> {
        let runs = self.runs().0;
        (runs.len() > 1 || self.most_retired_run().is_some()).then(|| Inputs::of_runs(&runs))
    }

    /// `None` if rewriting them would change nothing.
    pub(super) fn all_snapshots(self) -> Option<Inputs> {
        let files = self.exact.snapshots();
        let has_waste =
            files.iter().any(|file| self.space().keys_expire() || file.contents.forgotten > 0);
        (files.len() > 1 || has_waste).then(|| Inputs::of_snapshots(&files))
    }

    /// Of the runs that have retired rows, the one whose live rows take least.
    pub(super) fn most_retired_run(self) -> Option<Inputs> {
        let (runs, ledger) = self.runs();
        let thinned = runs.into_iter().filter(|run| run.live_rows(&ledger) < run.rows);
        let run = thinned.min_by_key(|run| *run.estimate_live_bytes(&ledger).end())?;
        Some(Inputs::of_runs(&[run]))
    }
}

fn alone(file: usize) -> Range<usize> {
    file..file + 1
}
