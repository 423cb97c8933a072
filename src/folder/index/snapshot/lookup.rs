//! Looking many keys up at once, in stages, so that their cache misses and disk reads overlap.

use std::cmp::Ordering;

use super::line::LINE_BYTES;
use super::scramble::Key;
use super::{KEY_BYTES, Snapshot, fraction, line, locate};
use crate::error::Result;
use crate::flags::flagged;
use crate::folder::format::{Probe, Section};
use crate::model::{SEEN, Stamp};

/// How many keys go through a stage together: their lines stay in the processor's cache.
const BURST_KEYS: usize = 128;

/// Where a key's line is.
#[derive(Clone, Copy)]
struct Position {
    which: usize,
    section: usize,
    line: usize,
    /// How far through the line's range the key lies.
    within: u64,
}

/// A key that has passed the bitmaps.
#[derive(Clone, Copy)]
struct Maybe {
    which: usize,
    section: Section,
    /// Its likely index in the section.
    guess: usize,
}

impl Snapshot {
    /// Fills in the stamp of each of the `open` keys that this snapshot holds.
    pub fn look_up(
        &self,
        keys: &[Key],
        open: &[usize],
        stamps: &mut [Option<Stamp>],
    ) -> Result<()> {
        let (mut places, mut maybes) = (Vec::with_capacity(open.len().min(BURST_KEYS)), Vec::new());
        for burst in open.chunks(BURST_KEYS) {
            self.locate_lines(keys, burst, &mut places);
            self.sift(keys, &places, &mut maybes)?;
            // Few new keys pass, so they are gathered until there are reads enough to overlap.
            if maybes.len() >= BURST_KEYS {
                self.confirm(keys, &maybes, stamps)?;
                maybes.clear();
            }
        }
        self.confirm(keys, &maybes, stamps)
    }

    fn locate_lines(&self, keys: &[Key], burst: &[usize], places: &mut Vec<Position>) {
        let (body, sections) = (self.file.probe(), &self.contents.sections);
        places.clear();
        for &which in burst {
            let (index, within) = locate(fraction(keys[which]), sections.len());
            let section = sections[index];
            if section.marks > 0 {
                let (line, within) = locate(within, section.line_count());
                let line = section.start + line * LINE_BYTES;
                if !self.file.is_verified(line) {
                    self.file.will_need(section.lines());
                }
                body.prefetch(line);
                places.push(Position { which, section: index, line, within });
            }
        }
        // The system may have taken the bitmaps' pages back since they were loaded.
        for place in &places[..self.line_reads.to_announce(places.len())] {
            self.file.will_need(place.line..place.line + LINE_BYTES);
        }
    }

    /// Adds the keys that pass the bitmaps to `maybes`.
    fn sift(&self, keys: &[Key], places: &[Position], maybes: &mut Vec<Maybe>) -> Result<()> {
        let body = self.file.probe();
        let mut has_passed = [false; BURST_KEYS];
        self.line_reads.time(places.len(), || {
            for (place, has_passed) in places.iter().zip(&mut has_passed) {
                *has_passed = line::may_hold(body.array(place.line)?, keys[place.which]);
            }
            Result::Ok(())
        })?;
        for index in flagged(&has_passed[..places.len()]) {
            let Position { which, section, line, within } = places[index];
            let section = self.contents.sections[section];
            let guess =
                line::guess_index(body.array(line)?, within).min(section.marks as usize - 1);
            // The key is most often within two places of the guess.
            body.prefetch(section.key_offset(guess) - 2 * KEY_BYTES);
            body.prefetch(section.key_offset(guess) + 2 * KEY_BYTES);
            maybes.push(Maybe { which, section, guess });
        }
        Ok(())
    }

    fn confirm(&self, keys: &[Key], maybes: &[Maybe], stamps: &mut [Option<Stamp>]) -> Result<()> {
        let body = self.file.probe();
        for maybe in &maybes[..self.key_reads.to_announce(maybes.len())] {
            let offset = maybe.section.key_offset(maybe.guess);
            self.file.will_need(offset..offset + KEY_BYTES);
        }
        self.key_reads.time(maybes.len(), || {
            for maybe in maybes {
                stamps[maybe.which] = search(body, keys[maybe.which], maybe)?;
            }
            Ok(())
        })
    }
}

#[inline(always)]
fn compare(body: Probe, key: Key, section: Section, index: usize) -> Result<Ordering> {
    Ok(key.cmp(&Key::from_le_bytes(*body.array(section.key_offset(index))?)))
}

/// Walks from the guess towards the key, until it is met or passed.
#[inline]
fn search(body: Probe, key: Key, &Maybe { section, guess, .. }: &Maybe) -> Result<Option<Stamp>> {
    let direction = compare(body, key, section, guess)?;
    let (mut index, mut order) = (guess, direction);
    while order.is_ne() {
        index = index.wrapping_add_signed(direction as isize);
        if order != direction || index >= section.marks as usize {
            return Ok(None);
        }
        order = compare(body, key, section, index)?;
    }
    if !section.has_stamps {
        return Ok(Some(SEEN));
    }
    Ok(Some(Stamp::from_le_bytes(*body.array(section.stamp_offset(index))?)))
}
