//! The text that a crawl has met.

use super::outline::Outline;
use super::words::mix;

const BLOCK_BUCKETS: usize = 256;
/// 8 MiB in all. Half is for runs of words, and half for whole pages, which so are kept for longer.
const BLOCKS: usize = 4096;
/// A tag, a bucket and a block take 36 bits.
const KEY_BYTES: usize = 5;
const STORED_BUCKET_BYTES: usize = 9;

/// How plain the plainest URL is at which something was met: 0 with no parameter, 1 with one, 2 with
/// more, and 3 for an unwanted page. A page loses no credit to a less plain copy that came first.
pub(super) type Spelling = u16;
pub(super) const UNWANTED: Spelling = 3;

/// Four tags, the one met last first. A tag's two low bits are a spelling, and the rest is not 0.
type Bucket = [u16; 4];

/// Hashes in a table of fixed size, which forgets those met longest ago. A bitmap would fill up, and
/// then call all text old. This errs the other way, and so no page is held for the crawl's size.
#[derive(Clone, Default)]
pub struct TextMemory {
    blocks: Vec<Option<Box<[Bucket; BLOCK_BUCKETS]>>>,
    blocks_in_use: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(pub [u8; KEY_BYTES]);

/// What a hash is of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Of {
    Run,
    Link,
    Text,
    Gist,
    /// A page that once brought new text.
    Source,
    Variant,
}

impl Key {
    pub fn new(of: Of, hash: u64, spelling: Spelling) -> Self {
        let half = u64::from(!matches!(of, Of::Run | Of::Link));
        let bits = half << 35 | mix(of as u64, hash) >> 31 << 2 | u64::from(spelling);
        let [bytes @ .., _, _, _] = bits.to_le_bytes();
        Self(bytes)
    }

    /// Its block, its bucket there, and its tag.
    fn place(self) -> (usize, usize, u16) {
        let [tag @ .., bucket, low, high] = self.0;
        let block = usize::from(u16::from_le_bytes([low, high])) % BLOCKS;
        let tag = u16::from_le_bytes(tag);
        (block, bucket.into(), if tag <= UNWANTED { tag + 4 } else { tag })
    }
}

impl TextMemory {
    pub fn add(&mut self, keys: &[u8]) {
        for &key in keys.as_chunks().0 {
            let (block, bucket, tag) = Key(key).place();
            put_first(&mut self.block(block)[bucket], tag);
        }
    }

    /// Whether the page at this URL has brought new text.
    pub fn was_fruitful(&mut self, url: &[u8]) -> bool {
        self.recall(Key::new(Of::Source, Outline::of(url).variants().1, 0)).is_some()
    }

    /// Whether an earlier page's URL differs from this one only in an idle value. The first bits are
    /// for any value, and the second for one that is a token.
    pub fn has_variant(&mut self, url: &[u8], idle: [u8; 2]) -> bool {
        let mut variants = Outline::of(url).variants().0.into_iter().zip(0..);
        variants.any(|((hash, is_token), value)| {
            idle[usize::from(is_token)] >> value & 1 == 1
                && self.recall(Key::new(Of::Variant, hash, 0)).is_some()
        })
    }

    /// The blocks that are in use, each with the place and the tags of the buckets that are.
    pub fn stored(&self) -> impl Iterator<Item = (u16, Vec<u8>)> {
        self.blocks.iter().zip(0..).filter_map(|(block, number)| {
            let mut bytes = Vec::new();
            for (bucket, place) in block.as_ref()?.iter().zip(0..=u8::MAX) {
                if bucket[0] != 0 {
                    bytes.push(place);
                    bytes.extend_from_slice(bucket.map(u16::to_le_bytes).as_flattened());
                }
            }
            Some((number, bytes))
        })
    }

    pub fn add_stored(&mut self, number: u16, bytes: &[u8]) {
        let block = self.block(usize::from(number) % BLOCKS);
        for [place, tags @ ..] in bytes.as_chunks::<STORED_BUCKET_BYTES>().0 {
            let tags = tags.as_chunks().0.iter().rev().map(|&tag| u16::from_le_bytes(tag));
            tags.filter(|&tag| tag != 0)
                .for_each(|tag| put_first(&mut block[usize::from(*place)], tag));
        }
    }

    /// The most that its blocks take in a file.
    pub fn stored_bytes(&self) -> usize {
        self.blocks_in_use * BLOCK_BUCKETS * STORED_BUCKET_BYTES
    }

    fn block(&mut self, number: usize) -> &mut [Bucket; BLOCK_BUCKETS] {
        self.blocks.resize(BLOCKS, None);
        self.blocks[number].get_or_insert_with(|| {
            self.blocks_in_use += 1;
            Box::new([[0; _]; _])
        })
    }

    /// Meeting a key again keeps it for longer. No journal need tell of that.
    pub(super) fn recall(&mut self, key: Key) -> Option<Spelling> {
        let (block, bucket, tag) = key.place();
        let bucket = &mut self.blocks.get_mut(block)?.as_mut()?[bucket];
        let known = *bucket.iter().find(|&&known| known ^ tag <= UNWANTED)?;
        put_first(bucket, known);
        Some(known & UNWANTED)
    }
}

fn put_first(bucket: &mut Bucket, tag: u16) {
    let place = bucket.iter().position(|&known| known ^ tag <= UNWANTED);
    let tag = place.map_or(tag, |place| tag.min(bucket[place]));
    bucket.copy_within(..place.unwrap_or(3), 1);
    bucket[0] = tag;
}
