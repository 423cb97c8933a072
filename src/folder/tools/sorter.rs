//! Sorting more marks or rows than fit in memory, through files that no manifest ever names.
//! A crash leaves those to the next open's sweep.

use std::sync::Arc;

use crate::disk::Draft;
use crate::error::{Error, Result};
use crate::folder::engine::{Workspace, tiers};
use crate::folder::frontier::{Arena, Ledger, RowScan, Run};
use crate::folder::index::{Mark, Snapshot, SnapshotScan, Source, Table, Union};
use crate::model::{FORGOTTEN, Queue, Row};

/// The `last_journal` of a snapshot that is no part of the store. No journal has this number.
pub const SCRATCH: u64 = 0;
/// What sorting a row takes in memory beyond its bytes.
const ROW_OVERHEAD_BYTES: usize = 48;

/// Sorts marks. Their keys must come in no order: keys that ascend would crowd the table.
pub struct MarkSorter<'a> {
    space: &'a Workspace,
    table: Table,
    spilled: Vec<(Snapshot, Draft)>,
}

impl<'a> MarkSorter<'a> {
    /// `expected_marks` only keeps a small sort from taking the whole budget.
    pub fn new(space: &'a Workspace, expected_marks: u64) -> Result<Self> {
        Self::with_stamps(space, expected_marks, space.keys_expire())
    }

    /// Unless `has_stamps`, each mark is simply seen.
    pub fn with_stamps(
        space: &'a Workspace,
        expected_marks: u64,
        has_stamps: bool,
    ) -> Result<Self> {
        let capacity = expected_marks.min(space.limits.table_keys as u64).max(1) as usize;
        let table = Table::new(capacity, has_stamps)
            .map_err(|error| Error::io("allocate a table for", space.path(), error))?;
        Ok(Self { space, table, spilled: Vec::new() })
    }

    pub fn add(&mut self, mut marks: &[Mark]) -> Result<()> {
        while !marks.is_empty() {
            if self.table.len() == self.table.capacity() {
                self.spill()?;
            }
            let room = self.table.capacity() - self.table.len();
            let (fitting, rest) = marks.split_at(room.min(marks.len()));
            self.table.set_all(fitting);
            marks = rest;
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let written = self.write(vec![Box::new(&self.table)])?;
        self.spilled.extend(written);
        self.table.clear();
        let sizes: Vec<_> = self.spilled.iter().map(|(file, _)| file.marks).collect();
        if let Some(due) = tiers::due(&sizes, self.space.limits.compaction_width) {
            let merged = self.write(scans(&self.spilled[due.clone()]).collect())?;
            self.spilled.splice(due, merged);
        }
        Ok(())
    }

    /// All that was added, to be written.
    pub fn sources(&self) -> Vec<Box<dyn Source + '_>> {
        scans(&self.spilled).chain([Box::new(&self.table) as _]).collect()
    }

    /// All that was added, to look keys up in.
    pub fn finish(self) -> Result<Option<(Snapshot, Draft)>> {
        self.write(self.sources())
    }

    fn write(&self, sources: Vec<Box<dyn Source + '_>>) -> Result<Option<(Snapshot, Draft)>> {
        let Workspace { files, limits, .. } = self.space;
        Union::new(sources, limits.section_marks, FORGOTTEN, false).write(
            files,
            SCRATCH,
            |_| Ok(()),
        )
    }
}

fn scans(files: &[(Snapshot, Draft)]) -> impl Iterator<Item = Box<dyn Source + '_>> {
    files.iter().map(|(file, _)| Box::new(SnapshotScan::new(file)) as _)
}

/// Sorts rows into one run.
pub struct RowSorter<'a> {
    space: &'a Workspace,
    /// Every row that was added is live in it.
    ledger: Arc<Ledger>,
    arena: Arena,
    spilled: Vec<(Arc<Run>, Draft)>,
}

impl<'a> RowSorter<'a> {
    pub fn new(space: &'a Workspace) -> Self {
        let (ledger, arena) = Default::default();
        Self { space, ledger, arena, spilled: Vec::new() }
    }

    /// Returns false, and adds nothing, if the serial number is taken or impossible.
    pub fn add(&mut self, row: Row) -> Result<bool> {
        if !Arc::make_mut(&mut self.ledger).add_out_of_order(&row.header) {
            return Ok(false);
        }
        self.arena.push(row);
        let memory_bytes = self.arena.bytes() + self.arena.row_count() * ROW_OVERHEAD_BYTES;
        if memory_bytes >= self.space.limits.memory_bytes {
            self.merge_from(self.spilled.len())?;
            let sizes: Vec<_> = self.spilled.iter().map(|(run, _)| run.name().bytes).collect();
            if let Some(due) = tiers::due(&sizes, self.space.limits.compaction_width) {
                self.merge_from(due.start)?;
            }
        }
        Ok(true)
    }

    /// Makes one run of the rows in memory and those of the spilled runs from `first` on.
    fn merge_from(&mut self, first: usize) -> Result<()> {
        let Workspace { files, settings, tuning, .. } = self.space;
        let inputs = self.spilled.split_off(first);
        let runs = inputs.iter().map(|(run, _)| run.clone());
        let arena = std::mem::take(&mut self.arena);
        let rows = RowScan::new(self.ledger.clone(), settings.order, 0..=Queue::MAX, runs, [arena]);
        let merged = rows.write(files, tuning.chunk_bytes, || Ok(()))?;
        self.spilled.extend(merged.map(|(run, draft)| (Arc::new(run), draft)));
        Ok(())
    }

    /// The run, unless there were no rows. Its rows are added to `ledger`.
    pub fn finish(mut self, ledger: &mut Ledger) -> Result<Option<(Arc<Run>, Draft)>> {
        self.merge_from(0)?;
        ledger.add_all(&self.ledger);
        Ok(self.spilled.pop())
    }
}
