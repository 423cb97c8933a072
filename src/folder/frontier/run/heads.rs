//! Offering a run's hosts to the schedule, best first. No row is read.
//!
//! A run may have millions of hosts, so they are offered only as their turns near: a share of one
//! chunk's at a time. A host belongs to the chunk in which its rows begin, and has the rank of the
//! first of those, gone or not.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::chunk::Slot;
use super::{Run, RunCursor};
use crate::error::Result;
use crate::folder::frontier::rank::Rank;
use crate::model::{FIRST_HOST, Order, Queue};

/// A chunk's index is read about this many times.
const SHARES: usize = 8;
const LEAST_SHARE_HOSTS: usize = 2;

/// The chunks that have hosts left to offer, each with a rank. All its hosts that are better have
/// been offered.
#[derive(Default)]
pub struct Unoffered(BinaryHeap<Reverse<(Rank, usize)>>);

impl Run {
    pub fn all_hosts(&self) -> Unoffered {
        let chunks = self.first_chunk_of(FIRST_HOST)..self.chunk_count();
        let has_new_host = |&chunk: &usize| {
            self.queue_before(chunk) != Some(self.contents.chunks[chunk].last_queue)
        };
        let with_rank = |chunk| Reverse((self.best_head(chunk), chunk));
        Unoffered(chunks.filter(has_new_host).map(with_rank).collect())
    }

    /// No host that begins in this chunk is better. A run of an older format knows only its own best.
    pub(super) fn best_head(&self, chunk: usize) -> Rank {
        self.best_heads.get(chunk).map_or(self.best_rank(), |&(class, turn)| Rank { class, turn })
    }

    fn queue_before(&self, chunk: usize) -> Option<Queue> {
        chunk.checked_sub(1).map(|before| self.contents.chunks[before].last_queue)
    }
}

impl RunCursor {
    /// No host that is still to be offered has a better row here.
    pub fn best_unoffered(&self) -> Option<Rank> {
        self.unoffered.0.peek().filter(|_| !self.is_spent()).map(|&Reverse((rank, _))| rank)
    }

    /// Offers some of the best hosts that are left, each with the rank of its first available row.
    /// After an error they are all offered again.
    pub fn offer_hosts(
        &mut self,
        order: Order,
        is_available: impl Fn(u64) -> bool + Copy,
        mut offer: impl FnMut(Queue, Rank),
    ) -> Result<()> {
        let Some(&Reverse((floor, index))) = self.unoffered.0.peek() else { return Ok(()) };
        let run = self.run.clone();
        let (chunk, begun) = (run.contents.chunks[index], run.queue_before(index));
        let whole_index = chunk.directory().start..chunk.slots().end;
        if !run.file.is_verified(whole_index.end.saturating_sub(1)) {
            run.file.will_need(whole_index);
        }
        let (directory, slots) = (run.directory(chunk)?, run.file.bytes(chunk.slots())?);
        let mut hosts = Vec::with_capacity(chunk.queues as usize);
        for (queue, own) in (0..).map_while(|place| directory.get(place)) {
            let first = slots.as_chunks().0.get(own.start as usize).filter(|_| !own.is_empty());
            let rank = Slot::decode(*first.ok_or_else(|| run.malformed(index))?).rank(order);
            if rank >= floor && queue >= FIRST_HOST && Some(queue) != begun {
                hosts.push((rank, queue, own));
            }
        }
        let share = (chunk.queues as usize / SHARES).max(LEAST_SHARE_HOSTS);
        // Only in a forged run do ranks repeat, but there too the floor must rise.
        let next = (share < hosts.len())
            .then(|| hosts.select_nth_unstable_by_key(share, |host| host.0).1.0)
            .filter(|&next| next > floor);
        hosts.truncate(next.map_or(hosts.len(), |_| share));
        for (_, queue, slots) in hosts {
            let first = match run.first_available(chunk, slots, is_available)? {
                Some((_, slot)) => Some(slot.rank(order)),
                None if queue < chunk.last_queue => None,
                None => self.head(queue, order, is_available)?.map(|(key, _)| key.rank),
            };
            if let Some(rank) = first {
                offer(queue, rank);
            }
        }
        self.unoffered.0.pop();
        self.unoffered.0.extend(next.map(|next| Reverse((next, index))));
        self.is_scheduled = true;
        Ok(())
    }
}
