//! A chunk's layout: rows, and on pages of its own the index that says what they are.

use std::ops::Range;

use crate::folder::format::{Chunk, PAGE_BYTES};
use crate::folder::frontier::rank::{Rank, RowKey};
use crate::model::key::Digest;
use crate::model::{Order, Queue};

pub const DIGEST_BYTES: usize = 16;
pub const SLOT_BYTES: usize = 16;
const HEADING_BYTES: usize = 12;
/// If each row is of another host.
pub const INDEX_BYTES_A_ROW: usize = DIGEST_BYTES + HEADING_BYTES + SLOT_BYTES;

impl Chunk {
    pub fn rows(self) -> Range<usize> {
        self.start..self.start + self.row_bytes as usize
    }

    pub fn digests(self) -> Range<usize> {
        let start = self.rows().end.next_multiple_of(PAGE_BYTES);
        start..start + self.rows as usize * DIGEST_BYTES
    }

    pub fn directory(self) -> Range<usize> {
        self.digests().end..self.digests().end + self.queues as usize * HEADING_BYTES
    }

    pub fn slots(self) -> Range<usize> {
        self.directory().end..self.directory().end + self.rows as usize * SLOT_BYTES
    }

    pub fn heading_offset(self, place: usize) -> usize {
        self.directory().start + place * HEADING_BYTES
    }

    pub fn slot_offset(self, index: u32) -> usize {
        self.slots().start + index as usize * SLOT_BYTES
    }

    pub fn whole(self) -> Range<usize> {
        self.start..self.slots().end
    }
}

/// Enough of a row to tell whether it is live and when its turn comes, without reading it.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub serial: u64,
    class: u32,
    /// From the start of the chunk.
    pub start: u32,
}

impl Slot {
    #[inline]
    pub fn decode(bytes: [u8; SLOT_BYTES]) -> Self {
        let fields = u128::from_le_bytes(bytes);
        Self { serial: fields as u64, class: (fields >> 64) as u32, start: (fields >> 96) as u32 }
    }

    fn encode(self, out: &mut Vec<u8>) {
        out.extend(self.serial.to_le_bytes());
        out.extend(self.class.to_le_bytes());
        out.extend(self.start.to_le_bytes());
    }

    /// Its rank, if it is in a host's queue.
    pub fn rank(self, order: Order) -> Rank {
        Rank::in_host(self.class, self.serial, order)
    }
}

/// The queues that have rows in a chunk, in order, each with the index of its first slot.
#[derive(Clone, Copy)]
pub struct Directory<'a> {
    headings: &'a [[u8; HEADING_BYTES]],
    slots: u32,
}

impl<'a> Directory<'a> {
    pub fn new(bytes: &'a [u8], chunk: Chunk) -> Self {
        Self { headings: bytes.as_chunks().0, slots: chunk.rows }
    }

    #[inline]
    fn heading(self, place: usize) -> Option<(Queue, u32)> {
        let [queue @ .., a, b, c, d] = *self.headings.get(place)?;
        Some((Queue::from_le_bytes(queue), u32::from_le_bytes([a, b, c, d])))
    }

    /// The queue at a place, and the indexes of its slots.
    #[inline]
    pub fn get(self, place: usize) -> Option<(Queue, Range<u32>)> {
        let (queue, first) = self.heading(place)?;
        let end = self.heading(place + 1).map_or(self.slots, |(_, next)| next.min(self.slots));
        Some((queue, first..end))
    }

    /// The place of a queue, looked for from a guess.
    pub fn find(self, queue: Queue, guess: usize) -> Option<usize> {
        let name = |place| self.heading(place).map(|(queue, _)| queue);
        let mut place = guess;
        while name(place)? < queue {
            place += 1;
        }
        while name(place)? > queue {
            place = place.checked_sub(1)?;
        }
        (name(place)? == queue).then_some(place)
    }
}

/// Gathers the index of a chunk from its rows.
#[derive(Default)]
pub struct Indexer {
    digests: Vec<u8>,
    directory: Vec<u8>,
    slots: Vec<u8>,
    last_key: Option<RowKey>,
    row_bytes: u32,
}

impl Indexer {
    pub fn add(&mut self, key: RowKey, digest: Digest, row_bytes: usize) {
        if self.last_key.replace(key).is_none_or(|last| last.queue != key.queue) {
            self.directory.extend(key.queue.to_le_bytes());
            self.directory.extend(((self.slots.len() / SLOT_BYTES) as u32).to_le_bytes());
        }
        self.digests.extend(digest.to_bytes());
        Slot { serial: key.serial, class: key.rank.class, start: self.row_bytes }
            .encode(&mut self.slots);
        self.row_bytes += row_bytes as u32;
    }

    pub fn row_bytes(&self) -> usize {
        self.row_bytes as usize
    }

    /// Describes the chunk at `start`, returns its index, and begins afresh. `None` without rows.
    pub fn finish(&mut self, start: usize) -> Option<(Chunk, Vec<u8>)> {
        let Self { digests, directory, slots, last_key, row_bytes } = std::mem::take(self);
        let RowKey { queue: last_queue, serial: last_serial, .. } = last_key?;
        let rows = (slots.len() / SLOT_BYTES) as u32;
        let queues = (directory.len() / HEADING_BYTES) as u32;
        let chunk = Chunk { start, row_bytes, rows, queues, last_queue, last_serial };
        Some((chunk, [digests, directory, slots].concat()))
    }
}
