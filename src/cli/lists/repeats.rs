//! Hashing a line once, where it comes again and again.
//!
//! The links of neighbouring pages are mostly the same, and comparing a line with an earlier one
//! costs far less than its MD5.

use std::hash::BuildHasher;

use crate::Digest;

/// How many lines are remembered. One that takes another's place only costs that one a hashing.
const SLOTS: usize = 8192;
/// If fewer than one in `REPEAT_SHARE` of these first lines repeat, the search would cost more than
/// it saves.
const SAMPLE_LINES: usize = 256;
const REPEAT_SHARE: usize = 16;

/// What `hash` gives for these lines. Most of those that repeat are not passed to it.
pub fn hash_once(lines: &[&[u8]], hash: impl Fn(&[&[u8]]) -> Vec<Digest>) -> Vec<Digest> {
    if lines.len() <= SAMPLE_LINES {
        return hash(lines);
    }
    let (mut distinct, mut places) = (Vec::new(), Vec::with_capacity(lines.len()));
    let (hasher, mut slots) = (foldhash::fast::FixedState::default(), [0_u32; SLOTS]);
    for &line in lines {
        if places.len() == SAMPLE_LINES
            && places.len() - distinct.len() < SAMPLE_LINES / REPEAT_SHARE
        {
            return hash(lines);
        }
        let place = &mut slots[hasher.hash_one(line) as usize % SLOTS];
        if distinct.get(*place as usize) != Some(&line) {
            *place = distinct.len() as u32;
            distinct.push(line);
        }
        places.push(*place);
    }
    let digests = hash(&distinct);
    places.into_iter().map(|place| digests[place as usize]).collect()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn each_line_gets_its_own_digest_and_few_repeats_are_hashed() {
        let mut random = fastrand::Rng::with_seed(1);
        // The last has more different lines than slots, after a start that repeats.
        for (kinds, most_hashed) in [(1, 1), (20, 20), (200, 2000), (1_000_000, 20_000)] {
            let line = |index| random.u32(..if index < 99 { 1 } else { kinds }).to_string();
            let owned: Vec<_> = (0..20_000).map(line).collect();
            let (lines, hashed) =
                (owned.iter().map(String::as_bytes).collect::<Vec<_>>(), Cell::new(0));
            let digests = hash_once(&lines, |lines| {
                hashed.set(lines.len());
                Digest::of_many(lines)
            });
            assert_eq!(digests, Digest::of_many(&lines));
            assert!(hashed.get() <= most_hashed, "{hashed:?} lines of {kinds} kinds");
        }
    }
}
