//! Reading a snapshot's marks in order, a section at a time.

use std::ops::{Range, RangeInclusive};

use super::scramble::Key;
use super::{KEY_BYTES, Mark, Snapshot, Source, fraction, locate};
use crate::error::Result;
use crate::model::{SEEN, Stamp};

/// A pass over one snapshot.
pub struct SnapshotScan<'a> {
    snapshot: &'a Snapshot,
    next_section: usize,
    buffer: Vec<u8>,
    /// Where in the buffer the keys and stamps lie that are yet to be taken.
    keys: Range<usize>,
    stamps: Range<usize>,
}

impl<'a> SnapshotScan<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, next_section: 0, buffer: Vec::new(), keys: 0..0, stamps: 0..0 }
    }

    /// The marks of one section, which is readable whatever befell the others.
    pub fn section(&mut self, index: usize) -> Result<Vec<Mark>> {
        self.load(index)?;
        let mut marks = Vec::new();
        self.take_loaded(u64::MAX, &mut marks);
        Ok(marks)
    }

    fn load(&mut self, index: usize) -> Result<()> {
        let Snapshot { file, contents, .. } = self.snapshot;
        let section = contents.sections[index];
        (self.keys, self.stamps) = (0..0, 0..0);
        let both = file.read(section.key_offset(0)..section.end(), &mut self.buffer)?;
        let keys = both.start..both.start + section.marks as usize * KEY_BYTES;

        let values =
            || self.buffer[keys.clone()].as_chunks().0.iter().map(|&k| Key::from_le_bytes(k));
        let belongs = |key| self.snapshot.section_of(key) == index;
        let ends = [values().next(), values().next_back()];
        if !(values().is_sorted_by(|a, b| a < b) && ends.into_iter().flatten().all(belongs)) {
            return Err(file.damaged(section.key_offset(0), "the keys are out of order"));
        }
        self.stamps = keys.end..both.end;
        self.keys = keys;
        self.next_section = index + 1;
        Ok(())
    }

    fn take_loaded(&mut self, last: u64, marks: &mut Vec<Mark>) {
        let keys = self.buffer[self.keys.clone()].as_chunks().0;
        let count = keys.partition_point(|&key| fraction(Key::from_le_bytes(key)) <= last);
        let keys = keys[..count].iter().map(|&key| Key::from_le_bytes(key));
        if self.stamps.is_empty() {
            marks.extend(keys.map(|key| Mark { key, stamp: SEEN }));
        } else {
            let stamps = self.buffer[self.stamps.clone()].as_chunks().0;
            let stamps = stamps.iter().map(|&stamp| Stamp::from_le_bytes(stamp));
            marks.extend(keys.zip(stamps).map(|(key, stamp)| Mark { key, stamp }));
            self.stamps.start += count * size_of::<Stamp>();
        }
        self.keys.start += count * KEY_BYTES;
    }
}

impl Source for SnapshotScan<'_> {
    fn marks(&self) -> u64 {
        self.snapshot.marks
    }

    fn take(&mut self, range: RangeInclusive<u64>, marks: &mut Vec<Mark>) -> Result<()> {
        let last_section = locate(*range.end(), self.snapshot.section_count()).0;
        self.take_loaded(*range.end(), marks);
        while self.next_section <= last_section {
            self.load(self.next_section)?;
            self.take_loaded(*range.end(), marks);
        }
        Ok(())
    }
}
