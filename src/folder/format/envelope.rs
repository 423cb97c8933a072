//! The envelope around each file's metadata. This is the only module that knows `bincode`.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::Reader;

/// The formats that this build reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// The first release's.
    V1 = 1,
    /// It adds hosts, rules, depths, revisits and values.
    V2 = 2,
    /// It adds the history.
    #[default]
    V3 = 3,
}

impl Version {
    pub(super) const ALL: [Self; 3] = [Self::V3, Self::V2, Self::V1];
    /// The one that new files get.
    pub const LATEST: Self = Self::V3;
}

/// Magic, version and the length of the body.
pub const PREAMBLE_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;
const BODY_LIMIT_BYTES: usize = 1 << 30;

/// Wraps a value: magic, version, length, the value, and a checksum of them all.
pub fn seal(magic: &[u8; 8], version: Version, value: &impl Serialize) -> Vec<u8> {
    let mut body = Vec::new();
    encode_value(value, &mut body);
    let mut bytes = [&preamble(magic, version, &body), &body[..]].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

pub fn encode_value(value: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, out, bincode::config::standard())
        .expect("plain structs encode into memory");
}

/// Takes a value off the front of `bytes`.
pub fn decode_value<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let config = bincode::config::standard().with_limit::<BODY_LIMIT_BYTES>();
    let (value, used) = bincode::serde::borrow_decode_from_slice(bytes, config).ok()?;
    *bytes = &bytes[used..];
    Some(value)
}

fn preamble(magic: &[u8; 8], version: Version, body: &[u8]) -> Vec<u8> {
    [magic, &(version as u32).to_le_bytes()[..], &(body.len() as u32).to_le_bytes()].concat()
}

/// The length that an envelope claims for itself, unchecked.
pub fn claimed_bytes(preamble: &[u8; PREAMBLE_BYTES]) -> u64 {
    let body = u32::from_le_bytes([preamble[12], preamble[13], preamble[14], preamble[15]]);
    (PREAMBLE_BYTES + CHECKSUM_BYTES) as u64 + u64::from(body)
}

/// An envelope that has passed its checksum. Its version says which struct it holds.
pub struct Envelope<'a> {
    pub version: Version,
    body: &'a [u8],
    path: &'a Path,
    offset: u64,
}

impl<'a> Envelope<'a> {
    /// Opens an envelope that fills `bytes`, which were read from `path` at `offset`.
    pub fn open(magic: &[u8; 8], bytes: &'a [u8], path: &'a Path, offset: u64) -> Result<Self> {
        let damaged = |cause: &str| Error::damaged(path, offset, cause);
        let mut fields = Reader::new(bytes);
        let (Some(found_magic), Some(claimed), Some(length)) =
            (fields.array::<8>(), fields.u32(), fields.u32())
        else {
            return Err(damaged("the file ends too soon"));
        };
        if &found_magic != magic {
            return Err(damaged("the magic number is wrong"));
        }
        let body = fields.bytes(length as usize).unwrap_or_default();
        let stored_sum = fields.u32().filter(|_| fields.is_empty());
        // Summed as if it bore each version, so that a flipped version does not pass for a newer one.
        let summed_as = Version::ALL.into_iter().find(|&version| {
            let mut sum = crc32fast::Hasher::new();
            sum.update(&preamble(magic, version, body));
            sum.update(body);
            stored_sum == Some(sum.finalize())
        });
        match summed_as {
            Some(version) if version as u32 == claimed => Ok(Self { version, body, path, offset }),
            Some(version) => Err(damaged(&format!(
                "it claims format version {claimed}, but bears the checksum of version {}; this \
                 seenlog reads no newer format",
                version as u32
            ))),
            None => {
                if is_credible(claimed, bytes) {
                    Error::refuse_newer(path, "format", claimed, Version::LATEST as u32)?;
                }
                Err(damaged("the metadata fails its checksum"))
            }
        }
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        let (value, used) = self.decode_start()?;
        (used == self.body.len()).then_some(value).ok_or_else(|| self.malformed())
    }

    /// The first fields of the value, and the bytes that they take.
    pub fn decode_start<T: DeserializeOwned>(&self) -> Result<(T, usize)> {
        let mut rest = self.body;
        let value = decode_value(&mut rest).ok_or_else(|| self.malformed())?;
        Ok((value, self.body.len() - rest.len()))
    }

    fn malformed(&self) -> Error {
        Error::damaged(self.path, self.offset, "the metadata is malformed")
    }
}

/// Whether some seenlog wrote this version, in an envelope whose layout may be another. Noise must
/// not pass for that: the user would be told to upgrade, and could not repair the store.
fn is_credible(version: u32, bytes: &[u8]) -> bool {
    let parts = bytes.split_last_chunk();
    version <= u8::MAX.into()
        || parts.is_some_and(|(summed, &sum)| crc32fast::hash(summed) == u32::from_le_bytes(sum))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(bytes: &[u8]) -> Result<(u64, Option<u8>)> {
        Envelope::open(b"seenlogT", bytes, Path::new("file"), 0)?.decode()
    }

    #[test]
    fn the_bytes_of_an_envelope_are_pinned() {
        let bytes = seal(b"seenlogT", Version::V1, &(300u64, Some(7u8)));
        let (content, checksum) = bytes.split_at(21);
        assert_eq!(content, b"seenlogT\x01\0\0\0\x05\0\0\0\xfb\x2c\x01\x01\x07");
        assert_eq!(checksum, crc32fast::hash(content).to_le_bytes());
        assert_eq!(open(&bytes).unwrap(), (300, Some(7)));
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_damage() {
        let sound = seal(b"seenlogT", Version::V1, &(300u64, Some(7u8)));
        for bit in 0..sound.len() * 8 {
            let mut bytes = sound.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(open(&bytes), Err(Error::Damaged { .. })), "bit {bit}");
            assert!(matches!(open(&sound[..bit / 8]), Err(Error::Damaged { .. })), "cut {bit}");
        }
    }

    #[test]
    fn noise_over_the_version_is_damage() {
        let mut bytes = seal(b"seenlogT", Version::V1, &(300u64, Some(7u8)));
        bytes[8..14].copy_from_slice(b"noise!");
        assert!(matches!(open(&bytes), Err(Error::Damaged { .. })));
    }

    #[test]
    fn a_newer_version_is_refused_whatever_follows_it() {
        let bytes = b"seenlogT\x04\0\0\0some later layout";
        assert!(matches!(open(bytes), Err(Error::NewerFormat { found: 4, supported: 3, .. })));
    }
}
