//! Whose fault a failure is: the page's, its host's, or that of the whole network.
//!
//! A page that fails costs an attempt. A host in an outage takes the blame instead: it rests, and
//! is probed with one page at a time, until a page is done or it is given up as down.

use std::time::Duration;

use super::counters::Incident;
use super::entry::Entry;
use super::profile::{FOR_EVER, HostProfile};
use super::retries::{Leasing, Requeue, Setback};
use crate::clock::whole_ms;

/// Once this many hosts have begun to fail with no page done, the fault is taken to be ours.
const HOSTS_TO_BLAME_NETWORK: u32 = 5;
/// How long a host that has never answered is waited for. Most likely, its name is mistyped.
const PATIENCE_WITH_STRANGERS: Duration = Duration::from_secs(3);
/// A page of such a host is not parked after this many attempts, as the host may be to blame.
const ATTEMPTS_TO_DOUBT_STRANGER: u32 = 3;
/// Rests double up to this, so a host that is back is found within it.
const LONGEST_REST_SECONDS: u32 = 30;
/// More time than this after a rest went to a pause, or the crawl was not running.
const LONGEST_PROBE_MS: u64 = 120_000;
/// How many entries of a failing host are looked through for one that has not failed yet.
const NEAR_ENTRIES: usize = 32;
const FAR_ENTRIES: usize = 1024;

/// How a host has fared since its last page was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// This many different pages have failed. None, for a healthy host.
    Failures(u32),
    Outage(Outage),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outage {
    pub sign: Sign,
    /// How long it will have lasted when the host's rest ends.
    pub seconds: u32,
    /// Whether the crawl has stopped waiting for its end.
    pub is_down: bool,
}

/// How an outage showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Sign {
    /// Its pages failed one after another. They may yet be a few bad ones that lie together.
    PagesFailed = 0,
    /// The crawler said so.
    Unreachable = UNREACHABLE,
    /// Many hosts failed one after another.
    HostsFailed = HOSTS_FAILED,
}

/// The bits of a stored [`Health`]. `hosts.lua` knows the first two.
const OUTAGE: u32 = 1 << 31;
const DOWN: u32 = 1 << 30;
const UNREACHABLE: u32 = 1 << 29;
const HOSTS_FAILED: u32 = 1 << 28;
const NUMBER: u32 = HOSTS_FAILED - 1;

impl Default for Health {
    fn default() -> Self {
        Self::Failures(0)
    }
}

impl From<u32> for Health {
    fn from(bits: u32) -> Self {
        let sign = match (bits & UNREACHABLE, bits & HOSTS_FAILED) {
            _ if bits & OUTAGE == 0 => return Self::Failures(bits),
            (0, 0) => Sign::PagesFailed,
            (0, _) => Sign::HostsFailed,
            _ => Sign::Unreachable,
        };
        Self::Outage(Outage { sign, seconds: bits & NUMBER, is_down: bits & DOWN != 0 })
    }
}

impl From<Health> for u32 {
    fn from(health: Health) -> Self {
        match health {
            Health::Failures(pages) => pages.min(OUTAGE - 1),
            Health::Outage(Outage { sign, seconds, is_down }) => {
                OUTAGE | if is_down { DOWN } else { 0 } | sign as u32 | seconds.min(NUMBER)
            }
        }
    }
}

impl Health {
    #[inline]
    pub fn outage(self) -> Option<Outage> {
        match self {
            Self::Failures(_) => None,
            Self::Outage(outage) => Some(outage),
        }
    }

    #[inline]
    pub fn is_down(self) -> bool {
        self.outage().is_some_and(|outage| outage.is_down)
    }

    /// How the host's next lease is chosen, if not by the order. Only a page that has not failed
    /// yet tells anything new of its host. `pick_probe` in `lease.lua` does the same.
    #[inline]
    pub fn search(self) -> Option<Search> {
        match self {
            Self::Failures(0) => None,
            Self::Outage(Outage { sign: Sign::PagesFailed, seconds, .. }) => {
                Some(Search::Farthest(
                    NEAR_ENTRIES.saturating_mul(seconds as usize).clamp(NEAR_ENTRIES, FAR_ENTRIES),
                ))
            }
            _ => Some(Search::Nearest(NEAR_ENTRIES)),
        }
    }
}

/// Which entry to take, of those among a host's first so many that have not failed yet.
#[derive(Clone, Copy)]
pub enum Search {
    Nearest(usize),
    /// It lies past a run of bad pages, if there is one.
    Farthest(usize),
}

impl HostProfile {
    /// With a host that was down to be waited for again, and probed at once.
    pub fn revived(self, now_ms: u64) -> Self {
        match self.health {
            Health::Outage(outage) if outage.is_down => Self {
                health: Health::Outage(Outage { is_down: false, ..outage }),
                rest_until_ms: self.rest_until_ms.min(now_ms),
                ..self
            },
            _ => self,
        }
    }

    fn resting(self, rest: Duration, now_ms: u64) -> Self {
        let until_ms = now_ms.saturating_add(whole_ms(rest)).min(FOR_EVER - 1);
        Self { rest_until_ms: self.rest_until_ms.max(until_ms), ..self }
    }
}

/// A lease that has met a setback, and its host as that was before.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub setback: Setback<&'a str>,
    pub entry: &'a Entry,
    pub host: HostProfile,
    /// Whether a page of the host was ever done.
    pub has_answered: bool,
    pub now_ms: u64,
}

