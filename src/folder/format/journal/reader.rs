//! Reading a journal back, and telling a torn tail from damage. Nothing here writes.

use std::ops::Range;

use super::frame::{FRAME_HEADER_BYTES, FrameHeader};
use super::header::JournalHeader;
use super::record::Records;
use crate::disk::File;
use crate::error::{Error, Result};
use crate::folder::format::Part;
use crate::folder::format::checksum::Checksum;
use crate::folder::format::envelope::{PREAMBLE_BYTES, Version, claimed_bytes};

const READ_AHEAD_BYTES: usize = 256 << 10;

/// How the last journal ends.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// Up to here, the manifest or a frame vouches that the journal was synced.
    pub synced_to: u64,
    /// Up to here, its frames are whole.
    pub valid: u64,
    /// The bytes after that, trailing zeros aside.
    pub dropped_bytes: u64,
}

/// A journal as it stood when opened, though a writer may be appending to it.
pub struct JournalReader {
    window: Window,
    pub header: JournalHeader,
    checksum: Checksum,
    pub first_frame: u64,
}

impl JournalReader {
    pub fn open(file: File) -> Result<Self> {
        let mut window = Window { size: file.size()?, file, start: 0, bytes: Vec::new() };
        let preamble = window.read(0, PREAMBLE_BYTES)?.first_chunk();
        let first_frame = preamble.map_or(0, claimed_bytes);
        let path = window.file.path().to_owned();
        let bytes = window.read(0, first_frame as usize)?;
        let header = JournalHeader::decode(bytes, &path)?;
        let checksum = Checksum::for_file(header.store_id, header.number);
        Ok(Self { window, header, checksum, first_frame })
    }

    /// Opens a journal that must be this store's, and of this number.
    pub fn open_as(part: &Part) -> Result<Self> {
        let reader = Self::open(part.file()?)?;
        if (reader.header.store_id, reader.header.number) == (part.store_id, part.name.number) {
            return Ok(reader);
        }
        Err(reader.window.file.damaged(0, "it belongs to another store, or was renamed"))
    }

    /// Opens a journal as if it began with `header`, whatever has become of its own.
    pub fn assuming(file: File, header: JournalHeader) -> Result<Self> {
        let starts = Version::ALL
            .map(|version| JournalHeader { version, ..header.clone() }.encode().len() as u64);
        let mut reader = Self {
            window: Window { size: file.size()?, file, start: 0, bytes: Vec::new() },
            checksum: Checksum::for_file(header.store_id, header.number),
            first_frame: header.encode().len() as u64,
            header,
        };
        // An upgraded store may have journals of each version, whose headers differ in length.
        for start in starts {
            if start == reader.size() || reader.header_at(start).is_ok_and(|frame| frame.is_some())
            {
                reader.first_frame = start;
                break;
            }
        }
        Ok(reader)
    }

    pub fn size(&self) -> u64 {
        self.window.size
    }

    /// Visits frames that are known to fill `range`: anything else there is damage.
    pub fn replay(
        &mut self,
        range: Range<u64>,
        mut visit: impl FnMut(u64, Records) -> Result<()>,
    ) -> Result<()> {
        let mut offset = range.start;
        while offset < range.end {
            match self.visit_frame(offset, &mut visit)? {
                Some((_, next)) => offset = next,
                None => return Err(self.bad_frame(offset)),
            }
        }
        if offset == range.end {
            return Ok(());
        }
        Err(self.window.file.damaged(range.end, "no frame ends where the journal should"))
    }

    /// Visits every frame of the last journal, for which the manifest vouches up to `synced_to`.
    pub fn replay_last(
        &mut self,
        mut synced_to: u64,
        mut visit: impl FnMut(u64, Records) -> Result<()>,
    ) -> Result<Ending> {
        self.replay(self.first_frame..synced_to, &mut visit)?;
        let mut valid = synced_to;
        let mut suspect = None;
        loop {
            while let Some((header, next)) = self.visit_frame(valid, &mut visit)? {
                synced_to = synced_to.max(header.synced_to);
                valid = next;
            }
            if suspect == Some(valid) {
                return Err(self.bad_frame(valid));
            }
            // Unsynced sectors land in any order, so a good frame after a bad one proves nothing,
            // unless it says that the bad one had been synced.
            if self.find_frame(valid + 1, |header| header.synced_to > valid)?.is_none() {
                return Ok(Ending { synced_to, valid, dropped_bytes: self.dropped_after(valid)? });
            }
            // A live writer may have finished the frame since we read it. Look once more.
            suspect = Some(valid);
            self.window.bytes.clear();
        }
    }

