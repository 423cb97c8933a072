//! Where on the servers a digest is kept.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::net::{Request, SLOTS, slot_of};
use crate::Digest;

/// A set stays an intset up to this many members, unless the server is set otherwise.
pub(super) const INTSET_ENTRIES: u64 = 512;

/// The mean bucket at capacity. [`INTSET_ENTRIES`] is 6.5 standard deviations above it.
const KEYS_A_BUCKET: u64 = 384;

/// The size of a fleet's table, fixed at its creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Geometry {
    pub shards: usize,
    /// In each shard.
    pub buckets: u64,
}

impl Geometry {
    pub const MAX_SHARDS: usize = 256;

    /// A single server gets one shard, and so one order. A Cluster gets several for each primary,
    /// so that it can grow by moving slots.
    pub fn new(capacity: u64, cluster_primaries: Option<usize>) -> Self {
        let shards = cluster_primaries
            .map_or(1, |primaries| (primaries * 8).next_power_of_two().clamp(32, Self::MAX_SHARDS));
        Self { shards, buckets: capacity.div_ceil(KEYS_A_BUCKET * shards as u64) }
    }

    /// The chance that a new key is taken for one of `keys` others.
    pub fn collision_chance(&self, keys: u64) -> f64 {
        keys as f64 / (self.shards as f64 * self.buckets as f64) / 2f64.powi(64)
    }

    /// Callers' digests need not be uniform, and a site could grind URLs into one bucket. So the
    /// bits are mixed first, under the fleet's own seed.
    pub fn locate(&self, digest: Digest, seed: u64) -> Spot {
        let bits = xxh3_128_with_seed(&digest.to_bytes(), seed);
        let (high, shards) = ((bits >> 64) as u64, self.shards as u64);
        Spot {
            shard: (high % shards) as usize,
            bucket: high / shards % self.buckets,
            fingerprint: bits as i64,
        }
    }
}

/// A digest as the servers know it: 64 bits in a set that other bits chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Spot {
    pub shard: usize,
    pub bucket: u64,
    /// Signed, because only signed integers fit an intset.
    pub fingerprint: i64,
}

/// Keys that share a slot: `seenlog:{TAG}:NAME:PART`.
///
/// The tag comes first and a part holds no colon, so a name may be any text.
pub(super) struct KeySpace {
    pub slot: u16,
    prefix: String,
}

impl KeySpace {
    pub fn of_settings(name: &str) -> Self {
        Self::new("fleet", name)
    }

    /// Shard `index` of `count` takes the least number whose slot lies in that share of the slots,
    /// which spreads the shards evenly over a Cluster.
    pub fn of_shard(name: &str, index: usize, count: usize) -> Self {
        let mut tag = 0u32;
        while usize::from(slot_of(&tag.to_string())) * count / SLOTS != index {
            tag += 1;
        }
        Self::new(&tag.to_string(), name)
    }

    fn new(tag: &str, name: &str) -> Self {
        Self { slot: slot_of(tag), prefix: format!("seenlog:{{{tag}}}:{name}:") }
    }

    /// One command on one of its keys.
    pub fn request(&self, verb: &str, part: &str, args: impl redis::ToRedisArgs) -> Request {
        Request::new(self.slot, redis::cmd(verb).arg(self.key(part)).arg(args))
    }

    pub fn key(&self, part: impl std::fmt::Display) -> String {
        use std::fmt::Write;
        let mut key = String::with_capacity(self.prefix.len() + 16);
        key.push_str(&self.prefix);
        write!(key, "{part}").expect("a String takes any text");
        key
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn where_a_digest_is_kept_never_changes() {
        let geometry = Geometry::new(10_000_000, Some(3));
        assert_eq!(geometry, Geometry { shards: 32, buckets: 814 });
        let spot = geometry.locate(Digest::of("https://example.com/"), 7);
        assert_eq!(spot, Spot { shard: 29, bucket: 278, fingerprint: -8_918_154_141_594_989_557 });
        assert_eq!(KeySpace::of_shard("news", 5, 32).key(9), "seenlog:{72}:news:9");
    }

    #[test]
    fn digests_that_share_half_their_bytes_still_spread() {
        let geometry = Geometry::new(100_000, None);
        for shift in [0, 64] {
            let digests = (0..100_000u128).map(|n| Digest::from_bytes((n << shift).to_be_bytes()));
            let spots: HashSet<_> = digests.map(|digest| geometry.locate(digest, 7)).collect();
            assert_eq!(spots.len(), 100_000);
            let mut sizes = vec![0; geometry.buckets as usize];
            spots.iter().for_each(|spot| sizes[spot.bucket as usize] += 1);
            assert!(sizes.iter().all(|&size| size <= INTSET_ENTRIES));
        }
    }

    #[test]
    fn every_shard_has_its_own_share_of_the_slots() {
        for index in 0..Geometry::MAX_SHARDS {
            let slot = KeySpace::of_shard("{a}", index, Geometry::MAX_SHARDS).slot;
            assert_eq!(usize::from(slot) / 64, index);
        }
    }
}
