use std::fmt;
use std::path::PathBuf;

use crate::damage::Damage;

/// What [`repair`](crate::repair) saved, and what it could not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "it says whether the new store may skip pages"]
pub struct RepairReport {
    /// One for each damaged file, or damaged part of a journal.
    pub losses: Vec<Loss>,
    /// How many keys the new store holds, counted as [`Stats::keys`](crate::Stats::keys) is.
    pub keys: u64,
    /// The entries to fetch that were saved.
    pub pending: u64,
    /// The failed entries that were saved.
    pub failed: u64,
    /// The entries that were lost, but whose keys are known. Those keys were forgotten, so the
    /// pages are queued again when they are next pushed.
    pub forgotten_entries: u64,
    /// Entries may have been lost whose keys are not known. If those keys are still seen, only a
    /// forced push queues the pages again.
    pub has_untraced_entries: bool,
    /// There are signs that the record of some forgotten keys was lost, so that they are seen again.
    pub has_revived_keys: bool,
    /// There are signs that a host's settings, a rule or a value was lost, or is back at an earlier
    /// state. Look them over before the crawl goes on.
    pub has_lost_settings: bool,
    /// Sound files in the folder that were not saved. [`repair_strays`](crate::repair_strays)
    /// saves them.
    pub strays: Vec<Strays>,
}

impl RepairReport {
    /// Whether, as far as can be told, the losses cost only repeated work, and nothing sound was
    /// left behind.
    pub fn is_safe(&self) -> bool {
        !self.has_untraced_entries
            && !self.has_revived_keys
            && !self.has_lost_settings
            && self.strays.is_empty()
    }

    pub(super) fn note(&mut self, damage: Damage, cost: impl Into<String>) {
        self.losses.push(Loss { damage, cost: cost.into() });
    }
}

/// Sound files of one store, which the folder's manifest does not name. A backup that was restored
/// under a running writer can end up so.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Strays {
    /// The store that wrote them.
    pub store_id: u128,
    /// The files.
    pub paths: Vec<PathBuf>,
}

/// A piece of damage, and what it cost.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// Where it is.
    pub damage: Damage,
    /// What was lost to it, in words.
    pub cost: String,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.damage, self.cost)
    }
}
