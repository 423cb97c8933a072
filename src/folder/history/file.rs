//! A sealed file of events, with at most one for each key.

use std::ops::Range;

use super::event::{BLOCK_EVENTS, Coder, Event, Slot};
use crate::disk::{Draft, Kind};
use crate::error::{Error, Result};
use crate::folder::format::v3::HistoryFooter;
use crate::folder::format::{FileRef, Files, Part, SealedFile, SealedWriter};
use crate::model::key::Digest;

/// A key, and five bytes of its slot.
const ENTRY_BYTES: usize = 21;
const OFFSET_BYTES: usize = 8;
/// How much of the index a scan reads at a time.
const STRETCH_ENTRIES: u64 = 3000;
/// A search guesses by the key's value this often. After that it halves, lest odd keys mislead it.
const GUESSES: u32 = 6;

pub struct HistoryFile {
    file: SealedFile,
    pub footer: HistoryFooter,
}

impl HistoryFile {
    pub fn open(part: &Part) -> Result<Self> {
        let (file, footer): (_, HistoryFooter) = SealedFile::open(part)?;
        let is_possible = footer.events.max(footer.block_bytes as u64) <= file.body_bytes as u64;
        let this = Self { file, footer };
        if !is_possible || this.entry_offset(footer.events) != this.file.body_bytes {
            return Err(this.malformed(0));
        }
        Ok(this)
    }

    pub fn name(&self) -> FileRef {
        self.file.name()
    }

    pub(super) fn malformed(&self, offset: usize) -> Error {
        self.file.damaged(offset, "the history is malformed")
    }

    fn entry_offset(&self, entry: u64) -> usize {
        let offsets = self.footer.events.div_ceil(BLOCK_EVENTS) as usize + 1;
        self.footer.block_bytes + offsets * OFFSET_BYTES + entry as usize * ENTRY_BYTES
    }

    fn parse_entry(&self, bytes: &[u8]) -> Result<(Digest, Slot)> {
        let (key, stored) = bytes.split_first_chunk().expect("an entry holds a key");
        let slot = Slot(stored.iter().rev().fold(0, |slot, &byte| slot << 8 | u64::from(byte)));
        let is_within = slot.ordinal() < self.footer.events;
        let entry = is_within.then_some((Digest::from_bytes(*key), slot));
        entry.ok_or_else(|| self.malformed(self.entry_offset(0)))
    }

    pub(super) fn find(&self, key: Digest) -> Result<Option<Slot>> {
        let value = |key: Digest| (u128::from_be_bytes(key.to_bytes()) >> 64) as f64;
        let (mut entries, mut values) = (0..self.footer.events, 0.0..u64::MAX as f64);
        for step in 0.. {
            let Some(last) = (entries.end - entries.start).checked_sub(1) else { break };
            let share = (value(key) - values.start) / (values.end - values.start);
            let share = if step < GUESSES { share } else { 0.5 };
            let probe = entries.start + ((share * last as f64) as u64).min(last);
            let start = self.entry_offset(probe);
            let (found, slot) = self.parse_entry(self.file.bytes(start..start + ENTRY_BYTES)?)?;
            match found.cmp(&key) {
                std::cmp::Ordering::Equal => return Ok(Some(slot)),
                std::cmp::Ordering::Less => {
                    (entries.start, values.start) = (probe + 1, value(found))
                }
                std::cmp::Ordering::Greater => (entries.end, values.end) = (probe, value(found)),
            }
        }
        Ok(None)
    }

    /// The whole index, in the order of the keys.
    pub(super) fn slots(&self) -> impl Iterator<Item = Result<(Digest, Slot)>> {
        let (mut buffer, events) = (Vec::new(), self.footer.events);
        let mut read = move |entries: Range<u64>| {
            let bytes = self.entry_offset(entries.start)..self.entry_offset(entries.end);
            let place = self.file.read(bytes, &mut buffer)?;
            Ok(buffer[place].chunks(ENTRY_BYTES).map(|entry| self.parse_entry(entry)).collect())
        };
        (0..events).step_by(STRETCH_ENTRIES as usize).flat_map(move |start| {
            read(start..events.min(start + STRETCH_ENTRIES))
                .unwrap_or_else(|error| vec![Err(error)])
        })
    }

