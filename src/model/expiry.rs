//! When a key stops being seen.

/// What is known of a digest: [`FORGOTTEN`], [`SEEN`], or, where keys expire, when it was seen,
/// in milliseconds since the Unix epoch.
pub type Stamp = u64;
/// The stamp of a key that was forgotten, or never seen.
pub const FORGOTTEN: Stamp = 0;
/// The stamp of a seen key that does not expire.
pub const SEEN: Stamp = 1;

/// Whether a key is seen, if times up to `horizon` have expired.
#[inline(always)]
pub fn is_seen(stamp: Stamp, horizon: Stamp) -> bool {
    (stamp > horizon) | (stamp == SEEN)
}

/// A clock that shows a time before 2020 has lost its setting, and proves nothing.
const LEAST_CREDIBLE_MS: u64 = 1_577_836_800_000;
const MOST_LIFETIMES_AHEAD: u64 = 4;

/// What stamps mean at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    /// Times up to this one have expired.
    pub horizon: Stamp,
    /// A stamp later than this was given by a clock that was wrong.
    pub ceiling: Stamp,
    now_ms: Option<u64>,
}

impl Expiry {
    pub const NEVER: Self = Self { horizon: FORGOTTEN, ceiling: Stamp::MAX, now_ms: None };

    pub fn at(now_ms: u64, lifetime_ms: u64) -> Self {
        let ceiling = match now_ms {
            ..LEAST_CREDIBLE_MS => Stamp::MAX,
            _ => now_ms.saturating_add(lifetime_ms.saturating_mul(MOST_LIFETIMES_AHEAD)),
        };
        Self { horizon: now_ms.saturating_sub(lifetime_ms), ceiling, now_ms: Some(now_ms) }
    }

    /// The stamp for a key seen now. Stamps do not step back with the clock, unless they are past
    /// the ceiling: a key stamped by a clock that is behind would expire early once it was put right.
    pub fn stamp_after(self, latest: Stamp) -> Stamp {
        let floor = if latest <= self.ceiling { latest } else { FORGOTTEN };
        self.now_ms.map_or(SEEN, |now_ms| now_ms.max(floor).max(SEEN + 1))
    }
}
