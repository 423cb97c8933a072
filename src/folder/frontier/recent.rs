//! The rows since the last checkpoint, in memory.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::arena::{Address, Arena};
use super::rank::{Rank, RowKey};
use crate::model::{BLOCKED, FAILED, FIRST_HOST, Order, Queue, REVISITS, Row, WAITING};

/// What a row costs in memory beyond its bytes: its place in the index, and in a checkpoint's.
const OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub struct Recent {
    pub arena: Arena,
    first_serial: u64,
    last_serial: u64,
    best_rank: Option<Rank>,
    /// Whether the schedule knows of its hosts. Until it must, leasing passes their rows over.
    pub is_scheduled: bool,
    /// The rows that may yet be leased. Those of hosts go in only once a host is asked for, which
    /// behind a long queue is seldom.
    index: BTreeMap<RowKey, Address>,
    indexed_to: Address,
}

impl Recent {
    pub fn add(&mut self, row: Row, order: Order) {
        let (key, address) = (row.header.key(order), self.arena.push(row));
        match key.queue {
            FAILED | BLOCKED => {}
            WAITING | REVISITS => _ = self.index.insert(key, address),
            _ => self.best_rank = Some(self.best_rank().min(key.rank)),
        }
        if self.rows() == 1 {
            self.first_serial = key.serial;
        }
        self.last_serial = key.serial;
    }

    pub fn serials(&self) -> RangeInclusive<u64> {
        self.first_serial..=self.last_serial
    }

    pub fn rows(&self) -> u64 {
        self.arena.row_count() as u64
    }

    /// The least rank in any host's queue.
    pub fn best_rank(&self) -> Rank {
        self.best_rank.unwrap_or(Rank::LAST)
    }

    pub fn memory_bytes(&self) -> usize {
        self.arena.bytes() + self.arena.row_count() * OVERHEAD_BYTES
    }

    /// The first available row of a host, or of those waiting, and its address. Rows found
    /// unavailable are not offered again.
    pub fn head(
        &mut self,
        queue: Queue,
        order: Order,
        is_available: impl Fn(u64) -> bool,
    ) -> Option<(RowKey, Address)> {
        if queue >= FIRST_HOST {
            for (address, row) in self.arena.rows_from(self.indexed_to) {
                if row.header.queue >= FIRST_HOST && is_available(row.header.serial) {
                    self.index.insert(row.header.key(order), address);
                }
            }
            self.indexed_to = self.arena.end();
        }
        first_available(&mut self.index, queue, is_available)
    }
}

/// The first available row of a queue in a map, from which those before it are removed.
pub fn first_available<Place: Clone>(
    rows: &mut BTreeMap<RowKey, Place>,
    queue: Queue,
    is_available: impl Fn(u64) -> bool,
) -> Option<(RowKey, Place)> {
    loop {
        let first = rows.range(RowKey::start_of(queue)..).next();
        let (&key, place) = first.filter(|(key, _)| key.queue == queue)?;
        if is_available(key.serial) {
            return Some((key, place.clone()));
        }
        rows.remove(&key);
    }
}
