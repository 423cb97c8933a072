//! One cache line of a section's four bitmaps.
//!
//! The bitmaps are interleaved: a line holds 120 bits of each, for the keys of one small range.
//! So a key's four lanes are tested with one cache miss, and a compaction fills the lines in order.
//! The last four bytes say where the line's keys lie among the section's.

use super::locate;
use super::scramble::Key;

pub const LINE_BYTES: usize = 64;
/// 2.13 bytes a key, at which about 0.3% of absent keys pass the bitmaps.
pub const KEYS_PER_LINE: usize = 30;

const LANE_BITS: usize = 120;
const POINTER: usize = 4 * LANE_BITS / 8;

pub type Line = [u8; LINE_BYTES];

/// Each lane is 16 bits of the key's low half, which plays no part in choosing the line.
#[inline(always)]
fn positions(key: Key) -> impl Iterator<Item = usize> {
    (0..4).map(move |lane| {
        let value = usize::from((key >> (16 * lane)) as u16);
        lane * LANE_BITS + ((value * LANE_BITS) >> 16)
    })
}

/// Adds the key at `index` of its section. Keys come in order.
#[inline]
pub fn add(line: &mut Line, key: Key, index: usize) {
    for position in positions(key) {
        line[position / 8] |= 1 << (position % 8);
    }
    let [first @ .., count] = &mut line[POINTER..] else { unreachable!("a line has a pointer") };
    if *count == 0 {
        first.copy_from_slice(&(index as u32).to_le_bytes()[..3]);
    }
    *count = count.saturating_add(1);
}

#[inline(always)]
pub fn may_hold(line: &Line, key: Key) -> bool {
    positions(key).fold(1, |all, position| all & (line[position / 8] >> (position % 8))) == 1
}

/// Where to start the search for a key that lies `fraction` of the way through the line's range.
/// It is a hint alone.
#[inline]
pub fn guess_index(line: &Line, fraction: u64) -> usize {
    let first = u32::from_le_bytes([line[POINTER], line[POINTER + 1], line[POINTER + 2], 0]);
    first as usize + locate(fraction, line[POINTER + 3].into()).0
}
