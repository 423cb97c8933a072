//! A flag for each digest of a batch.

use crate::flags::{count_flagged, flagged};
use crate::model::key::Digest;

/// Clears the flag of each digest that is flagged earlier in the batch too.
pub fn keep_first_of_each(digests: &[Digest], flags: &mut [bool]) {
    use std::hash::BuildHasher;

    let count = count_flagged(flags);
    if count < 2 {
        return;
    }
    // Indexes and a sparse table: this fits the processor's cache where a set of digests would not.
    const VACANT: u32 = u32::MAX;
    let mut firsts = vec![VACANT; (3 * count).next_power_of_two()];
    let mask = firsts.len() - 1;
    let hasher = foldhash::quality::RandomState::default();
    let home = |digest: Digest| hasher.hash_one(u128::from_ne_bytes(digest.to_bytes())) as u32;
    // Hashed in a loop of their own, so that no probe waits for that.
    let mut homes = Vec::with_capacity(count);
    flagged(flags).for_each(|index| homes.push((index as u32, home(digests[index]))));
    for (index, home) in homes {
        let (digest, mut slot) = (digests[index as usize], home as usize & mask);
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
    let mut bytes = Vec::with_capacity(count_flagged(flags));
    flagged(flags).for_each(|index| bytes.push(digests[index].to_bytes()));
    bytes
}
