//! A secret, reversible shuffle of all digests.
//!
//! Tables and snapshots place a key by its value, which is fast only if values are uniform.
//! Callers may pass digests that are not, and a hostile site can grind URLs whose digests share
//! bits. Neither can aim at a permutation drawn from the store's random id. It loses nothing:
//! distinct digests stay distinct.

/// A scrambled digest.
pub type Key = u128;

/// The fractional bits of the golden ratio and of the square root of two, made odd.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const SEED_STEP: u64 = 0x6a09_e667_f3bc_c909;

/// A Feistel network of four rounds.
#[derive(Clone, Copy, Debug)]
pub struct Scrambler {
    seeds: [u64; 4],
}

impl Scrambler {
    pub fn new(store_id: u128) -> Self {
        let (high, low) = halves(store_id);
        let seed = |round: u64| mix(mix(low, SEED_STEP.wrapping_mul(round)), high);
        Self { seeds: [1, 2, 3, 4].map(seed) }
    }

    #[inline]
    pub fn scramble(self, digest: [u8; 16]) -> Key {
        let (mut high, mut low) = halves(u128::from_le_bytes(digest));
        low ^= mix(high, self.seeds[0]);
        high ^= mix(low, self.seeds[1]);
        low ^= mix(high, self.seeds[2]);
        high ^= mix(low, self.seeds[3]);
        u128::from(high) << 64 | u128::from(low)
    }

    pub fn unscramble(self, key: Key) -> [u8; 16] {
        let (mut high, mut low) = halves(key);
        high ^= mix(low, self.seeds[3]);
        low ^= mix(high, self.seeds[2]);
        high ^= mix(low, self.seeds[1]);
        low ^= mix(high, self.seeds[0]);
        (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
    }
}

#[inline]
fn halves(value: u128) -> (u64, u64) {
    ((value >> 64) as u64, value as u64)
}

#[inline]
fn mix(value: u64, seed: u64) -> u64 {
    let (high, low) = halves(u128::from(value ^ seed) * u128::from(MULTIPLIER));
    high ^ low
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn unscrambling_gives_the_digest_back(store_id: u128, digest: [u8; 16]) {
            let scrambler = Scrambler::new(store_id);
            prop_assert_eq!(scrambler.unscramble(scrambler.scramble(digest)), digest);
        }
    }

    #[test]
    fn counters_in_any_bytes_spread_evenly() {
        let scrambler = Scrambler::new(7);
        for shift in (0..=112).step_by(8) {
            let mut buckets = [0u32; 256];
            for counter in 0..1u128 << 16 {
                buckets[(scrambler.scramble((counter << shift).to_le_bytes()) >> 120) as usize] +=
                    1;
            }
            // The mean is 256 and the deviation 16.
            assert!(buckets.iter().all(|count| (160..352).contains(count)), "shift {shift}");
        }
    }
}
