//! Numbering entries afresh, without gaps and in the order that they had.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

/// A roaring bitmap finds a rank by counting all that is before it, so each holds only a stretch.
const STRETCH_BITS: u32 = 16;

/// A set of numbers, by stretch, each with how many numbers the stretches before it have.
pub struct Ranks(BTreeMap<u64, (u64, RoaringBitmap)>);

impl Ranks {
    /// How many of the numbers are less than this one.
    pub fn of(&self, number: u64) -> u64 {
        let Some((&stretch, (before, own))) = self.0.range(..=number >> STRETCH_BITS).next_back()
        else {
            return 0;
        };
        let offset = (number - (stretch << STRETCH_BITS)).min(1 << STRETCH_BITS);
        before + own.range_cardinality(..offset as u32)
    }
}

impl FromIterator<u64> for Ranks {
    fn from_iter<Numbers: IntoIterator<Item = u64>>(numbers: Numbers) -> Self {
        let (mut stretches, mut count) = (BTreeMap::<_, (u64, RoaringBitmap)>::new(), 0);
        for number in numbers {
            let (_, own) = stretches.entry(number >> STRETCH_BITS).or_default();
            own.insert(number as u32 % (1 << STRETCH_BITS));
        }
        for (before, own) in stretches.values_mut() {
            (*before, count) = (count, count + own.len());
        }
        Self(stretches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_counts_the_lesser_numbers() {
        let numbers = [1 << 50, 70_000, 3, 65_535, 65_536];
        let ranks: Ranks = numbers.into_iter().collect();
        assert_eq!(numbers.map(|number| ranks.of(number)), [4, 3, 0, 1, 2]);
        assert_eq!([0, 4, 1 << 20, u64::MAX].map(|number| ranks.of(number)), [0, 1, 4, 5]);
    }
}
