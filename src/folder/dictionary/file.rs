//! One dictionary: items in the order of their keys, a filter, and a fence for each block of items.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::filter::{Filter, KeyHash, WORD_BYTES};
use super::item::{HEADER_BYTES, Item, abbreviation, lengths};
use super::scan::Cursor;
use crate::damage::Damage;
use crate::disk::{Draft, Kind};
use crate::error::{Error, Result};
use crate::folder::format::v3::DictionaryFooter;
use crate::folder::format::{FileRef, Files, Part, SealedFile, SealedWriter};
use crate::model::Reader;

/// A block is searched from its start. It is no longer than this, unless it is one item.
const BLOCK_BYTES: usize = 256;
/// The abbreviation of a block's first key, and where the block starts.
const FENCE_BYTES: usize = 16;

pub struct Dictionary {
    pub(super) file: SealedFile,
    pub footer: DictionaryFooter,
    first_word: usize,
    first_fence: usize,
    blocks: usize,
}

impl Dictionary {
    pub fn open(part: &Part) -> Result<Self> {
        let (file, footer) = SealedFile::open(part)?;
        Self::new(file, footer)
    }

    fn new(file: SealedFile, footer: DictionaryFooter) -> Result<Self> {
        let first_word = footer.item_bytes.min(file.body_bytes).next_multiple_of(FENCE_BYTES);
        let first_fence = first_word.saturating_add(footer.filter_words.saturating_mul(WORD_BYTES));
        let blocks = file.body_bytes.saturating_sub(first_fence) / FENCE_BYTES;
        if blocks == 0
            || first_fence + blocks * FENCE_BYTES != file.body_bytes
            || first_fence == first_word
            || !first_fence.is_multiple_of(FENCE_BYTES)
            || footer.items > footer.item_bytes / HEADER_BYTES
        {
            return Err(file.damaged(file.body_bytes, "the items do not fit the file"));
        }
        file.expect_random_access();
        Ok(Self { file, footer, first_word, first_fence, blocks })
    }

    pub fn name(&self) -> FileRef {
        self.file.name()
    }

    /// Brings the filter into memory, so that no call has to. What fails is left for a lookup to report.
    pub fn warm_up(&self) {
        _ = self.file.bytes(self.first_word..self.first_fence);
    }

