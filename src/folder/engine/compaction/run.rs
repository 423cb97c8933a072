//! Running the compactions that are due, and slowing a writer that has outrun them.

use std::time::Duration;

use super::pick::Inputs;
use super::{Compactor, tiers};
use crate::disk::{FileName, Kind};
use crate::error::Result;
use crate::folder::format::FileRef;

/// However wide compactions are, lookups suffer past this many snapshots or dictionaries.
const MOST_LOOKED_INTO: usize = 24;
/// How often a writer that waits for compactions looks whether it still must.
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(5);

/// How many of the oldest files of each kind are left alone, for the sake of compactions under way.
/// Each of those holds all that were there when it began, since its fallbacks were chosen among
/// them. So a count of 0 means that no compaction of that kind is under way.
#[derive(Clone, Copy, Default)]
struct Busy {
    runs: usize,
    snapshots: usize,
    histories: usize,
    dictionaries: usize,
}

impl Compactor<'_> {
    /// Runs the compaction that is due for each kind of file. Returns whether any was.
    pub fn run_due(self) -> Result<bool> {
        self.alone(|| self.run_each_kind(Busy::default()))
    }

    /// Does some work while no other thread compacts.
    pub fn alone<T>(self, work: impl FnOnce() -> T) -> T {
        let _compacting = self.writer.compacting.lock();
        work()
    }

    /// Leaves one file of each kind, with nothing in them that is forgotten, expired or retired.
    pub fn run_all(self) -> Result<()> {
        let run = |inputs: Option<Inputs>| {
            inputs.map_or(Ok(()), |inputs| self.run(inputs, Busy::default()))
        };
        self.alone(|| {
            // Short of room, each run that is rewritten alone makes room for the next.
            while let Err(error) = run(self.all_runs()) {
                let has_others = self.file_counts().runs > 1;
                let single = self.most_retired_run().filter(|_| error.is_disk_full() && has_others);
                run(Some(single.ok_or(error)?))?;
            }
            run(self.all_snapshots())?;
            run(self.all_histories()).and_then(|()| run(self.all_dictionaries()))
        })
    }

    /// Slows a writer that has outrun the compactions. One that fails is put off: inserts go on.
    pub fn catch_up(self) {
        while self.is_overdue() {
            // A large compaction may pause for the small ones, and so catch up before it ends.
            let Some(_compacting) = self.writer.compacting.try_lock_for(CATCH_UP_INTERVAL) else {
                continue;
            };
            if !self.run_each_kind(Busy::default()).unwrap_or(false) {
                return;
            }
        }
    }

    pub fn is_overdue(self) -> bool {
        let (Busy { runs, snapshots, histories, dictionaries }, width) =
            (self.file_counts(), self.space().limits.compaction_width);
        let looked_into = snapshots.max(dictionaries);
        tiers::is_overdue(runs.max(histories).max(looked_into), width)
            || looked_into > MOST_LOOKED_INTO
    }

    fn file_counts(self) -> Busy {
        let runs = self.exact.with_rows(|rows| rows.runs().count());
        let snapshots = self.exact.with_index(|index| index.snapshots().len());
        let dictionaries = self.exact.with_catalog(|catalog| catalog.dictionaries.0.len());
        Busy {
            runs,
            snapshots,
            dictionaries,
            histories: self.exact.frontier.lock().history.files().len(),
        }
    }

    fn run_each_kind(self, busy: Busy) -> Result<bool> {
        // Each is tried whatever befalls the other: it may free the room that the other lacks.
        let runs = self.run_first_possible(self.due_runs(busy.runs), busy);
        let snapshots = self.run_first_possible(self.due_snapshots(busy.snapshots), busy);
        let histories = self.run_first_possible(self.due_histories(busy.histories), busy);
        let dictionaries = self.run_first_possible(self.due_dictionaries(busy.dictionaries), busy);
        match [runs, snapshots, histories, dictionaries] {
            outcomes if outcomes.iter().any(|outcome| matches!(outcome, Ok(true))) => Ok(true),
            [runs, snapshots, histories, dictionaries] => {
                runs.and(snapshots).and(histories).and(dictionaries)
            }
        }
    }

    /// A compaction that lacks room, or has a damaged input, must not hold up the smaller ones:
    /// files would pile up without end.
    fn run_first_possible(self, due: Vec<Inputs>, busy: Busy) -> Result<bool> {
        let mut obstacle = None;
        for inputs in due {
            let path = |file: &FileRef| {
                self.space().files.folder.path_of(&FileName::Numbered(inputs.kind, file.number))
            };
            if inputs.files.iter().any(|file| self.writer.damaged.lock().contains(&path(file))) {
                continue;
            }
            let Err(error) = self.run(inputs, busy) else { return Ok(true) };
            if let Some(path) = error.damaged_file() {
                log::error!(
                    "{} is left out of compactions from now on: {error}. Stop the crawl before you \
                     run `seenlog repair`",
                    path.display()
                );
                self.writer.damaged.lock().insert(path.to_owned());
            } else if !error.is_disk_full() {
                return Err(error);
            }
            obstacle.get_or_insert(error);
        }
        obstacle.map_or(Ok(false), Err)
    }

    /// A large compaction pauses to run small ones, so that new files do not pile up. A small one
    /// within another of its kind always runs to the end, lest many hold buffers at once.
    fn run(self, inputs: Inputs, busy: Busy) -> Result<()> {
        let Busy { runs, snapshots, histories, dictionaries } = self.file_counts();
        let edit = match inputs.kind {
            Kind::Run => self.rewrite_runs(
                inputs.files,
                self.pause((busy.runs == 0).then_some(Busy { runs, ..busy })),
            ),
            Kind::History => self.rewrite_histories(
                inputs.files,
                self.pause((busy.histories == 0).then_some(Busy { histories, ..busy })),
            ),
            Kind::Dictionary => self.rewrite_dictionaries(
                inputs.files,
                self.pause((busy.dictionaries == 0).then_some(Busy { dictionaries, ..busy })),
            ),
            _ => self.rewrite_snapshots(
                inputs.files,
                self.pause((busy.snapshots == 0).then_some(Busy { snapshots, ..busy })),
            ),
        };
        self.writer.install(edit?)
    }

    /// What a compaction does now and then: it runs those that have fallen due among the files that
    /// are not busy. One that fails is tried again afterwards. With `None`, it does nothing.
    fn pause(self, busy: Option<Busy>) -> impl FnMut() {
        let file_count = move || {
            let Busy { runs, snapshots, histories, dictionaries } = self.file_counts();
            Some(runs + snapshots + histories + dictionaries)
        };
        // A writer that already waits will add no file.
        let mut settled_count = file_count().filter(|_| !self.is_overdue());
        move || {
            let Some(busy) = busy else { return };
            while settled_count != file_count() {
                settled_count = file_count();
                if self.run_each_kind(busy).unwrap_or(false) {
                    settled_count = None;
                }
            }
        }
    }
}
