//! The rows since the last checkpoint, in memory.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::row::{FAILED, FIRST_HOST, Queue, Rank, Row, RowKey, USUAL_ROW_BYTES, WAITING};
use crate::memory;
use crate::settings::Order;

/// What a row costs in memory beyond its bytes: its place in the index, and in a checkpoint's.
const OVERHEAD_BYTES: usize = 128;

/// Rows end to end, in the order that they came. Clones share the bytes.
#[derive(Clone, Default)]
pub struct Arena(Arc<Vec<u8>>);

impl Arena {
    pub fn push(&mut self, row: Row) {
        Arc::make_mut(&mut self.0).extend_from_slice(row.bytes);
    }

    pub fn row(&self, offset: usize) -> Row<'_> {
        Row::parse(&self.0[offset..]).expect("an arena holds whole rows")
    }

    /// Starts to load a row into the processor's cache.
    pub fn prefetch(&self, offset: usize) {
        self.0[offset..].iter().take(USUAL_ROW_BYTES).step_by(64).for_each(memory::prefetch);
    }

    /// The rows from `offset` on, each with its own offset.
    pub fn rows(&self, mut offset: usize) -> impl Iterator<Item = (usize, Row<'_>)> {
        std::iter::from_fn(move || {
            let row = Row::parse(&self.0[offset..])?;
            offset += row.bytes.len();
            Some((offset - row.bytes.len(), row))
        })
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

#[derive(Default)]
pub struct Recent {
    arena: Arena,
    rows: u64,
    first_serial: u64,
    last_serial: u64,
    best_rank: Option<Rank>,
    /// Whether the schedule knows of its hosts. Until it must, leasing passes their rows over.
    pub is_scheduled: bool,
    /// The rows that may yet be leased. Those of hosts go in only once a host is asked for, so a
    /// long queue is never sorted twice.
    index: BTreeMap<RowKey, usize>,
    indexed_bytes: usize,
}

impl Recent {
    pub fn add(&mut self, row: Row, order: Order) {
        let key = row.header.key(order);
        match key.queue {
            FAILED => {}
            WAITING => _ = self.index.insert(key, self.arena.bytes()),
            _ => self.best_rank = Some(self.best_rank().min(key.rank)),
        }
        if self.rows == 0 {
            self.first_serial = key.serial;
        }
        self.last_serial = key.serial;
        self.arena.push(row);
        self.rows += 1;
    }

    pub fn serials(&self) -> RangeInclusive<u64> {
        self.first_serial..=self.last_serial
    }

    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The least rank in any host's queue.
    pub fn best_rank(&self) -> Rank {
        self.best_rank.unwrap_or(Rank::LAST)
    }

    pub fn memory_bytes(&self) -> usize {
        self.arena.bytes() + self.rows as usize * OVERHEAD_BYTES
    }

    /// The first available row of a host, or of those waiting, and its offset. Rows found
    /// unavailable are not offered again.
    pub fn head(
        &mut self,
        queue: Queue,
        order: Order,
        is_available: impl Fn(u64) -> bool,
    ) -> Option<(RowKey, usize)> {
        if queue >= FIRST_HOST {
            for (offset, row) in self.arena.rows(self.indexed_bytes) {
                if row.header.queue >= FIRST_HOST && is_available(row.header.serial) {
                    self.index.insert(row.header.key(order), offset);
                }
            }
            self.indexed_bytes = self.arena.bytes();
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
