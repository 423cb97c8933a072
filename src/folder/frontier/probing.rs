//! Choosing the page with which a failing host is tried, and trying again the hosts that are down.

use super::hosts::HostSlot;
use super::plan::Plan;
use super::rank::Rank;
use super::state::Frontier;
use crate::error::Result;
use crate::model::{Entry, Search, is_suspect};

impl Frontier {
    /// Has the hosts that are down tried once more, for a run that is about to lease.
    pub fn begin_run(&mut self) {
        self.has_revived = false;
    }

    /// Revives hosts that are down until the plan is full. Returns whether any is left.
    pub(super) fn plan_revivals(&mut self, plan: &mut Plan) -> bool {
        let (hosts, now_ms) = (&self.catalog.hosts, plan.now.wall_ms);
        for host in hosts.down() {
            if plan.is_full() {
                return true;
            }
            self.plan_health(plan, hosts.record(host).id, None, |host| host.revived(now_ms));
        }
        self.has_revived = true;
        false
    }

    /// Takes the entry that a failing host is to be tried with. `first` is taken already.
    pub(super) fn take_probe(
        &mut self,
        (host, bound): (HostSlot, Rank),
        first: Entry,
        search: Search,
        now_ms: u64,
    ) -> Result<Entry> {
        let (mut taken, mut found) = (vec![first], None);
        let searched = self.search((host, bound), search, &mut taken, &mut found);
        let crashes = |entry: &Entry| self.rows.ledger.crashes(entry.row().header.serial);
        // In an outage any page will do, but always the same one could be a bad one.
        let is_probed = self.catalog.hosts.profile(host).health.outage().is_some();
        let any = (now_ms % taken.len() as u64) as usize;
        let chosen = found.or(is_probed.then_some(any));
        let chosen = chosen.filter(|&index| !is_suspect(crashes(&taken[index]))).unwrap_or(0);
        let probe = searched.map(|()| taken.swap_remove(chosen));
        taken.into_iter().for_each(|entry| self.put_back(entry));
        probe
    }

    fn search(
        &mut self,
        (host, bound): (HostSlot, Rank),
        search: Search,
        taken: &mut Vec<Entry>,
        found: &mut Option<usize>,
    ) -> Result<()> {
        let (Search::Nearest(most) | Search::Farthest(most)) = search;
        loop {
            if taken.last().is_some_and(|entry| entry.reason().is_none()) {
                *found = Some(taken.len() - 1);
            }
            if taken.len() >= most || (found.is_some() && matches!(search, Search::Nearest(_))) {
                return Ok(());
            }
            match self.head_of(host, bound)? {
                Some(head) => taken.push(self.rows.take(head)?),
                None => return Ok(()),
            }
        }
    }
}
