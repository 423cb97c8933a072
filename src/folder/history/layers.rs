//! The parts of a history, of which the newer hide the older.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::event::{BLOCK_EVENTS, Coder, Event, Slot, has_row};
use super::file::{HistoryFile, HistoryWriter};
use super::recent::Recent;
use crate::disk::Draft;
use crate::error::Result;
use crate::folder::format::{Files, Record};
use crate::model::UrlState;
use crate::model::key::Digest;

/// How many keys are judged at a time.
const BATCH_KEYS: usize = 4096;

/// The history of an open store.
#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub files: Vec<Arc<HistoryFile>>,
    /// What a checkpoint is writing out.
    pub frozen: Option<Arc<Recent>>,
    /// It is copied if it changes while a listing has it.
    pub recent: Arc<Recent>,
}

impl History {
    /// Returns false if the record is one that no writer would have written.
    pub fn apply(&mut self, record: Record) -> bool {
        !matches!(record, Record::Time(_) | Record::Enqueue(_) | Record::Outcome(_))
            || Arc::make_mut(&mut self.recent).apply(record)
    }

    pub fn freeze(&mut self) {
        self.frozen = Some(std::mem::take(&mut self.recent));
    }

    /// The most that the next checkpoints will write.
    pub fn unwritten_bytes(&self) -> u64 {
        self.frozen.iter().chain([&self.recent]).map(|recent| recent.stored_bytes()).sum()
    }

    pub fn layers(&self) -> Layers {
        Layers::new(self.files.clone(), self.frozen.iter().chain([&self.recent]).cloned())
    }
}

#[derive(Clone)]
enum Layer {
    File(Arc<HistoryFile>),
    Memory(Arc<Recent>),
}

type Slots<'a> = Box<dyn Iterator<Item = Result<(Digest, Slot)>> + 'a>;

impl Layer {
    fn events(&self) -> u64 {
        match self {
            Self::File(file) => file.footer.events,
            Self::Memory(recent) => recent.events,
        }
    }

    fn find(&self, key: Digest) -> Result<Option<Slot>> {
        match self {
            Self::File(file) => file.find(key),
            Self::Memory(recent) => Ok(recent.slots.get(&key).copied()),
        }
    }

    fn slots(&self) -> Slots<'_> {
        match self {
            Self::File(file) => Box::new(file.slots()),
            Self::Memory(recent) => Box::new(recent.sorted_slots().iter().copied().map(Ok)),
        }
    }

    fn block<'a>(&'a self, number: u64, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        match self {
            Self::File(file) => file.block(number, buffer),
            Self::Memory(recent) => Ok(recent.block(number)),
        }
    }

    /// Visits those events of a block whose bits are set in `wanted`.
    fn visit(
        &self,
        block: u64,
        wanted: u64,
        mut visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let (mut coder, mut buffer) = (Coder::default(), Vec::new());
        let mut bytes = if wanted == 0 { &[] } else { self.block(block, &mut buffer)? };
        for place in 0..u64::BITS - wanted.leading_zeros() {
            match (coder.decode(&mut bytes), self) {
                (Some(event), _) if wanted >> place & 1 == 1 => visit(event)?,
                (Some(_), _) => {}
                (None, Self::File(file)) => return Err(file.malformed(0)),
                (None, Self::Memory(_)) => unreachable!("an event in memory is as it was encoded"),
            }
        }
        Ok(())
    }
}

/// A history as it stood at one moment, oldest part first.
#[derive(Clone)]
pub struct Layers(Vec<Layer>);

impl Layers {
    pub fn new(
        files: impl IntoIterator<Item = Arc<HistoryFile>>,
        recent: impl IntoIterator<Item = Arc<Recent>>,
    ) -> Self {
        Self(
            files
                .into_iter()
                .map(Layer::File)
                .chain(recent.into_iter().map(Layer::Memory))
                .collect(),
        )
    }

    fn find(&self, key: Digest) -> Result<Option<(&Layer, Slot)>> {
        let find = |layer| Layer::find(layer, key).map(|slot| slot.map(|slot| (layer, slot)));
        self.0.iter().rev().find_map(|layer| find(layer).transpose()).transpose()
    }

    /// That of the key's newest event. It reads no block.
    pub fn state_of(&self, key: Digest) -> Result<Option<UrlState>> {
        Ok(self.find(key)?.map(|(_, slot)| slot.state()))
    }

    /// Reads the key's newest event.
    pub fn read<T>(&self, key: Digest, mut read: impl FnMut(Event) -> T) -> Result<Option<T>> {
        let Some((layer, slot)) = self.find(key)? else { return Ok(None) };
        let (ordinal, mut value) = (slot.ordinal(), None);
        layer.visit(ordinal / BLOCK_EVENTS, 1 << (ordinal % BLOCK_EVENTS), |event| {
            value = Some(read(event));
            Ok(())
        })?;
        Ok(value)
    }

