use ::md5::{Digest as _, Md5};
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

/// Every instruction set that this CPU has, the best first.
fn back_ends() -> Vec<Level> {
    let best = Level::new();
    #[allow(unused_mut, reason = "only x86 has more than one")]
    let mut levels = vec![best];
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    levels.extend(
        [
            best.as_avx512().and(best.as_avx2()).map(Level::Avx2),
            best.as_sse4_2().map(Level::Sse4_2),
            best.as_sse2().map(Level::Sse2),
        ]
        .into_iter()
        .flatten(),
    );
    levels
}

fn oracle(keys: &[Vec<u8>]) -> Vec<Digest> {
    keys.iter().map(|key| Digest::from_bytes(Md5::digest(key).into())).collect()
}

fn assert_back_ends_agree_with_the_oracle(keys: &[Vec<u8>]) {
    let expected = oracle(keys);
    let slices: Vec<_> = keys.iter().map(Vec::as_slice).collect();
    for level in back_ends() {
        let mut digests = vec![Digest::default(); keys.len()];
        hash_chunk(level, &slices, &mut digests);
        assert_eq!(digests, expected, "{level:?}");
    }
    assert_eq!(Digest::of_many(keys), expected);
}

fn random_keys(seed: u64, lengths: impl IntoIterator<Item = usize>) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(seed);
    lengths.into_iter().map(|length| (0..length).map(|_| random.u8(..)).collect()).collect()
}

#[test]
fn every_length_hashes_rightly_in_every_slot() {
    let longest = MAX_BLOCKS * BLOCK_BYTES;
    for length in (0..=300).chain(longest - 12..=longest) {
        assert_back_ends_agree_with_the_oracle(&random_keys(1, [length; MAX_WIDTH + 5]));
    }
}

#[test]
fn digests_keep_their_order_across_chunks() {
    for count in [0, 1, CHUNK_KEYS - 1, CHUNK_KEYS, CHUNK_KEYS + 1, 3 * CHUNK_KEYS + 7] {
        let keys = random_keys(2, (0..count).map(|index| index * 37 % 301));
        assert_eq!(Digest::of_many(&keys), oracle(&keys));
    }
}

proptest! {
    #[test]
    fn mixed_batches_hash_rightly(
        seed: u64,
        lengths in vec(prop_oneof![30 => 0..=300usize, 1 => 0..5000usize], 0..200),
    ) {
        assert_back_ends_agree_with_the_oracle(&random_keys(seed, lengths));
    }
}
