//! A Bloom filter of a dictionary's keys, in which a key has four bits of one word.
//!
//! Most lookups are for keys that a file lacks. Those then touch neither its fences nor its items,
//! which are larger and may not be in memory.

use xxhash_rust::xxh3::xxh3_64;

pub const WORD_BYTES: usize = size_of::<u64>();
/// That lets one absent key in two hundred pass.
const KEYS_A_WORD: usize = 4;

#[derive(Clone, Copy)]
pub struct KeyHash(u64);

impl KeyHash {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        Self(xxh3_64(key))
    }

    /// Which of so many words it has.
    #[inline]
    pub fn word(self, words: usize) -> usize {
        ((u128::from(self.0) * words as u128) >> 64) as usize
    }

    /// Whether its word has all its bits.
    #[inline]
    pub fn is_in(self, word: &[u8; WORD_BYTES]) -> bool {
        !u64::from_le_bytes(*word) & self.bits() == 0
    }

    #[inline]
    fn bits(self) -> u64 {
        (0..4).fold(0, |bits, place| bits | 1 << (self.0 >> (6 * place) & 63))
    }
}

pub struct Filter(pub Vec<[u8; WORD_BYTES]>);

impl Filter {
    /// For at most so many keys. Its words come in pairs, to keep the fences after it aligned.
    pub fn for_keys(keys: usize) -> Self {
        Self::of_words(2 * (keys / (2 * KEYS_A_WORD) + 1))
    }

    pub fn of_words(words: usize) -> Self {
        Self(vec![[0; WORD_BYTES]; words])
    }

    pub fn add(&mut self, key: &[u8]) {
        let (hash, words) = (KeyHash::of(key), self.0.len());
        let word = &mut self.0[hash.word(words)];
        *word = (u64::from_le_bytes(*word) | hash.bits()).to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_that_was_added_passes_and_few_others_do() {
        let mut filter = Filter::for_keys(10_000);
        (0..10_000u32).for_each(|key| filter.add(&key.to_be_bytes()));
        let passes = |key: &u32| {
            let hash = KeyHash::of(&key.to_be_bytes());
            hash.is_in(&filter.0[hash.word(filter.0.len())])
        };
        assert_eq!((0..10_000).filter(passes).count(), 10_000);
        assert!((10_000..110_000).filter(passes).count() < 700);
    }
}
