//! Looking many keys up at once, in stages, so that their cache misses and disk reads overlap.

use std::cmp::Ordering;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::line::{self, LINE_BYTES};
use super::{KEY_BYTES, Key, Section, Snapshot, fraction, locate};
use crate::error::Result;
use crate::journal::{SEEN, Stamp};
use crate::sealed::Probe;

/// A search slower than this has waited for the disk.
const SEARCH_IN_MEMORY: Duration = Duration::from_micros(4);
/// How many lookups announce their reads after one that waited for the disk.
const COLD_LOOKUPS: u32 = 32;

/// Where a key would be.
#[derive(Clone, Copy)]
struct Place {
    which: usize,
    section: Section,
    line: usize,
    /// How far through the line's range the key lies.
    within: u64,
    /// Its likely index in the section, once the line has been read.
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
        let body = self.file.probe();
        let mut places = Vec::with_capacity(open.len());
        for &which in open {
            let (section, within) = locate(fraction(keys[which]), self.contents.sections.len());
            let section = self.contents.sections[section];
            if section.marks > 0 {
                let (line, within) = locate(within, section.line_count());
                let line = section.start + line * LINE_BYTES;
                if !self.file.is_verified(line) {
                    self.file.will_need(section.lines());
                }
                body.prefetch(line);
                places.push(Place { which, section, line, within, guess: 0 });
            }
        }

        // Those that pass the bitmaps move to the front, without a branch.
        let mut passed = 0;
        for index in 0..places.len() {
            let place = places[index];
            places[passed] = place;
            passed += usize::from(line::may_hold(body.array(place.line)?, keys[place.which]));
        }
        let maybes = &mut places[..passed];
        for Place { section, line, within, guess, .. } in maybes.iter_mut() {
            *guess = line::guess_index(body.array(*line)?, *within).min(section.marks as usize - 1);
            // The key is most often within two places of the guess.
            body.prefetch(section.key_offset(*guess) - 2 * KEY_BYTES);
            body.prefetch(section.key_offset(*guess) + 2 * KEY_BYTES);
        }
        self.overlapping_reads(maybes, || {
            for maybe in maybes.iter() {
                stamps[maybe.which] = search(body, keys[maybe.which], maybe)?;
            }
            Ok(())
        })
    }

    /// Announcing a read costs a system call, which is worth making only for a file that is not
    /// in the page cache. The system does not say which are, so the searches are timed.
    fn overlapping_reads(
        &self,
        maybes: &[Place],
        search: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if maybes.len() < 2 {
            return search();
        }
        let cold_lookups = self.cold_lookups.load(Relaxed);
        if cold_lookups > 0 {
            for maybe in maybes {
                let offset = maybe.section.key_offset(maybe.guess);
                self.file.will_need(offset..offset + KEY_BYTES);
            }
            self.cold_lookups.store(cold_lookups - 1, Relaxed);
        }
        let started = Instant::now();
        search()?;
        if started.elapsed() > SEARCH_IN_MEMORY * (maybes.len() as u32 + 4) {
            self.cold_lookups.store(COLD_LOOKUPS, Relaxed);
        }
        Ok(())
    }
}

/// Walks from the guess towards the key, until it is met or passed.
#[inline]
fn search(body: Probe, key: Key, &Place { section, guess, .. }: &Place) -> Result<Option<Stamp>> {
    let compare = |index| -> Result<Ordering> {
        Ok(key.cmp(&Key::from_le_bytes(*body.array(section.key_offset(index))?)))
    };
    let direction = compare(guess)?;
    let (mut index, mut order) = (guess, direction);
    while order.is_ne() {
        index = index.wrapping_add_signed(direction as isize);
        if order != direction || index >= section.marks as usize {
            return Ok(None);
        }
        order = compare(index)?;
    }
    if !section.has_stamps {
        return Ok(Some(SEEN));
    }
    Ok(Some(Stamp::from_le_bytes(*body.array(section.stamp_offset(index))?)))
}
