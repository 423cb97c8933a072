//! Reading dictionaries in the order of their keys.

use std::ops::Range;

use super::file::Dictionary;
use super::item::{HEADER_BYTES, Item, abbreviation, lengths};
use crate::error::{Error, Result};
use crate::folder::format::PAGE_BYTES;
use crate::model::Reader;

/// How much of a file is read at a time.
const STRETCH_BYTES: usize = 16 * PAGE_BYTES;

/// Several dictionaries as one. It has each key's newest item, which may be a removal.
pub struct Scan<'a> {
    /// Those that have an item left, newest first.
    cursors: Vec<Cursor<'a>>,
    /// Which of them has the current item.
    least: usize,
}

impl<'a> Scan<'a> {
    pub(super) fn new(files: impl Iterator<Item = &'a Dictionary>, from: &[u8]) -> Result<Self> {
        let mut scan = Self { cursors: Vec::new(), least: 0 };
        for file in files {
            let mut cursor = Cursor::before(file, file.blocks_of(&[from])?[0].start);
            while cursor.advance()?.is_some_and(|item| item.key < from) {}
            scan.cursors.push(cursor);
        }
        scan.choose();
        Ok(scan)
    }

    /// `None` at the end.
    pub fn item(&self) -> Option<Item<'_>> {
        self.cursors.get(self.least)?.item()
    }

    pub fn advance(&mut self) -> Result<()> {
        if let Some([least, older @ ..]) = self.cursors.get_mut(self.least..) {
            for cursor in older.iter_mut().filter(|cursor| cursor.order(least).is_eq()) {
                cursor.advance()?;
            }
            least.advance()?;
        }
        self.choose();
        Ok(())
    }

    fn choose(&mut self) {
        self.cursors.retain(|cursor| !cursor.item.is_empty());
        let least = self.cursors.iter().enumerate().min_by(|a, b| a.1.order(b.1));
        self.least = least.map_or(0, |(index, _)| index);
    }

    /// For a current item that makes no sense.
    pub fn malformed(&self) -> Error {
        let Cursor { file, item, .. } = &self.cursors[self.least];
        file.malformed(item.start)
    }
}

/// A place in one dictionary.
pub struct Cursor<'a> {
    file: &'a Dictionary,
    stretch_bytes: usize,
    buffer: Vec<u8>,
    /// The part of the file that the buffer holds.
    buffered: Range<usize>,
    /// Where the current item lies in the file; empty if there is none.
    item: Range<usize>,
    abbreviation: u64,
}

impl<'a> Cursor<'a> {
    /// Just before the item that starts here.
    pub fn before(file: &'a Dictionary, start: usize) -> Self {
        let (stretch_bytes, item) = (STRETCH_BYTES, start..start);
        Self { file, stretch_bytes, buffer: Vec::new(), buffered: 0..0, item, abbreviation: 0 }
    }

    /// So that a damaged page costs only the items that lie on it.
    pub fn by_the_page(self) -> Self {
        Self { stretch_bytes: 0, ..self }
    }

    /// Where the next item starts.
    pub fn end(&self) -> usize {
        self.item.end
    }

    /// Steps on to the next item.
    pub fn advance(&mut self) -> Result<Option<Item<'_>>> {
        let start = self.end();
        self.item = start..start;
        if start < self.file.footer.item_bytes {
            let header = self.read(start..start + HEADER_BYTES)?;
            let (key, value) = lengths(header.try_into().expect("a header has a fixed size"));
            let item = start..start + HEADER_BYTES + key + value.unwrap_or(0);
            self.abbreviation = abbreviation(&self.read(item.clone())?[HEADER_BYTES..][..key]);
            self.item = item;
        }
        Ok(self.item())
    }

    #[inline]
    fn item(&self) -> Option<Item<'_>> {
        let start = self.item.start.checked_sub(self.buffered.start)?;
        Item::parse(&mut Reader::new(self.buffer.get(start..start + self.item.len())?))
    }

    #[inline]
    fn order(&self, other: &Self) -> std::cmp::Ordering {
        let by_keys = || self.item().map(|it| it.key).cmp(&other.item().map(|it| it.key));
        self.abbreviation.cmp(&other.abbreviation).then_with(by_keys)
    }

    #[inline]
    fn read(&mut self, range: Range<usize>) -> Result<&[u8]> {
        if range.end > self.buffered.end {
            let Dictionary { file, footer, .. } = self.file;
            if range.end > footer.item_bytes {
                return Err(self.file.malformed(range.start));
            }
            let end = range.end.max(range.start + self.stretch_bytes).min(footer.item_bytes);
            self.buffered = 0..0;
            let start = range.start - file.read(range.start..end, &mut self.buffer)?.start;
            self.buffered = start..footer.item_bytes.min(start + self.buffer.len());
        }
        Ok(&self.buffer[range.start - self.buffered.start..][..range.len()])
    }
}
