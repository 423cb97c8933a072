//! The rows of one queue by their keys.
//!
//! A page that is done at last stops counting as failed, and a page's new revisit takes the place of
//! any other. Both need to find a key's rows without a pass over the queue.

use std::collections::BTreeSet;

use super::ledger::Ledger;
use super::scan::RowScan;
use crate::error::Result;
use crate::model::key::Digest;
use crate::model::{FAILED, Queue, Row};

/// An index is read afresh once it has this many more retired rows than live ones.
const SPARE_ROWS: u64 = 1024;
/// There may be as many revisits as keys. Past this many, an index holds those of one slice of the
/// keys, and the next index those of another, so that a second revisit of a page goes in the end.
const MOST_REVISITS: u64 = 1 << 17;

pub struct KeyIndex {
    /// The digest, serial number and host of each row, and of some that have since been retired.
    rows: BTreeSet<([u8; 16], u64, Queue)>,
    slice: u64,
    slices: u64,
}

impl KeyIndex {
    /// Reads the `count` rows of a queue. `chance` picks the slice.
    pub fn read(
        queue: Queue,
        mut scan: RowScan,
        count: u64,
        store_id: u128,
        chance: u64,
    ) -> Result<Self> {
        let slices = if queue == FAILED { 1 } else { count.div_ceil(MOST_REVISITS).max(1) };
        let mut index = Self { rows: BTreeSet::new(), slice: chance % slices, slices };
        while let Some(row) = scan.next_row()? {
            index.add(row, row.host(store_id));
        }
        Ok(index)
    }

    pub fn add(&mut self, row: Row, host: Queue) {
        let digest = row.header.digest.to_bytes();
        // A first visit that was put off is no revisit.
        if u128::from_le_bytes(digest) as u64 % self.slices == self.slice
            && (row.header.queue == FAILED || row.fields().interval_ms > 0)
        {
            self.rows.insert((digest, row.header.serial, host));
        }
    }

    /// `count` is how many rows the queue has now.
    pub fn is_stale(&self, queue: Queue, count: u64) -> bool {
        let wanted = if queue == FAILED { count } else { (count / self.slices).min(MOST_REVISITS) };
        self.rows.len() as u64 > 2 * wanted + SPARE_ROWS
    }

    /// The live rows of one key, with their hosts.
    pub fn of(&self, digest: Digest, ledger: &Ledger) -> impl Iterator<Item = (u64, Queue)> {
        let digest = digest.to_bytes();
        let rows = self.rows.range((digest, 0, 0)..=(digest, u64::MAX, Queue::MAX));
        rows.map(|&(_, serial, host)| (serial, host)).filter(|&(serial, _)| ledger.is_live(serial))
    }
}
