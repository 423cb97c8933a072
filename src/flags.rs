//! Picking the flagged items of a batch.
//!
//! In a crawl, flags fall at random, so a branch on each would be mispredicted half the time. Here
//! 64 flags become the bits of a word, and only the end of each word is a surprise.

/// The places of the bits that are set, lowest first.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(place)
    })
}

/// How many of the flags are set.
#[inline]
pub fn count_flagged(flags: &[bool]) -> usize {
    flags.iter().filter(|&&flag| flag).count()
}

/// The indexes of the flags that are set, in order.
#[inline(always)]
pub fn flagged(flags: &[bool]) -> impl Iterator<Item = usize> {
    let starts = (0..).step_by(u64::BITS as usize);
    let words = flags.chunks(u64::BITS as usize).map(as_word).zip(starts);
    words.flat_map(|(word, start)| ones(word).map(move |place| start + place))
}

#[inline(always)]
fn as_word(flags: &[bool]) -> u64 {
    /// Multiplying by this moves the lowest bit of each of eight bytes into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let (eights, rest) = flags.as_chunks::<8>();
    let last = rest.iter().rfold(0, |word, &flag| word << 1 | u64::from(flag));
    eights.iter().rfold(last, |word, eight| {
        word << 8 | u64::from_le_bytes(eight.map(u8::from)).wrapping_mul(GATHER) >> 56
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_flagged_are_those_that_a_filter_finds(flags in prop::collection::vec(any::<bool>(), 0..200)) {
            let expected: Vec<_> = (0..flags.len()).filter(|&index| flags[index]).collect();
            prop_assert_eq!(count_flagged(&flags), expected.len());
            prop_assert_eq!(flagged(&flags).collect::<Vec<_>>(), expected);
        }
    }
}
