use super::IntBitmap;
use crate::error::{Error, Result};
use crate::model::key::Digest;

/// A Bloom filter in memory: each of a key's four [lanes](Digest::lanes) sets a bit in an
/// [`IntBitmap`] of its own.
///
/// A key that was inserted is always found. One that was not is found by mistake at the
/// [false-positive rate](Self::false_positive_rate), which grows with every insert.
///
/// ```
/// use seenlog::{Digest, Md5Bitmap};
///
/// let url = "http://www.gbtai.com/radio369.htm";
/// let mut bitmap = Md5Bitmap::default();
/// assert!(bitmap.insert(url));
/// assert!(bitmap.contains(url));
/// assert_eq!(bitmap.positions(Digest::of(url)), [100, 179, 129, 211]);
/// assert!(bitmap.lane(1)?.contains(179));
/// # Ok::<(), seenlog::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Md5Bitmap {
    lanes: [IntBitmap; 4],
}

impl Md5Bitmap {
    /// Makes an empty filter with `words` 32-bit words in each lane.
    ///
    /// # Errors
    /// If `words` is 0 or over [`IntBitmap::MAX_WORDS`], or the system refuses the memory.
    pub fn new(words: usize) -> Result<Self> {
        let lane = || IntBitmap::new(words);
        Ok(Self { lanes: [lane()?, lane()?, lane()?, lane()?] })
    }

    /// Makes the smallest filter that is expected to err at no more than `error_rate` once it
    /// holds `capacity` keys.
    ///
    /// # Errors
    /// If `capacity` is 0, the rate is not between 0 and 1, or no filter is large enough.
    pub fn with_capacity(capacity: u64, error_rate: f64) -> Result<Self> {
        Self::new(super::words_for(capacity, error_rate)?)
    }

    /// The size of each lane, in 32-bit words.
    pub fn words(&self) -> usize {
        self.lanes[0].words()
    }

    /// Adds a key, and returns whether it was new: whether any of its bits was clear.
    pub fn insert(&mut self, key: impl AsRef<[u8]>) -> bool {
        self.insert_digest(Digest::of(key))
    }

    /// Whether all four bits of a key are set.
    pub fn contains(&self, key: impl AsRef<[u8]>) -> bool {
        self.contains_digest(Digest::of(key))
    }

    /// [`insert`](Self::insert), for a key that is already hashed.
    #[inline]
    pub fn insert_digest(&mut self, digest: Digest) -> bool {
        let lanes = self.lanes.iter_mut().zip(digest.lanes());
        lanes.fold(false, |new, (lane, value)| new | lane.insert(value))
    }

    /// [`contains`](Self::contains), for a key that is already hashed.
    #[inline]
    pub fn contains_digest(&self, digest: Digest) -> bool {
        // No early exit: each bit is a coin toss to the branch predictor.
        let lanes = self.lanes.iter().zip(digest.lanes());
        lanes.fold(true, |seen, (lane, value)| seen & lane.contains(value))
    }

    /// The bit that stands for `digest` in each lane.
    pub fn positions(&self, digest: Digest) -> [u32; 4] {
        digest.lanes().map(|value| self.lanes[0].position(value))
    }

    /// The bitmap of one lane.
    ///
    /// # Errors
    /// If `index` is over 3.
    pub fn lane(&self, index: usize) -> Result<&IntBitmap> {
        self.lanes.get(index).ok_or_else(|| no_such_lane(index))
    }

    /// Replaces one word of one lane.
    ///
    /// # Errors
    /// If `lane` is over 3, or `index` is out of range.
    pub fn set_word(&mut self, lane: usize, index: usize, word: u32) -> Result<()> {
        self.lanes.get_mut(lane).ok_or_else(|| no_such_lane(lane))?.set_word(index, word)
    }

    /// The share of all bits that are set, from 0 to 1. Reads the whole filter.
    pub fn fill(&self) -> f64 {
        self.lanes.iter().map(IntBitmap::fill).sum::<f64>() / 4.0
    }

    /// The chance that a key never inserted is found, given the bits now set. Reads the whole
    /// filter.
    pub fn false_positive_rate(&self) -> f64 {
        self.lanes.iter().map(IntBitmap::false_positive_rate).product()
    }

    pub(crate) fn lane_words(&self, lane: usize) -> &[u32] {
        self.lanes[lane].as_words()
    }

    pub(crate) fn lane_words_mut(&mut self, lane: usize) -> &mut [u32] {
        &mut self.lanes[lane].words
    }

    /// Starts loading the four words that `digest` needs.
    #[inline]
    pub(crate) fn prefetch(&self, digest: Digest) {
        for (lane, value) in self.lanes.iter().zip(digest.lanes()) {
            lane.prefetch(value);
        }
    }
}

fn no_such_lane(index: usize) -> Error {
    Error::invalid("lane index", format!("{index} is not from 0 to 3"))
}
