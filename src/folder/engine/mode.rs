//! What the engine asks of a store's contents, whichever its mode.

use super::edit::{Edit, FrozenState};
use super::limits::Limits;
use super::workspace::Workspace;
use crate::error::Result;
use crate::folder::format::Records;
use crate::model::key::Digest;
use crate::model::{Stamp, Stats};

pub trait ModeState: Send + Sync {
    /// Which digests are seen, taking stamps up to `horizon` as expired.
    fn contains(&self, digests: &[Digest], horizon: Stamp) -> Result<Vec<bool>>;

    /// How many keys are seen; where keys expire, at most how many.
    fn keys(&self) -> u64;

    /// Fills in the figures that depend on the mode.
    fn describe(&self, stats: &mut Stats, has_live_writer: bool) -> Result<()>;

    /// Makes sure that applying these records cannot fail for want of memory.
    fn reserve(&self, _records: Records) -> Result<()> {
        Ok(())
    }

    /// Returns false at a record that no writer of this store would have written.
    fn apply(&self, records: Records) -> bool;

    /// Logs what the user should know after keys were added.
    fn warn(&self, _space: &Workspace) {}

    /// What the recent changes ask of the writer, before this many more digests are marked.
    fn pressure(&self, _digests: usize, _limits: &Limits) -> Pressure {
        Pressure::default()
    }

    /// Does what [`Self::freeze`] needs that can fail.
    fn prepare_freeze(&self) -> Result<()> {
        Ok(())
    }

    /// Sets the recent changes aside for a checkpoint.
    fn freeze(&self) {}

    /// Writes the files of a checkpoint. A key that is stamped past the ceiling gets `stamp`.
    fn write_frozen(&self, space: &Workspace, frozen: FrozenState, stamp: Stamp) -> Result<Edit>;

    /// Takes in an edit that has been published. Unless `is_stopping`, new files are made ready
    /// first, so that no lookup waits for them.
    fn install(&self, edit: Edit, is_stopping: &dyn Fn() -> bool);
}

#[derive(Clone, Copy, Default)]
pub struct Pressure {
    pub is_memory_full: bool,
    /// A larger table will soon be needed.
    pub wants_table: bool,
    /// Whether the next marks need that table.
    pub must_grow: bool,
    /// Roughly the disk space that a checkpoint would free.
    pub spent_bytes: u64,
    /// The most that writing the frontier anew would take.
    pub rewrite_bytes: u64,
}
