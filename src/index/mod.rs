//! The answer to "is this digest in?", in both modes.

mod bitmap;
mod exact;
mod table;

pub use bitmap::BitmapIndex;
pub use exact::{ExactIndex, Handover};
pub use table::Table;

use crate::error::Result;
use crate::journal::Stamp;
use crate::key::Digest;

pub enum Index {
    Exact(ExactIndex),
    Bitmap(BitmapIndex),
}

impl Index {
    /// Which digests are seen, taking stamps up to `horizon` as expired.
    pub fn contains(&self, digests: &[Digest], horizon: Stamp) -> Result<Vec<bool>> {
        match self {
            Self::Exact(index) => {
                let mut seen = Vec::with_capacity(digests.len());
                index.stamps(digests, |stamp| seen.push(stamp > horizon))?;
                Ok(seen)
            }
            Self::Bitmap(index) => Ok(index.contains(digests)),
        }
    }

    /// Makes sure that marking this many digests cannot fail.
    pub fn reserve(&mut self, digests: usize) -> Result<()> {
        match self {
            Self::Exact(index) => index.reserve(digests),
            Self::Bitmap(_) => Ok(()),
        }
    }

    /// Applies a mark from the journal, for which there must be room.
    pub fn mark(&mut self, digests: &[[u8; 16]], stamp: Stamp) {
        match self {
            Self::Exact(index) => index.mark(digests, stamp),
            Self::Bitmap(index) => index.mark(digests),
        }
    }

    /// How many keys are seen; where keys expire, at most how many.
    pub fn keys(&self) -> u64 {
        match self {
            Self::Exact(index) => index.keys(),
            Self::Bitmap(index) => index.keys(),
        }
    }

    pub fn exact(&self) -> Option<&ExactIndex> {
        match self {
            Self::Exact(index) => Some(index),
            Self::Bitmap(_) => None,
        }
    }

    pub fn exact_mut(&mut self) -> Option<&mut ExactIndex> {
        match self {
            Self::Exact(index) => Some(index),
            Self::Bitmap(_) => None,
        }
    }
}

/// Clears the flag of each digest that is flagged earlier in the batch too.
pub fn keep_first_of_each(digests: &[Digest], flags: &mut [bool]) {
    use std::hash::BuildHasher;

    let flagged = flagged_indexes(flags);
    if flagged.len() < 2 {
        return;
    }
    // Indexes and a sparse table: this fits the processor's cache where a set of digests would not.
    const VACANT: u32 = u32::MAX;
    let mut firsts = vec![VACANT; (3 * flagged.len()).next_power_of_two()];
    let mask = firsts.len() - 1;
    let hasher = foldhash::quality::RandomState::default();
    for index in flagged {
        let digest = digests[index as usize];
        let mut slot = hasher.hash_one(u128::from_ne_bytes(digest.to_bytes())) as usize & mask;
        while firsts[slot] != VACANT && digests[firsts[slot] as usize] != digest {
            slot = (slot + 1) & mask;
        }
        if firsts[slot] == VACANT {
            firsts[slot] = index;
        } else {
            flags[index as usize] = false;
        }
    }
}

/// The bytes of the flagged digests.
pub fn flagged_digests(digests: &[Digest], flags: &[bool]) -> Vec<[u8; 16]> {
    flagged_indexes(flags).into_iter().map(|index| digests[index as usize].to_bytes()).collect()
}

/// Without a branch, since the flags of a crawl are as good as random.
fn flagged_indexes(flags: &[bool]) -> Vec<u32> {
    let mut indexes = vec![0; flags.len()];
    let mut count = 0;
    for (&flag, index) in flags.iter().zip(0..) {
        indexes[count] = index;
        count += usize::from(flag);
    }
    indexes.truncate(count);
    indexes
}
