//! Hosts as a person sees and changes them.

use foldhash::HashMap;

use super::catalog::DEFAULTS;
use super::hosts::HostSlot;
use super::plan::Plan;
use super::state::Frontier;
use crate::error::Result;
use crate::folder::format::v2;
use crate::model::{
    ALL_HOSTS, FOR_EVER, GroupBy, Host, HostChange, HostProfile, Pacing, Queue, Stats,
    canonical_name, clip_name, queue_of,
};

/// A host as a caller has named it.
pub enum HostName {
    All,
    One(Queue, Vec<u8>),
}

impl Frontier {
    /// A group that the store knows is taken as it is spelled, since a group may be any bytes.
    pub fn resolve(&self, text: &[u8], group_by: GroupBy) -> Result<HostName> {
        if text == ALL_HOSTS.as_bytes() {
            return Ok(HostName::All);
        }
        let hosts = &self.catalog.hosts;
        let is_known = hosts.find(queue_of(text, hosts.store_id)).is_some();
        let name =
            if is_known { clip_name(text).to_vec() } else { canonical_name(text, group_by)? };
        Ok(HostName::One(queue_of(&name, hosts.store_id), name))
    }

    pub fn plan_host(&self, plan: &mut Plan, name: &HostName, change: HostChange) {
        let (id, name, old) = match name {
            HostName::All => (DEFAULTS, &[][..], *self.catalog.hosts.defaults()),
            HostName::One(id, name) => (*id, &name[..], self.planned_profile(plan, *id)),
        };
        let profile = change.applied_to(old, plan.now.wall_ms).into();
        v2::Change::Host { id, name, profile, clears_error: change.resets }.add_to(&mut plan.frame);
    }

    pub fn counter(&self, now_ms: u64, has_live_writer: bool) -> Counter<'_> {
        let mut leased = HashMap::default();
        for queue in self.rows.ledger.out().into_values().filter(|_| has_live_writer) {
            *leased.entry(self.catalog.hosts.find(queue)).or_default() += 1;
        }
        Counter { frontier: self, leased, now_ms }
    }
}

/// The frontier's counts at one moment. The leases of a writer that has died count as pending.
pub struct Counter<'a> {
    frontier: &'a Frontier,
    leased: HashMap<Option<HostSlot>, u64>,
    now_ms: u64,
}

impl Counter<'_> {
    pub fn count(&self, stats: &mut Stats) {
        let (ledger, hosts) = (&self.frontier.rows.ledger, &self.frontier.catalog.hosts);
        let is_held =
            |(host, _): &(&Option<HostSlot>, &u64)| host.is_some_and(|host| hosts.is_held(host));
        stats.leased = self.leased.values().sum();
        stats.pending = ledger.unfinished().saturating_sub(stats.leased);
        stats.held = match hosts.defaults().paused_until_ms {
            FOR_EVER => stats.pending,
            _ => hosts
                .held()
                .saturating_sub(self.leased.iter().filter(is_held).map(|(_, leases)| leases).sum()),
        };
        (stats.failed, stats.revisits) = (ledger.failed().len(), ledger.revisits());
        (stats.done, stats.hosts) = (hosts.done(), hosts.slots().len() as u64);
    }

    pub fn host(&self, name: &HostName) -> Host {
        let hosts = &self.frontier.catalog.hosts;
        let HostName::One(id, name) = name else {
            let mut stats = Stats::default();
            self.count(&mut stats);
            return self.pacing(*hosts.defaults()).describe_all(&stats, self.now_ms);
        };
        let Some(host) = hosts.find(*id) else {
            let host = Host { name: String::from_utf8_lossy(name).into(), ..Host::default() };
            return self.pacing(HostProfile::default()).describe(host, 0, self.now_ms);
        };
        self.known_host(host)
    }

    /// In no order.
    pub fn hosts(&self) -> Vec<Host> {
        self.frontier.catalog.hosts.slots().map(|host| self.known_host(host)).collect()
    }

    fn known_host(&self, slot: HostSlot) -> Host {
        let hosts = &self.frontier.catalog.hosts;
        let record = hosts.record(slot);
        let leased = self.leased.get(&Some(slot)).copied().unwrap_or(0);
        let host = Host {
            name: String::from_utf8_lossy(hosts.name(slot)).into(),
            pending: record.pending.saturating_sub(leased),
            leased,
            done: record.done,
            failed: record.failed.into(),
            last_error: Some(hosts.last_error(slot))
                .filter(|error| !error.is_empty())
                .map(str::to_owned),
            ..Host::default()
        };
        self.pacing(hosts.profile(slot)).describe(host, record.asked_ms, self.now_ms)
    }

    fn pacing(&self, own: HostProfile) -> Pacing<'_> {
        let Frontier { schedule, catalog, .. } = self.frontier;
        Pacing { own, run: &schedule.leasing, defaults: catalog.hosts.defaults() }
    }
}
