use super::IntBitmap;
use crate::error::{Error, Result};

/// How the 2^32 values of a lane fall on the bits of a bitmap.
///
/// Unless the size is a power of two, the values wrap round a last, partial time, so each bit of
/// the first words stands for one value more. Near the largest size that is two against one, and
/// the textbook formula would promise a rate that the filter cannot keep.
pub(super) struct Spread {
    pub heavy_words: usize,
    /// The chance that a random value falls on a given bit of the first `heavy_words` words.
    pub heavy_chance: f64,
    /// The same, for a bit of the other words.
    pub light_chance: f64,
}

impl Spread {
    pub fn over(words: usize) -> Self {
        const VALUES: f64 = (1u64 << 32) as f64;
        let whole_laps = (IntBitmap::MAX_WORDS / words) as f64;
        Self {
            heavy_words: IntBitmap::MAX_WORDS % words,
            heavy_chance: (whole_laps + 1.0) / VALUES,
            light_chance: whole_laps / VALUES,
        }
    }
}

/// The false-positive rate to expect of four lanes of `words` words that hold `keys` keys.
pub(super) fn expected_rate(words: usize, keys: u64) -> f64 {
    let spread = Spread::over(words);
    let hit_rate = |words: usize, chance: f64| {
        // 1 - (1 - chance)^keys, without losing a tiny chance to rounding.
        let bit_is_set = -(keys as f64 * (-chance).ln_1p()).exp_m1();
        32.0 * words as f64 * chance * bit_is_set
    };
    let lane_rate = hit_rate(spread.heavy_words, spread.heavy_chance)
        + hit_rate(words - spread.heavy_words, spread.light_chance);
    lane_rate.powi(4)
}

/// The fewest words a lane with which `capacity` keys keep to `error_rate`.
pub(crate) fn words_for(capacity: u64, error_rate: f64) -> Result<usize> {
    if capacity == 0 {
        return Err(Error::invalid("capacity", "it must be at least 1"));
    }
    if !(error_rate > 0.0 && error_rate < 1.0) {
        return Err(Error::invalid("error rate", format!("{error_rate} is not between 0 and 1")));
    }
    let best_rate = expected_rate(IntBitmap::MAX_WORDS, capacity);
    if best_rate > error_rate {
        let cause = format!(
            "{capacity} keys cannot be held at an error rate of {error_rate:?}: the largest \
             bitmaps would err at {best_rate:.2e}. Exact mode has no such limit"
        );
        return Err(Error::invalid("capacity", cause));
    }
    let (mut too_few, mut enough) = (0, IntBitmap::MAX_WORDS);
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        if expected_rate(middle, capacity) <= error_rate {
            enough = middle;
        } else {
            too_few = middle;
        }
    }
    Ok(enough)
}
