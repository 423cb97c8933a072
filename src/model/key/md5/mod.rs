//! Multi-buffer MD5: many keys at once, each in its own slot of the CPU's vectors.
//!
//! One MD5 is a chain of dependent steps, which no vector can shorten. But a group of keys can
//! take those steps together, and it takes as long as its longest key, so keys are first grouped
//! by their number of blocks.

mod group;
mod rounds;
#[cfg(test)]
mod tests;

use fearless_simd::{Level, Simd, dispatch};

use self::group::Group;
use self::rounds::MAX_WIDTH;
use super::Digest;
use crate::memory::prefetch;

const BLOCK_BYTES: usize = 64;

/// Keys of more blocks than this are too rare to fill a group, and are hashed one by one.
const MAX_BLOCKS: usize = 31;

/// A block for a whole group costs a little under this many blocks hashed one by one.
const BREAK_EVEN_BLOCKS: usize = 2;

/// Fewer keys than this do not repay setting a group up.
const MIN_KEYS: usize = 6;

/// Keys are grouped this many at a time: enough for even groups, few enough to stay in the cache.
const CHUNK_KEYS: usize = 32 * MAX_WIDTH;

pub(super) fn hash_many<K: AsRef<[u8]>>(keys: &[K]) -> Vec<Digest> {
    // Unoptimised, each vector operation is a chain of calls, and groups are the slower way.
    if keys.len() < MIN_KEYS || cfg!(unoptimized) {
        return keys.iter().map(Digest::of).collect();
    }
    let mut digests = Vec::with_capacity(keys.len());
    let mut slices = Vec::with_capacity(keys.len().min(CHUNK_KEYS));
    for chunk in keys.chunks(CHUNK_KEYS) {
        slices.clear();
        slices.extend(chunk.iter().map(AsRef::as_ref));
        let done = digests.len();
        digests.resize(done + chunk.len(), Digest::default());
        hash_chunk(Level::new(), &slices, &mut digests[done..]);
    }
    digests
}

/// Not generic, so that each back end is compiled once.
fn hash_chunk(level: Level, keys: &[&[u8]], digests: &mut [Digest]) {
    let order = arrange(keys, |index| digests[index] = Digest::of(keys[index]));
    dispatch!(level, simd => hash_in_groups(simd, keys, &order, digests));
}

#[inline(always)]
fn hash_in_groups<S: Simd>(simd: S, keys: &[&[u8]], order: &[u16], digests: &mut [Digest]) {
    let mut group = Group::new(simd);
    let mut members: [&[u8]; MAX_WIDTH] = [&[]; MAX_WIDTH];
    let mut groups = order.chunks(Group::<S>::WIDTH).peekable();
    while let Some(indexes) = groups.next() {
        // Out of their order in memory, keys escape the CPU's own prefetching.
        for &index in groups.peek().copied().unwrap_or_default() {
            if let [first, .., last] = keys[usize::from(index)] {
                prefetch(first);
                prefetch(last);
            }
        }
        let mut total_blocks = 0;
        for (member, &index) in members.iter_mut().zip(indexes) {
            *member = keys[usize::from(index)];
            total_blocks += block_count(member);
        }
        let most_blocks = block_count(members[indexes.len() - 1]);
        if total_blocks < BREAK_EVEN_BLOCKS * most_blocks {
            for (member, &index) in members.iter().zip(indexes) {
                digests[usize::from(index)] = Digest::of(member);
            }
            continue;
        }
        // Spare slots hash whatever they held before, and are not read.
        group.hash(&members[..indexes.len().next_multiple_of(4)], most_blocks);
        for (slot, &index) in indexes.iter().enumerate() {
            digests[usize::from(index)] = group.digest(slot);
        }
    }
}

/// Orders the indexes of `keys` so that each group's longest key is its last, and nearly every
/// group has keys of one block count. Keys over [`MAX_BLOCKS`] go to `too_long` instead.
fn arrange(keys: &[&[u8]], mut too_long: impl FnMut(usize)) -> Vec<u16> {
    let mut order = Vec::with_capacity(keys.len());
    let mut waiting = [[0; MAX_WIDTH]; MAX_BLOCKS + 1];
    let mut counts = [0; MAX_BLOCKS + 1];
    for (index, key) in keys.iter().enumerate() {
        let blocks = block_count(key);
        if blocks > MAX_BLOCKS {
            too_long(index);
            continue;
        }
        waiting[blocks][counts[blocks]] = index as u16;
        counts[blocks] += 1;
        // Every back end's width divides this one.
        if counts[blocks] == MAX_WIDTH {
            order.extend_from_slice(&waiting[blocks]);
            counts[blocks] = 0;
        }
    }
    for (rest, count) in waiting.iter().zip(counts).filter(|&(_, count)| count > 0) {
        order.extend_from_slice(&rest[..count]);
    }
    order
}

/// Padding adds at least nine bytes: 0x80 and the length.
#[inline(always)]
fn block_count(key: &[u8]) -> usize {
    (key.len() + 8) / BLOCK_BYTES + 1
}
