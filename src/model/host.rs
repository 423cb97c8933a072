//! A host as its user sees and steers it.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::outage::Health;
use super::profile::HostProfile;
use super::settings::GroupBy;
use crate::clock::whole_ms;
use crate::error::{Error, Result};
use crate::model::key::host_of;

/// In the place of a host's name: the defaults of every host, and the crawl as a whole.
pub const ALL_HOSTS: &str = "*";
/// Longer names are cut, so hosts that agree this far share their limits.
const NAME_LIMIT_BYTES: usize = 255;
const DELAY_LIMIT: Duration = Duration::from_secs(30 * 24 * 3600);

/// What a store knows of a host, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Host {
    /// Its name, or the group that its entries were pushed with.
    pub name: String,
    /// Its entries that are neither leased, failed nor waiting for a revisit.
    pub pending: u64,
    /// Its entries that are out.
    pub leased: u64,
    /// How many times one of its pages was completed.
    pub done: u64,
    /// Its entries that are parked as failed.
    pub failed: u64,
    /// Whether it may be asked now.
    pub state: HostState,
    /// When its rest or its pause ends. `None` if it has neither, or for a pause without an end.
    pub until: Option<SystemTime>,
    /// How long it has been failing as a whole, if it is. Its failures then cost no attempts.
    pub outage: Option<Duration>,
    /// Its own delay, if it has one.
    pub delay: Option<Duration>,
    /// Its own limit of leases, if it has one.
    pub per_host: Option<u32>,
    /// Its own quota, if it has one.
    pub quota: Option<u64>,
    /// Why its latest failed attempt failed: the first 256 bytes.
    pub last_error: Option<String>,
}

/// Whether a host may be asked, and why not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum HostState {
    /// It may.
    #[default]
    Ready,
    /// It has as many leases out as it may.
    Full,
    /// Its delay has not passed, it was throttled, or it is in an [outage](Host::outage).
    Resting,
    /// It, or the whole crawl, is paused.
    Paused,
    /// As many of its pages are done as its quota allows.
    AtQuota,
    /// It has failed for longer than [`max_outage`](crate::Options::max_outage), or has never
    /// answered. Its entries stay pending, and the next run tries it again.
    Down,
}

impl fmt::Display for HostState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ready => "ready",
            Self::Full => "full",
            Self::Resting => "resting",
            Self::Paused => "paused",
            Self::AtQuota => "at-quota",
            Self::Down => "down",
        })
    }
}

/// A change to a host's settings. What it does not name stays as it was.
///
/// ```
/// use std::time::Duration;
///
/// let change = seenlog::HostChange::new().delay(Duration::from_secs(2)).quota(10_000);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct HostChange {
    pub(crate) delay: Option<Duration>,
    pub(crate) per_host: Option<u32>,
    pub(crate) quota: Option<u64>,
    /// How long to pause for. Zero resumes.
    pub(crate) pause: Option<Duration>,
    pub(crate) resets: bool,
}

impl HostChange {
    /// A change of nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The least time between the starts of two of its leases: at most 30 days.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// The most leases that it may have out.
    pub fn per_host(self, leases: u32) -> Self {
        Self { per_host: Some(leases), ..self }
    }

    /// The most of its pages that may be done. Entries past that stay pending.
    pub fn quota(self, pages: u64) -> Self {
        Self { quota: Some(pages), ..self }
    }

    /// Leases none of its entries until it is resumed.
    pub fn pause(self) -> Self {
        self.pause_for(Duration::MAX)
    }

    /// Leases none of its entries for this long.
    pub fn pause_for(self, time: Duration) -> Self {
        Self { pause: Some(time), ..self }
    }

    /// Ends its pause, its outage, and any rest after a throttle.
    pub fn resume(self) -> Self {
        self.pause_for(Duration::ZERO)
    }

    /// First drops its own settings, its pause, its rest and its last error. Its counts stay.
    pub fn reset(self) -> Self {
        Self { resets: true, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.per_host == Some(0) {
            return Err(Error::invalid(
                "per-host limit",
                "it must be at least 1; pause the host to stop it",
            ));
        }
        if self.delay > Some(DELAY_LIMIT) {
            return Err(Error::invalid("delay", "it is over 30 days; pause the host instead"));
        }
        Ok(())
    }

    pub(crate) fn applied_to(&self, profile: HostProfile, now_ms: u64) -> HostProfile {
        let mut profile = if self.resets { HostProfile::default() } else { profile };
        profile.delay_ms = self.delay.map(|delay| whole_ms(delay) as u32).or(profile.delay_ms);
        profile.per_host = self.per_host.or(profile.per_host);
        profile.quota = self.quota.or(profile.quota);
        match self.pause {
            Some(Duration::ZERO) => HostProfile {
                paused_until_ms: 0,
                rest_until_ms: 0,
                health: Health::default(),
                ..profile
            },
            Some(time) => {
                HostProfile { paused_until_ms: now_ms.saturating_add(whole_ms(time)), ..profile }
            }
            None => profile,
        }
    }
}

/// As much of a group as names its host.
pub fn clip_name(group: &[u8]) -> &[u8] {
    &group[..group.len().min(NAME_LIMIT_BYTES)]
}

/// The name under which a store keeps the host that a person means: by a URL, or in any spelling.
pub fn canonical_name(text: &[u8], group_by: GroupBy) -> Result<Vec<u8>> {
    let as_url = [b"//", text].concat();
    let host =
        Some(host_of(text)).filter(|host| !host.is_empty()).unwrap_or_else(|| host_of(&as_url));
    if host.is_empty() || host.iter().any(|byte| b"*, ".contains(byte)) {
        let cause = format!(
            "{:?} is not the name of one host: give one such as example.com, or * for the defaults of all",
            String::from_utf8_lossy(clip_name(text))
        );
        return Err(Error::invalid("host", cause));
    }
    Ok(clip_name(group_by.group_of(&host)).to_vec())
}