/// Lays the blame for one handle's failures, from what it has seen of all hosts.
#[derive(Clone, Copy, Default)]
pub struct Blame {
    /// How many hosts have begun to fail since a page was last done.
    failing_hosts: u32,
    has_seen_success: bool,
}

impl Blame {
    /// What it knows just after a page is done.
    pub const AFTER_SUCCESS: Self = Self { failing_hosts: 0, has_seen_success: true };

    /// What becomes of the entry and of its host, and what to report of that.
    pub fn judge<'a>(
        &mut self,
        terms: &Leasing,
        case: Case<'a>,
    ) -> (Requeue<'a>, HostProfile, Incident) {
        let (Case { setback, host, now_ms, .. }, attempts) = (case, case.entry.attempts());
        let mut requeue = terms.requeue_after(attempts, setback);
        let host = match setback {
            Setback::Rejected(_) | Setback::Park(_) | Setback::Defer(_) => host,
            Setback::Throttle(rest) => host.resting(rest, now_ms),
            Setback::Untried { rest, .. } if !rest.is_zero() => host.resting(rest, now_ms),
            Setback::Untried { is_host_well: false, .. } => host.revived(now_ms),
            Setback::Untried { is_host_well: true, .. } => {
                *self = Self::AFTER_SUCCESS;
                HostProfile { health: Health::default(), ..host }
            }
            Setback::Fail(reason) | Setback::Unreachable(reason) | Setback::ShutOut(reason) => {
                match self.health_after(terms, case, requeue.wait.is_none()) {
                    Health::Outage(outage) => {
                        requeue = terms.requeue_after(attempts, Setback::Unreachable(reason));
                        self.prolong(terms, case, outage)
                    }
                    health => HostProfile { health, ..host },
                }
            }
        };
        let incident = Incident::new(case, &requeue, host);
        (requeue, host, incident)
    }

    fn is_network_failing(&self) -> bool {
        self.failing_hosts >= HOSTS_TO_BLAME_NETWORK
    }

    fn health_after(&mut self, terms: &Leasing, case: Case, is_last_attempt: bool) -> Health {
        // An outage costs no attempt, and leaves only a reason.
        let is_news = case.entry.attempts() == 0 && case.entry.reason().is_none();
        self.failing_hosts += u32::from(is_news && case.host.health == Health::default());
        let is_network_back = self.has_seen_success && !self.is_network_failing();
        let begin = |sign| Health::Outage(Outage { sign, seconds: 0, is_down: false });
        let pages = match (case.host.health, case.setback) {
            (Health::Outage(Outage { sign: Sign::HostsFailed, .. }), Setback::Fail(_))
                if is_network_back =>
            {
                0
            }
            (outage @ Health::Outage(_), _) => return outage,
            (Health::Failures(pages), Setback::Fail(_)) => pages.saturating_add(is_news.into()),
            _ => return begin(Sign::Unreachable),
        };
        let Some(limit) = terms.rest_after_failures else { return case.host.health };
        let is_stranger_in_doubt =
            !case.has_answered && case.entry.attempts() >= ATTEMPTS_TO_DOUBT_STRANGER - 1;
        if self.is_network_failing() {
            begin(Sign::HostsFailed)
        } else if pages >= limit || (is_last_attempt && is_stranger_in_doubt) {
            begin(Sign::PagesFailed)
        } else if is_last_attempt && !is_news {
            // It was the page's own fault, so it no longer counts against anyone else.
            self.failing_hosts = self.failing_hosts.saturating_sub((pages == 1).into());
            Health::Failures(pages.saturating_sub(1))
        } else {
            Health::Failures(pages)
        }
    }

    /// The host after one more failure in an outage.
    fn prolong(&self, terms: &Leasing, case: Case, outage: Outage) -> HostProfile {
        let Case { host, now_ms, .. } = case;
        let is_shut_out = matches!(case.setback, Setback::ShutOut(_));
        let overrun_ms = match (host.health.outage(), now_ms.checked_sub(host.rest_until_ms)) {
            (Some(_), Some(ms)) => ms.min(LONGEST_PROBE_MS),
            // Leases that were out when its rest began fail too, and tell nothing new.
            (Some(_), None) if outage.is_down || !is_shut_out => return host,
            _ => 0,
        };
        let lasted = (u64::from(outage.seconds) + overrun_ms / 1000).min(NUMBER.into()) as u32;
        let is_expected = case.has_answered || (self.has_seen_success && self.is_network_failing());
        let patience = match is_expected {
            true => terms.max_outage,
            false => terms.max_outage.min(PATIENCE_WITH_STRANGERS),
        };
        let is_down =
            outage.is_down || is_shut_out || Duration::from_secs(lasted.into()) >= patience;
        // The rests of a host that is down double without a limit, or the probes of very many
        // such hosts would leave no moment at which the crawl is drained.
        let rest = match is_down {
            true => lasted.max(LONGEST_REST_SECONDS),
            false => (lasted + 1).min(LONGEST_REST_SECONDS),
        };
        let health = Health::Outage(Outage { seconds: lasted + rest, is_down, ..outage });
        HostProfile { health, ..host }.resting(Duration::from_secs(rest.into()), now_ms)
    }
}
