//! How the schedule learns of rows, and how hosts leave memory and come back for their turns.

use super::hosts::{HostSlot, HostTable};
use super::rank::{Rank, RowKey};
use super::schedule::Schedule;
use super::state::Frontier;
use super::turns::Turns;
use crate::clock::Moment;
use crate::error::Result;
use crate::model::{Entry, FIRST_HOST, Queue};

/// How many hosts are looked up together, so that their cache misses overlap.
pub(super) const HOSTS_AT_A_TIME: usize = 256;

impl Frontier {
    /// Notes that a row of this host is on offer.
    #[inline]
    pub(super) fn offer(&mut self, host: HostSlot, key: RowKey) {
        self.turns.offer(&self.catalog.hosts, host, key.queue, key.rank);
        self.schedule.offer(&self.catalog.hosts, host, key.rank);
    }

    pub(super) fn put_back(&mut self, entry: Entry) {
        let key = self.rows.put_back(entry);
        match self.catalog.hosts.find(key.queue) {
            Some(host) => self.offer(host, key),
            None if key.queue < FIRST_HOST || !self.rows.ledger.is_live(key.serial) => {}
            None => self.schedule.offer_absent(&self.catalog.hosts, key.queue, key.rank),
        }
    }

    /// Offers the best hosts that a source has left.
    pub(super) fn schedule_source(&mut self, source: usize) -> Result<()> {
        let (schedule, turns, hosts) = (&mut self.schedule, &mut self.turns, &self.catalog.hosts);
        let mut heads = Vec::new();
        let read = self.rows.schedule(source, |queue, rank| {
            heads.push((queue, rank));
            if heads.len() == HOSTS_AT_A_TIME {
                offer_all(schedule, turns, hosts, &mut heads);
            }
        });
        offer_all(schedule, turns, hosts, &mut heads);
        read
    }

    /// Offers every row once more, if the schedule has lost track of hosts that may now be ready.
    pub(super) fn offer_again_if_asked(&mut self) {
        if std::mem::take(&mut self.schedule.needs_all_offers) {
            let mut heads = self.rows.offer_again();
            offer_all(&mut self.schedule, &mut self.turns, &self.catalog.hosts, &mut heads);
        }
    }

    /// Brings in the absent hosts whose turns come next, and returns how many. Past the best rank that
    /// is `unoffered`, any number of others may come before them.
    pub(super) fn recall_hosts(&mut self, unoffered: Rank) -> Result<usize> {
        let next = std::iter::from_fn(|| {
            self.schedule.best_absent().filter(|&rank| rank <= unoffered)?;
            self.schedule.take_absent()
        });
        let mut heads: Vec<_> = next.take(HOSTS_AT_A_TIME).collect();
        let ids: Vec<_> = heads.iter().map(|&(id, _)| id).collect();
        let loaded = self.catalog.load(&ids);
        // Even rows whose host the catalog lacks must have their turns.
        for &id in ids.iter().filter(|_| loaded.is_ok()) {
            self.catalog.hosts.enter(id, || b"");
        }
        offer_all(&mut self.schedule, &mut self.turns, &self.catalog.hosts, &mut heads);
        loaded.map(|()| ids.len())
    }

    /// Lets hosts that are saved leave memory, if more than so many are there. No slot may be in use
    /// but those of leases.
    #[inline]
    pub fn evict_hosts(&mut self, most_saved: usize, now: Moment) {
        self.catalog.hosts.evict(most_saved, |hosts, host| self.schedule.dismiss(hosts, host, now));
    }
}

/// Empties `heads` into the schedule. The hosts are looked up in a loop of their own, so that the cache
/// misses overlap.
fn offer_all(
    schedule: &mut Schedule,
    turns: &mut Turns,
    hosts: &HostTable,
    heads: &mut Vec<(Queue, Rank)>,
) {
    hosts.prefetch(heads.iter().map(|&(queue, _)| queue));
    let slots: Vec<_> = heads.iter().map(|&(queue, _)| hosts.find(queue)).collect();
    slots.iter().flatten().for_each(|&host| schedule.prefetch_seat(host));
    for (host, (queue, rank)) in slots.into_iter().zip(heads.drain(..)) {
        if let Some(host) = host {
            turns.offer(hosts, host, queue, rank);
            schedule.offer(hosts, host, rank);
        } else {
            schedule.offer_absent(hosts, queue, rank);
        }
    }
}
