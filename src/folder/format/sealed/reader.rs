use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::de::DeserializeOwned;

use super::PAGE_BYTES;
use crate::disk::{File, Kind, Mapping};
use crate::error::{Error, Result};
use crate::folder::format::checksum::Checksum;
use crate::folder::format::envelope::{Envelope, Version};
use crate::folder::format::{FileRef, Part, v1::Footer};
use crate::memory;

const SUM_BYTES: usize = 4;
const TRAILER_BYTES: u64 = 4;

/// A sealed file. It hands out no byte whose page has not passed its checksum.
pub struct SealedFile {
    pub version: Version,
    file: File,
    number: u64,
    checksum: Checksum,
    mapping: Box<dyn Mapping>,
    pub body_bytes: usize,
    /// A bit for each page of the mapping that has passed.
    verified: Vec<AtomicU64>,
}

impl SealedFile {
    /// Opens the file that a manifest names, and returns it with its footer's contents.
    pub fn open<Contents: DeserializeOwned>(part: &Part) -> Result<(Self, Contents)> {
        Self::open_upgrading(part, |contents: Contents| contents)
    }

    /// The same, for a kind whose footer had other contents before format 3.
    pub fn open_upgrading<Old: DeserializeOwned, Contents: DeserializeOwned>(
        part: &Part,
        upgrade: fn(Old) -> Contents,
    ) -> Result<(Self, Contents)> {
        let (&Part { store_id, kind, name, .. }, file) = (part, part.file()?);
        let size = file.size()?;
        if size != name.bytes {
            let cause = format!("it is {size} bytes long, and should be {}", name.bytes);
            return Err(file.damaged(size.min(name.bytes), cause));
        }
        let (bytes, footer_start) = read_footer(&file, size)?;
        let envelope = Envelope::open(kind.magic(), &bytes, file.path(), footer_start)?;
        let version = envelope.version;
        let Footer { store_id: owner, number, body_bytes, contents } = match version {
            Version::V3 => envelope.decode()?,
            Version::V1 | Version::V2 => {
                let Footer { store_id, number, body_bytes, contents } = envelope.decode()?;
                Footer { store_id, number, body_bytes, contents: upgrade(contents) }
            }
        };
        if (owner, number) != (store_id, name.number) {
            return Err(file.damaged(footer_start, "it belongs to another store, or was renamed"));
        }
        let sums_bytes = body_bytes.div_ceil(PAGE_BYTES as u64) * SUM_BYTES as u64;
        if body_bytes.checked_add(sums_bytes) != Some(footer_start) {
            return Err(file.damaged(footer_start, "the footer misstates the body's length"));
        }
        let this = Self { version, ..Self::map(file, store_id, number, body_bytes)? };
        // Most runs never look into the history, and opening must not pay for its size.
        if kind != Kind::History {
            this.will_need(this.body_bytes..footer_start as usize);
        }
        Ok((this, contents))
    }

    pub(super) fn map(file: File, store_id: u128, number: u64, body_bytes: u64) -> Result<Self> {
        let mapping = file.map()?;
        let body_bytes = body_bytes as usize;
        let pages = body_bytes.div_ceil(PAGE_BYTES);
        if mapping.bytes().len() < body_bytes + pages * SUM_BYTES {
            return Err(file.damaged(mapping.bytes().len() as u64, "the file ends too soon"));
        }
        Ok(Self {
            version: Version::LATEST,
            file,
            number,
            checksum: Checksum::for_file(store_id, number),
            mapping,
            body_bytes,
            verified: (0..pages.div_ceil(64)).map(|_| AtomicU64::new(0)).collect(),
        })
    }

    pub fn name(&self) -> FileRef {
        FileRef { number: self.number, bytes: self.mapping.bytes().len() as u64 }
    }

    pub fn damaged(&self, offset: usize, cause: &str) -> Error {
        self.file.damaged(offset as u64, cause)
    }

    /// A part of the body, through the mapping: for probes.
    #[inline(always)]
    pub fn bytes(&self, range: Range<usize>) -> Result<&[u8]> {
        let body = &self.mapping.bytes()[..self.body_bytes];
        let Some(bytes) = body.get(range.clone()) else { return Err(self.outside(&range)) };
        // A short part lies on the pages of its two ends.
        let is_known = (1..=PAGE_BYTES).contains(&bytes.len())
            && self.is_verified(range.start)
            && self.is_verified(range.end - 1);
        if !is_known {
            self.verify_all_mapped(range)?;
        }
        Ok(bytes)
    }

