//! All rows, wherever they lie, seen as queues.

use std::collections::BTreeMap;
use std::iter;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashSet;

use super::arena::{Address, Arena};
use super::ledger::Ledger;
use super::rank::{Rank, RowKey};
use super::recent::{Recent, first_available};
use super::run::{Room, Run, RunCursor};
use super::scan::RowScan;
use crate::error::Result;
use crate::model::{Entry, FIRST_HOST, Order, Queue, Row};

/// Its *sources* are the runs and then the arenas, and are named by their places in that list.
#[derive(Default)]
pub struct RowStore {
    pub order: Order,
    pub ledger: Ledger,
    /// The ledger that goes with the runs.
    pub checkpointed_ledger: Arc<Ledger>,
    /// The ledger that goes with the frozen rows.
    frozen_ledger: Arc<Ledger>,
    /// Oldest first.
    runs: Vec<RunCursor>,
    /// The rows that a checkpoint is writing out, and the rows since.
    arenas: [Recent; 2],
    /// Live rows that are not on offer, because they have been taken.
    taken: HashSet<u64>,
    /// Rows that were taken and put back. Their sources have moved on, so they are kept here.
    returned: BTreeMap<RowKey, Entry>,
    live_at_checkpoint: u64,
    retired_since_checkpoint: u64,
    /// Of those that were leased by this handle: the sizes of the others are not known.
    retired_bytes_since_checkpoint: u64,
}

const FROZEN: usize = 0;
const RECENT: usize = 1;

/// The first available row of a queue.
pub struct Head {
    pub key: RowKey,
    place: RowSource,
}

/// Which sources are asked for a host's rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The others will offer the host before its turn there can come.
    Scheduled,
    /// A host's best lane may have its rows in any source.
    All,
}

enum RowSource {
    Run(usize, Room),
    Arena(usize, Address),
    Returned(Entry),
}

