//! The bitmap index: four bitmaps in memory, and the file that a checkpoint copies them to.

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::damage::Damage;
use crate::disk::{Draft, Kind};
use crate::error::Result;
use crate::folder::format::{FileRef, Files, Part, Record, Records, SealedFile, SealedWriter};
use crate::model::bitmap::Md5Bitmap;
use crate::model::key::Digest;
use crate::model::{SEEN, Sizing};

const LANES: usize = 4;
const WORD_BYTES: usize = 4;
/// How many words are copied at a time. Inserts wait for no more than that.
const STRETCH_WORDS: usize = 64 << 10;
/// How many keys are prefetched together.
const GROUP_KEYS: usize = 16;
/// The bitmaps are overfull once their rate is this many times the one asked for.
const OVERFULL_FACTOR: f64 = 3.0;

pub struct BitmapIndex {
    pub bitmap: Md5Bitmap,
    pub sizing: Sizing,
    keys: u64,
    /// The rate cannot have passed the one asked for with fewer keys than this.
    next_rate_check: AtomicU64,
    /// The same for the rate at which the bitmaps are overfull.
    next_overfull_check: AtomicU64,
}

/// Each lane in turn, some words at a time.
fn stretches(lane_words: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (0..LANES).flat_map(move |lane| {
        let starts = (0..lane_words).step_by(STRETCH_WORDS);
        starts.map(move |start| (lane, start..lane_words.min(start + STRETCH_WORDS)))
    })
}

impl BitmapIndex {
    #[cfg(feature = "export")]
    pub const LANES: usize = LANES;

    pub fn new(sizing: Sizing, keys: u64) -> Result<Self> {
        let bitmap = Md5Bitmap::new(sizing.lane_words as usize)?;
        let [next_rate_check, next_overfull_check] = [sizing.capacity / 2; 2].map(AtomicU64::new);
        Ok(Self { bitmap, sizing, keys, next_rate_check, next_overfull_check })
    }

    pub fn keys(&self) -> u64 {
        self.keys
    }

    pub fn bytes(sizing: Sizing) -> u64 {
        sizing.lane_words * (LANES * WORD_BYTES) as u64
    }

    pub fn contains(&self, digests: &[Digest]) -> Vec<bool> {
        let mut seen = Vec::with_capacity(digests.len());
        for group in digests.chunks(GROUP_KEYS) {
            group.iter().for_each(|&digest| self.bitmap.prefetch(digest));
            seen.extend(group.iter().map(|&digest| self.bitmap.contains_digest(digest)));
        }
        seen
    }

    /// Returns false at a record that a store in this mode never writes.
    pub fn apply(&mut self, mut records: Records) -> bool {
        records.all(|record| {
            let Record::Mark { stamp: SEEN, digests } = record else { return false };
            for group in digests.chunks(GROUP_KEYS) {
                let group = || group.iter().copied().map(Digest::from_bytes);
                group().for_each(|digest| self.bitmap.prefetch(digest));
                group().for_each(|digest| _ = self.bitmap.insert_digest(digest));
            }
            self.keys = self.keys.saturating_add(digests.len() as u64);
            true
        })
    }

    /// The false-positive rate, the first time that it is above the one asked for.
    pub fn newly_passed_rate(&self) -> Option<f64> {
        let rate = self.rate_above(self.sizing.error_rate, &self.next_rate_check)?;
        self.next_rate_check.store(u64::MAX, Relaxed);
        Some(rate)
    }

    /// The false-positive rate, if it is well past the one asked for.
    pub fn overfull_rate(&self) -> Option<f64> {
        let asked = self.sizing.error_rate;
        // Three times a high rate is more than can be reached.
        let limit = (OVERFULL_FACTOR * asked).min(asked.midpoint(1.0));
        self.rate_above(limit, &self.next_overfull_check)
    }

