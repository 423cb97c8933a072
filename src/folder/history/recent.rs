//! The events since the last checkpoint.

use std::sync::OnceLock;

use foldhash::HashMap;

use super::event::{BLOCK_EVENTS, Coder, Event, Outcome, Slot};
use crate::folder::format::Record;
use crate::model::key::Digest;
use crate::model::{FAILED, REVISITS, Row, UrlState};

/// Events in blocks, as a file has them. One that a later event has replaced stays where it is.
#[derive(Clone, Default)]
pub struct Recent {
    blocks: Vec<Vec<u8>>,
    block_bytes: usize,
    coder: Coder,
    pub(super) events: u64,
    pub(super) slots: HashMap<Digest, Slot>,
    /// Made when first needed.
    sorted_slots: OnceLock<Vec<(Digest, Slot)>>,
    /// Of the frame that is being applied. A journal that tells none keeps no history.
    time_ms: Option<u64>,
}

impl Recent {
    /// Returns false if the record is one that no writer would have written.
    pub fn apply(&mut self, record: Record) -> bool {
        match (record, self.time_ms) {
            (Record::Time(time_ms), _) => self.time_ms = Some(time_ms),
            (Record::Enqueue(bytes), Some(time_ms)) => {
                return Row::parse(bytes).map(|row| self.add_row(row, time_ms)).is_some();
            }
            (Record::Outcome(bytes), _) => {
                let add = |Outcome(key, event)| self.add(Digest::from_bytes(key), &event);
                return Outcome::parse(bytes).map(add).is_some();
            }
            _ => {}
        }
        true
    }

    pub fn add_row(&mut self, row: Row, time_ms: u64) {
        let fields = row.fields();
        let state = match row.header.queue {
            // Until its revisit is due, a page is done.
            REVISITS if fields.interval_ms > 0 => return,
            FAILED => UrlState::Failed,
            _ => UrlState::Pending,
        };
        let event = Event { serial: row.header.serial, ..Event::of(&fields, state, time_ms) };
        self.add(fields.digest, &event);
    }

    pub fn add(&mut self, key: Digest, event: &Event) {
        if self.events.is_multiple_of(BLOCK_EVENTS) {
            let last_bytes = self.blocks.last_mut().map_or(0, |last| {
                last.shrink_to_fit();
                last.len()
            });
            self.blocks.push(Vec::with_capacity(last_bytes.min(1 << 16)));
            self.coder = Coder::default();
        }
        let block = self.blocks.last_mut().expect("a block was begun");
        let before = block.len();
        self.coder.encode(event, block);
        self.block_bytes += block.len() - before;
        self.slots.insert(key, Slot::new(self.events, event.state));
        self.sorted_slots.take();
        self.events += 1;
    }

    pub(super) fn sorted_slots(&self) -> &[(Digest, Slot)] {
        self.sorted_slots.get_or_init(|| {
            let mut slots: Vec<_> = self.slots.iter().map(|(&key, &slot)| (key, slot)).collect();
            slots.sort_unstable_by_key(|(key, _)| u128::from_be_bytes(key.to_bytes()));
            slots
        })
    }

    pub(super) fn block(&self, number: u64) -> &[u8] {
        &self.blocks[number as usize]
    }

    /// With what a checkpoint needs to sort the keys.
    pub fn memory_bytes(&self) -> usize {
        self.block_bytes + (self.slots.capacity() + self.slots.len()) * size_of::<(Digest, Slot)>()
    }

    /// The most that a file of these events takes.
    pub fn stored_bytes(&self) -> u64 {
        (self.block_bytes + self.slots.len() * size_of::<(Digest, Slot)>()) as u64
    }
}
