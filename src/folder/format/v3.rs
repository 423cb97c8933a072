//! What format 3 adds to the metadata of format 2: the history.

use serde::{Deserialize, Serialize};

use super::{v1, v2};

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub base: v2::Manifest,
    pub settings: Settings,
    pub histories: Vec<v1::FileRef>,
}

#[derive(Serialize, Deserialize)]
pub struct JournalHeader {
    pub base: v2::JournalHeader,
    pub settings: Settings,
}

/// The default is what an older store has.
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    pub is_without_history: bool,
}

/// A history file's body is blocks of events, where each block starts and the last ends, a
/// directory of the index, and the index.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct HistoryFooter {
    pub events: u64,
    pub block_bytes: usize,
    /// Of the directory.
    pub buckets: u64,
    pub bounds: Bounds,
    /// Higher in a file whose events are newer, so that a repair can order them without a manifest.
    pub age: u64,
}

/// What spares most links and most leases a lookup.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Bounds {
    /// No event is deeper.
    pub depth: u32,
    /// No row from this serial number on has had a shorter path found for it.
    pub shortened_before: u64,
}
