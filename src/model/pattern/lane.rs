//! A pattern's entries wait in three lanes, by how they were found. Each has a yield of its own, so
//! that real pages need not share the fate of useless ones that look like them.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::novelty::{Novelty, Verdict};
use crate::model::{FIRST_HOST, Queue};

/// So many pages in a row with nothing new hold a lane, whatever the rest of its host brings.
pub const LONG_RUN: u16 = 1000;
const FULL_YIELD: f32 = u16::MAX as f32;
/// The yield is the mean of about this many of the last pages.
const PAGES_AVERAGED: u64 = 8;
/// What a page gives to the yield of the lane that led to it, as a share of its own.
const CREDIT: f32 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Links of pages that brought new text. There are only so many.
    Trusted,
    /// Links of pages that did not. Every trap goes on through these.
    Doubtful,
    /// Entries that differ from a fetched page only in a value that has proved idle, as a session is,
    /// and doubtful links whose folders repeat.
    Variant,
}

pub const KINDS: [Kind; 3] = [Kind::Trusted, Kind::Doubtful, Kind::Variant];

/// Two bits of kind, two of the level of its pattern's outline, and 28 of a hash of the pattern's
/// name. With the entry's URL, that is enough to found the pattern again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LaneId(pub u32);

impl LaneId {
    /// Of an entry that is never put back or held.
    pub const NONE: Self = Self(0);

    pub fn new(name: &str, level: u32) -> Self {
        Self(level << 28 | xxh3_64(name.as_bytes()) as u32 >> 4).with(Kind::Trusted)
    }

    pub fn kind(self) -> Option<Kind> {
        (self.0 >> 30).checked_sub(1).map(|index| KINDS[index as usize])
    }

    pub fn level(self) -> u32 {
        self.0 >> 28 & 3
    }

    /// Its queue, given its host's.
    pub fn queue(self, host: Queue) -> Queue {
        host.wrapping_add(self.0.into()).max(FIRST_HOST)
    }

    /// Whether they are of patterns with one name.
    pub fn is_named_as(self, other: Self) -> bool {
        (self.0 ^ other.0) << 4 == 0
    }

    /// Another lane of the same pattern.
    pub fn with(self, kind: Kind) -> Self {
        Self((kind as u32 + 1) << 30 | self.0 << 2 >> 2)
    }
}

/// A folder stores it as it is serialised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    /// Its rows, those that are leased too.
    pub pending: u64,
    #[serde(skip)]
    pub leased: u32,
    /// How many of its pages are done.
    pub done: u64,
    /// In 65,535ths.
    mean_yield: u16,
    /// How many pages in a row have neither brought new text nor led to any.
    pub dull_run: u16,
    /// The longest such run that new text has ended.
    pub longest_gap: u16,
    pub is_held: bool,
    /// The last other lane of its host that led to it.
    pub source: LaneId,
}

impl Lane {
    /// From 0 to 1. A lane that is untried has the benefit of the doubt.
    pub fn mean_yield(&self) -> f32 {
        if self.done == 0 { 1.0 } else { f32::from(self.mean_yield) / FULL_YIELD }
    }

    pub fn add_page(&mut self, novelty: Novelty, is_excused: bool) {
        let old = self.mean_yield();
        self.done = self.done.saturating_add(1);
        let tells_nothing = matches!(novelty.verdict, Verdict::Unknown | Verdict::Revisited);
        let worth = if tells_nothing { old } else { novelty.worth() };
        let pages = self.done.min(PAGES_AVERAGED) as f32;
        self.mean_yield = ((old + (worth - old) / pages) * FULL_YIELD) as u16;
        if novelty.is_fruitful() {
            self.end_dull_run();
        } else if !is_excused && !tells_nothing {
            self.dull_run = self.dull_run.saturating_add(1);
        }
    }

    /// Notes that one of its pages has led to new text.
    pub fn credit(&mut self, novelty: Novelty) {
        let (old, share) = (self.mean_yield(), novelty.worth() * CREDIT);
        self.mean_yield =
            ((old + (share - old).max(0.0) / PAGES_AVERAGED as f32) * FULL_YIELD) as u16;
        self.end_dull_run();
    }

    fn end_dull_run(&mut self) {
        self.longest_gap = self.longest_gap.max(std::mem::take(&mut self.dull_run));
    }
}
