//! The contents of an exact store: its index and its frontier.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::edit::{Cause, Edit, FrozenState};
use super::limits::Limits;
use super::mode::{ModeState, Pressure};
use super::view::View;
use super::workspace::Workspace;
use crate::clock::time_of;
use crate::disk::{Kind, drafted};
use crate::error::Result;
use crate::folder::dictionary::{Dictionaries, Dictionary};
use crate::folder::format::{Record, Records};
use crate::folder::frontier::{Catalog, Frontier, Ledger, RowScan, RowStore, Run};
use crate::folder::history::{History, HistoryFile};
use crate::folder::index::{ExactIndex, Handover, Mark, Snapshot, Table, Union};
use crate::model::key::Digest;
use crate::model::{Expiry, Leasing, Queue, REVISITS, Stamp, Stats};

/// The sections of a new snapshot that take over at a time: about 2 MiB of bitmaps.
const HANDOVER_SECTIONS: usize = 64;

pub struct ExactState {
    pub(super) frontier: Mutex<Frontier>,
    pub(super) index: RwLock<ExactIndex>,
}

impl ExactState {
    pub fn at_checkpoint(view: &View, space: &Workspace, leasing: Leasing) -> Result<Self> {
        let ledger = view.parts(Kind::Ledger).next().map(Ledger::read).transpose()?;
        let runs = view.parts(Kind::Run).map(|part| Run::open(part).map(Arc::new));
        let runs = runs.collect::<Result<_>>()?;
        let rows = RowStore::new(space.settings.order, ledger.unwrap_or_default(), runs);
        let mut catalog = Catalog::new(view.manifest.store_id);
        let files = view.parts(Kind::Dictionary).map(|part| Dictionary::open(part).map(Arc::new));
        catalog.dictionaries = Dictionaries(files.collect::<Result<_>>()?);
        view.parts(Kind::Catalog).try_for_each(|part| catalog.read(part))?;
        catalog.hosts.is_counted = view.manifest.are_hosts_counted;
        let snapshots = view.parts(Kind::Snapshot).map(|part| Snapshot::open(part).map(Arc::new));
        let mut index = space.exact_index(snapshots.collect::<Result<_>>()?, view.manifest.keys)?;
        index.fleet_hashes = catalog.fleet_hashes()?;
        let files = view.parts(Kind::History).map(|part| HistoryFile::open(part).map(Arc::new));
        let history = History::of_files(files.collect::<Result<Vec<_>>>()?);
        let mut frontier = Frontier::new(leasing, rows, catalog, history);
        frontier.turns.keeps_order = space.settings.keeps_order();
        Ok(Self { frontier: Mutex::new(frontier), index: RwLock::new(index) })
    }

    /// Changes wait meanwhile.
    pub fn with_index<T>(&self, read: impl FnOnce(&ExactIndex) -> T) -> T {
        read(&self.index.read())
    }

    /// Changes wait meanwhile.
    pub fn with_rows<T>(&self, read: impl FnOnce(&RowStore) -> T) -> T {
        read(&self.frontier.lock().rows)
    }

    /// Changes wait meanwhile. A store that has not been upgraded has its entries counted first.
    pub fn with_frontier<T>(&self, read: impl FnOnce(&Frontier) -> Result<T>) -> Result<T> {
        let mut frontier = self.frontier.lock();
        frontier.count_hosts()?;
        read(&frontier)
    }

    /// Changes wait meanwhile. The counts of entries are true only if the table says so.
    pub fn with_catalog<T>(&self, read: impl FnOnce(&Catalog) -> T) -> T {
        read(&self.frontier.lock().catalog)
    }

    /// Oldest first.
    pub fn snapshots(&self) -> Vec<Arc<Snapshot>> {
        self.index.read().snapshots().to_vec()
    }

    /// The next change copies the recent events, if this is still alive then.
    pub fn history(&self) -> History {
        self.frontier.lock().history.clone()
    }

    /// Oldest first.
    pub fn history_files(&self) -> Vec<Arc<HistoryFile>> {
        self.frontier.lock().history.files().to_vec()
    }