    /// Visits the frame at `offset`, if a whole one is there, and returns where it ends.
    pub fn visit_frame(
        &mut self,
        offset: u64,
        visit: &mut impl FnMut(u64, Records) -> Result<()>,
    ) -> Result<Option<(FrameHeader, u64)>> {
        let Some(header) = self.header_at(offset)? else { return Ok(None) };
        let start = offset + FRAME_HEADER_BYTES as u64;
        let length = header.payload_bytes as usize;
        let payload = self.window.read(start, length)?;
        if payload.len() < length || self.checksum.at(offset, payload) != header.payload_sum {
            return Ok(None);
        }
        match Records::parse(payload) {
            Some(records) => visit(offset, records)?,
            None => return Err(self.window.file.damaged(offset, "a record is malformed")),
        }
        Ok(Some((header, start + length as u64)))
    }

    /// The first offset from `start` on that holds a wanted frame header.
    pub fn find_frame(
        &mut self,
        start: u64,
        is_wanted: impl Fn(FrameHeader) -> bool,
    ) -> Result<Option<u64>> {
        /// A header starts with a 4-byte length that is not 0. In a header's worth of padding,
        /// that rules out this many offsets.
        const PADDING_STEP: u64 = (FRAME_HEADER_BYTES - size_of::<u32>() + 1) as u64;
        let mut offset = start;
        while offset < self.window.size {
            let bytes = self.window.read(offset, FRAME_HEADER_BYTES)?;
            if bytes == [0; FRAME_HEADER_BYTES] {
                offset += PADDING_STEP;
            } else if FrameHeader::decode(bytes, self.checksum, offset).is_some_and(&is_wanted) {
                return Ok(Some(offset));
            } else {
                offset += 1;
            }
        }
        Ok(None)
    }

    fn header_at(&mut self, offset: u64) -> Result<Option<FrameHeader>> {
        let bytes = self.window.read(offset, FRAME_HEADER_BYTES)?;
        Ok(FrameHeader::decode(bytes, self.checksum, offset))
    }

    /// The bytes from `valid` on, trailing zeros aside.
    pub fn dropped_after(&mut self, valid: u64) -> Result<u64> {
        let mut end = valid;
        for start in (valid..self.window.size).step_by(READ_AHEAD_BYTES) {
            let bytes = self.window.read(start, READ_AHEAD_BYTES)?;
            if let Some(last) = bytes.iter().rposition(|&byte| byte != 0) {
                end = start + last as u64 + 1;
            }
        }
        Ok(end - valid)
    }

    pub fn bad_frame(&self, offset: u64) -> Error {
        self.window.file.damaged(offset, "a frame that had been synced is missing or corrupt")
    }
}

/// A buffered part of a file.
struct Window {
    file: File,
    size: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    /// Up to `count` bytes: fewer at the end of the file, so no claimed length can outgrow it.
    fn read(&mut self, offset: u64, count: usize) -> Result<&[u8]> {
        let left = usize::try_from(self.size.saturating_sub(offset)).unwrap_or(usize::MAX);
        let count = count.min(left);
        if offset < self.start || offset + count as u64 > self.start + self.bytes.len() as u64 {
            self.bytes.resize(count.max(READ_AHEAD_BYTES).min(left), 0);
            self.start = offset;
            let read = self.file.read_up_to(&mut self.bytes, offset);
            let filled = read.inspect_err(|_| self.bytes.clear())?;
            if filled < self.bytes.len() {
                // A live writer has cut its padding off.
                self.bytes.truncate(filled);
                self.size = offset + filled as u64;
            }
        }
        let bytes = &self.bytes[(offset - self.start) as usize..];
        Ok(&bytes[..count.min(bytes.len())])
    }
}
