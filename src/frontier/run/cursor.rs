//! Finding the head of a queue in a run.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashMap;

use super::{EXTENT_BYTES, Extent, Run};
use crate::error::Result;
use crate::frontier::Ledger;
use crate::frontier::row::{Queue, ROW_HEADER_BYTES, Row, RowHeader, RowKey};
use crate::settings::Order;

/// A run, and how far into each of its queues no row is available.
///
/// That is only a cache of the ledger: after a restart or a merge it is learned again, by
/// stepping once over the rows that are gone.
pub struct RunCursor {
    run: Arc<Run>,
    live_rows: u64,
    /// For each chunk that has been looked into, the bytes passed in each of its extents.
    passed: Vec<Box<[u32]>>,
    /// For each queue that has passed the end of a chunk, the chunk that it goes on in.
    resume: HashMap<Queue, usize>,
}

impl RunCursor {
    pub fn new(run: Arc<Run>, ledger: &Ledger) -> Self {
        Self {
            live_rows: ledger.live_among(&run.serials()),
            passed: vec![Box::default(); run.chunk_count()],
            resume: HashMap::default(),
            run,
        }
    }

    /// Notes that a live row has been retired, which may be one of this run's.
    pub fn note_retired(&mut self, serial: u64) {
        let is_ours = self.run.serials().contains(&serial);
        self.live_rows = self.live_rows.saturating_sub(is_ours.into());
    }

    /// Whether all its rows are retired. It stays until the next checkpoint all the same.
    pub fn is_spent(&self) -> bool {
        self.live_rows == 0
    }

    pub fn run(&self) -> &Arc<Run> {
        &self.run
    }

    /// The first row of a queue that is available, and where it lies. Rows found unavailable are
    /// not offered again.
    pub fn head(
        &mut self,
        queue: Queue,
        order: Order,
        is_available: impl Fn(u64) -> bool,
    ) -> Result<Option<(RowKey, Range<usize>)>> {
        let Run { file, contents, .. } = &*self.run;
        let resumed = self.resume.get(&queue).copied();
        let mut index = resumed.unwrap_or_else(|| self.run.first_chunk_of(queue));
        while let Some(&chunk) = contents.chunks.get(index) {
            let queues = file.bytes(chunk.queues())?.as_chunks().0;
            let after = index.checked_sub(1).map_or(0, |before| contents.chunks[before].last_queue);
            let Some(place) = find(queues, after..=chunk.last_queue, queue) else { break };
            let extent = chunk.extents().start + place * EXTENT_BYTES;
            let extent = Extent::decode(file.bytes(extent..extent + EXTENT_BYTES)?);
            if self.passed[index].is_empty() {
                self.passed[index] = vec![0; queues.len()].into();
            }
            let passed = &mut self.passed[index][place];
            let end = chunk.start + extent.end as usize;
            loop {
                let start = chunk.start + extent.start as usize + *passed as usize;
                if start >= end {
                    break;
                }
                let header = RowHeader::parse(file.bytes(start..start + ROW_HEADER_BYTES)?)
                    .filter(|header| header.queue == queue && header.row_bytes() <= end - start)
                    .ok_or_else(|| self.run.malformed(index))?;
                if is_available(header.serial) {
                    return Ok(Some((header.key(order), start..start + header.row_bytes())));
                }
                *passed += header.row_bytes() as u32;
            }
            if chunk.last_queue != queue {
                break;
            }
            index += 1;
            self.resume.insert(queue, index);
        }
        Ok(None)
    }

    /// The row that [`Self::head`] found.
    pub fn row(&self, place: Range<usize>) -> Result<Row<'_>> {
        let row = Row::parse(self.run.file.bytes(place.clone())?);
        row.ok_or_else(|| self.run.file.damaged(place.start, "a row is malformed"))
    }
}

/// The place of a queue among sorted ones that lie in `span`. Their names are hashes, so the
/// value says nearly where, and a short walk costs fewer cache misses than halving would.
fn find(queues: &[[u8; 8]], span: RangeInclusive<Queue>, queue: Queue) -> Option<usize> {
    let name = |place: usize| queues.get(place).copied().map(Queue::from_le_bytes);
    let share =
        queue.wrapping_sub(*span.start()) as f64 / span.end().wrapping_sub(*span.start()) as f64;
    let mut place = ((share * queues.len() as f64) as usize).min(queues.len().checked_sub(1)?);
    while name(place)? < queue {
        place += 1;
    }
    while name(place)? > queue {
        place = place.checked_sub(1)?;
    }
    (name(place)? == queue).then_some(place)
}