    pub fn dictionaries(&self) -> Dictionaries {
        self.with_catalog(|catalog| catalog.dictionaries.clone())
    }

    /// The live rows of these queues, as they stand now.
    pub fn scan(&self, queues: RangeInclusive<Queue>) -> RowScan {
        self.with_rows(|rows| rows.scan(queues))
    }

    /// Hands over every digest that is seen, a section at a time. Changes wait meanwhile.
    pub fn for_each_seen(
        &self,
        space: &Workspace,
        mut take: impl FnMut(&[Digest]) -> Result<()>,
    ) -> Result<()> {
        let index = self.index.read();
        let mut seen = index.seen(space.limits.section_marks, space.expiry().horizon);
        while let Some(marks) = seen.next_section()? {
            let digests = marks.iter().map(|mark| index.scrambler.unscramble(mark.key));
            take(&digests.map(Digest::from_bytes).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    pub(super) fn apply_to(&self, frontier: &mut Frontier, mut records: Records) -> bool {
        records.all(|record| {
            if let Record::Mark { stamp, digests } = record {
                self.index.write().mark(digests, stamp);
            }
            frontier.apply(record)
        })
    }

    /// Makes the next table ready, so that no batch waits for the system to find its pages.
    pub(super) fn prepare_table(&self, space: &Workspace) {
        let wanted = self.index.read().wanted_spare();
        // Without the memory, it is for the writer that needs the table to say so.
        if let Some(Ok(mut table)) = wanted.map(|keys| Table::new(keys, space.keys_expire())) {
            table.fault_in();
            self.index.write().keep_spare(table);
        }
    }

    fn snapshots_place(index: &ExactIndex, edit: &Edit) -> Range<usize> {
        edit.place_among(index.snapshots().iter().map(|file| file.name()))
    }

    /// Loads a new snapshot's bitmaps. One that replaces others takes over from them as it loads.
    fn warm_up(&self, edit: &Edit, output: &Arc<Snapshot>, is_stopping: &dyn Fn() -> bool) {
        let starts = (0..output.section_count()).step_by(HANDOVER_SECTIONS);
        for start in starts.take_while(|_| !is_stopping()) {
            let sections = output.section_count().min(start + HANDOVER_SECTIONS);
            output.load_bitmaps(start..sections);
            if !edit.removed.is_empty() {
                let mut index = self.index.write();
                let inputs = Self::snapshots_place(&index, edit);
                index.hand_over(Handover { inputs, output: output.clone(), sections });
            }
        }
    }
}

impl ModeState for ExactState {
    fn contains(&self, digests: &[Digest], horizon: Stamp) -> Result<Vec<bool>> {
        self.index.read().contains(digests, horizon)
    }

    fn keys(&self) -> u64 {
        self.index.read().keys()
    }

    fn describe(&self, stats: &mut Stats, has_live_writer: bool) -> Result<()> {
        stats.bitmap_bytes = self.snapshots().iter().map(|file| file.bitmap_bytes()).sum();
        let mut frontier = self.frontier.lock();
        frontier.count_hosts()?;
        frontier.counter(0, has_live_writer).count(stats)?;
        if stats.revisits > 0 {
            stats.next_revisit =
                frontier.rows.first_of(REVISITS)?.and_then(|head| time_of(head.key.rank.turn));
        }
        Ok(())
    }

    fn reserve(&self, records: Records) -> Result<()> {
        match records.counts.marked_digests {
            0 => Ok(()),
            digests => self.index.write().reserve(digests),
        }
    }

    fn apply(&self, records: Records) -> bool {
        self.apply_to(&mut self.frontier.lock(), records)
    }

    fn pressure(&self, digests: usize, limits: &Limits) -> Pressure {
        let (frontier, index) = (self.frontier.lock(), self.index.read());
        let Frontier { rows, catalog, history, .. } = &*frontier;
        let row_bytes =
            rows.recent_memory_bytes() + history.recent.memory_bytes() + catalog.recent_bytes();
        let room = limits.memory_bytes.saturating_sub(index.recent.bytes());
        let are_rows_full = row_bytes > 0 && row_bytes >= room.min(limits.frontier_bytes);
        Pressure {
            is_memory_full: are_rows_full || index.is_full_for(digests),
            wants_table: index.wanted_spare().is_some(),
            must_grow: index.must_grow_for(digests),
            spent_bytes: rows.spent_bytes(),
            rewrite_bytes: rows.rewrite_bytes()
                + catalog.rewrite_bytes()
                + history.unwritten_bytes(),
        }
    }

    fn prepare_freeze(&self) -> Result<()> {
        self.index.write().prepare_freeze()
    }

    fn freeze(&self) {
        self.frontier.lock().freeze();
        self.index.write().freeze();
    }

    fn write_frozen(&self, space: &Workspace, frozen: FrozenState, stamp: Stamp) -> Result<Edit> {
        let (files, expiry, mut edit) = (&space.files, space.expiry(), Edit::default());
        let (table, has_older) =
            self.with_index(|index| (index.frozen(), !index.snapshots().is_empty()));
        let sources: Vec<_> =
            table.as_deref().map(|table| Box::new(table) as _).into_iter().collect();
        let marks = Union::new(sources, space.limits.section_marks, expiry.horizon, has_older);
        edit.add_snapshot(marks.write(files, frozen.last_journal, |marks| {
            correct_stamps(marks, expiry, stamp);
            Ok(())
        })?);
        let (arena, ledger) = self.with_rows(RowStore::frozen);
        let rows = RowScan::new(ledger.clone(), space.settings.order, 0..=Queue::MAX, [], [arena]);
        edit.add_run(rows.write(files, space.tuning.chunk_bytes, || Ok(()))?);
        edit.ledger = drafted(ledger.write(files)?, &mut edit.drafts);
        let events = self.frontier.lock().history.frozen.clone();
        edit.add_history(History::default().with(events.unwrap_or_default()).write(files)?);
        let catalog = self.frontier.lock().frozen_catalog.clone();
        if let Some((body, changes)) = catalog.as_deref() {
            edit.add_dictionary(changes.write(files)?);
            edit.catalog = drafted(Some(Catalog::write(files, body)?), &mut edit.drafts);
        }
        Ok(edit)
    }

    fn install(&self, edit: Edit, is_stopping: &dyn Fn() -> bool) {
        edit.snapshots.iter().for_each(|snapshot| self.warm_up(&edit, snapshot, is_stopping));
        edit.dictionaries.iter().for_each(|dictionary| dictionary.warm_up());
        let (mut frontier, mut index) = (self.frontier.lock(), self.index.write());
        let runs_place = edit.place_among(frontier.rows.runs().map(|run| run.name()));
        let snapshots_place = Self::snapshots_place(&index, &edit);
        let Dictionaries(dictionaries) = &mut frontier.catalog.dictionaries;
        let place = edit.place_among(dictionaries.iter().map(|file| file.name()));
        let replaced: Vec<_> =
            dictionaries.splice(place, edit.dictionaries.iter().cloned()).collect();
        let histories_place = edit.place_among(frontier.history.files().iter().map(|it| it.name()));
        frontier.history.replace(histories_place, edit.histories);
        let mut written = None;
        match edit.cause {
            Cause::Upkeep | Cause::Rotation => {}
            Cause::Checkpoint(_) => {
                written = Some(frontier.thaw());
                index.thaw();
            }
            Cause::Import(imported) => {
                if let Some((ledger, catalog, fleet_hashes)) = imported.frontier {
                    index.fleet_hashes = fleet_hashes;
                    frontier.adopt(ledger, catalog);
                }
                index.count_imported(imported.new_keys);
            }
        }
        index.replace(snapshots_place, edit.snapshots);
        drop(index);
        frontier.rows.replace(runs_place, edit.runs);
        drop(frontier);
        drop((written, replaced));
    }
}

/// Starts afresh the time of the keys that are stamped past the ceiling.
pub(super) fn correct_stamps(marks: &mut [Mark], expiry: Expiry, stamp: Stamp) {
    if expiry.ceiling < Stamp::MAX {
        marks
            .iter_mut()
            .filter(|mark| mark.stamp > expiry.ceiling)
            .for_each(|mark| mark.stamp = stamp);
    }
}
