//! The events since the last checkpoint.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::OnceLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::Mutex;

use super::block::{BLOCK_EVENTS, Coder};
use super::event::{Event, Slot};
use super::outcomes::Outcomes;
use crate::folder::format::Record;
use crate::folder::format::v3::Bounds;
use crate::model::key::Digest;
use crate::model::{FAILED, Fields, REVISITS, Reader, Row, RowHeader, UrlState};

/// Events in blocks, as a file has them. One that a later event has replaced stays where it is.
#[derive(Clone, Default)]
pub struct Recent {
    /// Each apart. The allocator would keep every size that one growing buffer outgrew.
    full_blocks: Vec<Box<[u8]>>,
    full_bytes: usize,
    last_block: Vec<u8>,
    coder: Coder,
    pub(super) slots: Vec<(Digest, Slot)>,
    pub(super) bounds: Bounds,
    table: LazyTable,
    /// Made when first needed.
    sorted_slots: OnceLock<Vec<(Digest, Slot)>>,
    /// Of the frame that is being applied. A journal that tells none keeps no history.
    time_ms: Option<u64>,
    outcomes: Outcomes,
}

/// Each key's place among the slots, and how many of those it has taken in. It catches up when it
/// is asked, so a queue that nobody looks into pays nothing for it.
#[derive(Default)]
struct LazyTable(Mutex<(HashTable<u32>, usize)>, RandomState);

impl Clone for LazyTable {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Recent {
    /// Returns false if the record is one that no writer would have written.
    pub fn apply(&mut self, record: Record) -> bool {
        match (record, self.time_ms) {
            (Record::Time(time_ms), _) => {
                self.time_ms = Some(time_ms);
                self.outcomes.begin_frame();
            }
            (Record::Shortened(serial), _) => self.bounds.shortened_before = serial,
            (Record::Enqueue(bytes), Some(time_ms)) => {
                return Row::parse(bytes).map(|row| self.add_row(row, time_ms)).is_some();
            }
            (Record::Outcome(bytes), _) => {
                let mut outcomes = std::mem::take(&mut self.outcomes);
                let is_event = outcomes.read(bytes, |event| self.add(event));
                self.outcomes = outcomes;
                return is_event;
            }
            _ => {}
        }
        true
    }

    pub fn add_row(&mut self, row: Row, time_ms: u64) {
        let fields = row.fields();
        let state = match row.header.queue {
            REVISITS if fields.interval_ms > 0 => return self.add_revisit(row.header),
            FAILED => UrlState::Failed,
            _ => UrlState::Pending,
        };
        self.add(&Event { serial: row.header.serial, ..Event::of(fields, state, time_ms) });
    }

    /// Until its revisit is due, a page is done. The same frame has said so, and that event gains
    /// the time.
    fn add_revisit(&mut self, RowHeader { serial, not_before_ms, digest, .. }: RowHeader) {
        let done = self.find(digest).filter(|slot| slot.state() == UrlState::Done);
        let Some(ordinal) = done.map(Slot::ordinal) else { return };
        let (mut block, mut coder) =
            (Reader::new(self.block(ordinal / BLOCK_EVENTS)), Coder::default());
        (0..=ordinal % BLOCK_EVENTS).for_each(|_| _ = coder.decode(&mut block));
        let done = coder.last(UrlState::Done);
        self.add(&Event { serial, entry: Fields { digest, not_before_ms, ..done.entry }, ..done });
    }

    /// The event must have its digest.
    pub fn add(&mut self, event: &Event) {
        let ordinal = self.slots.len() as u64;
        if ordinal.is_multiple_of(BLOCK_EVENTS) {
            self.full_bytes += self.last_block.len();
            self.full_blocks.extend((ordinal > 0).then(|| self.last_block.as_slice().into()));
            self.last_block.clear();
            self.coder.begin_block();
        }
        self.coder.encode(event, &mut self.last_block);
        self.slots.push((event.entry.digest, Slot::new(ordinal, event)));
        self.bounds.depth = self.bounds.depth.max(event.entry.depth);
        self.sorted_slots.take();
    }

    pub(super) fn find(&self, key: Digest) -> Option<Slot> {
        let LazyTable(table, hasher) = &self.table;
        let (table, taken_in) = &mut *table.lock();
        let key_at = |&place: &u32| self.slots[place as usize].0;
        for place in std::mem::replace(taken_in, self.slots.len())..self.slots.len() {
            let new = self.slots[place].0;
            let rehash = |place: &u32| hasher.hash_one(key_at(place));
            table.entry(hasher.hash_one(new), |it| key_at(it) == new, rehash).insert(place as u32);
        }
        let place = table.find(hasher.hash_one(key), |it| key_at(it) == key)?;
        Some(self.slots[*place as usize].1)
    }

    /// Each key's newest.
    pub(super) fn sorted_slots(&self) -> &[(Digest, Slot)] {
        self.sorted_slots.get_or_init(|| {
            let mut slots = self.slots.clone();
            slots.sort_unstable_by_key(|(key, _)| u128::from_be_bytes(key.to_bytes()));
            slots.dedup_by(|next, kept| {
                let is_same = next.0 == kept.0;
                if is_same {
                    *kept = std::cmp::min_by_key(*next, *kept, |(_, slot)| Reverse(slot.ordinal()));
                }
                is_same
            });
            slots
        })
    }

    pub(super) fn block(&self, number: u64) -> &[u8] {
        self.full_blocks.get(number as usize).map_or(&self.last_block, |block| block)
    }

    fn bytes(&self) -> usize {
        self.full_bytes + self.last_block.len()
    }

    /// A file that ends here leaves the blocks of the next one whole when the two are joined.
    #[cfg(feature = "export")]
    pub fn is_between_blocks(&self) -> bool {
        (self.slots.len() as u64).is_multiple_of(BLOCK_EVENTS)
    }

    /// With what a checkpoint needs to sort the keys, and the table.
    pub fn memory_bytes(&self) -> usize {
        self.bytes() + self.slots.len() * (2 * size_of::<(Digest, Slot)>() + 8)
    }

    /// About what a file of these events takes.
    pub fn stored_bytes(&self) -> u64 {
        (self.bytes() + self.slots.len() * size_of::<(Digest, Slot)>()) as u64
    }
}
