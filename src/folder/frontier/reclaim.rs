//! Giving a client its leases back, after the writer that granted them has gone.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::active_leases::Leased;
use super::plan::Plan;
use super::state::Frontier;
use crate::error::Result;
use crate::folder::format::Record;
use crate::model::{FIRST_HOST, LeaseId, Queue, RowHeader, is_suspect};

/// A lease as its holder remembers it: all that another writer needs to find its row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct HeldLease {
    pub id: LeaseId,
    pub queue: Queue,
    /// A restored backup may give the serial number to another row.
    pub digest: [u8; 16],
}

impl Frontier {
    /// Takes back the crash that was counted against the rows of a client that comes late. A row
    /// that is still out has had none counted, and keeps those of its own.
    pub fn plan_acquittals(&self, plan: &mut Plan, held: &[HeldLease]) {
        let out = self.rows.ledger.out();
        for &HeldLease { id: LeaseId(serial), .. } in held {
            if self.rows.ledger.crashes(serial) > 0 && !out.contains_key(&serial) {
                plan.frame.push(Record::Release(serial));
            }
        }
    }

    /// Leases those of the rows that are still on offer, whatever their hosts' limits say: their
    /// pages are under way. Returns which those are.
    pub fn plan_reclaim(&mut self, plan: &mut Plan, held: &[HeldLease]) -> Result<Vec<LeaseId>> {
        self.schedule.tick(&self.catalog.hosts, plan.now);
        let mut by_queue = BTreeMap::<Queue, HashMap<u64, [u8; 16]>>::new();
        for &HeldLease { id: LeaseId(serial), queue, digest } in held {
            let is_free = self.rows.ledger.is_live(serial) && self.leases.get(serial).is_none();
            if is_free && queue >= FIRST_HOST {
                by_queue.entry(queue).or_default().insert(serial, digest);
            }
        }
        for (queue, wanted) in by_queue {
            self.catalog.load(&[queue])?;
            let Some(host) = self.catalog.hosts.find(queue) else { continue };
            let is_wanted =
                |row: RowHeader| wanted.get(&row.serial) == Some(&row.digest.to_bytes());
            let first = plan.taken.len();
            self.take_out_of_turn(queue, wanted.len(), is_wanted, &mut plan.taken)?;
            for entry in &plan.taken[first..] {
                let key = entry.row().header.key(self.rows.order);
                self.schedule.resume_lease(&self.catalog.hosts, host, key.rank);
                if is_suspect(self.rows.ledger.crashes(key.serial)) {
                    self.suspect.get_or_insert(key.serial);
                }
                self.count_lease(entry, 1);
                let leased = Leased { entry: entry.clone(), host, began: None };
                self.leases.insert(key.serial, leased, plan.lease_deadline());
                plan.frame.push(Record::Lease { serial: key.serial, queue });
            }
        }
        Ok(plan.taken.iter().map(|entry| LeaseId(entry.row().header.serial)).collect())
    }
}
