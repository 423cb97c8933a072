//! Finding the head of a queue in a run.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::Run;
use super::chunk::SLOT_BYTES;
use super::heads::Unoffered;
use crate::error::Result;
use crate::folder::frontier::ledger::Ledger;
use crate::folder::frontier::rank::{Rank, RowKey};
use crate::memory;
use crate::model::{FIRST_HOST, Order, Queue, Row, USUAL_ROW_BYTES};

/// Once this many rows of a chunk have been taken, the rest are read from the disk together. That
/// is done once, so at worst it costs one reading of the run.
const TAKEN_ROWS_TO_READ_AHEAD: u64 = 4;
/// How many searches are remembered: a few times as many as are prefetched together.
const REMEMBERED_SPOTS: usize = 256;

/// A run, and how far into each of its queues no row is available.
///
/// That is only a cache of the ledger: after a restart or a compaction it is learned again, by
/// stepping once over the slots of the rows that are gone.
pub struct RunCursor {
    pub run: Arc<Run>,
    live_rows: u64,
    /// Whether rows have left only through [`Self::take`]. Then each that has not been passed is
    /// available, and the ledger need not be asked.
    is_intact: bool,
    /// Whether the schedule knows of any of its hosts. Until it must, their rows here are left unread.
    pub is_scheduled: bool,
    pub unoffered: Unoffered,
    chunks: Vec<ChunkUse>,
    /// For each queue that has passed the end of a chunk, the chunk that it goes on in.
    resume: HashMap<Queue, usize>,
    /// Where queues were lately found. A lease asks thrice: to prefetch, for its row, and for the
    /// next row's rank.
    spots: Box<[Option<Spot>; REMEMBERED_SPOTS]>,
}

#[derive(Clone, Default)]
struct ChunkUse {
    /// The first slot not passed in each of its queues; empty until one is looked into.
    passed: Box<[u32]>,
    taken_rows: u64,
}

/// A queue's heading in a chunk's directory.
#[derive(Clone, Copy)]
struct Spot {
    queue: Queue,
    chunk: usize,
    place: usize,
    first_slot: u32,
    end_slot: u32,
}

/// Where a row starts, and the heading and the slot that led to it.
pub struct Room {
    chunk: usize,
    start: usize,
    place: u32,
    slot: u32,
    end_slot: u32,
}

impl RunCursor {
    /// `handled` are the live rows that were taken before it began, whether or not they were put back.
    pub fn new(run: Arc<Run>, ledger: &Ledger, mut handled: impl Iterator<Item = u64>) -> Self {
        let live_rows = run.live_rows(ledger);
        Self {
            live_rows,
            is_intact: live_rows == run.rows && !handled.any(|row| run.serials().contains(&row)),
            is_scheduled: false,
            unoffered: run.all_hosts(),
            chunks: vec![ChunkUse::default(); run.chunk_count()],
            resume: HashMap::default(),
            spots: Box::new([None; _]),
            run,
        }
    }

    /// Notes that a live row has been retired, which may be one of this run's.
    pub fn note_retired(&mut self, serial: u64, was_taken: bool) {
        if self.run.serials().contains(&serial) {
            self.live_rows = self.live_rows.saturating_sub(1);
            self.is_intact &= was_taken;
        }
    }

    /// Whether all its rows are retired. It stays until the next checkpoint all the same.
    pub fn is_spent(&self) -> bool {
        self.live_rows == 0
    }

    /// The first row of a queue that is available. Rows found unavailable are not offered again.
    #[inline]
    pub fn head(
        &mut self,
        queue: Queue,
        order: Order,
        is_available: impl Fn(u64) -> bool,
    ) -> Result<Option<(RowKey, Room)>> {
        if queue < self.run.contents.first_queue || self.is_spent() {
            return Ok(None);
        }
        while let Some(spot) = self.spot(queue)? {
            let (run, slots) = (&*self.run, self.slots_left(spot));
            let chunk = run.contents.chunks[spot.chunk];
            let first =
                run.first_available(chunk, slots, |row| self.is_intact || is_available(row))?;
            let passed = &mut self.chunks[spot.chunk].passed;
            if passed.is_empty() {
                *passed = vec![0; chunk.queues as usize].into();
            }
            passed[spot.place] = first.map_or(spot.end_slot, |(index, _)| index);
            if let Some((index, slot)) = first {
                let start = chunk.start + slot.start as usize;
                let (place, end_slot) = (spot.place as u32, spot.end_slot);
                let room = Room { chunk: spot.chunk, start, place, slot: index, end_slot };
                let rank = match queue {
                    FIRST_HOST.. => slot.rank(order),
                    _ => run.header(room.start)?.key(order).rank,
                };
                return Ok(Some((RowKey { queue, rank, serial: slot.serial }, room)));
            }
            if chunk.last_queue != queue {
                break;
            }
            self.resume.insert(queue, spot.chunk + 1);
            *self.remembered(queue) = None;
        }
        Ok(None)
    }

