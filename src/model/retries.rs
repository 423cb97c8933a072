//! What becomes of an entry whose lease ends with its page not done.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const REASON_LIMIT_BYTES: usize = 4096;
pub(super) const TIMED_OUT_REASON: &str = "its lease timed out";
/// Doubling stops here, unless the first back-off is longer.
const BACKOFF_LIMIT: Duration = Duration::from_secs(3600);

/// How a lease ends, other than by being completed or dropped.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Setback<Reason> {
    /// An attempt failed, for this reason.
    Fail(Reason),
    /// As a failure, but the host did answer: the store would not take what came of the page.
    Rejected(Reason),
    /// It failed, and no further attempt can do better.
    Park(Reason),
    /// Its whole host could not be reached, for this reason. That is no fault of the page's.
    Unreachable(Reason),
    /// Its host refuses every page, for this reason, and waiting will not help.
    ShutOut(Reason),
    /// Its turn went to another request, which may have shown that its host is well. It keeps its
    /// place, and its count of crashes. Its host rests this long.
    Untried { is_host_well: bool, rest: Duration },
    /// The page is put off, at no cost in attempts.
    Defer(Duration),
    /// The page goes back at no cost in attempts, and its whole host rests this long.
    Throttle(Duration),
}

impl<Reason> Setback<Reason> {
    pub fn map<'a, New>(&'a self, change: impl FnOnce(&'a Reason) -> New) -> Setback<New> {
        match *self {
            Self::Fail(ref reason) => Setback::Fail(change(reason)),
            Self::Rejected(ref reason) => Setback::Rejected(change(reason)),
            Self::Park(ref reason) => Setback::Park(change(reason)),
            Self::Unreachable(ref reason) => Setback::Unreachable(change(reason)),
            Self::ShutOut(ref reason) => Setback::ShutOut(change(reason)),
            Self::Untried { is_host_well, rest } => Setback::Untried { is_host_well, rest },
            Self::Defer(delay) => Setback::Defer(delay),
            Self::Throttle(rest) => Setback::Throttle(rest),
        }
    }
}

impl<'a> Setback<&'a str> {
    pub const TIMED_OUT: Self = Self::Fail(TIMED_OUT_REASON);

    pub fn reason(self) -> Option<&'a str> {
        match self {
            Self::Fail(reason)
            | Self::Rejected(reason)
            | Self::Park(reason)
            | Self::Unreachable(reason)
            | Self::ShutOut(reason) => Some(reason),
            Self::Untried { .. } | Self::Defer(_) | Self::Throttle(_) => None,
        }
    }
}

/// An entry after a setback.
pub struct Requeue<'a> {
    pub attempts: u32,
    /// `None` keeps the reason that it had.
    pub reason: Option<&'a str>,
    /// How long until it is pending again. `None` if it is parked.
    pub wait: Option<Duration>,
}

/// How a handle leases entries.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leasing {
    pub per_host: Option<u32>,
    pub host_delay: Option<Duration>,
    /// Once this many different pages have failed in a row, their host takes the blame.
    pub rest_after_failures: Option<u32>,
    /// How long a failing host is waited for.
    pub max_outage: Duration,
    pub max_attempts: u32,
    pub backoff: Duration,
    pub lease_timeout: Duration,
    pub least_busy_first: bool,
}

impl Default for Leasing {
    fn default() -> Self {
        Self {
            per_host: None,
            host_delay: None,
            rest_after_failures: Some(5),
            max_outage: Duration::from_secs(600),
            max_attempts: 3,
            backoff: Duration::from_secs(1),
            lease_timeout: Duration::from_secs(600),
            least_busy_first: false,
        }
    }
}

impl Leasing {
    /// With the stricter of each limit on hosts. A host cannot tell the workers of a crawl apart,
    /// so what one of them asks for binds them all.
    pub fn as_polite_as(self, other: &Self) -> Self {
        Self {
            per_host: self.per_host.into_iter().chain(other.per_host).min(),
            host_delay: self.host_delay.max(other.host_delay),
            ..self
        }
    }

    /// What becomes of an entry at which this many attempts had failed before.
    pub fn requeue_after<'a>(&self, attempts: u32, setback: Setback<&'a str>) -> Requeue<'a> {
        let reason = setback.reason().map(|reason| clip(reason, REASON_LIMIT_BYTES));
        let may_retry = match setback {
            Setback::Fail(_) | Setback::Rejected(_) => true,
            Setback::Park(_) => false,
            Setback::Defer(delay) => return Requeue { attempts, reason, wait: Some(delay) },
            _ => return Requeue { attempts, reason, wait: Some(Duration::ZERO) },
        };
        let attempts = attempts.saturating_add(1);
        let is_retried = may_retry && attempts < self.max_attempts;
        let wait = is_retried.then(|| self.backoff_after(attempts));
        Requeue { attempts, reason, wait }
    }

    /// The wait after this many failed attempts, of which there is at least one.
    fn backoff_after(&self, attempts: u32) -> Duration {
        let doubled = self.backoff.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1)));
        doubled.min(BACKOFF_LIMIT.max(self.backoff))
    }
}

/// As much of a text as fits the limit.
pub fn clip(text: &str, limit_bytes: usize) -> &str {
    &text[..(0..=limit_bytes.min(text.len())).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0)]
}
