//! What a handle counts while it is open, and what it logs of leases that meet a setback.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use log::{info, warn};

use super::entry::Entry;
use super::outage::Case;
use super::passwords::hide_url_passwords;
use super::profile::HostProfile;
use super::retries::{Requeue, TIMED_OUT_REASON};
use super::stats::Stats;

/// The log target of parks, rests and time-outs.
pub const LEASES_LOG: &str = "seenlog::leases";

#[derive(Default)]
pub struct Counters {
    duplicates: AtomicU64,
    retries: AtomicU64,
    rests: AtomicU64,
}

/// What came of a setback. It is reported only once the store has taken it.
pub struct Incident {
    entry: Entry,
    reason: Option<String>,
    is_parked: bool,
    /// The rest that its host began.
    rest: Option<Duration>,
    has_host_gone_down: bool,
}

impl Incident {
    pub(super) fn new(case: Case, requeue: &Requeue, host: HostProfile) -> Self {
        let (before, rest_ms) = (case.host, host.rest_until_ms.saturating_sub(case.now_ms));
        let begins_rest = rest_ms > 0 && before.rest_until_ms <= case.now_ms;
        Self {
            entry: case.entry.clone(),
            reason: requeue.reason.map(str::to_owned),
            is_parked: requeue.wait.is_none(),
            rest: begins_rest.then(|| Duration::from_millis(rest_ms)),
            has_host_gone_down: host.health.is_down() && !before.health.is_down(),
        }
    }
}

impl Counters {
    pub fn add_duplicates(&self, keys: usize) {
        self.duplicates.fetch_add(keys as u64, Relaxed);
    }

    pub fn report(&self, incident: &Incident) {
        let Incident { entry, reason, is_parked, rest, has_host_gone_down } = incident;
        self.retries.fetch_add((reason.is_some() && !is_parked).into(), Relaxed);
        self.rests.fetch_add(rest.is_some().into(), Relaxed);

        let host = || quoted(&entry.group());
        let cause = || reason.as_ref().map_or("throttled".into(), |it| quoted(it.as_bytes()));
        if reason.as_deref() == Some(TIMED_OUT_REASON) {
            info!(target: LEASES_LOG, "the lease of {} timed out", quoted(entry.url()));
        }
        if *is_parked {
            log_park(entry, reason.as_deref().unwrap_or_default());
        }
        if *has_host_gone_down {
            warn!(target: LEASES_LOG, "host {} is down: {}", host(), cause());
        } else if let Some(rest) = rest {
            info!(target: LEASES_LOG, "host {} rests for {rest:?}: {}", host(), cause());
        }
    }

    pub fn describe(&self, stats: &mut Stats) {
        [stats.duplicates, stats.retries, stats.rests] =
            [&self.duplicates, &self.retries, &self.rests].map(|count| count.load(Relaxed));
    }
}

pub fn log_park(entry: &Entry, reason: &str) {
    let (url, reason) = (quoted(entry.url()), quoted(reason.as_bytes()));
    warn!(target: LEASES_LOG, "{url} is parked as failed: {reason}");
}

/// A site chooses these texts, so none may forge a line of the log.
fn quoted(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&hide_url_passwords(text)))
}
