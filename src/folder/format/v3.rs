//! What format 3 adds to the metadata of format 2: the history, patterns and dictionaries.

use serde::{Deserialize, Serialize};

use super::{v1, v2};
use crate::model::pattern::{HostPatterns, LaneId, Lesson, Steering};

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub base: v2::Manifest,
    pub settings: Settings,
    pub histories: Vec<v1::FileRef>,
    pub dictionaries: Vec<v1::FileRef>,
}

#[derive(Serialize, Deserialize)]
pub struct JournalHeader {
    pub base: v2::JournalHeader,
    pub settings: Settings,
}

/// The default is what an older store has.
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    pub flags: u8,
}

pub const IS_WITHOUT_HISTORY: u8 = 1;
pub const HAS_CHOSEN_ORDER: u8 = 2;

/// A run's footer, and for each chunk the least rank of a host's queue that begins there.
pub type RunFooter = (v1::RunFooter, Vec<(u32, u64)>);

/// A dictionary's body is items, a filter of their keys, and the fences of their blocks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DictionaryFooter {
    pub item_bytes: usize,
    pub items: usize,
    pub filter_words: usize,
    /// Higher in a file whose items are newer, so that a repair can order them without a manifest.
    pub age: u64,
}

/// What all the hosts add up to, so that none need be read to tell.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct HostTotals {
    pub hosts: u64,
    pub done: u64,
    /// The pending entries, leased or not, that are blocked or whose hosts are held. `None` from a
    /// change of the default quota until they are counted again.
    pub held: Option<u64>,
    pub down: u64,
    /// A sum of hashes of the settings that hosts have of their own, so that a repair can tell if
    /// it lost any.
    pub settings: u64,
}

/// A change to what a catalog has learned about patterns. A host is named by its queue.
#[derive(Serialize, Deserialize)]
pub enum Learning<'a> {
    /// The keys of text that is met for the first time.
    Texts(#[serde(with = "serde_bytes")] &'a [u8]),
    /// A page is done.
    Lesson {
        host: u64,
        lesson: Lesson,
        /// The queue of the lane that led to it.
        source: u64,
        /// Only if it was pinned, and so may have no pattern yet.
        #[serde(with = "serde_bytes")]
        url: &'a [u8],
    },
    Steer {
        host: u64,
        lane: LaneId,
        steering: Steering,
    },
    ReleaseAll(bool),
    /// A host's patterns make room for others.
    Forget(u64),
    /// All the patterns of a host. Their counts of rows hold only if they are this store's own.
    Host {
        #[serde(with = "serde_bytes")]
        name: &'a [u8],
        patterns: HostPatterns,
        is_own: bool,
    },
    /// A block of the text that was met.
    TextBlock(u16, #[serde(with = "serde_bytes")] &'a [u8]),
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

impl Bounds {
    /// Those of two parts of a history together.
    #[inline]
    pub fn join(self, other: Self) -> Self {
        let shortened_before = self.shortened_before.max(other.shortened_before);
        Self { depth: self.depth.max(other.depth), shortened_before }
    }
}
