//! A history file's index: its keys in order with their slots, and before them a directory.
//!
//! The directory parts the keys into buckets by their first bits. A bucket's line says where its
//! entries start, and has a filter of them. So with the directory in memory, a key that is absent
//! seldom costs a read, and one that is there costs one.

use std::ops::Range;

use super::event::Slot;
use crate::error::Result;
use crate::folder::format::{SealedFile, SealedWriter};
use crate::model::key::Digest;

pub const LINE_BYTES: usize = 64;
const START_BYTES: usize = 8;
/// A key, and six bytes of its slot.
pub const ENTRY_BYTES: usize = 22;
/// How much of the index a scan reads at a time.
const STRETCH_ENTRIES: u64 = 3000;
/// And how much of it a search does.
const PROBED_ENTRIES: u64 = 256;

/// Small files are many, and take little memory together, so they get the better filters.
pub fn buckets_for(entries: u64) -> u64 {
    entries.div_ceil(match entries {
        ..500_000 => 40,
        500_000..4_000_000 => 72,
        _ => 128,
    })
}

fn bucket_of(key: Digest, buckets: u64) -> u64 {
    (((u128::from_be_bytes(key.to_bytes()) >> 64) * u128::from(buckets)) >> 64) as u64
}

/// Each as its byte in a line, and its mask.
fn filter_bits(key: Digest) -> [(usize, u8); 3] {
    const FILTER_BITS: usize = 8 * (LINE_BYTES - START_BYTES);
    let value = u128::from_be_bytes(key.to_bytes());
    [0, 16, 32].map(|shift| {
        let bit = (usize::from((value >> shift) as u16) * FILTER_BITS) >> 16;
        (START_BYTES + bit / 8, 1 << (bit % 8))
    })
}

/// Shows each line of the directory of these keys to `take`. One more line marks the end.
pub fn for_each_line(
    slots: impl Iterator<Item = Result<(Digest, Slot)>>,
    buckets: u64,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut keys, mut start) = (slots.map(|entry| entry.map(|(key, _)| key)).peekable(), 0u64);
    for bucket in 0..=buckets {
        let mut line = [0; LINE_BYTES];
        line[..START_BYTES].copy_from_slice(&start.to_le_bytes());
        let is_later = |key: &Digest| bucket_of(*key, buckets) > bucket;
        while let Some(key) = keys.next_if(|key| !key.as_ref().is_ok_and(is_later)) {
            filter_bits(key?).into_iter().for_each(|(byte, mask)| line[byte] |= mask);
            start += 1;
        }
        take(&line)?;
    }
    Ok(())
}

pub fn write_entry(writer: &mut SealedWriter, (key, slot): (Digest, Slot)) -> Result<()> {
    let mut entry = [0; 24];
    entry[..16].copy_from_slice(&key.to_bytes());
    entry[16..].copy_from_slice(&slot.0.to_le_bytes());
    writer.write(&entry[..ENTRY_BYTES])
}

#[derive(Clone, Copy)]
pub struct Index<'a> {
    pub file: &'a SealedFile,
    /// Of the directory.
    pub start: usize,
    pub buckets: u64,
    pub entries: u64,
}

impl<'a> Index<'a> {
    pub fn line_offset(self, bucket: u64) -> usize {
        self.start + bucket as usize * LINE_BYTES
    }

    pub fn entry_offset(self, entry: u64) -> usize {
        self.line_offset(self.buckets + 1) + entry as usize * ENTRY_BYTES
    }

    pub fn malformed<T>(self) -> Result<T> {
        Err(self.file.damaged(self.start, "the history's index is malformed"))
    }

    #[inline]
    fn parse_entry(self, bytes: &[u8]) -> Result<(Digest, Slot)> {
        let key = bytes.first_chunk().expect("an entry holds a key");
        let slot = Slot(u64::from_le_bytes(*bytes.last_chunk().expect("it has a slot")) >> 16);
        let is_within = slot.ordinal() < self.entries;
        if is_within { Ok((Digest::from_bytes(*key), slot)) } else { self.malformed() }
    }

    /// False if the key is surely absent. It reads only the directory.
    pub fn may_hold(self, key: Digest) -> Result<bool> {
        let start = self.line_offset(bucket_of(key, self.buckets));
        let line = self.file.bytes(start..start + LINE_BYTES)?;
        Ok(filter_bits(key).into_iter().all(|(byte, mask)| line[byte] & mask != 0))
    }

    /// The entries are read and not mapped, so that they take no memory afterwards.
    pub fn find(self, key: Digest) -> Result<Option<Slot>> {
        let start_of = |bucket| -> Result<u64> {
            let offset = self.line_offset(bucket);
            let start = self.file.bytes(offset..offset + START_BYTES)?.as_chunks().0[0];
            Ok(u64::from_le_bytes(start).min(self.entries))
        };
        let (bucket, mut buffer) = (bucket_of(key, self.buckets), Vec::new());
        let mut entries = start_of(bucket)?..start_of(bucket + 1)?;
        loop {
            // Only keys that are far from uniform make a bucket too large to read whole.
            let middle = entries.start.midpoint(entries.end);
            let is_large = entries.end.saturating_sub(entries.start) > PROBED_ENTRIES;
            let Range { start, end } = if is_large { middle..middle + 1 } else { entries.clone() };
            let place =
                self.file.read(self.entry_offset(start)..self.entry_offset(end), &mut buffer)?;
            let read = buffer[place].as_chunks::<ENTRY_BYTES>().0;
            match read.binary_search_by(|entry| entry[..16].cmp(&key.to_bytes())) {
                Ok(found) => return self.parse_entry(&read[found]).map(|(_, slot)| Some(slot)),
                Err(_) if !is_large => return Ok(None),
                Err(0) => entries.end = middle,
                Err(_) => entries.start = middle + 1,
            }
        }
    }

    /// All of them, in the order of the keys.
    pub fn slots(self) -> impl Iterator<Item = Result<(Digest, Slot)>> + 'a {
        let (mut buffer, mut unread) = (Vec::new(), 0..0);
        (0..self.entries).map(move |entry| {
            if Range::is_empty(&unread) {
                let end = self.entries.min(entry + STRETCH_ENTRIES);
                let stretch = self.entry_offset(entry)..self.entry_offset(end);
                unread = self.file.read(stretch, &mut buffer)?;
            }
            unread.start += ENTRY_BYTES;
            self.parse_entry(&buffer[unread.start - ENTRY_BYTES..unread.start])
        })
    }
}
