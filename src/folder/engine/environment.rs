//! All that a store takes from the world, so that a test can replay any run.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

use crate::clock::{Clock, SystemClock};
use crate::disk::{Disk, Folder, RealDisk};
use crate::error::Result;
use crate::model::Config;

/// What a store is opened with.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub config: Config,
    pub environment: Environment,
}

impl Setup {
    /// Checks the options, and finds the folder at `path` on their disk.
    pub fn folder(&self, path: &Path) -> Result<Folder> {
        self.config.check(path)?;
        Folder::new(self.environment.disk.clone(), path)
    }
}

/// The disk, the clock, the randomness and the threads of a store.
#[derive(Clone, Debug)]
pub struct Environment {
    /// Where its files are.
    pub disk: Arc<dyn Disk>,
    /// What time it is.
    pub clock: Arc<dyn Clock>,
    /// The id of a new store, from which all its randomness follows; drawn afresh if `None`.
    pub store_id: Option<u128>,
    /// Who runs the background steps.
    pub background: Background,
    /// Its sizes.
    pub tuning: Tuning,
}

impl Default for Environment {
    fn default() -> Self {
        Self {
            disk: Arc::new(RealDisk),
            clock: Arc::new(SystemClock),
            store_id: None,
            background: Background::Threads,
            tuning: Tuning::default(),
        }
    }
}

impl Environment {
    pub(super) fn new_store_id(&self) -> u128 {
        // The standard library keys this hasher from the system's random source.
        let random = RandomState::new();
        let half = |which: u8| u128::from(random.hash_one((which, std::process::id())));
        self.store_id.unwrap_or_else(|| half(0) << 64 | half(1))
    }
}

/// Who runs the background steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Background {
    /// A thread for each kind of step.
    Threads,
    /// The caller, one step at a time. A writer that must wait for a step runs it itself.
    #[cfg_attr(not(feature = "internals"), expect(dead_code))]
    Manual,
}

/// A piece of background work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Syncs the journal.
    Sync,
    /// Writes out what a rotation of the journal froze.
    Checkpoint,
    /// Does one compaction that is due.
    Compaction,
}

/// Sizes that only tests change, to meet checkpoints and compactions within a few operations.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A checkpoint is due after this much journal. It bounds the time that opening takes.
    pub journal_limit_bytes: u64,
    /// The keys that a table holds; from the memory budget if `None`.
    pub table_keys: Option<usize>,
    /// The hosts that stay in memory though they are saved; from the memory budget if `None`.
    pub saved_hosts: Option<usize>,
    /// The keys in a section of a snapshot, on average.
    pub section_marks: usize,
    /// The rows in a chunk of a run.
    pub chunk_bytes: usize,
    /// How many files of one size make a compaction due; at least 2. Fewer do for snapshots, and under
    /// a small budget.
    pub compaction_width: usize,
    /// The zeros written ahead of small frames that are to be synced one by one.
    pub padding_bytes: usize,
    /// The most room that is held back for a full disk.
    pub reserve_limit_bytes: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            journal_limit_bytes: 64 << 20,
            table_keys: None,
            saved_hosts: None,
            section_marks: 16 << 10,
            chunk_bytes: 256 << 10,
            compaction_width: 16,
            padding_bytes: 128 << 10,
            reserve_limit_bytes: 96 << 20,
        }
    }
}
