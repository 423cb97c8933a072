use std::fmt;

use super::sizing::Spread;
use crate::error::{Error, Result};
use crate::memory::{self, Zeroed};

/// A set of `u32` values, a bit each, in a fixed number of 32-bit words.
///
/// In a bitmap of `w` words, a value sets bit `value % 32` of word `(value / 32) % w`. So values
/// wrap: those that differ by a multiple of `32 * w` share a bit. At [`IntBitmap::MAX_WORDS`]
/// none do, and the set is exact.
///
/// ```
/// let mut bitmap = seenlog::IntBitmap::new(8)?;
/// assert!(bitmap.insert(100));
/// assert!(!bitmap.contains(101));
/// assert!(bitmap.contains(100 + 256));
/// assert_eq!(bitmap.word(3)?, 1 << 4);
/// # Ok::<(), seenlog::Error>(())
/// ```
#[derive(Clone)]
pub struct IntBitmap {
    pub(super) words: Zeroed<u32>,
    /// 2^64 divided by the number of words, rounded up, modulo 2^64.
    reciprocal: u64,
}

impl IntBitmap {
    /// The size that [`Default`] gives.
    pub const DEFAULT_WORDS: usize = 8;

    /// The largest size: a bit for every `u32`, 512 MiB.
    pub const MAX_WORDS: usize = 1 << 27;

    /// Makes an empty bitmap of `words` 32-bit words.
    ///
    /// # Errors
    /// If `words` is 0 or over [`Self::MAX_WORDS`], or the system refuses the memory.
    pub fn new(words: usize) -> Result<Self> {
        if !(1..=Self::MAX_WORDS).contains(&words) {
            let cause = format!("{words} words is not from 1 to {}", Self::MAX_WORDS);
            return Err(Error::invalid("bitmap size", cause));
        }
        let reciprocal = (u64::MAX / words as u64).wrapping_add(1);
        let words = Zeroed::new(words).map_err(|error| {
            Error::invalid("bitmap size", format!("cannot allocate {} bytes: {error}", 4 * words))
        })?;
        Ok(Self { words, reciprocal })
    }

    /// The size, in 32-bit words.
    pub fn words(&self) -> usize {
        self.words.len()
    }

    /// Sets the bit of `value`, and returns whether it was clear.
    #[inline]
    pub fn insert(&mut self, value: u32) -> bool {
        let index = self.word_index(value);
        let word = &mut self.words[index];
        let was_clear = *word & bit(value) == 0;
        *word |= bit(value);
        was_clear
    }

    /// Whether the bit of `value` is set.
    #[inline]
    pub fn contains(&self, value: u32) -> bool {
        self.words[self.word_index(value)] & bit(value) != 0
    }

    /// The bit that stands for `value`: `value` modulo the number of bits.
    pub fn position(&self, value: u32) -> u32 {
        32 * self.word_index(value) as u32 + value % 32
    }

    /// The word that holds positions `32 * index` (its lowest bit) to `32 * index + 31`.
    ///
    /// # Errors
    /// If `index` is out of range.
    pub fn word(&self, index: usize) -> Result<u32> {
        self.words.get(index).copied().ok_or_else(|| self.no_such_word(index))
    }

    /// Replaces the word at `index`.
    ///
    /// # Errors
    /// If `index` is out of range.
    pub fn set_word(&mut self, index: usize, word: u32) -> Result<()> {
        if index >= self.words() {
            return Err(self.no_such_word(index));
        }
        self.words[index] = word;
        Ok(())
    }

    /// All the words, in order.
    pub fn as_words(&self) -> &[u32] {
        &self.words
    }

    /// How many bits are set. Reads the whole bitmap.
    pub fn count_ones(&self) -> u64 {
        count_ones(&self.words)
    }

    /// The share of bits that are set, from 0 to 1. Reads the whole bitmap.
    pub fn fill(&self) -> f64 {
        self.count_ones() as f64 / (32.0 * self.words() as f64)
    }

    /// The chance that a random value finds its bit set. Reads the whole bitmap.
    ///
    /// That is the fill if the size is a power of two. At other sizes the first words stand for
    /// more values than the rest, and weigh more.
    pub fn false_positive_rate(&self) -> f64 {
        let spread = Spread::over(self.words());
        let (heavy, light) = self.words.split_at(spread.heavy_words);
        count_ones(heavy) as f64 * spread.heavy_chance
            + count_ones(light) as f64 * spread.light_chance
    }

    #[inline]
    pub(super) fn prefetch(&self, value: u32) {
        memory::prefetch(&self.words[self.word_index(value)]);
    }

    /// `(value / 32) % words` with no division: the product's low half is the quotient's fraction,
    /// precise enough for 32-bit operands that scaling it back gives the exact remainder.
    #[inline]
    fn word_index(&self, value: u32) -> usize {
        let fraction = self.reciprocal.wrapping_mul(u64::from(value / 32));
        ((u128::from(fraction) * self.words.len() as u128) >> 64) as usize
    }

    fn no_such_word(&self, index: usize) -> Error {
        Error::invalid("word index", format!("{index} is not from 0 to {}", self.words() - 1))
    }
}

impl Default for IntBitmap {
    fn default() -> Self {
        Self::new(Self::DEFAULT_WORDS).expect("32 bytes can be allocated")
    }
}

impl PartialEq for IntBitmap {
    fn eq(&self, other: &Self) -> bool {
        self.as_words() == other.as_words()
    }
}

impl Eq for IntBitmap {}

impl fmt::Debug for IntBitmap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IntBitmap").field("words", &self.words()).finish_non_exhaustive()
    }
}

#[inline]
fn bit(value: u32) -> u32 {
    1 << (value % 32)
}

fn count_ones(words: &[u32]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}
