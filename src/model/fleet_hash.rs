//! How a folder holds the keys of which a fleet kept only fingerprints.
//!
//! A fingerprint cannot be turned back into a digest. So it is marked seen under a digest of its
//! own, a stand-in, and a value says how that fleet hashed its keys. A key that is not seen is then
//! hashed in that way too, which gives the very answer that the fleet would have given.

use std::num::NonZeroU32;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::reader::Reader;
use super::values::Value;
use crate::error::Result;
use crate::model::key::Digest;

/// What a stand-in starts with. The number of a bucket and the fingerprint follow.
const STAND_IN_START: [u8; 4] = *b"\xffflt";

/// What decides the bucket and the fingerprint of a key in one fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FleetHash {
    pub seed: u64,
    /// Of all its shards together, which take them in turn.
    pub buckets: NonZeroU32,
    /// The number of keys that those were made for.
    pub capacity: u64,
}

impl FleetHash {
    /// The value's name is this and the seed, so that a folder can take in several fleets.
    pub const VALUE_PREFIX: &str = "seenlog:fleet:";

    pub fn all_in(values: impl Iterator<Item = Result<Value>>) -> Result<Vec<Self>> {
        let parse = |(name, bytes): Value| Self::of_value(&name, &bytes);
        values.filter_map(|value| value.map(parse).transpose()).collect()
    }

    pub fn of_value(name: &str, bytes: &[u8]) -> Option<Self> {
        let seed = u64::from_str_radix(name.strip_prefix(Self::VALUE_PREFIX)?, 16).ok()?;
        let (buckets, capacity) = str::from_utf8(bytes).ok()?.split_once(' ')?;
        Some(Self { seed, buckets: buckets.parse().ok()?, capacity: capacity.parse().ok()? })
    }

    #[cfg(feature = "export")]
    pub fn to_value(self) -> (String, String) {
        (
            format!("{}{:016x}", Self::VALUE_PREFIX, self.seed),
            format!("{} {}", self.buckets, self.capacity),
        )
    }

    pub fn stand_in_for(self, key: Digest) -> Digest {
        let bits = xxh3_128_with_seed(&key.to_bytes(), self.seed);
        let bucket = (bits >> 64) as u64 % u64::from(self.buckets.get());
        Self::stand_in(bucket as u32, bits as u64)
    }

    pub fn stand_in(bucket: u32, fingerprint: u64) -> Digest {
        let start = u128::from(u32::from_be_bytes(STAND_IN_START)) << 96;
        Digest::from_bytes(
            (start | u128::from(bucket) << 64 | u128::from(fingerprint)).to_be_bytes(),
        )
    }

    /// The bucket and the fingerprint, if the digest is a stand-in.
    #[cfg_attr(not(any(feature = "export", feature = "fleet")), expect(dead_code))]
    pub fn stood_for(self, digest: Digest) -> Option<(u32, u64)> {
        let bytes = digest.to_bytes();
        let mut rest = Reader::new(bytes.strip_prefix(&STAND_IN_START)?);
        let (bucket, fingerprint) = (u32::from_be_bytes(rest.array()?), rest.array()?);
        (bucket < self.buckets.get()).then_some((bucket, u64::from_be_bytes(fingerprint)))
    }
}
