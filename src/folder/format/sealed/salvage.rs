//! Reading what is left of a sealed file, a page at a time.

use std::ops::Range;

use super::PAGE_BYTES;
use super::reader::SealedFile;
use crate::damage::Damage;
use crate::error::Result;

/// A part of a body, with holes where pages failed their checksums.
pub struct Salvaged {
    /// The offset in the body of the first of `bytes`.
    start: usize,
    bytes: Vec<u8>,
    /// In order.
    lost_pages: Vec<usize>,
    /// What is wrong with the first of them.
    pub damage: Option<Damage>,
}

impl SealedFile {
    /// Reads every sound page that holds some of `range`.
    pub fn salvage(&self, range: Range<usize>) -> Result<Salvaged> {
        let start = range.start / PAGE_BYTES * PAGE_BYTES;
        let mut part = Salvaged { start, bytes: Vec::new(), lost_pages: Vec::new(), damage: None };
        if Damage::catch(self.read(range.clone(), &mut part.bytes))?.is_ok() {
            return Ok(part);
        }
        part.bytes.clear();
        let mut page = Vec::new();
        for offset in (start..range.end).step_by(PAGE_BYTES) {
            if let Err(damage) = Damage::catch(self.read(offset..offset + 1, &mut page))? {
                part.damage.get_or_insert(Damage { offset: offset as u64, ..damage });
                part.lost_pages.push(offset / PAGE_BYTES);
                page = vec![0; PAGE_BYTES];
            }
            part.bytes.extend_from_slice(&page);
        }
        Ok(part)
    }
}

impl Salvaged {
    /// These bytes of the body, unless any is lost.
    pub fn get(&self, range: Range<usize>) -> Option<&[u8]> {
        let next_lost = self.lost_pages.partition_point(|&page| page < range.start / PAGE_BYTES);
        if self.lost_pages.get(next_lost).is_some_and(|page| page * PAGE_BYTES < range.end) {
            return None;
        }
        self.bytes.get(range.start - self.start..range.end - self.start)
    }

    pub fn array<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.get(offset..offset + N)?.try_into().ok()
    }
}
