//! Runs: immutable files of rows, sorted by queue and rank.
//!
//! A run is a sequence of chunks, each of rows and then their index. Leasing chooses by the index,
//! and reads only the row that it takes. A repair learns from it the keys of rows that it lost.

mod check;
mod chunk;
mod cursor;
mod heads;
mod salvage;
mod writer;

use std::ops::{Range, RangeInclusive};

pub use cursor::{Room, RunCursor};
pub use salvage::Remnant;
pub use writer::RunWriter;

use super::ledger::Ledger;
use super::rank::{Rank, RowKey};
use crate::error::{Error, Result};
use crate::folder::format::{Chunk, FileRef, PAGE_BYTES, Part, RunFooter, SealedFile, v3};
use crate::model::{Order, Queue, ROW_HEADER_BYTES, Row, RowHeader};
use chunk::{Directory, INDEX_BYTES_A_ROW, SLOT_BYTES, Slot};

/// A row this long is announced, or a cold one would be read a page at a time.
const LONG_ROW_BYTES: usize = 4 * PAGE_BYTES;

/// An open run.
pub struct Run {
    file: SealedFile,
    contents: RunFooter,
    /// See [`Self::best_head`].
    best_heads: Vec<(u32, u64)>,
    /// How many rows it holds, live or not.
    pub rows: u64,
}

impl Run {
    pub fn open(part: &Part) -> Result<Self> {
        let (file, contents) = SealedFile::open_upgrading(part, |old| (old, Vec::new()))?;
        Self::new(file, contents)
    }

    fn new(file: SealedFile, (contents, best_heads): v3::RunFooter) -> Result<Self> {
        let rows = contents.chunks.iter().map(|chunk| u64::from(chunk.rows)).sum();
        let end = contents.chunks.iter().try_fold(0, |end, chunk| {
            (chunk.start == end && end < file.body_bytes).then(|| chunk.whole().end)
        });
        if rows == 0 || end != Some(file.body_bytes) {
            return Err(file.damaged(file.body_bytes, "the chunks do not fit the file"));
        }
        file.expect_random_access();
        Ok(Self { file, contents, best_heads, rows })
    }

    pub fn name(&self) -> FileRef {
        self.file.name()
    }

    pub fn live_rows(&self, ledger: &Ledger) -> u64 {
        ledger.live_among(&self.serials()).min(self.rows)
    }

    /// Two estimates of the bytes of its live rows, the lesser first. One counts rows. The other
    /// takes each chunk to be as live as its last row: the longer a row, the likelier it is to
    /// have filled a chunk, so a few huge rows among many small ones do not go unnoticed.
    pub fn estimate_live_bytes(&self, ledger: &Ledger) -> RangeInclusive<u64> {
        let by_rows = self.name().bytes / self.rows * self.live_rows(ledger);
        let sample = self.contents.chunks.iter().filter(|chunk| ledger.is_live(chunk.last_serial));
        let by_chunks = sample.map(|chunk| chunk.whole().len() as u64).sum();
        by_rows.min(by_chunks)..=by_rows.max(by_chunks)
    }

    /// The bytes that a rewrite would take, near enough. Where the estimates are far apart, it
    /// reads the slots to tell.
    pub fn measure_live_bytes(&self, ledger: &Ledger) -> Result<u64> {
        let (least, most) = self.estimate_live_bytes(ledger).into_inner();
        if most <= 2 * least {
            return Ok(most);
        }
        let (mut bytes, mut buffer) = (0, Vec::new());
        for chunk in &self.contents.chunks {
            let slots = self.file.read(chunk.slots(), &mut buffer)?;
            let mut end = chunk.row_bytes;
            for slot in buffer[slots].as_chunks().0.iter().rev().copied().map(Slot::decode) {
                let row_bytes = std::mem::replace(&mut end, slot.start).saturating_sub(slot.start);
                if ledger.is_live(slot.serial) {
                    bytes += u64::from(row_bytes) + INDEX_BYTES_A_ROW as u64;
                }
            }
        }
        Ok(bytes)
    }

    #[inline]
    pub fn serials(&self) -> RangeInclusive<u64> {
        self.contents.first_serial..=self.contents.last_serial
    }

    pub fn best_rank(&self) -> Rank {
        let (class, turn) = self.contents.best_rank;
        Rank { class, turn }
    }

    pub fn chunk_count(&self) -> usize {
        self.contents.chunks.len()
    }

    /// The first chunk that can hold rows of this queue or a later one.
    pub fn first_chunk_of(&self, queue: Queue) -> usize {
        self.contents.chunks.partition_point(|chunk| chunk.last_queue < queue)
    }

    /// Reads a chunk's rows into `buffer`, and returns where they lie there.
    pub fn read_rows(&self, chunk: usize, buffer: &mut Vec<u8>) -> Result<Range<usize>> {
        self.file.read(self.contents.chunks[chunk].rows(), buffer)
    }

    /// The row that starts `room`, and whose slot gave it this key.
    #[inline]
    fn row(&self, room: Range<usize>, key: RowKey, order: Order) -> Result<Row<'_>> {
        let header = self.header(room.start)?;
        if header.key(order) != key || header.row_bytes() > room.len() {
            return Err(self.file.damaged(room.start, "a chunk's rows are malformed"));
        }
        let range = room.start..room.start + header.row_bytes();
        if range.len() >= LONG_ROW_BYTES {
            self.file.will_need(range.clone());
        }
        Ok(Row { header, bytes: self.file.bytes(range)? })
    }

    #[inline]
    fn header(&self, start: usize) -> Result<RowHeader> {
        let bytes = self.file.bytes(start..start + ROW_HEADER_BYTES)?;
        Ok(RowHeader::parse(bytes).expect("any bytes of that length are a header"))
    }

    /// About where a queue is in a chunk's directory. Their names are hashes, so the value says
    /// nearly where, and a short walk costs fewer cache misses than halving would.
    fn guess_place(&self, index: usize, queue: Queue) -> usize {
        let chunks = &self.contents.chunks;
        let Chunk { queues, last_queue, .. } = chunks[index];
        let after = index.checked_sub(1).map_or(0, |before| chunks[before].last_queue);
        let share = queue.wrapping_sub(after) as f64 / last_queue.wrapping_sub(after) as f64;
        ((share * f64::from(queues)) as u32).min(queues.saturating_sub(1)) as usize
    }

    fn directory(&self, chunk: Chunk) -> Result<Directory<'_>> {
        Ok(Directory::new(self.file.bytes(chunk.directory())?, chunk))
    }

    /// The first of these slots of a chunk whose row is available, and its index.
    #[inline]
    fn first_available(
        &self,
        chunk: Chunk,
        slots: Range<u32>,
        is_available: impl Fn(u64) -> bool,
    ) -> Result<Option<(u32, Slot)>> {
        for index in slots {
            let start = chunk.slot_offset(index);
            let bytes = self.file.bytes(start..start + SLOT_BYTES)?;
            let slot = Slot::decode(bytes.try_into().expect("a slot has a fixed size"));
            if is_available(slot.serial) {
                return Ok(Some((index, slot)));
            }
        }
        Ok(None)
    }

    pub fn malformed(&self, chunk: usize) -> Error {
        self.file.damaged(self.contents.chunks[chunk].start, "a chunk's rows are malformed")
    }
}
