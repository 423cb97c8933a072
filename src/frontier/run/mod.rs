//! Runs: immutable files of rows, sorted by queue and rank.
//!
//! A run is a sequence of chunks. Each holds rows, then a roll of their serial numbers and
//! digests, then a directory of the queues that they belong to. Leasing reads the directory and
//! the rows; the roll lies on other pages, so that a repair can name the keys of rows it lost.

mod check;
mod cursor;
mod salvage;
mod writer;

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

pub use cursor::RunCursor;
pub use salvage::Remnant;
pub use writer::RunWriter;

use super::row::{Queue, Rank, RowKey};
use crate::codec::Reader;
use crate::disk::{File, Kind};
use crate::error::{Error, Result};
use crate::sealed::{FileRef, PAGE_BYTES, SealedFile};

const ROLL_ITEM_BYTES: usize = 24;
const QUEUE_BYTES: usize = 8;
const EXTENT_BYTES: usize = 20;

/// A run's footer.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Contents {
    /// No other run holds a serial number between these two.
    first_serial: u64,
    last_serial: u64,
    /// The class and turn of the least rank in any host's queue.
    best_rank: (u32, u64),
    chunks: Vec<Chunk>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Chunk {
    start: usize,
    row_bytes: u32,
    rows: u32,
    queues: u32,
    last_queue: Queue,
}

impl Chunk {
    fn rows(self) -> Range<usize> {
        self.start..self.start + self.row_bytes as usize
    }

    fn roll(self) -> Range<usize> {
        let start = self.rows().end.next_multiple_of(PAGE_BYTES);
        start..start + self.rows as usize * ROLL_ITEM_BYTES
    }

    fn queues(self) -> Range<usize> {
        self.roll().end..self.roll().end + self.queues as usize * QUEUE_BYTES
    }

    fn extents(self) -> Range<usize> {
        self.queues().end..self.queues().end + self.queues as usize * EXTENT_BYTES
    }
}

/// The rows of one queue in one chunk.
#[derive(Clone, Copy, Debug)]
struct Extent {
    /// From the start of the chunk.
    start: u32,
    end: u32,
    /// Of its first row.
    rank: Rank,
}

impl Extent {
    /// Adds a chunk's next row to its directory.
    fn note(directory: &mut Vec<(Queue, Self)>, key: RowKey, Range { start, end }: Range<u32>) {
        match directory.last_mut() {
            Some((queue, extent)) if *queue == key.queue => extent.end = end,
            _ => directory.push((key.queue, Self { start, end, rank: key.rank })),
        }
    }

    fn encode_directory(directory: &[(Queue, Self)], out: &mut Vec<u8>) {
        directory.iter().for_each(|(queue, _)| out.extend(queue.to_le_bytes()));
        directory.iter().for_each(|(_, extent)| extent.encode(out));
    }

    fn encode(self, out: &mut Vec<u8>) {
        for field in [self.start, self.end, self.rank.class] {
            out.extend(field.to_le_bytes());
        }
        out.extend({ self.rank.turn }.to_le_bytes());
    }

    fn decode(bytes: &[u8]) -> Self {
        let mut fields = Reader::new(bytes);
        let mut decode = || {
            let (start, end) = (fields.u32()?, fields.u32()?);
            Some(Self { start, end, rank: Rank { class: fields.u32()?, turn: fields.u64()? } })
        };
        decode().expect("an extent has a fixed size")
    }
}

/// An open run.
pub struct Run {
    file: SealedFile,
    contents: Contents,
    rows: u64,
}

impl Run {
    pub fn open(file: File, store_id: u128, name: FileRef) -> Result<Self> {
        let (file, contents) = SealedFile::open(file, Kind::Run, store_id, name)?;
        Self::new(file, contents)
    }

    fn new(file: SealedFile, contents: Contents) -> Result<Self> {
        let rows = contents.chunks.iter().map(|chunk| u64::from(chunk.rows)).sum();
        let end = contents.chunks.iter().try_fold(0, |end, chunk| {
            (chunk.start == end && end < file.body_bytes()).then(|| chunk.extents().end)
        });
        if rows == 0 || end != Some(file.body_bytes()) {
            return Err(file.damaged(file.body_bytes(), "the chunks do not fit the file"));
        }
        Ok(Self { file, contents, rows })
    }

    pub fn name(&self) -> FileRef {
        self.file.name()
    }

    /// How many rows it holds, live or not.
    pub fn rows(&self) -> u64 {
        self.rows
    }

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

    /// Offers each queue with a rank that none of its rows here is ahead of. Reads no row.
    pub fn bounds(&self, mut offer: impl FnMut(Queue, Rank)) -> Result<()> {
        let mut buffer = Vec::new();
        for chunk in &self.contents.chunks {
            let directory =
                self.file.read(chunk.queues().start..chunk.extents().end, &mut buffer)?;
            let (queues, extents) = buffer[directory].split_at(chunk.queues().len());
            for (&queue, extent) in queues.as_chunks().0.iter().zip(extents.chunks(EXTENT_BYTES)) {
                offer(Queue::from_le_bytes(queue), Extent::decode(extent).rank);
            }
        }
        Ok(())
    }

    pub fn malformed(&self, chunk: usize) -> Error {
        self.file.damaged(self.contents.chunks[chunk].start, "a chunk's rows are malformed")
    }
}
