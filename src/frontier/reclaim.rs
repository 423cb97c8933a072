//! Giving a client its leases back, after the writer that granted them has gone.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::active_leases::Leased;
use super::plan::Plan;
use super::state::Frontier;
use crate::error::Result;
use crate::format::Record;
use crate::key::Digest;
use crate::model::{Entry, FIRST_HOST, LeaseId, Queue};

/// A row was first in its queue when it was leased. One that is now behind more than this many
/// others is not worth the search, and merely waits for its turn again.
pub(super) const DEEPEST_SEARCH: usize = 1 << 16;

/// A lease as its holder remembers it.
#[derive(Clone, Copy)]
pub struct HeldLease {
    pub id: LeaseId,
    pub queue: Queue,
    /// A restored backup may give the serial number to another row.
    pub digest: Digest,
}

impl Frontier {
    /// Takes back the crash that recovery counted against these rows: their worker is alive.
    pub fn plan_acquittals(&self, plan: &mut Plan, held: &[HeldLease]) {
        for &HeldLease { id: LeaseId(serial), .. } in held {
            if self.rows.ledger.crashes(serial) > 0 && self.leases.get(serial).is_none() {
                plan.frame.push(Record::Release(serial));
            }
        }
    }

    /// Leases those of the rows that are still on offer, whatever their hosts' limits say: their
    /// pages are under way. Returns which those are.
    pub fn plan_reclaim(&mut self, plan: &mut Plan, held: &[HeldLease]) -> Result<Vec<LeaseId>> {
        self.schedule.tick(&self.catalog.hosts, plan.now);
        let mut by_queue = BTreeMap::<Queue, HashMap<u64, Digest>>::new();
        for &HeldLease { id: LeaseId(serial), queue, digest } in held {
            let is_free = self.rows.ledger.is_live(serial) && self.leases.get(serial).is_none();
            if is_free && queue >= FIRST_HOST {
                by_queue.entry(queue).or_default().insert(serial, digest);
            }
        }
        for (queue, wanted) in by_queue {
            let mut passed = Vec::new();
            let searched = self.reclaim_from(plan, queue, wanted, &mut passed);
            passed.into_iter().for_each(|entry| self.put_back(entry));
            searched?;
        }
        Ok(plan.taken.iter().map(|entry| LeaseId(entry.row().header.serial)).collect())
    }

    fn reclaim_from(
        &mut self,
        plan: &mut Plan,
        queue: Queue,
        mut wanted: HashMap<u64, Digest>,
        passed: &mut Vec<Entry>,
    ) -> Result<()> {
        let Some(host) = self.catalog.hosts.find(queue) else { return Ok(()) };
        while !wanted.is_empty() && passed.len() < DEEPEST_SEARCH {
            let Some(head) = self.rows.first_of(queue)? else { break };
            let key = head.key;
            let entry = self.rows.take(head)?;
            if wanted.remove(&key.serial) != Some(entry.digest()) {
                passed.push(entry);
                continue;
            }
            self.schedule.resume_lease(&self.catalog.hosts, host, key.rank);
            let leased = Leased { entry: entry.clone(), host };
            self.leases.insert(key.serial, leased, plan.lease_deadline());
            plan.frame.push(Record::Lease { serial: key.serial, queue });
            plan.taken.push(entry);
        }
        Ok(())
    }
}
