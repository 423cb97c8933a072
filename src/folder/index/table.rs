//! The marks since the last checkpoint, in a hash table with linear probing.
//!
//! Each slot has a tag: one byte of its key, kept apart from the keys. The tags are small enough to
//! stay in the processor's cache, and a probe compares 32 at once. So most new keys are known to be
//! new before any key is read.
//!
//! A key's home slot rises with its value, so the table is all but sorted. Growing it and
//! writing it out are sequential passes.

use std::io;
use std::ops::{Range, RangeInclusive};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};

use super::snapshot::{Key, Mark, Source, fraction, locate};
use crate::error::Result;
use crate::flags::ones;
use crate::memory::{Zeroed, prefetch};
use crate::model::{FORGOTTEN, SEEN, Stamp};

/// The tag of a slot without a key. Whatever else the slot holds means nothing.
const VACANT: u8 = 0;
/// The tags past the last slot, which are neither vacant nor those of any key.
const WALL: u8 = u8::MAX;
/// How many tags are compared at once.
const WINDOW: usize = 32;
/// How many keys go through each step of a probe together, so that their cache misses overlap.
pub const BURST_KEYS: usize = u64::BITS as usize;
/// How many slots are copied at a time.
const COPY_SLOTS: usize = 512;

pub struct Table {
    tags: Zeroed<u8>,
    keys: Zeroed<Key>,
    stamps: Stamps,
    len: usize,
    capacity: usize,
}

enum Stamps {
    /// Keys do not expire. The flags of forgotten keys are not touched until there is one.
    Flags {
        forgotten: Zeroed<u8>,
        any: bool,
    },
    Times(Zeroed<Stamp>),
}

/// A bit for each slot of a window.
struct Window {
    /// Those before the first vacancy that have the wanted tag.
    matches: u32,
    vacancies: u32,
}

impl Table {
    /// `is_timed` says whether stamps are times.
    pub fn new(capacity: usize, is_timed: bool) -> io::Result<Self> {
        // A full table is four fifths taken.
        let slots = capacity + capacity / 4 + 1;
        let stamps = if is_timed {
            Stamps::Times(Zeroed::new(slots)?)
        } else {
            Stamps::Flags { forgotten: Zeroed::new(slots)?, any: false }
        };
        let mut tags = Zeroed::new(slots + WINDOW)?;
        tags[slots..].fill(WALL);
        Ok(Self { tags, keys: Zeroed::new(slots)?, stamps, len: 0, capacity })
    }

    fn slot_bytes(is_timed: bool) -> usize {
        1 + size_of::<Key>() + if is_timed { size_of::<Stamp>() } else { 1 }
    }

    /// How many keys a table of this size holds.
    pub fn capacity_within(bytes: usize, is_timed: bool) -> usize {
        bytes / Self::slot_bytes(is_timed) / 5 * 4
    }

