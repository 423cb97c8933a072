//! Carrying the entries of other stores over.

use std::path::Path;
use std::sync::Arc;

use crate::disk::Draft;
use crate::error::{Error, Result};
use crate::folder::engine::Workspace;
use crate::folder::frontier::{Frontier, Ledger, RowScan, RowStore, Run};
use crate::folder::index::{Key, Mark, Scrambler, Snapshot};
use crate::folder::tools::new_catalog::NewCatalog;
use crate::folder::tools::sorter::{MarkSorter, RowSorter};
use crate::model::key::Digest;
use crate::model::pattern::LaneId;
use crate::model::{Entry, FAILED, Fields, Queue, REVISITS, Ranks, Row, SEEN, WAITING};

/// Numbers this great come from a fleet's clock. They lie far apart, which would make a ledger slow.
const SPARSE_SERIALS: u64 = 1 << 36;

/// The lane of the page that led to an entry, if that is of its own host. Unlike the lane's queue, it
/// means the same in every store.
pub fn source_lane(entry: &Fields, store_id: u128) -> LaneId {
    let offset = (entry.source > 0).then(|| entry.source.wrapping_sub(entry.host_queue(store_id)));
    offset.and_then(|offset| offset.try_into().ok()).map_or(LaneId::NONE, LaneId)
}

pub fn source_queue(entry: &Fields, source: LaneId, store_id: u128) -> Queue {
    if source == LaneId::NONE { 0 } else { source.queue(entry.host_queue(store_id)) }
}

/// Takes in the entries for whose keys the store holds none.
pub struct EntryIntake<'a> {
    space: &'a Workspace,
    scrambler: Scrambler,
    /// The store's, with the rows taken in so far.
    pub ledger: Ledger,
    /// The keys that have entries, but for those of `unlisted`.
    held: Vec<(Snapshot, Draft)>,
    /// Rows whose keys are listed only once there is an entry to look up.
    unlisted: Option<RowScan>,
}

impl<'a> EntryIntake<'a> {
    pub fn new(space: &'a Workspace, rows: &RowStore) -> Self {
        Self {
            space,
            scrambler: Scrambler::new(space.files.store_id),
            ledger: rows.ledger.clone(),
            held: Vec::new(),
            unlisted: Some(rows.scan(0..=Queue::MAX)),
        }
    }

    /// Whether the other's entries can keep their serial numbers and ids, as in a store that has had
    /// none. Its history then fits them as it is.
    pub fn keeps_numbers_of(&self, other: &Ledger) -> bool {
        self.ledger.next_serial() == 0 && other.next_serial() < SPARSE_SERIALS
    }

    pub fn take_in(
        &mut self,
        Frontier { rows: other, history, catalog, .. }: &Frontier,
        path: &Path,
        own: &mut NewCatalog,
    ) -> Result<Option<(Arc<Run>, Draft)>> {
        let theirs = other.ledger.live();
        let keeps_numbers = self.keeps_numbers_of(&other.ledger);
        if keeps_numbers {
            self.ledger = Ledger::starting_at(other.ledger.next_serial());
        }
        if theirs.is_empty() {
            return Ok(None);
        }
        let ranks: Option<Ranks> = (!keeps_numbers).then(|| theirs.iter().collect());
        self.list_held_keys()?;
        let (mut rows, mut sorter) = (other.scan(0..=Queue::MAX), RowSorter::new(self.space));
        let mut bytes = Vec::new();
        while let Some(row) = rows.next_row()? {
            if self.is_held(self.key_of(row))? {
                continue;
            }
            let entry = history.current(Entry::from_row(row))?;
            let (mut serial, mut fields) = (row.header.serial, entry.fields());
            if let Some(ranks) = &ranks {
                // They follow the store's own rows, in the order that they had.
                serial = self.ledger.next_serial() + ranks.of(serial);
                fields.id = serial;
            }
            let source = source_lane(&fields, catalog.hosts.store_id);
            fields.source = source_queue(&fields, source, self.space.files.store_id);
            let queue = match row.header.queue {
                queue @ (FAILED | WAITING | REVISITS) => queue,
                _ => fields.queue(self.space.files.store_id),
            };
            bytes.clear();
            fields.encode(serial, queue, &mut bytes);
            let row = Row::parse(&bytes).expect("a row was just encoded");
            own.add_row(row)?;
            if !sorter.add(row)? {
                let cause = "two of its entries have one serial number";
                return Err(Error::damaged(path, 0, cause));
            }
        }
        let written = sorter.finish(&mut self.ledger)?;
        self.unlisted = written.as_ref().map(|(run, _)| {
            let (ledger, order) = (Arc::new(self.ledger.clone()), self.space.settings.order);
            RowScan::new(ledger, order, 0..=Queue::MAX, [run.clone()], [])
        });
        Ok(written)
    }

    pub fn has_entry(&mut self, key: Digest) -> Result<bool> {
        self.list_held_keys()?;
        self.is_held(self.scrambler.scramble(key.to_bytes()))
    }

    fn key_of(&self, row: Row) -> Key {
        self.scrambler.scramble(row.header.digest.to_bytes())
    }

    fn list_held_keys(&mut self) -> Result<()> {
        let Some(mut rows) = self.unlisted.take() else { return Ok(()) };
        let mut sorter = MarkSorter::new(self.space, self.ledger.live().len())?;
        while let Some(row) = rows.next_row()? {
            sorter.add(&[Mark { key: self.key_of(row), stamp: SEEN }])?;
        }
        self.held.extend(sorter.finish()?);
        Ok(())
    }

    fn is_held(&self, key: Key) -> Result<bool> {
        for (keys, _) in &self.held {
            let mut stamp = [None];
            keys.look_up(&[key], &[0], &mut stamp)?;
            if stamp != [None] {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
