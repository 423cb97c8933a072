//! What a store remembers of one host, besides its counts.

use super::outage::Health;

/// The end of a pause that has none.
pub const FOR_EVER: u64 = u64::MAX;

/// A host's own settings, and what has befallen it. Times are milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostProfile {
    pub delay_ms: Option<u32>,
    pub per_host: Option<u32>,
    pub quota: Option<u64>,
    pub paused_until_ms: u64,
    pub rest_until_ms: u64,
    pub health: Health,
}

impl HostProfile {
    /// Whether a person has set anything.
    pub fn is_steered(&self) -> bool {
        Self { rest_until_ms: 0, health: Health::default(), ..*self } != Self::default()
    }

    /// With the settings of another store where it has none. Of two pauses or rests, the later holds.
    pub fn filled_in(&self, theirs: Self) -> Self {
        Self {
            delay_ms: self.delay_ms.or(theirs.delay_ms),
            per_host: self.per_host.or(theirs.per_host),
            quota: self.quota.or(theirs.quota),
            paused_until_ms: self.paused_until_ms.max(theirs.paused_until_ms),
            rest_until_ms: self.rest_until_ms.max(theirs.rest_until_ms),
            health: self.health,
        }
    }

    /// Whether no wait will make it ready, but only a change of its settings.
    pub fn is_held(&self, defaults: &Self, done: u64) -> bool {
        self.paused_until_ms == FOR_EVER || self.is_at_quota(defaults, done)
    }

    pub fn is_at_quota(&self, defaults: &Self, done: u64) -> bool {
        self.quota.or(defaults.quota).is_some_and(|quota| done >= quota)
    }
}
