//! When a host may be asked: its delay, its limit of leases, its quota, its rests and its pauses.

use std::time::Duration;

use super::host::{ALL_HOSTS, Host, HostState};
use super::profile::{FOR_EVER, HostProfile};
use super::retries::Leasing;
use super::stats::Stats;
use crate::clock::{time_of, whole_ms};

pub const ERROR_LIMIT_BYTES: usize = 256;

/// The settings that bind a host: its own win over the run's, and those over the store's defaults.
#[derive(Clone, Copy)]
pub struct Pacing<'a> {
    pub own: HostProfile,
    pub run: &'a Leasing,
    pub defaults: &'a HostProfile,
}

impl Pacing<'_> {
    pub fn delay(&self) -> Duration {
        let of =
            |profile: &HostProfile| profile.delay_ms.map(|ms| Duration::from_millis(ms.into()));
        of(&self.own).or(self.run.host_delay).or_else(|| of(self.defaults)).unwrap_or_default()
    }

    /// The most leases that it may have out.
    pub fn limit(&self) -> Option<u32> {
        self.own.per_host.or(self.run.per_host).or(self.defaults.per_host)
    }

    /// Whether it may have one more lease once its waits are over. Leases count against the quota,
    /// or those that are out together could pass it.
    pub fn has_room(&self, done: u64, leases: u32) -> bool {
        let limit = if self.own.health.outage().is_some() { Some(1) } else { self.limit() };
        limit.is_none_or(|limit| leases < limit)
            && !self.own.is_held(self.defaults, done.saturating_add(leases.into()))
    }

    /// The crawl as a whole, if `own` is the defaults. Their quota and limit bind each host, and not
    /// these totals.
    pub fn describe_all(&self, stats: &Stats, now_ms: u64) -> Host {
        let Stats { pending, leased, done, failed, .. } = *stats;
        let host = self.describe(Host::default(), 0, now_ms);
        let state = if host.state == HostState::Paused { host.state } else { HostState::Ready };
        Host { name: ALL_HOSTS.to_owned(), pending, leased, done, failed, state, ..host }
    }

    /// Fills in the state and the settings of a host whose counts are there already. Its last
    /// lease began at `asked_ms`.
    pub fn describe(&self, host: Host, asked_ms: u64, now_ms: u64) -> Host {
        let pause_end = self.own.paused_until_ms.max(self.defaults.paused_until_ms);
        let delay_end = if asked_ms == 0 {
            0
        } else {
            asked_ms.min(now_ms).saturating_add(whole_ms(self.delay()))
        };
        let rest_end = self.own.rest_until_ms.max(delay_end);
        let (state, until_ms) = if pause_end > now_ms {
            (HostState::Paused, pause_end)
        } else if self.own.is_at_quota(self.defaults, host.done) {
            (HostState::AtQuota, 0)
        } else if self.own.health.is_down() {
            (HostState::Down, 0)
        } else if rest_end > now_ms {
            (HostState::Resting, rest_end)
        } else if self.has_room(host.done, host.leased.try_into().unwrap_or(u32::MAX)) {
            (HostState::Ready, 0)
        } else {
            (HostState::Full, 0)
        };
        let HostProfile { delay_ms, per_host, quota, .. } = self.own;
        let delay = delay_ms.map(|ms| Duration::from_millis(ms.into()));
        let outage = self.own.health.outage().map(|outage| {
            let at_end_of_rest = u64::from(outage.seconds) * 1000;
            let ms = at_end_of_rest.saturating_add(now_ms).saturating_sub(self.own.rest_until_ms);
            Duration::from_millis(ms)
        });
        Host {
            state,
            outage,
            until: time_of(until_ms).filter(|_| until_ms != FOR_EVER),
            delay,
            per_host,
            quota,
            ..host
        }
    }
}