    pub fn bytes(&self) -> usize {
        self.slots() * Self::slot_bytes(self.is_timed())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn is_timed(&self) -> bool {
        matches!(self.stamps, Stamps::Times(_))
    }

    /// Fills in the stamp of each of the `open` keys that this table holds.
    pub fn look_up(&self, keys: &[Key], open: &[usize], stamps: &mut [Option<Stamp>]) {
        if self.len == 0 {
            return;
        }
        dispatch!(Level::new(), simd => for burst in open.chunks(BURST_KEYS) {
            self.look_up_burst(simd, keys, burst, stamps);
        });
    }

    /// There must be room for them all, as if each were new.
    pub fn set_all(&mut self, marks: &[Mark]) {
        assert!(self.len + marks.len() <= self.capacity, "room is reserved before keys are set");
        dispatch!(Level::new(), simd => for burst in marks.chunks(BURST_KEYS) {
            self.set_burst(simd, burst);
        });
    }

    /// Copies all marks into a table with room for them.
    pub fn copy_into(&self, table: &mut Self) {
        let mut marks = Vec::new();
        for start in (0..self.slots()).step_by(COPY_SLOTS) {
            marks.clear();
            self.gather(start..self.slots().min(start + COPY_SLOTS), 0..=u64::MAX, &mut marks);
            table.set_all(&marks);
        }
    }

    /// Empties it. That is far quicker than having the system find the pages of a new one.
    pub fn clear(&mut self) {
        let slots = self.slots();
        self.tags[..slots].fill(VACANT);
        self.len = 0;
        if let Stamps::Flags { forgotten, any: any @ true } = &mut self.stamps {
            forgotten.fill(0);
            *any = false;
        }
    }

    /// Has the system back the slots of a new table with memory now, and not at their first use.
    pub fn fault_in(&mut self) {
        self.clear();
        self.keys.fault_in();
        if let Stamps::Times(times) = &mut self.stamps {
            times.fault_in();
        }
    }

    #[inline(always)]
    fn look_up_burst<S: Simd>(
        &self,
        simd: S,
        keys: &[Key],
        burst: &[usize],
        stamps: &mut [Option<Stamp>],
    ) {
        burst.iter().for_each(|&which| self.prefetch_tags(keys[which]));
        // A bit for each key that the tags do not rule out, and its likeliest slot.
        let (mut maybes, mut slots) = (0, [0; BURST_KEYS]);
        for (index, (&which, slot)) in burst.iter().zip(&mut slots).enumerate() {
            let home = self.home(fraction(keys[which]));
            let Window { matches, vacancies } = self.window(simd, home, keys[which]);
            *slot = home + matches.trailing_zeros() as usize % WINDOW;
            maybes |= u64::from((matches != 0) | (vacancies == 0)) << index;
        }
        ones(maybes).for_each(|index| prefetch(&self.keys[slots[index]]));
        for index in ones(maybes) {
            let (key, likeliest) = (keys[burst[index]], slots[index]);
            let slot = if self.keys[likeliest] == key { likeliest } else { self.find(simd, key) };
            stamps[burst[index]] = (self.tags[slot] != VACANT).then_some(self.stamp(slot));
        }
    }

    #[inline(always)]
    fn set_burst<S: Simd>(&mut self, simd: S, burst: &[Mark]) {
        burst.iter().for_each(|mark| self.prefetch_tags(mark.key));
        // The vacancy where each key belongs, if the tags show that it is new. Or else a taken slot.
        let mut slots = [0; BURST_KEYS];
        for (mark, slot) in burst.iter().zip(&mut slots) {
            let home = self.home(fraction(mark.key));
            let Window { matches, vacancies } = self.window(simd, home, mark.key);
            *slot = home + (matches | vacancies).trailing_zeros() as usize % WINDOW;
        }
        slots[..burst.len()].iter().for_each(|&slot| prefetch(&self.keys[slot]));
        for (&Mark { key, stamp }, slot) in burst.iter().zip(slots) {
            // An earlier key of the burst may have taken it.
            let slot = if self.tags[slot] == VACANT { slot } else { self.find(simd, key) };
            self.len += usize::from(self.tags[slot] == VACANT);
            (self.tags[slot], self.keys[slot]) = (tag_of(key), key);
            match &mut self.stamps {
                Stamps::Flags { any: false, .. } if stamp != FORGOTTEN => {}
                Stamps::Flags { forgotten, any } => {
                    forgotten[slot] = u8::from(stamp == FORGOTTEN);
                    *any = true;
                }
                Stamps::Times(times) => times[slot] = stamp,
            }
        }
    }

    /// The slot that holds the key, or else the vacant one where it belongs.
    #[inline(always)]
    fn find<S: Simd>(&self, simd: S, key: Key) -> usize {
        let mut start = self.home(fraction(key));
        loop {
            let Window { matches, vacancies } = self.window(simd, start, key);
            for place in ones(matches.into()) {
                if self.keys[start + place] == key {
                    return start + place;
                }
            }
            if vacancies != 0 {
                return start + vacancies.trailing_zeros() as usize;
            }
            start = if start + WINDOW < self.slots() { start + WINDOW } else { 0 };
        }
    }

    #[inline(always)]
    fn window<S: Simd>(&self, simd: S, start: usize, key: Key) -> Window {
        let tags = u8x32::from_slice(simd, &self.tags[start..start + WINDOW]);
        let vacancies = tags.simd_eq(VACANT).to_bitmask() as u32;
        let before_first = !vacancies & vacancies.wrapping_sub(1);
        Window { matches: tags.simd_eq(tag_of(key)).to_bitmask() as u32 & before_first, vacancies }
    }

    /// A window may lie across two cache lines.
    #[inline(always)]
    fn prefetch_tags(&self, key: Key) {
        let home = self.home(fraction(key));
        prefetch(&self.tags[home]);
        prefetch(&self.tags[home + WINDOW - 1]);
    }

    #[inline(always)]
    fn slots(&self) -> usize {
        self.keys.len()
    }

    #[inline(always)]
    fn home(&self, fraction: u64) -> usize {
        locate(fraction, self.slots()).0
    }

    #[inline(always)]
    fn stamp(&self, slot: usize) -> Stamp {
        match &self.stamps {
            Stamps::Flags { forgotten, any: true } if forgotten[slot] != 0 => FORGOTTEN,
            Stamps::Flags { .. } => SEEN,
            Stamps::Times(times) => times[slot],
        }
    }

    /// Appends the marks in these slots whose keys' top halves lie in `range`.
    fn gather(&self, slots: Range<usize>, range: RangeInclusive<u64>, marks: &mut Vec<Mark>) {
        let (first, last) = range.into_inner();
        let mut count = marks.len();
        marks.resize(count + slots.len(), Mark::default());
        // Without a branch, since vacancies fall at random.
        for slot in slots {
            let (key, is_taken) = (self.keys[slot], self.tags[slot] != VACANT);
            marks[count] = Mark { key, stamp: self.stamp(slot) };
            count += usize::from(is_taken & (first <= fraction(key)) & (fraction(key) <= last));
        }
        marks.truncate(count);
    }
}

/// From the low byte, which plays no part in choosing the home.
#[inline(always)]
fn tag_of(key: Key) -> u8 {
    (key as u8).clamp(VACANT + 1, WALL - 1)
}

impl Source for &Table {
    fn marks(&self) -> u64 {
        self.len as u64
    }

