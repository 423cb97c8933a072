//! A sealed file of events, with at most one for each key.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::block::{BLOCK_EVENTS, Coder};
use super::event::{Event, Slot};
use super::index::{Index, LINE_BYTES, buckets_for, for_each_line, write_entry};
use crate::disk::{Draft, Kind};
use crate::error::{Error, Result};
use crate::folder::format::v3::{Bounds, HistoryFooter};
use crate::folder::format::{FileRef, Files, Part, SealedFile, SealedWriter};
use crate::model::key::Digest;
use crate::model::{Reader, UrlState};

const OFFSET_BYTES: usize = 8;
const REMEMBERED_ANSWERS: u64 = 4096;

pub struct HistoryFile {
    file: SealedFile,
    pub footer: HistoryFooter,
    /// What the index said of some keys, each in the place that its last bits name. A site's pages
    /// share most of their links.
    answers: Mutex<Vec<Option<Answer>>>,
    has_refusals: OnceLock<bool>,
}

type Answer = (Digest, Option<Slot>);

impl HistoryFile {
    pub fn open(part: &Part) -> Result<Self> {
        let (file, footer) = SealedFile::open(part)?;
        Self::new(file, footer)
    }

    fn new(file: SealedFile, footer: HistoryFooter) -> Result<Self> {
        file.expect_random_access();
        let counts = [footer.events, footer.buckets, footer.block_bytes as u64];
        let is_possible = counts.iter().all(|count| (1..=file.body_bytes as u64).contains(count));
        let this = Self { file, footer, answers: Mutex::default(), has_refusals: OnceLock::new() };
        if !is_possible || this.index().entry_offset(footer.events) != this.file.body_bytes {
            return Err(this.malformed());
        }
        Ok(this)
    }

    pub fn name(&self) -> FileRef {
        self.file.name()
    }

    pub(super) fn malformed(&self) -> Error {
        self.file.damaged(0, "the history is malformed")
    }

    pub(super) fn index(&self) -> Index<'_> {
        let HistoryFooter { events, buckets, block_bytes, .. } = self.footer;
        let offsets = events.div_ceil(BLOCK_EVENTS) as usize + 1;
        let start = (block_bytes + offsets * OFFSET_BYTES).next_multiple_of(LINE_BYTES);
        Index { file: &self.file, start, buckets, entries: events }
    }

    pub(super) fn find(&self, key: Digest) -> Result<Option<Slot>> {
        if !self.index().may_hold(key)? {
            return Ok(None);
        }
        let (mut answers, count) =
            (self.answers.lock(), self.footer.events.min(REMEMBERED_ANSWERS));
        answers.resize(count as usize, None);
        match &mut answers[key.lanes()[3] as usize % count as usize] {
            Some((asked, slot)) if *asked == key => Ok(*slot),
            other => Ok(other.insert((key, self.index().find(key)?)).1),
        }
    }

    /// The first call reads the index. If that fails, the pass that follows will say why.
    pub(super) fn may_have_refusals(&self) -> bool {
        let is_other =
            |entry: Result<(_, Slot)>| entry.is_ok_and(|it| it.1.state() != UrlState::Refused);
        *self.has_refusals.get_or_init(|| !self.index().slots().all(is_other))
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
        let (mut of_events, mut of_index, mut last, mut is_sorted) = (0, 0, None, true);
        let (index, mut coder, mut buffer) = (self.index(), Coder::default(), Vec::new());
        for first in (0..self.footer.events).step_by(BLOCK_EVENTS as usize) {
            let mut block = Reader::new(self.block(first / BLOCK_EVENTS, &mut buffer)?);
            coder.begin_block();
            for ordinal in first..self.footer.events.min(first + BLOCK_EVENTS) {
                let state = coder.decode(&mut block).ok_or_else(|| self.malformed())?;
                of_events += mix(Slot::new(ordinal, &coder.last(state)));
            }
        }
        let slots = index.slots().inspect(|entry| {
            if let Ok((key, slot)) = *entry {
                is_sorted &= last.replace(key) < Some(key);
                of_index += mix(slot);
            }
        });
        let mut offset = index.start;
        for_each_line(slots, index.buckets, |line| {
            offset += LINE_BYTES;
            let is_same = self.file.bytes(offset - LINE_BYTES..offset)? == line;
            if is_same { Ok(()) } else { index.malformed() }
        })?;
        if is_sorted && of_events == of_index { Ok(()) } else { index.malformed() }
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
            self.coder.begin_block();
        }
        self.events += 1;
        self.buffer.clear();
        self.coder.encode(event, &mut self.buffer);
        self.writer.write(&self.buffer)
    }

    /// It goes through the slots twice, so as to hold no directory in memory.
    pub fn finish<Slots: Iterator<Item = Result<(Digest, Slot)>>>(
        self,
        slots: impl Fn() -> Slots,
        (age, bounds): (u64, Bounds),
    ) -> Result<(HistoryFile, Draft)> {
        let Self { mut writer, events, mut offsets, .. } = self;
        let (block_bytes, buckets) = (writer.position() as usize, buckets_for(events));
        offsets.extend(writer.position().to_le_bytes());
        writer.write(&offsets)?;
        writer.align(LINE_BYTES)?;
        for_each_line(slots(), buckets, |line| writer.write(line))?;
        slots().try_for_each(|entry| write_entry(&mut writer, entry?))?;
        let footer = HistoryFooter { events, block_bytes, buckets, bounds, age };
        let (file, draft) = writer.finish(&footer)?;
        // Only a forged input, which names one event twice, makes this fail.
        HistoryFile::new(file, footer).map(|file| (file, draft))
    }
}
