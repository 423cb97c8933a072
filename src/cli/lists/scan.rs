//! Finds all the line ends of a buffer in one pass.
//!
//! A search for each end in turn costs a mispredicted branch a line, since lengths vary. Here 64
//! bytes at a time become a mask, and its bits become positions with next to no branches.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x64};

use super::clean::BYTE_ORDER_MARK;

const BLOCK_BYTES: usize = 64;
/// Positions written for each block whether it has them or not. Few blocks of URLs have more.
const USUAL_ENDS: usize = 3;

/// Fills `ends` with the position of each LF and each `other_end`. Returns whether the text has a
/// NUL or a byte that could start a byte-order mark.
pub(super) fn find_ends(text: &[u8], other_end: u8, ends: &mut Vec<u32>) -> bool {
    dispatch!(Level::new(), simd => scan(simd, text, other_end, ends))
}

#[inline(always)]
fn scan<S: Simd>(simd: S, text: &[u8], other_end: u8, ends: &mut Vec<u32>) -> bool {
    let (blocks, rest) = text.as_chunks::<BLOCK_BYTES>();
    let mut last = [b' '; BLOCK_BYTES];
    last[..rest.len()].copy_from_slice(rest);
    let mut unusual = mask8x64::splat(simd, false);
    ends.clear();
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let block = u8x64::from_slice(simd, block);
        unusual |= block.simd_eq(0) | block.simd_eq(BYTE_ORDER_MARK[0]);
        let mut mask = (block.simd_eq(b'\n') | block.simd_eq(other_end)).to_bitmask();
        let count = ends.len() + mask.count_ones() as usize;
        loop {
            let mut positions = [0; USUAL_ENDS];
            for position in &mut positions {
                *position = (index * BLOCK_BYTES) as u32 + mask.trailing_zeros();
                mask &= mask.wrapping_sub(1);
            }
            ends.extend_from_slice(&positions);
            if mask == 0 {
                break;
            }
        }
        ends.truncate(count);
    }
    unusual.any_true()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_scan_agrees_with_a_look_at_each_byte(
            text in prop::collection::vec(prop_oneof![9 => any::<u8>(), 2 => 10..14u8], 0..300),
        ) {
            let mut ends = vec![7];
            let unusual = find_ends(&text, b'\r', &mut ends);
            let expected = (0..).zip(&text).filter(|(_, byte)| b"\r\n".contains(byte));
            prop_assert_eq!(ends, expected.map(|(position, _)| position).collect::<Vec<_>>());
            prop_assert_eq!(unusual, text.contains(&0) || text.contains(&0xef));
        }
    }
}
