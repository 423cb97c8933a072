//! Snapshots: immutable, sorted sets of stamped digests, with bitmaps in front.
//!
//! A snapshot is cut into sections by key range, so that it is written and compacted a section at a
//! time. Keys are digests scrambled to be uniform, so a key's value says where it lies: in which
//! section, under which line of that section's bitmaps, and about where among the sorted keys.
//! A new key costs one cache line, and a seen key one page more.

mod line;
mod lookup;
mod overlap;
mod salvage;
mod scan;
mod scramble;
mod writer;

use std::ops::{Range, RangeInclusive};

pub use salvage::SnapshotSalvage;
pub use scan::SnapshotScan;
pub use scramble::{Key, Scrambler};
pub use writer::Union;

use crate::error::Result;
use crate::folder::format::{FileRef, Part, SealedFile, Section, SnapshotFooter};
use crate::model::{FORGOTTEN, SEEN, Stamp};
use line::{KEYS_PER_LINE, LINE_BYTES};
use overlap::Overlap;

const KEY_BYTES: usize = 16;
const STAMP_BYTES: usize = 8;

/// A key and what is known of it. Packed, since compactions move little else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(8))]
pub struct Mark {
    pub key: Key,
    pub stamp: Stamp,
}

/// Something that holds marks, one to a key.
pub trait Source {
    /// How many marks it holds.
    fn marks(&self) -> u64;
    /// Appends, in any order, the marks whose keys' top halves lie in `range`. Successive ranges
    /// ascend without gaps.
    fn take(&mut self, range: RangeInclusive<u64>, marks: &mut Vec<Mark>) -> Result<()>;
}

impl SnapshotFooter {
    /// Whether it has neither tombstones nor times.
    pub fn are_all_simply_seen(&self) -> bool {
        self.forgotten == 0 && self.latest_stamp <= SEEN
    }

    fn count(&mut self, marks: &[Mark]) {
        for mark in marks {
            self.forgotten += u64::from(mark.stamp == FORGOTTEN);
            self.latest_stamp = self.latest_stamp.max(mark.stamp);
        }
    }
}

impl Section {
    fn line_count(self) -> usize {
        (self.marks as usize).div_ceil(KEYS_PER_LINE)
    }

    fn lines(self) -> Range<usize> {
        self.start..self.start + self.line_count() * LINE_BYTES
    }

    fn key_offset(self, index: usize) -> usize {
        self.lines().end + index * KEY_BYTES
    }

    fn stamp_offset(self, index: usize) -> usize {
        self.key_offset(self.marks as usize) + index * STAMP_BYTES
    }

    fn end(self) -> usize {
        self.stamp_offset(if self.has_stamps { self.marks as usize } else { 0 })
    }
}

/// An open snapshot.
pub struct Snapshot {
    file: SealedFile,
    pub contents: SnapshotFooter,
    /// How many keys it holds, tombstones included.
    pub marks: u64,
    line_reads: Overlap,
    key_reads: Overlap,
}

impl Snapshot {
    pub fn open(part: &Part) -> Result<Self> {
        let (file, contents) = SealedFile::open(part)?;
        Self::new(file, contents)
    }

    fn new(file: SealedFile, contents: SnapshotFooter) -> Result<Self> {
        let marks = contents.sections.iter().map(|section| u64::from(section.marks)).sum();
        let end = contents.sections.iter().try_fold(0, |end, section| {
            // Aligned, no line, key or stamp straddles two pages.
            let fits =
                (end..=file.body_bytes).contains(&section.start) && section.start % LINE_BYTES == 0;
            fits.then(|| section.end())
        });
        if contents.sections.is_empty()
            || end != Some(file.body_bytes)
            || contents.forgotten > marks
        {
            return Err(file.damaged(file.body_bytes, "the sections do not fit the file"));
        }
        file.expect_random_access();
        Ok(Self { file, contents, marks, line_reads: Overlap::warm(), key_reads: Overlap::cold() })
    }

    pub fn name(&self) -> FileRef {
        self.file.name()
    }

    pub fn section_count(&self) -> usize {
        self.contents.sections.len()
    }

    pub fn section_of(&self, key: Key) -> usize {
        locate(fraction(key), self.section_count()).0
    }

    /// Reads and verifies the bitmaps of these sections, so that no lookup waits for that. Damage
    /// is left for the lookup that meets it to report.
    pub fn load_bitmaps(&self, sections: Range<usize>) {
        let lines = || self.contents.sections[sections.clone()].iter().map(|part| part.lines());
        lines().for_each(|lines| self.file.will_need(lines));
        lines().for_each(|lines| drop(self.file.bytes(lines)));
    }

    pub fn bitmap_bytes(&self) -> u64 {
        self.contents.sections.iter().map(|section| section.lines().len() as u64).sum()
    }
}

/// Cuts the range of a `u64` into equal parts. Returns the part that `fraction` falls in, and how
/// far through that part it lies, again as a fraction of 2^64.
#[inline]
pub fn locate(fraction: u64, parts: usize) -> (usize, u64) {
    let scaled = u128::from(fraction) * parts as u128;
    ((scaled >> 64) as usize, scaled as u64)
}

/// The top half of a key: how far through all keys it lies.
#[inline]
pub fn fraction(key: Key) -> u64 {
    (key >> 64) as u64
}
