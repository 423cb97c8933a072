//! Reading what is left of a snapshot.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::scramble::Key;
use super::{Mark, Snapshot, Source, fraction, locate};
use crate::damage::Damage;
use crate::error::Result;
use crate::model::{FORGOTTEN, SEEN, Stamp};

/// A pass over one snapshot that steps over damaged pages, and counts what they cost.
pub struct SnapshotSalvage {
    pub snapshot: Snapshot,
    next_section: usize,
    loaded: VecDeque<Mark>,
    /// The marks that were read whole.
    sound_marks: u64,
    /// The marks that are known not to be tombstones, or whose keys are known.
    harmless_marks: u64,
    sound_tombstones: u64,
    pub damage: Option<Damage>,
}

impl SnapshotSalvage {
    pub fn new(snapshot: Snapshot) -> Self {
        Self {
            snapshot,
            next_section: 0,
            loaded: VecDeque::new(),
            sound_marks: 0,
            harmless_marks: 0,
            sound_tombstones: 0,
            damage: None,
        }
    }

    /// Once the pass is over: how many marks could not be read.
    pub fn lost_marks(&self) -> u64 {
        self.snapshot.marks - self.sound_marks
    }

    /// Once the pass is over: at most how many tombstones were lost with their keys.
    pub fn lost_tombstones(&self) -> u64 {
        let unmet = self.snapshot.contents.forgotten.saturating_sub(self.sound_tombstones);
        unmet.min(self.snapshot.marks - self.harmless_marks)
    }

    fn load_next_section(&mut self) -> Result<()> {
        let Snapshot { file, contents, .. } = &self.snapshot;
        let section = contents.sections[self.next_section];
        let mut part = file.salvage(section.start..section.end())?;
        self.damage = self.damage.take().or(part.damage.take());
        for index in 0..section.marks as usize {
            let key = part.array(section.key_offset(index)).map(Key::from_le_bytes);
            let stamp = match section.has_stamps {
                true => part.array(section.stamp_offset(index)).map(Stamp::from_le_bytes),
                false => Some(SEEN),
            };
            let Some(key) = key else {
                self.harmless_marks += u64::from(stamp.is_some_and(|stamp| stamp != FORGOTTEN));
                continue;
            };
            if locate(fraction(key), contents.sections.len()).0 != self.next_section
                || self.loaded.back().is_some_and(|last| { last.key } >= key)
            {
                let error = file.damaged(section.key_offset(index), "the keys are out of order");
                self.damage.get_or_insert(Damage::from_error(error)?);
                continue;
            }
            self.harmless_marks += 1;
            self.sound_marks += u64::from(stamp.is_some());
            self.sound_tombstones += u64::from(stamp == Some(FORGOTTEN));
            // A key whose stamp is lost may have been a tombstone, so it becomes one.
            self.loaded.push_back(Mark { key, stamp: stamp.unwrap_or(FORGOTTEN) });
        }
        self.next_section += 1;
        Ok(())
    }
}

impl Source for &mut SnapshotSalvage {
    fn marks(&self) -> u64 {
        self.snapshot.marks
    }

    fn take(&mut self, range: RangeInclusive<u64>, marks: &mut Vec<Mark>) -> Result<()> {
        while self.next_section <= locate(*range.end(), self.snapshot.section_count()).0 {
            self.load_next_section()?;
        }
        let count = self.loaded.partition_point(|mark| fraction(mark.key) <= *range.end());
        marks.extend(self.loaded.drain(..count));
        Ok(())
    }
}