    /// For each key, whether the file may have it.
    pub(super) fn may_have(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<bool>> {
        let hashes: Vec<_> = keys.iter().map(|key| KeyHash::of(key.as_ref())).collect();
        let offset =
            |hash: KeyHash| self.first_word + hash.word(self.footer.filter_words) * WORD_BYTES;
        hashes.iter().for_each(|&hash| self.file.prefetch(offset(hash), WORD_BYTES));
        let body = self.file.probe();
        hashes.into_iter().map(|hash| Ok(hash.is_in(body.array(offset(hash))?))).collect()
    }

    /// Reads the fence of a block.
    #[inline(always)]
    fn fences(&self) -> impl Fn(usize) -> Result<(u64, usize)> {
        let body = self.file.probe();
        move |block| {
            let bytes = body.array::<FENCE_BYTES>(self.first_fence + block * FENCE_BYTES)?;
            let fence = u128::from_le_bytes(*bytes);
            Ok((fence as u64, ((fence >> 64) as usize).min(self.footer.item_bytes)))
        }
    }

    /// For each key, where the one block lies that may hold it. All the searches take each step
    /// together, so that their cache misses overlap.
    pub(super) fn blocks_of(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Range<usize>>> {
        let mut searches: Vec<_> = keys.iter().map(|key| (abbreviation(key.as_ref()), 0)).collect();
        let (fence, body, mut width) = (self.fences(), self.file.probe(), self.blocks);
        while width > 1 {
            let half = width / 2;
            for ((wanted, block), key) in searches.iter_mut().zip(keys) {
                let (first, start) = fence(*block + half)?;
                let is_reached = match first == *wanted {
                    true => self.key_at(start)? <= key.as_ref(),
                    false => first < *wanted,
                };
                *block += select_unpredictable(is_reached, half, 0);
                body.prefetch(self.first_fence + (*block + (width - half) / 2) * FENCE_BYTES);
            }
            width -= half;
        }
        let range_of = |(_, block): (u64, usize)| match block + 1 < self.blocks {
            true => Ok(fence(block)?.1..fence(block + 1)?.1),
            false => Ok(fence(block)?.1..self.footer.item_bytes),
        };
        searches.into_iter().map(range_of).collect()
    }

    #[inline(never)]
    fn key_at(&self, start: usize) -> Result<&[u8]> {
        let key = start + HEADER_BYTES;
        let header = self.file.bytes(start..key)?.try_into().expect("a header has a fixed size");
        self.file.bytes(key..key + lengths(header).0)
    }

    pub(super) fn prefetch(&self, block: &Range<usize>) {
        self.file.prefetch(block.start, block.len().min(BLOCK_BYTES));
    }

    pub(super) fn find(&self, key: &[u8], block: Range<usize>) -> Result<Option<Item<'_>>> {
        // A long item is read only for its own sake.
        if block.len() > BLOCK_BYTES {
            if self.key_at(block.start)? != key {
                return Ok(None);
            }
            self.file.will_need(block.clone());
        }
        let (mut items, wanted) = (Reader::new(self.file.bytes(block.clone())?), abbreviation(key));
        while !items.is_empty() {
            let item = Item::parse(&mut items).ok_or_else(|| self.malformed(block.start))?;
            if abbreviation(item.key) == wanted && item.key == key {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }

    /// Reads every byte.
    pub fn check(&self) -> Result<()> {
        self.file.check()?;
        let mut cursor = Cursor::before(self, 0);
        let mut index = Indexer::new(Filter::of_words(self.footer.filter_words));
        let mut previous: Option<Vec<u8>> = None;
        while let Some(item) = cursor.advance()? {
            if previous.as_deref() >= Some(item.key) {
                return Err(self.malformed(index.item_bytes));
            }
            item.key.clone_into(previous.get_or_insert_default());
            index.add(item);
        }
        let filter = self.file.bytes(self.first_word..self.first_fence)?;
        if filter != index.filter.0.as_flattened() || index.items != self.footer.items {
            return Err(self.file.damaged(self.first_word, "the filter disagrees with the items"));
        }
        match self.file.bytes(self.first_fence..self.file.body_bytes)? == index.fences {
            true => Ok(()),
            false => Err(self.file.damaged(self.first_fence, "the fences disagree with the items")),
        }
    }

    /// Hands over the items that can be read. If any cannot, returns the start of a key that is no
    /// greater than theirs.
    pub fn salvage(&self, mut take: impl FnMut(Item) -> Result<()>) -> Result<Option<[u8; 8]>> {
        let fence = |block| Ok(Damage::catch(self.fences()(block))?.ok());
        let mut fences = (0..self.blocks).filter_map(|block| fence(block).transpose());
        let (mut last, mut lost) = (fence(0)?.map_or(0, |(first, _)| first), None);
        let mut cursor = Cursor::before(self, 0).by_the_page();
        loop {
            match Damage::catch(cursor.advance())? {
                Ok(Some(item)) => {
                    last = abbreviation(item.key);
                    take(item)?;
                }
                Ok(None) => return Ok(lost),
                Err(_) => {
                    lost.get_or_insert(last.to_be_bytes());
                    let is_passed = |fence: &Result<_>| matches!(fence, Ok((_, start)) if *start <= cursor.end());
                    let Some(next) = fences.find(|it| !is_passed(it)) else { return Ok(lost) };
                    cursor = Cursor::before(self, next?.1).by_the_page();
                }
            }
        }
    }

    pub fn malformed(&self, offset: usize) -> Error {
        self.file.damaged(offset, "an item is malformed, or out of order")
    }
}

/// Makes the filter and the fences from the items.
struct Indexer {
    filter: Filter,
    fences: Vec<u8>,
    items: usize,
    item_bytes: usize,
    block_start: usize,
}

impl Indexer {
    fn new(filter: Filter) -> Self {
        Self { filter, fences: Vec::new(), items: 0, item_bytes: 0, block_start: 0 }
    }

    fn add(&mut self, item: Item) {
        let start = self.item_bytes;
        (self.items, self.item_bytes) = (self.items + 1, start + item.bytes());
        self.filter.add(item.key);
        if start == 0 || self.item_bytes - self.block_start > BLOCK_BYTES {
            self.block_start = start;
            self.fences.extend(abbreviation(item.key).to_le_bytes());
            self.fences.extend((start as u64).to_le_bytes());
        }
    }
}

/// Writes a dictionary from items that come in order.
pub struct DictionaryWriter<'a> {
    files: &'a Files,
    /// From the first item on.
    writer: Option<SealedWriter<'a>>,
    index: Indexer,
    age: u64,
    keeps_removals: bool,
}

impl<'a> DictionaryWriter<'a> {
    pub fn new(files: &'a Files, most_items: usize, age: u64, keeps_removals: bool) -> Self {
        let index = Indexer::new(Filter::for_keys(most_items));
        Self { files, writer: None, index, age, keeps_removals }
    }

    pub fn add(&mut self, item: Item) -> Result<()> {
        let writer = match &mut self.writer {
            _ if item.value.is_none() && !self.keeps_removals => return Ok(()),
            Some(writer) => writer,
            none => none.insert(SealedWriter::create(self.files, Kind::Dictionary)?),
        };
        self.index.add(item);
        writer.write(&item.header())?;
        writer.write(item.key)?;
        writer.write(item.value.unwrap_or_default())
    }

    pub(super) fn item_bytes(&self) -> usize {
        self.index.item_bytes
    }

    /// `None` if there were no items.
    pub fn finish(self) -> Result<Option<(Dictionary, Draft)>> {
        let Some(mut writer) = self.writer else { return Ok(None) };
        writer.align(FENCE_BYTES)?;
        let Indexer { filter: Filter(words), fences, items, item_bytes, .. } = self.index;
        writer.write(words.as_flattened())?;
        writer.write(&fences)?;
        let footer =
            DictionaryFooter { item_bytes, items, filter_words: words.len(), age: self.age };
        let (file, draft) = writer.finish(&footer)?;
        Ok(Some((Dictionary::new(file, footer)?, draft)))
    }
}