    fn rate_above(&self, limit: f64, next_check: &AtomicU64) -> Option<f64> {
        if self.keys < next_check.load(Relaxed) {
            return None;
        }
        let rate = self.bitmap.false_positive_rate();
        if rate > limit {
            return Some(rate);
        }
        // Counting bits is slow, but the rate grows no faster than the keys' fourth power.
        let growth = (limit / rate).powf(1.0 / LANES as f64).min(2.0);
        next_check.store(((self.keys as f64 * growth) as u64).max(self.keys + 1), Relaxed);
        None
    }

    /// Opens a file of bitmaps, which must be of this size.
    pub fn open_file(sizing: Sizing, part: &Part) -> Result<SealedFile> {
        let (file, lane_words): (_, u64) = SealedFile::open(part)?;
        if (lane_words, file.body_bytes as u64) != (sizing.lane_words, Self::bytes(sizing)) {
            return Err(file.damaged(file.body_bytes, "the bitmaps are not of the store's size"));
        }
        Ok(file)
    }

    /// Turns on every bit that is on in the file.
    pub fn load(&mut self, file: &SealedFile) -> Result<()> {
        let (lane_words, mut buffer) = (self.bitmap.words(), Vec::new());
        for (lane, words) in stretches(lane_words) {
            let offset = |word| (lane * lane_words + word) * WORD_BYTES;
            let read = file.read(offset(words.start)..offset(words.end), &mut buffer)?;
            let stored = buffer[read].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
            let words = &mut self.bitmap.lane_words_mut(lane)[words];
            words.iter_mut().zip(stored).for_each(|(word, stored)| *word |= stored);
        }
        Ok(())
    }

    /// Turns on every bit that is on in a sound page of the file. Returns the first damage met.
    pub fn salvage(&mut self, file: &SealedFile) -> Result<Option<Damage>> {
        let (lane_words, mut damage) = (self.bitmap.words(), None);
        for (lane, words) in stretches(lane_words) {
            let offset = |word| (lane * lane_words + word) * WORD_BYTES;
            let part = file.salvage(offset(words.start)..offset(words.end))?;
            let lane_words = self.bitmap.lane_words_mut(lane);
            for word in words {
                lane_words[word] |= part.array(offset(word)).map_or(0, u32::from_le_bytes);
            }
            damage = damage.or(part.damage);
        }
        Ok(damage)
    }

    /// Turns on every bit that is on in another index of this size, and counts `new_keys` more.
    pub fn import(&mut self, other: &Self, new_keys: u64) {
        for lane in 0..LANES {
            let pairs =
                self.bitmap.lane_words_mut(lane).iter_mut().zip(other.bitmap.lane_words(lane));
            pairs.for_each(|(word, other)| *word |= other);
        }
        self.keys = self.keys.saturating_add(new_keys);
    }

    /// How many keys it most likely took to set as many bits as are set.
    pub fn estimate_keys(&self) -> u64 {
        let lane_bits = self.bitmap.words() as f64 * f64::from(u32::BITS);
        // Full bitmaps would give infinity.
        let clear = (1.0 - self.bitmap.fill()).max(0.5 / lane_bits);
        (-lane_bits * clear.ln()).round() as u64
    }

    /// Writes a file of bitmaps, calling `lock` for a stretch at a time so that inserts can go on
    /// in between. Bits only turn on, so the file holds at least all that came before.
    pub fn write<Guard>(files: &Files, lock: impl Fn() -> Guard) -> Result<(FileRef, Draft)>
    where
        Guard: Deref<Target = Self>,
    {
        let sizing = lock().sizing;
        let mut writer = SealedWriter::create(files, Kind::Bitmaps)?;
        for (lane, words) in stretches(sizing.lane_words as usize) {
            let words: Vec<_> =
                lock().bitmap.lane_words(lane)[words].iter().map(|it| it.to_le_bytes()).collect();
            writer.write(words.as_flattened())?;
        }
        let (file, draft) = writer.finish(&sizing.lane_words)?;
        Ok((file.name(), draft))
    }
}
