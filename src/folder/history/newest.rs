//! Each key's newest event, found by one pass over the indexes, and then read in the order of time.

use std::cell::RefCell;

use super::block::BLOCK_EVENTS;
use super::event::Event;
use super::file::{HistoryFile, HistoryWriter};
use super::layers::{History, Layer, Scratch};
use super::merge::Winner;
use crate::disk::Draft;
use crate::error::Result;
use crate::folder::format::Files;
use crate::model::key::Digest;
use crate::model::{Reader, UrlState};

impl History {
    /// `choose` is shown some keys with their states, and says which of them to keep.
    pub fn newest(
        self,
        mut choose: impl FnMut(&[Digest], &[UrlState]) -> Result<Vec<bool>>,
    ) -> Result<Newest> {
        let words = |layer: Layer| vec![0u64; layer.events().div_ceil(BLOCK_EVENTS) as usize];
        let mut chosen: Vec<_> = self.layers().map(words).collect();
        for batch in self.merged() {
            let batch = batch?;
            let (keys, states): (Vec<_>, Vec<_>) =
                batch.iter().map(|&(key, _, slot)| (key, slot.state())).unzip();
            for ((_, layer, slot), is_kept) in batch.into_iter().zip(choose(&keys, &states)?) {
                let (block, place) = (slot.ordinal() / BLOCK_EVENTS, slot.ordinal() % BLOCK_EVENTS);
                chosen[layer][block as usize] |= u64::from(is_kept) << place;
            }
        }
        Ok(Newest { history: self, chosen })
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

    /// Makes a function that goes on through the events, oldest first, and shows them to its
    /// argument until that returns true. It tells whether that happened.
    pub fn into_search(self) -> impl FnMut(&mut dyn FnMut(&mut Event) -> bool) -> Result<bool> {
        let (mut blocks, mut scratch) = (self.blocks(), Scratch::default());
        let (mut layer, mut wanted, mut block, mut unread) = (0, 0, Vec::new(), 0);
        move |accept| loop {
            while wanted == 0 {
                let Some(next) = blocks.next() else { return Ok(false) };
                (layer, wanted) = (next.0, self.chosen[next.0][next.1]);
                if wanted != 0 {
                    self.layer(layer)
                        .block(next.1 as u64, &mut scratch.buffer)?
                        .clone_into(&mut block);
                    unread = block.len();
                    scratch.coder.begin_block();
                }
            }
            let mut bytes = Reader::new(&block[block.len() - unread..]);
            let state =
                scratch.coder.decode(&mut bytes).ok_or_else(|| self.layer(layer).malformed())?;
            let is_wanted = wanted & 1 == 1;
            (wanted, unread) = (wanted >> 1, bytes.rest().len());
            if is_wanted && accept(&mut scratch.coder.last(state)) {
                return Ok(true);
            }
        }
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
        let moved = |(key, layer, slot): Winner| {
            let (block, place) = (slot.ordinal() / BLOCK_EVENTS, slot.ordinal() % BLOCK_EVENTS);
            let (word, rank) = (self.chosen[layer][block as usize], ranks[layer][block as usize]);
            let before = u64::from((word & ((1 << place) - 1)).count_ones());
            (word >> place & 1 == 1).then(|| (key, slot.at(rank + before)))
        };
        let proceed = &RefCell::new(proceed);
        let slots = || {
            self.history.merged().flat_map(move |batch| {
                let batch = proceed.borrow_mut()().and(batch);
                let (batch, error) =
                    batch.map_or_else(|it| (Vec::new(), Some(it)), |it| (it, None));
                batch.into_iter().filter_map(moved).map(Ok).chain(error.map(Err))
            })
        };
        writer.finish(slots, (age, self.history.bounds())).map(Some)
    }
}