impl RowStore {
    pub fn new(order: Order, ledger: Ledger, runs: Vec<Arc<Run>>) -> Self {
        Self {
            order,
            checkpointed_ledger: Arc::new(ledger.clone()),
            live_at_checkpoint: ledger.live().len(),
            runs: runs.into_iter().map(|run| RunCursor::new(run, &ledger, iter::empty())).collect(),
            ledger,
            ..Self::default()
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.runs.iter().map(|cursor| &cursor.run)
    }

    /// Returns false, and adds nothing, if the serial number is out of order.
    pub fn add(&mut self, row: Row) -> bool {
        let is_added = self.ledger.add(&row.header);
        if is_added {
            self.arenas[RECENT].add(row, self.order);
        }
        is_added
    }

    /// As [`Ledger::retire`].
    pub fn retire(&mut self, serial: u64, row_bytes: Option<usize>) -> Option<Queue> {
        let was_taken = self.taken.remove(&serial);
        let counted_under = self.ledger.retire(serial)?;
        self.retired_since_checkpoint += 1;
        self.retired_bytes_since_checkpoint += row_bytes.unwrap_or(0) as u64;
        let source = self.source_of(serial);
        if let Some(cursor) = self.runs.get_mut(source) {
            cursor.note_retired(serial, was_taken);
        }
        Some(counted_under)
    }

    /// A queue's first row in any source: of those that wait, the one whose wait ends first.
    pub fn first_of(&mut self, queue: Queue) -> Result<Option<Head>> {
        let mut best = self.first_returned(queue);
        for source in 0..self.runs.len() + self.arenas.len() {
            self.improve(&mut best, queue, source)?;
        }
        Ok(best)
    }

    /// A host's first row among the sources within reach and the rows put back. The caller
    /// promises that none of those is better than `floor`.
    ///
    /// Within a priority, sources take turns by age. So they are asked from the one that `floor`
    /// lies in, and the first answer usually rules the others out.
    #[inline]
    pub fn head(&mut self, host: Queue, floor: Rank, reach: Reach) -> Result<Option<Head>> {
        let mut best = self.first_returned(host);
        let last = self.runs.len() + self.arenas.len() - 1;
        let mut source = self.source_of(floor.serial(self.order));
        for _ in 0..=last {
            let to_beat = best.as_ref().map(|best| best.key.rank);
            if self
                .best_possible(source, floor, reach)
                .is_some_and(|least| to_beat.is_none_or(|rank| least < rank))
            {
                // Later sources have later turns, and earlier ones a worse priority.
                if self.improve(&mut best, host, source)?.is_some_and(|it| it.class == floor.class)
                {
                    break;
                }
            }
            source = match self.order {
                Order::Fifo if source == last => 0,
                Order::Fifo => source + 1,
                Order::Lifo => source.checked_sub(1).unwrap_or(last),
            };
        }
        Ok(best)
    }

    /// The source that a row would be in, or else the first after it. Serial numbers rise from
    /// each source to the next.
    #[inline]
    fn source_of(&self, serial: u64) -> usize {
        match self.runs.iter().position(|cursor| serial <= *cursor.run.serials().end()) {
            Some(run) => run,
            None if serial <= *self.arenas[FROZEN].serials().end() => self.runs.len() + FROZEN,
            None => self.runs.len() + RECENT,
        }
    }

    /// The best rank, from `floor` on, that a source may hold. `None` if hosts are not to ask it.
    #[inline]
    fn best_possible(&self, source: usize, floor: Rank, reach: Reach) -> Option<Rank> {
        let is_asked = |is_scheduled| is_scheduled || reach == Reach::All;
        let (best_rank, serials) = match self.runs.get(source) {
            Some(cursor) if cursor.is_spent() || !is_asked(cursor.is_scheduled) => return None,
            Some(cursor) => (cursor.run.best_rank(), cursor.run.serials()),
            None => {
                let recent = &self.arenas[source - self.runs.len()];
                is_asked(recent.is_scheduled).then(|| (recent.best_rank(), recent.serials()))?
            }
        };
        Some(best_rank.max(floor.next_among(serials, self.order)))
    }

    #[inline]
    fn first_returned(&mut self, queue: Queue) -> Option<Head> {
        if self.returned.is_empty() {
            return None;
        }
        first_available(&mut self.returned, queue, availability(&self.ledger, &self.taken))
            .map(|(key, entry)| Head { key, place: RowSource::Returned(entry) })
    }

    /// Puts a source's first row of a queue in the place of `best`, if it is better. Returns its rank.
    #[inline]
    fn improve(
        &mut self,
        best: &mut Option<Head>,
        queue: Queue,
        source: usize,
    ) -> Result<Option<Rank>> {
        let is_available = availability(&self.ledger, &self.taken);
        let head = match source.checked_sub(self.runs.len()) {
            None => self.runs[source]
                .head(queue, self.order, is_available)?
                .map(|(key, room)| Head { key, place: RowSource::Run(source, room) }),
            Some(arena) => self.arenas[arena]
                .head(queue, self.order, is_available)
                .map(|(key, address)| Head { key, place: RowSource::Arena(arena, address) }),
        };
        let rank = head.as_ref().map(|head| head.key.rank);
        if let Some(head) = head
            && best.as_ref().is_none_or(|best| head.key < best.key)
        {
            *best = Some(head);
        }
        Ok(rank)
    }

    /// Starts to load the heads of these hosts, which probably have these ranks.
    pub fn prefetch(&mut self, heads: &[(Queue, Rank)]) {
        for cursor in self.runs.iter_mut().filter(|run| run.is_scheduled && !run.is_spent()) {
            let serials = cursor.run.serials();
            let here = heads.iter().filter(|(_, rank)| serials.contains(&rank.serial(self.order)));
            cursor.prefetch(here.map(|&(host, _)| host));
        }
    }

    /// A rank that no other row of a host's queue beats, if one is at hand without a search. Within
    /// a priority, no other source comes between two rows of a run.
    #[inline]
    pub fn bound_after(&self, head: &Head) -> Option<Rank> {
        let RowSource::Run(run, room) = &head.place else { return None };
        let next = self.runs[*run].rank_after(room, self.order)?;
        (next.class == head.key.rank.class && self.returned.is_empty()).then_some(next)
    }

    /// Takes a head off offer, until it is retired or put back.
    #[inline]
    pub fn take(&mut self, head: Head) -> Result<Entry> {
        let entry = match head.place {
            RowSource::Run(run, room) => {
                Entry::from_row(self.runs[run].take(room, head.key, self.order)?)
            }
            RowSource::Arena(arena, address) => {
                Entry::from_row(self.arenas[arena].arena.row(address))
            }
            RowSource::Returned(entry) => entry,
        };
        self.taken.insert(head.key.serial);
        Ok(entry)
    }

    pub fn put_back(&mut self, entry: Entry) -> RowKey {
        let key = entry.row().header.key(self.order);
        self.taken.remove(&key.serial);
        self.returned.insert(key, entry);
        key
    }

    /// Whether the schedule must be told of each row that is added.
    pub fn is_recent_scheduled(&self) -> bool {
        self.arenas[RECENT].is_scheduled
    }

    /// The best rank in any source that is not yet offered, and which source has it.
    pub fn best_unscheduled(&self) -> Option<(Rank, usize)> {
        let runs = self.runs.iter().map(RunCursor::best_unoffered);
        let arenas = self.arenas.iter().map(|rows| (!rows.is_scheduled).then(|| rows.best_rank()));
        runs.chain(arenas).zip(0..).filter_map(|(rank, source)| Some((rank?, source))).min()
    }

    /// Offers the heads of the best hosts that a source has left, and perhaps worse rows too.
    pub fn schedule(&mut self, source: usize, mut offer: impl FnMut(Queue, Rank)) -> Result<()> {
        let is_available = availability(&self.ledger, &self.taken);
        let Some(arena) = source.checked_sub(self.runs.len()) else {
            return self.runs[source].offer_hosts(self.order, is_available, offer);
        };
        let keys = self.arenas[arena].arena.rows().map(|(_, row)| row.header.key(self.order));
        keys.filter(|key| key.queue >= FIRST_HOST && is_available(key.serial))
            .for_each(|key| offer(key.queue, key.rank));
        self.arenas[arena].is_scheduled = true;
        Ok(())
    }

    /// Has the runs offer all their hosts once more, and returns the rows that were put back. The
    /// hosts of an arena have changed, so none of them has left the schedule.
    pub fn offer_again(&mut self) -> Vec<(Queue, Rank)> {
        self.runs.iter_mut().for_each(|cursor| cursor.unoffered = cursor.run.all_hosts());
        let is_offered = |key: &&RowKey| key.queue >= FIRST_HOST && self.ledger.is_live(key.serial);
        self.returned.keys().filter(is_offered).map(|key| (key.queue, key.rank)).collect()
    }

    /// The live rows of these queues, taken or not.
    pub fn scan(&self, queues: RangeInclusive<Queue>) -> RowScan {
        let arenas = self.arenas.iter().map(|recent| recent.arena.clone());
        let ledger = Arc::new(self.ledger.clone());
        RowScan::new(ledger, self.order, queues, self.runs().cloned(), arenas)
    }

    pub fn recent_memory_bytes(&self) -> usize {
        self.arenas[RECENT].memory_bytes()
    }

    /// The most that writing all rows anew would take, with the keys of the recent ones.
    pub fn rewrite_bytes(&self) -> u64 {
        const INDEX_AND_KEY_BYTES: u64 = 64;
        let recent = |rows: &Recent| rows.arena.bytes() as u64 + rows.rows() * INDEX_AND_KEY_BYTES;
        self.runs().map(|run| run.name().bytes).chain(self.arenas.iter().map(recent)).sum()
    }

    /// Roughly the disk space that a checkpoint would free, if that is half or more of what
    /// rows take up. Less is not worth a checkpoint of its own.
    pub fn spent_bytes(&self) -> u64 {
        let runs = self.runs().map(|run| (run.rows, run.name().bytes));
        let arenas = self.arenas.iter().map(|recent| (recent.rows(), recent.arena.bytes() as u64));
        let (rows, bytes) = runs.chain(arenas).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
        // Rows that the last checkpoint retired do not count, though their compaction may be still due.
        let kept = self.live_at_checkpoint + self.arenas[RECENT].rows();
        match self.retired_since_checkpoint {
            _ if 2 * self.retired_bytes_since_checkpoint >= bytes => {
                self.retired_bytes_since_checkpoint
            }
            retired if retired > 0 && 2 * retired >= kept => bytes / rows.max(retired) * retired,
            _ => 0,
        }
    }

    /// Sets the recent rows aside for a checkpoint, with the ledger as it stands.
    pub fn freeze(&mut self) {
        self.arenas[FROZEN] = std::mem::take(&mut self.arenas[RECENT]);
        self.live_at_checkpoint = self.ledger.live().len();
        (self.retired_since_checkpoint, self.retired_bytes_since_checkpoint) = (0, 0);
        self.frozen_ledger = Arc::new(self.ledger.clone());
    }

    pub fn frozen(&self) -> (Arena, Arc<Ledger>) {
        (self.arenas[FROZEN].arena.clone(), self.frozen_ledger.clone())
    }

    /// Returns the frozen rows, now that a run holds them: freeing them is slow, and needs no lock.
    pub fn thaw(&mut self) -> impl Sized + use<> {
        self.checkpointed_ledger = std::mem::take(&mut self.frozen_ledger);
        std::mem::take(&mut self.arenas[FROZEN])
    }

    /// Takes the ledger that was published with imported runs, just after a checkpoint.
    pub fn adopt(&mut self, ledger: Ledger) {
        self.checkpointed_ledger = Arc::new(ledger.clone());
        self.live_at_checkpoint = ledger.live().len();
        self.ledger = ledger;
    }

    pub fn replace(&mut self, place: Range<usize>, runs: Vec<Arc<Run>>) {
        let is_known = |input: &RunCursor| input.best_unoffered().is_none();
        let is_scheduled = !place.is_empty() && self.runs[place.clone()].iter().all(is_known);
        let cursor = |run| {
            let handled =
                self.taken.iter().copied().chain(self.returned.keys().map(|key| key.serial));
            let mut cursor = RunCursor::new(run, &self.ledger, handled);
            if is_scheduled {
                (cursor.is_scheduled, cursor.unoffered) = (true, Default::default());
            }
            cursor
        };
        self.runs.splice(place, runs.into_iter().map(cursor));
    }
}

/// Tells whether a row is on offer.
fn availability(ledger: &Ledger, taken: &HashSet<u64>) -> impl Fn(u64) -> bool + Copy {
    |serial| !taken.contains(&serial) && ledger.is_live(serial)
}
