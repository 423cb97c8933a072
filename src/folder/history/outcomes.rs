//! The events of a journal's frame. One that follows from a new row needs no record of its own.

use super::block::{BLOCK_EVENTS, Coder};
use super::event::Event;
use crate::folder::format::{Frame, Record};
use crate::model::Reader;
use crate::model::key::Digest;

/// Writes or reads the outcomes of one frame. Each builds on those before it, as in a block, since
/// the caller waits for every byte to be synced.
#[derive(Clone, Default)]
pub struct Outcomes {
    coder: Option<Box<Coder>>,
    count: u64,
}

impl Outcomes {
    pub fn begin_frame(&mut self) {
        self.count = 0;
    }

    /// Blocks end, or a few bytes could repeat a large payload for ever.
    fn next_coder(&mut self) -> &mut Coder {
        let coder = self.coder.get_or_insert_default();
        if self.count.is_multiple_of(BLOCK_EVENTS) {
            coder.begin_block();
        }
        self.count += 1;
        coder
    }

    pub fn write(&mut self, event: &Event, frame: &mut Frame, buffer: &mut Vec<u8>) {
        buffer.clear();
        self.next_coder().encode(event, buffer);
        if event.entry.is_keyed_by_url {
            buffer.extend(event.entry.digest.to_bytes());
        }
        frame.push(Record::Outcome(buffer));
    }

    /// Shows the event to `take`. Returns false if the record is none.
    pub fn read(&mut self, record: &[u8], take: impl FnOnce(&Event)) -> bool {
        let (coder, mut bytes) = (self.next_coder(), Reader::new(record));
        let Some(state) = coder.decode(&mut bytes) else { return false };
        let mut event = coder.last(state);
        if event.entry.is_keyed_by_url {
            let Some(digest) = bytes.array() else { return false };
            event.entry.digest = Digest::from_bytes(digest);
        }
        take(&event);
        true
    }
}