    pub(super) fn block<'a>(&self, number: u64, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let start = self.footer.block_bytes + number as usize * OFFSET_BYTES;
        let offsets = self.file.bytes(start..start + 2 * OFFSET_BYTES)?.as_chunks().0;
        let [start, end] = [0, 1].map(|side| u64::from_le_bytes(offsets[side]) as usize);
        let place = self.file.read(start..end, buffer)?;
        Ok(&buffer[place])
    }

    /// Reads it all, and holds the index against the events.
    pub fn check(&self) -> Result<()> {
        self.file.check()?;
        // Summed, since a set of the slots would take memory in proportion to the file.
        let mix = |slot: Slot| u128::from(xxhash_rust::xxh3::xxh3_64(&slot.0.to_le_bytes()));
        let (mut of_events, mut of_index, mut last, mut buffer) = (0, 0, None, Vec::new());
        for first in (0..self.footer.events).step_by(BLOCK_EVENTS as usize) {
            let mut block = self.block(first / BLOCK_EVENTS, &mut buffer)?;
            let mut coder = Coder::default();
            for ordinal in first..self.footer.events.min(first + BLOCK_EVENTS) {
                let event = coder.decode(&mut block).ok_or_else(|| self.malformed(0))?;
                of_events += mix(Slot::new(ordinal, event.state));
            }
        }
        let mut is_sorted = true;
        for entry in self.slots() {
            let (key, slot) = entry?;
            is_sorted &= last.replace(key) < Some(key);
            of_index += mix(slot);
        }
        let is_sound = is_sorted && of_events == of_index;
        is_sound.then_some(()).ok_or_else(|| self.malformed(self.entry_offset(0)))
    }
}

/// Takes all the events, and then all their slots.
pub(super) struct HistoryWriter<'a> {
    writer: SealedWriter<'a>,
    coder: Coder,
    events: u64,
    offsets: Vec<u8>,
    buffer: Vec<u8>,
}

impl<'a> HistoryWriter<'a> {
    pub fn create(files: &'a Files) -> Result<Self> {
        let (writer, (coder, events, offsets, buffer)) =
            (SealedWriter::create(files, Kind::History)?, Default::default());
        Ok(Self { writer, coder, events, offsets, buffer })
    }

    pub fn is_between_blocks(&self) -> bool {
        self.events.is_multiple_of(BLOCK_EVENTS)
    }

    pub fn add_block(&mut self, block: &[u8]) -> Result<()> {
        self.offsets.extend(self.writer.position().to_le_bytes());
        self.events += BLOCK_EVENTS;
        self.writer.write(block)
    }

    pub fn add(&mut self, event: &Event) -> Result<()> {
        if self.is_between_blocks() {
            self.offsets.extend(self.writer.position().to_le_bytes());
            self.coder = Coder::default();
        }
        self.events += 1;
        self.buffer.clear();
        self.coder.encode(event, &mut self.buffer);
        self.writer.write(&self.buffer)
    }

    pub fn finish(
        self,
        slots: impl Iterator<Item = Result<(Digest, Slot)>>,
        age: u64,
    ) -> Result<(HistoryFile, Draft)> {
        let Self { mut writer, events, mut offsets, .. } = self;
        let footer = HistoryFooter { events, block_bytes: writer.position() as usize, age };
        offsets.extend(writer.position().to_le_bytes());
        writer.write(&offsets)?;
        for entry in slots {
            let (key, slot) = entry?;
            writer.write(&key.to_bytes())?;
            writer.write(&slot.0.to_le_bytes()[..ENTRY_BYTES - size_of::<Digest>()])?;
        }
        let (file, draft) = writer.finish(&footer)?;
        let written = HistoryFile { file, footer };
        // Only a forged input names one event twice.
        let is_whole = written.entry_offset(events) == written.file.body_bytes;
        is_whole.then_some(()).ok_or_else(|| written.malformed(0)).map(|()| (written, draft))
    }
}