    /// The rank of the row after a host's head, live or not, if its chunk has one.
    #[inline]
    pub fn rank_after(&self, room: &Room, order: Order) -> Option<Rank> {
        let (chunk, rest) = (self.run.contents.chunks[room.chunk], room.slot + 1..room.end_slot);
        Some(self.run.first_available(chunk, rest, |_| true).ok()??.1.rank(order))
    }

    /// The row that [`Self::head`] found.
    #[inline]
    pub fn take(&mut self, room: Room, key: RowKey, order: Order) -> Result<Row<'_>> {
        let rows = self.run.contents.chunks[room.chunk].rows();
        let ChunkUse { passed, taken_rows } = &mut self.chunks[room.chunk];
        *taken_rows += 1;
        if *taken_rows == TAKEN_ROWS_TO_READ_AHEAD {
            self.run.file.will_need(rows.clone());
        }
        let row = self.run.row(room.start..rows.end, key, order)?;
        passed[room.place as usize] = room.slot + 1;
        Ok(row)
    }

    /// Starts to load what [`Self::head`] will need for these hosts, and their rows. Each step is
    /// taken for all before the next, so that their cache misses and disk reads overlap. What
    /// fails here is left for `head` to report.
    pub fn prefetch(&mut self, hosts: impl Iterator<Item = Queue>) {
        let guesses: Vec<_> = hosts
            .filter_map(|host| {
                let (chunk, place) = self.guess(host)?;
                let heading = self.run.contents.chunks[chunk].heading_offset(place);
                // A guess is seldom off by more than a cache line.
                for offset in [heading.saturating_sub(64), heading, heading + 64] {
                    self.run.file.probe().prefetch(offset);
                }
                if let Some(passed) = self.chunks[chunk].passed.get(place) {
                    memory::prefetch(passed);
                }
                Some((host, (chunk, place)))
            })
            .collect();
        let slots: Vec<_> = guesses
            .into_iter()
            .filter_map(|(host, guess)| {
                let spot = self.search(host, guess).ok()??;
                let (chunk, slots) = (self.run.contents.chunks[spot.chunk], self.slots_left(spot));
                self.run.file.probe().prefetch(chunk.slot_offset(slots.start));
                self.run.file.probe().prefetch(chunk.slot_offset(slots.start) + 2 * SLOT_BYTES - 1);
                Some((chunk, slots))
            })
            .collect();
        for (chunk, slots) in slots {
            if let Ok(Some((_, slot))) = self.run.first_available(chunk, slots, |_| true) {
                self.run.file.prefetch(chunk.start + slot.start as usize, USUAL_ROW_BYTES);
            }
        }
    }

    /// Where a queue goes on, if it does.
    #[inline]
    fn spot(&mut self, queue: Queue) -> Result<Option<Spot>> {
        match *self.remembered(queue) {
            Some(spot) if spot.queue == queue => Ok(Some(spot)),
            _ => self.guess(queue).map_or(Ok(None), |guess| self.search(queue, guess)),
        }
    }

    fn remembered(&mut self, queue: Queue) -> &mut Option<Spot> {
        &mut self.spots[queue as usize % REMEMBERED_SPOTS]
    }

    /// The first chunk that may hold an available row of a queue, and about where its heading is.
    fn guess(&self, queue: Queue) -> Option<(usize, usize)> {
        let resumed = self.resume.get(&queue).copied();
        let chunk = resumed.unwrap_or_else(|| self.run.first_chunk_of(queue));
        (chunk < self.run.chunk_count()).then(|| (chunk, self.run.guess_place(chunk, queue)))
    }

    fn search(&mut self, queue: Queue, (chunk, guess): (usize, usize)) -> Result<Option<Spot>> {
        let directory = self.run.directory(self.run.contents.chunks[chunk])?;
        let Some(place) = directory.find(queue, guess) else { return Ok(None) };
        let (_, slots) = directory.get(place).expect("it was found there");
        let spot = Spot { queue, chunk, place, first_slot: slots.start, end_slot: slots.end };
        *self.remembered(queue) = Some(spot);
        Ok(Some(spot))
    }

    fn slots_left(&self, spot: Spot) -> Range<u32> {
        let passed = self.chunks[spot.chunk].passed.get(spot.place);
        spot.first_slot.max(passed.copied().unwrap_or(0))..spot.end_slot
    }
}
