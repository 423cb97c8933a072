use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::settings::{GroupBy, Mode, Order, Settings};
use crate::model::key::Normalization;

/// A store's settings and sizes at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// Exact or bitmap.
    pub mode: Mode,
    /// How many keys are seen. In bitmap mode, how many were called new. Where keys expire, an
    /// upper bound, which [`Store::compact`](crate::Store::compact) makes exact.
    pub keys: u64,
    /// The size of its files, with the room that it holds back for a full disk.
    pub disk_bytes: u64,
    /// The chance that a new key is now called seen: 0 in exact mode.
    pub false_positive_rate: f64,
    /// The entries that are neither leased, failed nor waiting for a revisit.
    pub pending: u64,
    /// The entries that are out. Those of a writer that has died count as pending.
    pub leased: u64,
    /// The entries parked as failed.
    pub failed: u64,
    /// How many times a page was completed. A store of format 1 kept no such count, so there it
    /// starts at the upgrade.
    pub done: u64,
    /// How many hosts have had an entry or a setting.
    pub hosts: u64,
    /// The pending entries that no wait will free: those of a host that is down, at its quota or
    /// paused without an end, those that a rule has been found to refuse, and those of a pattern
    /// that is a trap or at its cap.
    pub held: u64,
    /// The entries that wait for a revisit, or for a first visit that was put off.
    pub revisits: u64,
    /// When the first of those is due.
    pub next_revisit: Option<SystemTime>,
    /// How many keys that were inserted or pushed were seen already. This and the next two count
    /// since the store was opened: by its writer for a shared folder, by this handle for a fleet.
    pub duplicates: u64,
    /// How many times a page failed, and was queued to be tried again.
    pub retries: u64,
    /// How many times a host began a rest, after a throttle or in an outage.
    pub rests: u64,
    /// The number of keys that it was sized for.
    pub capacity: Option<u64>,
    /// The false-positive rate that it was sized for.
    pub error_rate: Option<f64>,
    /// What its keys are.
    pub key_scheme: String,
    /// How it normalises URLs.
    pub normalization: Option<Normalization>,
    /// How long a key stays seen.
    pub expire_after: Option<Duration>,
    /// The order of its frontier.
    pub order: Order,
    /// What counts as one host.
    pub group_by: GroupBy,
    /// How many snapshots a lookup may have to ask.
    pub snapshots: u64,
    /// How much journal opening it would replay.
    pub journal_bytes: u64,
    /// The size of its bitmaps, which are what it needs in memory beyond the budget.
    pub bitmap_bytes: u64,
    /// The bytes of a write cut short by a crash that opening it passed over.
    pub dropped_bytes: u64,
}

impl Stats {
    /// These counts, with a store's settings beside them.
    pub(crate) fn with_settings(self, settings: &Settings) -> Self {
        Self {
            mode: settings.mode(),
            capacity: settings.sizing.map(|sizing| sizing.capacity),
            error_rate: settings.sizing.map(|sizing| sizing.error_rate),
            key_scheme: settings.key_scheme.clone(),
            normalization: settings.normalization.clone(),
            expire_after: settings.expire_after(),
            order: settings.order,
            group_by: settings.group_by,
            ..self
        }
    }
}