    /// Each key in order, with the layer and the slot of its newest event.
    fn merged(&self) -> impl Iterator<Item = Result<(Digest, usize, Slot)>> {
        let mut sources: Vec<_> = self.0.iter().map(Layer::slots).collect();
        let (mut heads, mut last) = (BinaryHeap::new(), None);
        let mut spent: Vec<_> = (0..sources.len()).collect();
        std::iter::from_fn(move || {
            loop {
                for layer in spent.drain(..) {
                    match sources[layer].next() {
                        Some(Ok((key, slot))) => {
                            heads.push((
                                Reverse(u128::from_be_bytes(key.to_bytes())),
                                layer,
                                slot.0,
                            ));
                        }
                        Some(Err(error)) => return Some(Err(error)),
                        None => {}
                    }
                }
                let (Reverse(key), layer, slot) = heads.pop()?;
                spent.push(layer);
                if last.replace(key) != Some(key) {
                    return Some(Ok((Digest::from_bytes(key.to_be_bytes()), layer, Slot(slot))));
                }
            }
        })
    }

    /// Finds each key's newest event, by one pass over the indexes. `choose` is shown some keys
    /// with their states, and says which of them to keep.
    pub fn newest(
        self,
        mut choose: impl FnMut(&[Digest], &[UrlState]) -> Result<Vec<bool>>,
    ) -> Result<Newest> {
        let words = |layer: &Layer| vec![0u64; layer.events().div_ceil(BLOCK_EVENTS) as usize];
        let (mut chosen, mut merged): (Vec<_>, _) =
            (self.0.iter().map(words).collect(), self.merged());
        loop {
            let batch: Vec<_> = merged.by_ref().take(BATCH_KEYS).collect::<Result<_>>()?;
            if batch.is_empty() {
                drop(merged);
                return Ok(Newest { layers: self, chosen });
            }
            let (keys, states): (Vec<_>, Vec<_>) =
                batch.iter().map(|&(key, _, slot)| (key, slot.state())).unzip();
            for ((_, layer, slot), is_kept) in batch.into_iter().zip(choose(&keys, &states)?) {
                let (block, place) = (slot.ordinal() / BLOCK_EVENTS, slot.ordinal() % BLOCK_EVENTS);
                chosen[layer][block as usize] |= u64::from(is_kept) << place;
            }
        }
    }

    /// Writes each key's newest event to one file.
    pub fn write(self, files: &Files, age: u64) -> Result<Option<(HistoryFile, Draft)>> {
        self.newest(|keys, _| Ok(vec![true; keys.len()]))?.write(files, age, || Ok(()))
    }
}

/// Some of the events of a history, with at most one for each key.
pub struct Newest {
    pub layers: Layers,
    /// For each block of each layer, a bit for each event.
    chosen: Vec<Vec<u64>>,
}

impl Newest {
    /// Each block as its layer and its number, oldest first.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let counts: Vec<_> = self.chosen.iter().map(Vec::len).enumerate().collect();
        counts.into_iter().flat_map(|(layer, blocks)| (0..blocks).map(move |block| (layer, block)))
    }

    pub fn visit(
        &self,
        (layer, block): (usize, usize),
        visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        self.layers.0[layer].visit(block as u64, self.chosen[layer][block], visit)
    }

    /// Leaves out the events of entries whose rows are gone.
    pub fn leave_out_dead(
        &mut self,
        is_live: impl Fn(u64) -> bool,
        mut proceed: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        for (layer, block) in self.blocks() {
            let (mut unread, mut dead) = (self.chosen[layer][block], 0);
            self.visit((layer, block), |event| {
                let bit = unread & unread.wrapping_neg();
                unread ^= bit;
                dead |= if has_row(event.state) && !is_live(event.serial) { bit } else { 0 };
                Ok(())
            })?;
            self.chosen[layer][block] ^= dead;
            proceed()?;
        }
        Ok(())
    }

    /// `None` if there are no events. An error of `proceed` calls it off.
    pub fn write(
        &self,
        files: &Files,
        age: u64,
        mut proceed: impl FnMut() -> Result<()>,
    ) -> Result<Option<(HistoryFile, Draft)>> {
        if self.chosen.iter().flatten().all(|&word| word == 0) {
            return Ok(None);
        }
        let (mut writer, mut events) = (HistoryWriter::create(files)?, 0);
        // For each block, how many events are written before its own.
        let mut ranks = vec![Vec::new(); self.chosen.len()];
        for (layer, block) in self.blocks() {
            ranks[layer].push(events);
            events += u64::from(self.chosen[layer][block].count_ones());
            // Decoding costs far more than copying, and most of a checkpoint's blocks are whole.
            if self.chosen[layer][block] == u64::MAX && writer.is_between_blocks() {
                writer.add_block(self.layers.0[layer].block(block as u64, &mut Vec::new())?)?;
            } else {
                self.visit((layer, block), |event| writer.add(&event))?;
            }
            proceed()?;
        }
        let moved = |(key, layer, slot): (Digest, usize, Slot)| {
            let (block, place) = (slot.ordinal() / BLOCK_EVENTS, slot.ordinal() % BLOCK_EVENTS);
            let (word, rank) = (self.chosen[layer][block as usize], ranks[layer][block as usize]);
            let before = u64::from((word & ((1 << place) - 1)).count_ones());
            (word >> place & 1 == 1).then(|| (key, Slot::new(rank + before, slot.state())))
        };
        let slots = self.layers.merged().enumerate().filter_map(|(count, entry)| {
            let proceeded = if count % BATCH_KEYS == 0 { proceed() } else { Ok(()) };
            proceeded.and(entry).map(moved).transpose()
        });
        writer.finish(slots, age).map(Some)
    }
}