    fn take(&mut self, range: RangeInclusive<u64>, marks: &mut Vec<Mark>) -> Result<()> {
        // Keys lie at their homes, or in the run of taken slots that follows, which may wrap.
        let taken =
            |slots: Range<usize>| self.tags[slots].iter().take_while(|&&tag| tag != VACANT).count();
        let (start, past_homes) = (self.home(*range.start()), self.home(*range.end()) + 1);
        let end = past_homes + taken(past_homes..self.slots());
        self.gather(start..end, range.clone(), marks);
        if end == self.slots() {
            self.gather(0..taken(0..start), range, marks);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::folder::index::Union;

    /// The extremes crowd the first and last slots, and make probes wrap. Some differ only in
    /// their top halves.
    fn keys() -> impl Strategy<Value = Key> {
        let alike = (0..9 as Key, 0..2 as Key).prop_map(|(high, low)| high << 64 | low);
        prop_oneof![any::<Key>(), 0..4 as Key, Key::MAX - 60.., alike]
    }

    proptest! {
        #[test]
        fn a_table_holds_and_gives_up_what_a_map_would(
            marks in prop::collection::vec((keys(), 0..2 as Stamp), 0..200),
            is_timed: bool,
            section_marks in 1..300usize,
        ) {
            let mut table = Table::new(marks.len(), is_timed).unwrap();
            let as_mark = |&(key, stamp): &(Key, Stamp)| Mark { key, stamp };
            // What a cleared table held stays in its slots, and must not come back.
            let former: Vec<_> = marks.iter().map(|&(key, stamp)| (key ^ 1, 1 - stamp)).collect();
            table.set_all(&former.iter().map(as_mark).collect::<Vec<_>>());
            table.clear();
            table.set_all(&marks.iter().map(as_mark).collect::<Vec<_>>());
            let model: BTreeMap<_, _> = marks.into_iter().collect();
            let mut copy = Table::new(999, is_timed).unwrap();
            table.copy_into(&mut copy);
            for table in [&table, &copy] {
                prop_assert_eq!(table.len(), model.len());
                let keys: Vec<_> = model.keys().flat_map(|&key| [key, key ^ 1]).collect();
                let mut stamps = vec![None; keys.len()];
                table.look_up(&keys, &(0..keys.len()).collect::<Vec<_>>(), &mut stamps);
                let expected: Vec<_> = keys.iter().map(|key| model.get(key).copied()).collect();
                prop_assert_eq!(stamps, expected);
                let mut merge = Union::new(vec![Box::new(table)], section_marks, 0, true);
                let mut sorted = Vec::new();
                while let Some(marks) = merge.next_section().unwrap() {
                    sorted.extend(marks.iter().map(|mark| (mark.key, mark.stamp)));
                }
                prop_assert_eq!(sorted, model.clone().into_iter().collect::<Vec<_>>());
            }
        }
    }
}
