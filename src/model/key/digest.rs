use std::fmt;

use md5::{Digest as _, Md5};

/// The MD5 digest of a key: what a store keeps in the key's place.
///
/// ```
/// let digest = seenlog::Digest::of("http://www.gbtai.com/radio369.htm");
/// assert_eq!(digest.to_string(), "60bcdf6463c051b373f0c5815f601ad3");
/// assert_eq!(digest.lanes(), [1622990692, 1673548211, 1945159041, 1600133843]);
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 16]);

impl Digest {
    /// Hashes one key, exactly as given.
    pub fn of(key: impl AsRef<[u8]>) -> Self {
        Self(Md5::digest(key.as_ref()).into())
    }

    /// Hashes many keys, exactly as given, side by side in the CPU's vectors: several times
    /// faster than one by one.
    pub fn of_many<K: AsRef<[u8]>>(keys: &[K]) -> Vec<Self> {
        super::md5::hash_many(keys)
    }

    /// Takes sixteen bytes as a digest. They need not come from MD5, nor be uniform.
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The sixteen bytes.
    pub const fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    /// The four lanes: lane `i` is bytes `4i` to `4i + 3`, big-endian.
    pub const fn lanes(self) -> [u32; 4] {
        let bits = u128::from_be_bytes(self.0);
        [(bits >> 96) as u32, (bits >> 64) as u32, (bits >> 32) as u32, bits as u32]
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Digest({self})")
    }
}
