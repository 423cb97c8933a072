//! Finding the head of a queue in a run.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::Run;
use crate::error::Result;
use crate::frontier::Ledger;
use crate::frontier::row::{FIRST_HOST, Queue, RowKey};
use crate::memory;
use crate::settings::Order;

/// A row's header, and a URL of the usual length.
const PREFETCHED_ROW_BYTES: usize = 192;

/// A run, and how far into each of its queues no row is available.
///
/// That is only a cache of the ledger: after a restart or a merge it is learned again, by
/// stepping once over the slots of the rows that are gone.
pub struct RunCursor {
    run: Arc<Run>,
    live_rows: u64,
    /// Whether the schedule knows of its hosts. Until it must, their rows here are left unread.
    pub is_scheduled: bool,
    /// For each chunk that has been looked into, the first slot not passed in each of its queues.
    passed: Vec<Box<[u32]>>,
    /// For each queue that has passed the end of a chunk, the chunk that it goes on in.
    resume: HashMap<Queue, usize>,
}

impl RunCursor {
    pub fn new(run: Arc<Run>, ledger: &Ledger) -> Self {
        Self {
            live_rows: run.live_rows(ledger),
            is_scheduled: false,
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

    /// The first row of a queue that is available, and its room: from its start to the end of its
    /// chunk's rows. Rows found unavailable are not offered again.
    pub fn head(
        &mut self,
        queue: Queue,
        order: Order,
        is_available: impl Fn(u64) -> bool,
    ) -> Result<Option<(RowKey, Range<usize>)>> {
        let run = &*self.run;
        if queue < run.contents.first_queue {
            return Ok(None);
        }
        let mut index = self.chunk_of(queue);
        while let Some(&chunk) = run.contents.chunks.get(index) {
            let directory = run.directory(chunk)?;
            let Some(place) = directory.find(queue, run.guess_place(index, queue)) else { break };
            let (_, slots) = directory.get(place).expect("it was found there");
            if self.passed[index].is_empty() {
                self.passed[index] = vec![0; chunk.queues as usize].into();
            }
            let passed = &mut self.passed[index][place];
            let first =
                run.first_available(chunk, slots.start.max(*passed)..slots.end, &is_available)?;
            *passed = first.map_or(slots.end, |(index, _)| index);
            if let Some((_, slot)) = first {
                let start = chunk.start + slot.start as usize;
                let rank = match queue {
                    FIRST_HOST.. => slot.rank(order),
                    _ => run.header(start)?.key(order).rank,
                };
                return Ok(Some((
                    RowKey { queue, rank, serial: slot.serial },
                    start..chunk.rows().end,
                )));
            }
            if chunk.last_queue != queue {
                break;
            }
            index += 1;
            self.resume.insert(queue, index);
        }
        Ok(None)
    }

    /// Starts to load what [`Self::head`] will need for these hosts, and their rows. Each step is
    /// taken for all before the next, so that their cache misses and disk reads overlap. What
    /// fails here is left for `head` to report.
    pub fn prefetch(&self, hosts: impl Iterator<Item = Queue>) {
        let (run, body) = (&*self.run, self.run.file.probe());
        let passed = |index: usize, place: usize| self.passed[index].get(place);
        let guesses = Vec::from_iter(hosts.filter_map(|host| {
            let index = self.chunk_of(host);
            let chunk = *run.contents.chunks.get(index)?;
            let guess = run.guess_place(index, host);
            body.prefetch(chunk.heading_offset(guess));
            passed(index, guess).inspect(|passed| memory::prefetch(*passed));
            Some((host, index, chunk, guess))
        }));
        let slots =
            Vec::from_iter(guesses.into_iter().filter_map(|(host, index, chunk, guess)| {
                let directory = run.directory(chunk).ok()?;
                let place = directory.find(host, guess)?;
                let (_, slots) = directory.get(place)?;
                let first = slots.start.max(passed(index, place).copied().unwrap_or(0));
                body.prefetch(chunk.slot_offset(first));
                Some((chunk, first..slots.end))
            }));
        for (chunk, slots) in slots {
            if let Ok(Some((_, slot))) = run.first_available(chunk, slots, |_| true) {
                run.file.prefetch(chunk.start + slot.start as usize, PREFETCHED_ROW_BYTES);
            }
        }
    }

    /// The first chunk that may hold an available row of a queue.
    fn chunk_of(&self, queue: Queue) -> usize {
        self.resume.get(&queue).copied().unwrap_or_else(|| self.run.first_chunk_of(queue))
    }
}
