//! The parts of a history, of which the newer hide the older.

use std::ops::Range;
use std::sync::Arc;

use super::block::{BLOCK_EVENTS, Coder};
use super::event::{Event, Slot};
use super::file::HistoryFile;
use super::recent::Recent;
use crate::error::{Error, Result};
use crate::folder::format::Record;
use crate::folder::format::v3::Bounds;
use crate::model::key::Digest;
use crate::model::{Reader, UrlState};

/// A clone is the history as it stood. While that lives, the next change copies the recent events.
#[derive(Clone, Default)]
pub struct History {
    /// Oldest first.
    files: Vec<Arc<HistoryFile>>,
    /// What a checkpoint is writing out.
    pub frozen: Option<Arc<Recent>>,
    pub recent: Arc<Recent>,
    /// Of all but the recent events. Each lease asks for them.
    older_bounds: Bounds,
}

impl History {
    pub fn of_files(files: impl IntoIterator<Item = Arc<HistoryFile>>) -> Self {
        let mut history = Self::default();
        history.replace(0..0, files.into_iter().collect());
        history
    }

    pub fn files(&self) -> &[Arc<HistoryFile>] {
        &self.files
    }

    pub fn replace(&mut self, place: Range<usize>, files: Vec<Arc<HistoryFile>>) {
        self.files.splice(place, files);
        let frozen = self.frozen.as_ref().map(|it| it.bounds).unwrap_or_default();
        self.older_bounds = self.files.iter().fold(frozen, |all, it| all.join(it.footer.bounds));
    }

    /// With these events in the place of its recent ones.
    pub fn with(self, recent: impl Into<Arc<Recent>>) -> Self {
        Self { recent: recent.into(), ..self }
    }

    /// Returns false if the record is one that no writer would have written.
    #[inline]
    pub fn apply(&mut self, record: Record) -> bool {
        use Record::{Enqueue, Outcome, Shortened, Time};
        !matches!(record, Time(_) | Enqueue(_) | Outcome(_) | Shortened(_))
            || Arc::make_mut(&mut self.recent).apply(record)
    }

    pub fn freeze(&mut self) {
        self.older_bounds = self.bounds();
        self.frozen = Some(std::mem::take(&mut self.recent));
    }

    /// About what the next checkpoints will write.
    pub fn unwritten_bytes(&self) -> u64 {
        self.frozen.iter().chain([&self.recent]).map(|recent| recent.stored_bytes()).sum()
    }

    /// Oldest first.
    pub(super) fn layers(&self) -> impl DoubleEndedIterator<Item = Layer<'_>> {
        let memory = self.frozen.iter().chain([&self.recent]).map(|it| Layer::Memory(it));
        self.files.iter().map(|file| Layer::File(file)).chain(memory)
    }

    #[inline]
    pub fn bounds(&self) -> Bounds {
        self.older_bounds.join(self.recent.bounds)
    }

    pub fn may_have_refusals(&self) -> bool {
        self.layers().any(|layer| match layer {
            Layer::File(file) => file.may_have_refusals(),
            Layer::Memory(recent) => {
                recent.slots.iter().any(|it| it.1.state() == UrlState::Refused)
            }
        })
    }

    /// The key's newest event. Finding it reads no block.
    pub fn find(&self, key: Digest) -> Result<Option<Found<'_>>> {
        for layer in self.layers().rev() {
            let slot = match layer {
                Layer::File(file) => file.find(key)?,
                Layer::Memory(recent) => recent.find(key),
            };
            if let Some(slot) = slot {
                let found = Found { key, layer, slot };
                return Ok((slot.state() != UrlState::New).then_some(found));
            }
        }
        Ok(None)
    }

    pub fn read<T>(&self, key: Digest, read: impl FnOnce(Event) -> T) -> Result<Option<T>> {
        self.find(key)?.map(|found| found.read(read)).transpose()
    }
}

#[derive(Clone, Copy)]
pub struct Found<'a> {
    key: Digest,
    layer: Layer<'a>,
    pub slot: Slot,
}

impl Found<'_> {
    pub fn read<T>(self, read: impl FnOnce(Event) -> T) -> Result<T> {
        let (ordinal, mut read, mut value) = (self.slot.ordinal(), Some(read), None);
        let (block, wanted) = (ordinal / BLOCK_EVENTS, 1 << (ordinal % BLOCK_EVENTS));
        self.layer.visit(block, wanted, &mut Scratch::default(), |mut event| {
            event.entry.digest = self.key;
            value = read.take().map(|read| read(event));
            Ok(())
        })?;
        Ok(value.expect("one event was wanted"))
    }

    pub fn depth(self) -> Result<u32> {
        self.slot.depth().map_or_else(|| self.read(|event| event.entry.depth), Ok)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Layer<'a> {
    File(&'a HistoryFile),
    Memory(&'a Recent),
}

/// What reading one block leaves for the next to use again.
#[derive(Default)]
pub struct Scratch {
    pub(super) coder: Coder,
    pub(super) buffer: Vec<u8>,
}

impl<'a> Layer<'a> {
    pub fn events(self) -> u64 {
        match self {
            Self::File(file) => file.footer.events,
            Self::Memory(recent) => recent.slots.len() as u64,
        }
    }

    pub fn slots(self) -> Box<dyn Iterator<Item = Result<(Digest, Slot)>> + 'a> {
        match self {
            Self::File(file) => Box::new(file.index().slots()),
            Self::Memory(recent) => Box::new(recent.sorted_slots().iter().copied().map(Ok)),
        }
    }

    pub fn block(self, number: u64, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        match self {
            Self::File(file) => file.block(number, buffer),
            Self::Memory(recent) => Ok(recent.block(number)),
        }
    }

    /// Visits those events of a block whose bits are set in `wanted`.
    pub fn visit(
        self,
        block: u64,
        wanted: u64,
        Scratch { coder, buffer }: &'a mut Scratch,
        mut visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        if wanted == 0 {
            return Ok(());
        }
        let mut bytes = Reader::new(self.block(block, buffer)?);
        coder.begin_block();
        for place in 0..u64::BITS - wanted.leading_zeros() {
            let state = coder.decode(&mut bytes).ok_or_else(|| self.malformed())?;
            if wanted >> place & 1 == 1 {
                visit(coder.last(state))?;
            }
        }
        Ok(())
    }

    pub fn malformed(self) -> Error {
        match self {
            Self::File(file) => file.malformed(),
            Self::Memory(_) => unreachable!("an event in memory is as it was encoded"),
        }
    }
}
