//! Hosts and patterns as a person sees and changes them.

use foldhash::HashMap;

use super::catalog::DEFAULTS;
use super::hosts::HostSlot;
use super::plan::Plan;
use super::state::Frontier;
use crate::error::Result;
use crate::folder::format::{v2, v3::Learning};
use crate::model::pattern::{ALL_PATTERNS, LaneId, Pattern, PatternChange};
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

    /// Returns how many patterns have the name.
    pub fn plan_pattern(&self, plan: &mut Plan, name: &str, change: PatternChange) -> u64 {
        let (hosts, is_all, mut count) = (&self.catalog.hosts, name == ALL_PATTERNS, 0);
        if is_all {
            Learning::ReleaseAll(change == PatternChange::Release).add_to(&mut plan.frame);
        }
        let is_named = |own: &str| own == name || (is_all && change == PatternChange::Reset);
        for (slot, own) in hosts.patterns.hosts() {
            for pattern in own.patterns.iter().filter(|pattern| is_named(&pattern.name)) {
                let (host, steering) = (hosts.record(slot).id, change.applied_to(pattern.steering));
                if steering != pattern.steering {
                    Learning::Steer { host, lane: pattern.id, steering }.add_to(&mut plan.frame);
                }
                count += 1;
            }
        }
        count
    }

    pub fn counter(&self, now_ms: u64, has_live_writer: bool) -> Counter<'_> {
        let (mut leased, mut leased_by_queue) = (HashMap::default(), HashMap::default());
        for queue in self.rows.ledger.out().into_values().filter(|_| has_live_writer) {
            *leased.entry(self.catalog.hosts.find(queue)).or_default() += 1;
            *leased_by_queue.entry(queue).or_default() += 1;
        }
        Counter { frontier: self, leased, leased_by_queue, now_ms }
    }
}

/// The frontier's counts at one moment. The leases of a writer that has died count as pending.
pub struct Counter<'a> {
    frontier: &'a Frontier,
    leased: HashMap<Option<HostSlot>, u64>,
    leased_by_queue: HashMap<Queue, u64>,
    now_ms: u64,
}

impl Counter<'_> {
    pub fn count(&self, stats: &mut Stats) {
        let (ledger, hosts) = (&self.frontier.rows.ledger, &self.frontier.catalog.hosts);
        let is_held = |&(&queue, _): &(&Queue, &u64)| {
            hosts.find(queue).is_some_and(|host| hosts.is_held(host))
                || hosts.patterns.lane(queue).is_some_and(|lane| hosts.patterns.is_held(lane))
        };
        stats.leased = self.leased.values().sum();
        stats.pending = ledger.unfinished().saturating_sub(stats.leased);
        stats.held = match hosts.defaults().paused_until_ms {
            FOR_EVER => stats.pending,
            _ => hosts.held().saturating_sub(
                self.leased_by_queue.iter().filter(is_held).map(|(_, leases)| leases).sum(),
            ),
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

    pub fn patterns(&self) -> Vec<Pattern> {
        let hosts = &self.frontier.catalog.hosts;
        let of_hosts = hosts.patterns.hosts().into_iter().flat_map(|(slot, own)| {
            let queue = |lane: LaneId| lane.queue(hosts.record(slot).id);
            let leased = |lane| self.leased_by_queue.get(&queue(lane)).copied().unwrap_or(0);
            own.describe(
                &String::from_utf8_lossy(hosts.name(slot)),
                hosts.patterns.is_released,
                leased,
            )
        });
        of_hosts.collect()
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
