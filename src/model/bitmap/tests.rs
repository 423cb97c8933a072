use proptest::prelude::*;

use super::sizing::expected_rate;
use super::*;
use crate::{Digest, Error};

const MAX_WORDS: usize = IntBitmap::MAX_WORDS;

fn refused<T: std::fmt::Debug>(result: crate::Result<T>) -> &'static str {
    match result {
        Err(Error::Invalid { what, .. }) => what,
        other => panic!("not refused: {other:?}"),
    }
}

fn random_digest(random: &mut fastrand::Rng) -> Digest {
    Digest::from_bytes(random.u128(..).to_le_bytes())
}

#[test]
fn the_reference_url_sets_the_reference_bits_and_no_others() {
    let mut bitmap = Md5Bitmap::default();
    assert!(bitmap.insert("http://www.gbtai.com/radio369.htm"));
    assert!(!bitmap.insert("http://www.gbtai.com/radio369.htm"));
    for (lane, position) in [100, 179, 129, 211].into_iter().enumerate() {
        let mut expected = [0; 8];
        expected[position / 32] = 1 << (position % 32);
        assert_eq!(bitmap.lane(lane).unwrap().as_words(), expected);
    }
    assert_eq!(bitmap.fill(), 1.0 / 256.0);
    assert_eq!(bitmap.false_positive_rate(), 256f64.powi(-4));
}

#[test]
fn a_full_range_bitmap_is_exact() {
    let mut bitmap = IntBitmap::new(MAX_WORDS).unwrap();
    let value = 1_811_395_773;
    for bit in 0..32 {
        assert!(bitmap.insert(value ^ (1 << bit)));
    }
    assert!(!bitmap.contains(value));
    assert!(bitmap.insert(value));
    assert!(bitmap.contains(value));
    assert_eq!(bitmap.position(u32::MAX), u32::MAX);
}

#[test]
fn sizes_and_indexes_out_of_range_are_errors() {
    for words in [0, MAX_WORDS + 1, usize::MAX] {
        assert_eq!(refused(IntBitmap::new(words)), "bitmap size");
        assert_eq!(refused(Md5Bitmap::new(words)), "bitmap size");
    }
    let mut bitmap = Md5Bitmap::default();
    assert_eq!(refused(bitmap.lane(4)), "lane index");
    assert_eq!(refused(bitmap.set_word(4, 0, 1)), "lane index");
    assert_eq!(refused(bitmap.set_word(3, 8, 1)), "word index");
    assert_eq!(refused(bitmap.lane(3).unwrap().word(8)), "word index");
    assert_eq!(bitmap, Md5Bitmap::default());
    bitmap.set_word(3, 7, 5).unwrap();
    assert_eq!(bitmap.lane(3).unwrap().word(7).unwrap(), 5);
}

#[test]
fn impossible_capacities_and_rates_are_errors() {
    for (capacity, rate) in [(0, 0.01), (u64::MAX, 0.01), (1_000_000_000, 0.001), (1, 1e-300)] {
        assert_eq!(refused(words_for(capacity, rate)), "capacity");
    }
    for rate in [0.0, 1.0, -0.5, 2.0, f64::NAN, f64::INFINITY] {
        assert_eq!(refused(words_for(1000, rate)), "error rate");
    }
}

#[test]
fn the_measured_rate_agrees_with_the_formula_and_with_the_bits() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut bitmap = Md5Bitmap::with_capacity(200_000, 0.01).unwrap();
    let bytes_a_key = 16.0 * bitmap.words() as f64 / 200_000.0;
    assert!((1.31..1.32).contains(&bytes_a_key), "{bytes_a_key}");
    for _ in 0..200_000 {
        bitmap.insert_digest(random_digest(&mut random));
    }
    let found = (0..2_000_000).filter(|_| bitmap.contains_digest(random_digest(&mut random)));
    for rate in [found.count() as f64 / 2e6, bitmap.false_positive_rate()] {
        assert!((0.0097..0.0103).contains(&rate), "{rate}");
    }
}

#[test]
fn sizing_allows_for_bits_that_stand_for_more_values() {
    // At three quarters of the range, 2^30 bits take two values each and 2^31 take one.
    let lane_rate = 0.5 * (1.0 - (-0.5f64).exp()) + 0.5 * (1.0 - (-0.25f64).exp());
    let rate = expected_rate(MAX_WORDS / 4 * 3, 1 << 30);
    assert!((rate / lane_rate.powi(4) - 1.0).abs() < 1e-6, "{rate}");
    let rate_if_even = (1.0 - (-1.0f64 / 3.0).exp()).powi(4);
    assert!(rate > 1.35 * rate_if_even);
}

#[test]
fn the_rate_weighs_each_bit_by_the_values_that_reach_it() {
    let mut bitmap = IntBitmap::new(MAX_WORDS / 4 * 3).unwrap();
    bitmap.insert(0);
    bitmap.insert(1 << 31);
    assert!(bitmap.contains(3 << 30));
    assert_eq!(bitmap.false_positive_rate(), 3.0 / 2f64.powi(32));
}

proptest! {
    #[test]
    fn a_position_is_the_value_modulo_the_bits_at_every_size(
        words in prop_oneof![1..70usize, 1..=MAX_WORDS, (0..=27u32).prop_map(|log| 1 << log)],
        values: Vec<u32>,
    ) {
        let bitmap = IntBitmap::new(words).unwrap();
        let bits = 32 * words as u64;
        for value in values.into_iter().chain([0, u32::MAX, bits as u32, (bits - 1) as u32]) {
            prop_assert_eq!(u64::from(bitmap.position(value)), u64::from(value) % bits);
        }
    }

    #[test]
    fn sizing_finds_the_smallest_size_that_keeps_the_rate(
        capacity in prop_oneof![1..10_000u64, 1..800_000_000u64],
        rate in 0.001..0.9f64,
    ) {
        let words = words_for(capacity, rate).unwrap();
        prop_assert!(expected_rate(words, capacity) <= rate);
        prop_assert!(words == 1 || expected_rate(words - 1, capacity) > rate);
    }
}
