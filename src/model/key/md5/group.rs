//! Pads a group of keys and turns their blocks sideways, so that a vector holds a word of each.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::u32x4;

use super::rounds::{self, INITIAL_STATE, MAX_WIDTH, Row, VECTORS};
use super::{BLOCK_BYTES, block_count};
use crate::model::key::Digest;

/// A key's last bytes, set flush against MD5's padding: the byte 0x80, then zeros.
///
/// Any block that reaches past the end of the key is a window on this, so the zeros are written
/// once and not for each key.
#[derive(Clone, Copy)]
struct Tail([u8; 2 * BLOCK_BYTES + 1]);

impl Tail {
    #[inline(always)]
    fn fill(&mut self, key: &[u8]) {
        let end = &key[key.len().saturating_sub(BLOCK_BYTES)..];
        let target = &mut self.0[BLOCK_BYTES - end.len()..BLOCK_BYTES];
        // Two copies of a fixed size, which may overlap, spare nearly every URL a call.
        if let (Some(first), Some(last)) = (end.first_chunk::<32>(), end.last_chunk::<32>()) {
            target[..32].copy_from_slice(first);
            target[end.len() - 32..].copy_from_slice(last);
        } else {
            target.copy_from_slice(end);
        }
        self.0[BLOCK_BYTES] = 0x80;
    }

    /// The padded key from `offset`, without the length that ends its last block.
    #[inline(always)]
    fn block<'a>(&'a self, key: &'a [u8], offset: usize) -> &'a [u8] {
        let is_inside = offset + BLOCK_BYTES <= key.len();
        let in_tail = (offset + BLOCK_BYTES).wrapping_sub(key.len()).min(BLOCK_BYTES + 1);
        let bytes = select_unpredictable(is_inside, key, &self.0);
        &bytes[select_unpredictable(is_inside, offset, in_tail)..][..BLOCK_BYTES]
    }
}

/// The room in which one group after another is hashed. Each key has a slot.
pub(super) struct Group<S> {
    simd: S,
    tails: [Tail; MAX_WIDTH],
    lengths: Row,
    block_counts: Row,
    block: [Row; 16],
    state: [Row; 4],
}

impl<S: Simd> Group<S> {
    /// The most keys in a group.
    pub const WIDTH: usize = VECTORS * S::u32s::LEN;

    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zeros = Row([0; MAX_WIDTH]);
        Self {
            simd,
            tails: [Tail([0; _]); MAX_WIDTH],
            lengths: zeros,
            block_counts: zeros,
            block: [zeros; 16],
            state: [zeros; 4],
        }
    }

    /// Hashes keys of at most `blocks` blocks. They come in fours.
    #[inline(always)]
    pub fn hash(&mut self, keys: &[&[u8]], blocks: usize) {
        for (slot, key) in keys.iter().enumerate() {
            self.tails[slot].fill(key);
            self.lengths.0[slot] = key.len() as u32;
            self.block_counts.0[slot] = block_count(key) as u32;
        }
        for (row, word) in self.state.iter_mut().zip(INITIAL_STATE) {
            row.0[..Self::WIDTH].fill(word);
        }
        for index in 0..blocks {
            self.gather(keys, index * BLOCK_BYTES);
            self.compress(index as u32);
        }
    }

    /// The digest of the key last hashed in `slot`.
    #[inline(always)]
    pub fn digest(&self, slot: usize) -> Digest {
        let [a, b, c, d] = &self.state;
        let words = [a.0[slot].to_le(), b.0[slot].to_le(), c.0[slot].to_le(), d.0[slot].to_le()];
        Digest::from_bytes(bytemuck::cast(words))
    }

    #[inline(always)]
    fn gather(&mut self, keys: &[&[u8]], offset: usize) {
        for (slot, keys) in (0..Self::WIDTH).step_by(4).zip(keys.as_chunks::<4>().0) {
            let blocks = [
                self.tails[slot].block(keys[0], offset),
                self.tails[slot + 1].block(keys[1], offset),
                self.tails[slot + 2].block(keys[2], offset),
                self.tails[slot + 3].block(keys[3], offset),
            ];
            for word in [0, 4, 8, 12] {
                let columns = transpose(self.simd, blocks, word);
                for (row, column) in self.block[word..].iter_mut().zip(columns) {
                    column.store_slice(&mut row.0[slot..slot + 4]);
                }
            }
        }
    }

    /// Folds block `index` into the state of every key that has so many.
    #[inline(always)]
    fn compress(&mut self, index: u32) {
        let (simd, len) = (self.simd, S::u32s::LEN);
        let zero = S::u32s::splat(simd, 0);
        let counts = rounds::load(simd, &self.block_counts);

        // A key's last block ends with its length in bits. The high word stays zero.
        let lengths = rounds::load(simd, &self.lengths);
        for (i, words) in self.block[14].0.chunks_exact_mut(len).take(VECTORS).enumerate() {
            let bits = counts[i].simd_eq(index + 1).select(lengths[i] << 3, zero);
            (S::u32s::from_slice(simd, words) | bits).store_slice(words);
        }

        let mixed = rounds::mix(simd, &self.state, &self.block);
        for (row, mixed) in self.state.iter_mut().zip(mixed) {
            for (i, words) in row.0.chunks_exact_mut(len).take(VECTORS).enumerate() {
                let change = counts[i].simd_gt(index).select(mixed[i], zero);
                (S::u32s::from_slice(simd, words) + change).store_slice(words);
            }
        }
    }
}

/// Words `word` to `word + 3` of four blocks, as a vector for each word.
#[inline(always)]
fn transpose<S: Simd>(simd: S, [a, b, c, d]: [&[u8]; 4], word: usize) -> [u32x4<S>; 4] {
    let (ac_low, ac_high) = four_words(simd, a, word).interleave(four_words(simd, c, word));
    let (bd_low, bd_high) = four_words(simd, b, word).interleave(four_words(simd, d, word));
    let (first, second) = ac_low.interleave(bd_low);
    let (third, fourth) = ac_high.interleave(bd_high);
    [first, second, third, fourth]
}

#[inline(always)]
fn four_words<S: Simd>(simd: S, block: &[u8], word: usize) -> u32x4<S> {
    let words: [u32; 4] = bytemuck::pod_read_unaligned(&block[4 * word..][..16]);
    let words = u32x4::simd_from(simd, words);
    if cfg!(target_endian = "big") { words.swap_bytes() } else { words }
}
