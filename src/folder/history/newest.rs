//! Each key's newest event, found by one pass over the indexes, and then read in the order of time.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::block::BLOCK_EVENTS;
use super::event::{Event, Slot};
use super::file::{HistoryFile, HistoryWriter};
use super::layers::{History, Layer, Scratch};
use crate::disk::Draft;
use crate::error::Result;
use crate::folder::format::Files;
use crate::model::UrlState;
use crate::model::key::Digest;

/// How many keys are judged at a time.
const BATCH_KEYS: usize = 4096;

impl History {
    /// Each key in order, with the layer and the slot of its newest event.
    fn merged(&self) -> impl Iterator<Item = Result<(Digest, usize, Slot)>> {
        let mut sources: Vec<_> = self.layers().map(Layer::slots).collect();
        let (mut unstarted, mut heads, mut last) = (0..sources.len(), BinaryHeap::new(), None);
        let mut head_of = move |layer: usize| {
            let head = |(key, slot): (Digest, Slot)| {
                (Reverse(u128::from_be_bytes(key.to_bytes())), layer, slot.0)
            };
            sources[layer].next().transpose().map(|entry| entry.map(head))
        };
        let mut next = move || {
            for layer in &mut unstarted {
                heads.extend(head_of(layer)?);
            }
            while let Some(mut least) = heads.peek_mut() {
                let (Reverse(key), layer, slot) = *least;
                match head_of(layer)? {
                    Some(next) => *least = next,
                    None => drop(PeekMut::pop(least)),
                }
                if last.replace(key) != Some(key) {
                    return Ok(Some((Digest::from_bytes(key.to_be_bytes()), layer, Slot(slot))));
                }
            }
            Ok(None)
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// `choose` is shown some keys with their states, and says which of them to keep.
    pub fn newest(
        self,
        mut choose: impl FnMut(&[Digest], &[UrlState]) -> Result<Vec<bool>>,
    ) -> Result<Newest> {
        let words = |layer: Layer| vec![0u64; layer.events().div_ceil(BLOCK_EVENTS) as usize];
        let (mut chosen, mut merged): (Vec<_>, _) =
            (self.layers().map(words).collect(), self.merged());
        loop {
            let batch: Vec<_> = merged.by_ref().take(BATCH_KEYS).collect::<Result<_>>()?;
            if batch.is_empty() {
                drop(merged);
                return Ok(Newest { history: self, chosen });
            }
            let (keys, states): (Vec<_>, Vec<_>) =
                batch.iter().map(|&(key, _, slot)| (key, slot.state())).unzip();
            for ((_, layer, slot), is_kept) in batch.into_iter().zip(choose(&keys, &states)?) {
                let (block, place) = (slot.ordinal() / BLOCK_EVENTS, slot.ordinal() % BLOCK_EVENTS);
                chosen[layer][block as usize] |= u64::from(is_kept) << place;
            }
        }
    }

    /// Writes each key's newest event to one file, which is the newest of all.
    pub fn write(self, files: &Files) -> Result<Option<(HistoryFile, Draft)>> {
        let newest = self.newest(|keys, _| Ok(vec![true; keys.len()]))?;
        newest.write(files, files.next_number(), || Ok(()))
    }
}

/// Some of the events of a history, with at most one for each key.
pub struct Newest {
    history: History,
    /// For each block of each layer, a bit for each event.
    chosen: Vec<Vec<u64>>,
}

impl Newest {
    /// Each block as its layer and its number, oldest first.
    fn blocks(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let counts: Vec<_> = self.chosen.iter().map(Vec::len).enumerate().collect();
        counts.into_iter().flat_map(|(layer, blocks)| (0..blocks).map(move |block| (layer, block)))
    }

    fn layer(&self, layer: usize) -> Layer<'_> {
        self.history.layers().nth(layer).expect("each layer has its bits")
    }

    fn visit(
        &self,
        (layer, block): (usize, usize),
        scratch: &mut Scratch,
        visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        self.layer(layer).visit(block as u64, self.chosen[layer][block], scratch, visit)
    }

    /// Oldest first.
    pub fn filter_map<T>(
        self,
        mut convert: impl FnMut(Event) -> Option<T>,
    ) -> impl Iterator<Item = Result<T>> {
        let mut scratch = Scratch::default();
        self.blocks().flat_map(move |block| {
            let mut items = Vec::with_capacity(self.chosen[block.0][block.1].count_ones() as usize);
            let outcome = self.visit(block, &mut scratch, |event| {
                items.extend(convert(event).map(Ok));
                Ok(())
            });
            items.into_iter().chain(outcome.err().map(Err))
        })
    }

    /// An error of `proceed` calls it off.
    pub fn leave_out(
        &mut self,
        is_over: impl Fn(&Event) -> bool,
        mut proceed: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let mut scratch = Scratch::default();
        for (layer, block) in self.blocks() {
            let (mut unread, mut over) = (self.chosen[layer][block], 0);
            self.visit((layer, block), &mut scratch, |event| {
                let bit = unread & unread.wrapping_neg();
                unread ^= bit;
                over |= if is_over(&event) { bit } else { 0 };
                Ok(())
            })?;
            self.chosen[layer][block] ^= over;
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
        let (mut ranks, mut scratch) = (vec![Vec::new(); self.chosen.len()], Scratch::default());
        for (layer, block) in self.blocks() {
            ranks[layer].push(events);
            events += u64::from(self.chosen[layer][block].count_ones());
            // Decoding costs far more than copying, and most of a checkpoint's blocks are whole.
            if self.chosen[layer][block] == u64::MAX && writer.is_between_blocks() {
                writer.add_block(self.layer(layer).block(block as u64, &mut scratch.buffer)?)?;
            } else {
                self.visit((layer, block), &mut scratch, |event| writer.add(&event))?;
            }
            proceed()?;
        }
        let moved = |(key, layer, slot): (Digest, usize, Slot)| {
            let (block, place) = (slot.ordinal() / BLOCK_EVENTS, slot.ordinal() % BLOCK_EVENTS);
            let (word, rank) = (self.chosen[layer][block as usize], ranks[layer][block as usize]);
            let before = u64::from((word & ((1 << place) - 1)).count_ones());
            (word >> place & 1 == 1).then(|| (key, slot.at(rank + before)))
        };
        let proceed = &RefCell::new(proceed);
        let slots = || {
            self.history.merged().enumerate().filter_map(move |(count, entry)| {
                let proceeded =
                    if count % BATCH_KEYS == 0 { proceed.borrow_mut()() } else { Ok(()) };
                proceeded.and(entry).map(moved).transpose()
            })
        };
        writer.finish(slots, (age, self.history.bounds())).map(Some)
    }
}
