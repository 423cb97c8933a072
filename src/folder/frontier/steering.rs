//! Hosts and patterns as a person sees and changes them.

use foldhash::HashMap;

use super::catalog::DEFAULTS;
use super::plan::Plan;
use super::state::Frontier;
use crate::error::Result;
use crate::folder::format::{v2, v3::Learning};
use crate::model::pattern::{ALL_PATTERNS, LaneId, Pattern, PatternChange};
use crate::model::{
    ALL_HOSTS, FOR_EVER, GroupBy, Host, HostChange, HostProfile, Pacing, Page, Queue, Stats,
    canonical_name, clip_name, queue_of,
};

/// About how many hosts a page of the listing has. Changes wait while one is read.
const PAGE_HOSTS: u64 = 1 << 14;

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
        let is_known = self.catalog.host(queue_of(text, hosts.store_id))?.is_some();
        let name =
            if is_known { clip_name(text).to_vec() } else { canonical_name(text, group_by)? };
        Ok(HostName::One(queue_of(&name, hosts.store_id), name))
    }

    pub fn plan_host(
        &mut self,
        plan: &mut Plan,
        name: &HostName,
        change: HostChange,
    ) -> Result<()> {
        let (id, name, old) = match name {
            HostName::All => (DEFAULTS, &[][..], *self.catalog.hosts.defaults()),
            HostName::One(id, name) => {
                self.catalog.load(&[*id])?;
                (*id, &name[..], self.planned_profile(plan, *id))
            }
        };
        let profile = change.applied_to(old, plan.now.wall_ms).into();
        v2::Change::Host { id, name, profile, clears_error: change.resets }.add_to(&mut plan.frame);
        Ok(())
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

    /// A crawler asks this for each page, so it takes no pass over the leases if the schedule has all.
    pub fn describe_host(
        &self,
        name: &HostName,
        now_ms: u64,
        has_live_writer: bool,
    ) -> Result<Host> {
        let are_all_scheduled = self.leases.count() == self.rows.ledger.leased_rows();
        let (&HostName::One(id, _), true) = (name, are_all_scheduled) else {
            return self.counter(now_ms, has_live_writer).host(name);
        };
        let hosts = &self.catalog.hosts;
        let own =
            hosts.find(id).map(|host| (hosts.record(host).id, self.schedule.leases(host).into()));
        let (leased, leased_by_queue) = (own.into_iter().collect(), HashMap::default());
        Counter { frontier: self, leased, leased_by_queue, now_ms }.host(name)
    }

    pub fn counter(&self, now_ms: u64, has_live_writer: bool) -> Counter<'_> {
        let (mut leased, mut leased_by_queue) = (HashMap::default(), HashMap::default());
        let hosts = &self.catalog.hosts;
        for queue in self.rows.ledger.out().into_values().filter(|_| has_live_writer) {
            let id = hosts.find(queue).map_or(queue, |host| hosts.record(host).id);
            *leased.entry(id).or_default() += 1;
            *leased_by_queue.entry(queue).or_default() += 1;
        }
        Counter { frontier: self, leased, leased_by_queue, now_ms }
    }
}

/// The frontier's counts at one moment. The leases of a writer that has died count as pending.
pub struct Counter<'a> {
    frontier: &'a Frontier,
    /// By host.
    leased: HashMap<Queue, u64>,
    leased_by_queue: HashMap<Queue, u64>,
    now_ms: u64,
}

impl Counter<'_> {
    pub fn count(&self, stats: &mut Stats) -> Result<()> {
        let (ledger, hosts) = (&self.frontier.rows.ledger, &self.frontier.catalog.hosts);
        stats.leased = self.leased.values().sum();
        stats.pending = ledger.unfinished().saturating_sub(stats.leased);
        stats.held = match hosts.defaults().paused_until_ms {
            FOR_EVER => stats.pending,
            _ => hosts.held().saturating_sub(self.held_leases()?),
        };
        (stats.failed, stats.revisits) = (ledger.failed().len(), ledger.revisits());
        (stats.done, stats.hosts) = (hosts.totals.done, hosts.totals.hosts);
        Ok(())
    }

    /// How many of the leases are of hosts or lanes that are held.
    fn held_leases(&self) -> Result<u64> {
        let (catalog, hosts) = (&self.frontier.catalog, &self.frontier.catalog.hosts);
        let if_held = |(&queue, &leases): (&Queue, &u64)| {
            let is_held =
                catalog.host(queue)?.is_some_and(|it| hosts.holds(it.profile.into(), it.done))
                    || hosts.patterns.lane(queue).is_some_and(|lane| hosts.patterns.is_held(lane));
            Ok(if is_held { leases } else { 0 })
        };
        self.leased_by_queue.iter().map(if_held).sum()
    }

    fn host(&self, name: &HostName) -> Result<Host> {
        let catalog = &self.frontier.catalog;
        let HostName::One(id, name) = name else {
            let mut stats = Stats::default();
            self.count(&mut stats)?;
            return Ok(self.pacing(*catalog.hosts.defaults()).describe_all(&stats, self.now_ms));
        };
        let unknown = || {
            let host = Host { name: String::from_utf8_lossy(name).into(), ..Host::default() };
            self.pacing(HostProfile::default()).describe(host, 0, self.now_ms)
        };
        Ok(catalog.host(*id)?.map_or_else(unknown, |host| self.describe(host)))
    }

    /// Some hosts in no order, from this id on.
    pub fn hosts(&self, first: Queue) -> Result<Page<Host, Queue>> {
        let mut hosts = Vec::new();
        let next = self.frontier.catalog.visit_hosts(first, PAGE_HOSTS, |host| {
            hosts.push(self.describe(host));
            Ok(())
        })?;
        Ok((hosts, next))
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

    fn describe(&self, stored: v2::Host) -> Host {
        let leased = self.leased.get(&stored.id).copied().unwrap_or(0);
        let host = Host {
            name: String::from_utf8_lossy(stored.name).into(),
            pending: stored.pending.saturating_sub(leased),
            leased,
            done: stored.done,
            failed: stored.failed,
            last_error: Some(stored.last_error).filter(|it| !it.is_empty()).map(str::to_owned),
            ..Host::default()
        };
        self.pacing(stored.profile.into()).describe(host, stored.asked_ms, self.now_ms)
    }

    fn pacing(&self, own: HostProfile) -> Pacing<'_> {
        let Frontier { schedule, catalog, .. } = self.frontier;
        Pacing { own, run: &schedule.leasing, defaults: catalog.hosts.defaults() }
    }
}