    fn verify_all_mapped(&self, range: Range<usize>) -> Result<()> {
        let pages = range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES);
        let mut unknown = pages.filter(|page| !self.is_verified(page * PAGE_BYTES));
        unknown.try_for_each(|page| self.verify_mapped(page))
    }

    /// A part of the body, copied into `buffer`: for scans, which should neither keep the whole
    /// file resident nor trust a check made long ago. Returns where in `buffer` the part lies.
    pub fn read(&self, range: Range<usize>, buffer: &mut Vec<u8>) -> Result<Range<usize>> {
        if range.start > range.end || range.end > self.body_bytes {
            return Err(self.outside(&range));
        }
        let first_page = range.start / PAGE_BYTES;
        let start = first_page * PAGE_BYTES;
        let length = range.end.next_multiple_of(PAGE_BYTES).min(self.body_bytes) - start;
        // Doubling would be felt, with a buffer for each input of a compaction.
        buffer.reserve_exact(length.saturating_sub(buffer.len()));
        buffer.resize(length, 0);
        self.file.read_exact(buffer, start as u64)?;
        for (bytes, page) in buffer.chunks(PAGE_BYTES).zip(first_page..) {
            self.verify(page, bytes)?;
        }
        Ok(range.start - start..range.end - start)
    }

    /// Reads the whole body.
    pub fn check(&self) -> Result<()> {
        const STRETCH_BYTES: usize = 64 * PAGE_BYTES;
        let mut buffer = Vec::new();
        (0..self.body_bytes).step_by(STRETCH_BYTES).try_for_each(|start| {
            self.read(start..self.body_bytes.min(start + STRETCH_BYTES), &mut buffer).map(drop)
        })
    }

    /// Whether the page that holds this offset of the body has been used before.
    #[inline]
    pub fn is_verified(&self, offset: usize) -> bool {
        let page = offset / PAGE_BYTES;
        self.verified[page / 64].load(Ordering::Relaxed) & (1 << (page % 64)) != 0
    }

    #[cold]
    fn verify_mapped(&self, page: usize) -> Result<()> {
        let start = page * PAGE_BYTES;
        self.verify(page, &self.mapping.bytes()[start..self.body_bytes.min(start + PAGE_BYTES)])?;
        self.verified[page / 64].fetch_or(1 << (page % 64), Ordering::Relaxed);
        Ok(())
    }

    fn verify(&self, page: usize, bytes: &[u8]) -> Result<()> {
        let stored = &self.mapping.bytes()[self.body_bytes + page * SUM_BYTES..][..SUM_BYTES];
        let offset = page * PAGE_BYTES;
        if stored == self.checksum.at(offset as u64, bytes).to_le_bytes() {
            Ok(())
        } else {
            Err(self.damaged(offset, "a page fails its checksum"))
        }
    }

    #[cold]
    fn outside(&self, range: &Range<usize>) -> Error {
        self.damaged(range.start.min(self.body_bytes), "a part lies outside the file")
    }

    /// The body, for many small probes.
    pub fn probe(&self) -> Probe<'_> {
        Probe { file: self, body: &self.mapping.bytes()[..self.body_bytes] }
    }

    /// Starts to bring a part of the body from the disk into memory.
    pub fn will_need(&self, range: Range<usize>) {
        self.mapping.will_need(range);
    }

    /// Starts to bring a few bytes into the processor's cache, or from the disk if their page has
    /// never been used.
    pub fn prefetch(&self, start: usize, length: usize) {
        let range = start..self.body_bytes.min(start + length);
        if !range.is_empty() && !self.is_verified(start) {
            self.will_need(range.clone());
        }
        (start - start % 64..range.end)
            .step_by(64)
            .for_each(|offset| self.probe().prefetch(offset));
    }

    pub fn expect_random_access(&self) {
        self.mapping.expect_random_access();
    }
}

/// The store's id and the file's number, as its footer gives them.
pub fn owner_of_sealed(file: &File, kind: Kind) -> Result<(u128, u64)> {
    let (bytes, start) = read_footer(file, file.size()?)?;
    Ok(Envelope::open(kind.magic(), &bytes, file.path(), start)?.decode_start()?.0)
}

/// The footer's envelope, and where it starts.
fn read_footer(file: &File, size: u64) -> Result<(Vec<u8>, u64)> {
    let trailer_start = size.saturating_sub(TRAILER_BYTES);
    let mut trailer = [0; TRAILER_BYTES as usize];
    file.read_exact(&mut trailer, trailer_start)?;
    let footer_start = trailer_start
        .checked_sub(u32::from_le_bytes(trailer).into())
        .ok_or_else(|| file.damaged(trailer_start, "the footer is longer than the file"))?;
    let mut bytes = vec![0; (trailer_start - footer_start) as usize];
    file.read_exact(&mut bytes, footer_start)?;
    Ok((bytes, footer_start))
}

/// A sealed file's mapped body.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    file: &'a SealedFile,
    body: &'a [u8],
}

impl<'a> Probe<'a> {
    /// A field that lies within one page.
    #[inline(always)]
    pub fn array<const N: usize>(self, offset: usize) -> Result<&'a [u8; N]> {
        debug_assert!(offset % PAGE_BYTES + N <= PAGE_BYTES);
        match self.body.get(offset..).and_then(<[u8]>::first_chunk) {
            Some(field) if self.file.is_verified(offset) => Ok(field),
            Some(field) => self.file.verify_mapped(offset / PAGE_BYTES).map(|()| field),
            None => Err(self.file.outside(&(offset..offset))),
        }
    }

    /// Starts to bring a byte from memory into the processor's cache.
    #[inline(always)]
    pub fn prefetch(self, offset: usize) {
        if let Some(byte) = self.body.get(offset) {
            memory::prefetch(byte);
        }
    }
}
