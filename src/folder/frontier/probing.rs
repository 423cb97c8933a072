//! Choosing the page with which a failing host is tried, and trying again the hosts that are down.

use super::hosts::HostSlot;
use super::plan::Plan;
use super::rank::Rank;
use super::state::Frontier;
use crate::error::Result;
use crate::model::{Entry, HostProfile, Search, is_suspect};

/// How many hosts one plan looks through for those that are down.
const SEARCHED_HOSTS: u64 = 1 << 14;

impl Frontier {
    /// Has the hosts that are down tried once more, for a run that is about to lease.
    pub fn begin_run(&mut self) {
        self.unrevived = Some(0);
    }

    /// Revives some of the hosts that are down, if any is left. Leases need not wait for the rest.
    pub(super) fn plan_revivals(&mut self, plan: &mut Plan) -> Result<()> {
        self.unrevived.take_if(|_| self.catalog.hosts.totals.down == 0);
        let Some(first) = self.unrevived else { return Ok(()) };
        let (mut down, now_ms) = (Vec::new(), plan.now.wall_ms);
        let next = self.catalog.visit_hosts(first, SEARCHED_HOSTS, |host| {
            down.extend(HostProfile::from(host.profile).health.is_down().then_some(host.id));
            Ok(())
        })?;
        self.catalog.load(&down)?;
        down.into_iter()
            .for_each(|id| self.plan_health(plan, id, None, |host| host.revived(now_ms)));
        (plan.revived_from, self.unrevived) = (plan.revived_from.or(Some(first)), next);
        Ok(())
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
