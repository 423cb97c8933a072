//! A key and its value, as a dictionary holds them.

use crate::model::Reader;

/// The key's length, and above that one more than the value's, or 0 for a removal.
pub const HEADER_BYTES: usize = size_of::<u32>();
const KEY_LENGTH_BITS: u32 = 9;
pub const KEY_LIMIT_BYTES: usize = (1 << KEY_LENGTH_BITS) - 1;

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub key: &'a [u8],
    /// `None` if the key is removed.
    pub value: Option<&'a [u8]>,
}

impl<'a> Item<'a> {
    /// Takes an item off the front of `bytes`.
    #[inline]
    pub(super) fn parse(bytes: &mut Reader<'a>) -> Option<Self> {
        let (key_bytes, value_bytes) = lengths(bytes.array()?);
        let (key, value) = (bytes.bytes(key_bytes)?, bytes.bytes(value_bytes.unwrap_or(0))?);
        Some(Self { key, value: value_bytes.map(|_| value) })
    }

    pub(super) fn header(self) -> [u8; HEADER_BYTES] {
        let value = self.value.map_or(0, |value| value.len() + 1);
        let header = u32::try_from(value << KEY_LENGTH_BITS | self.key.len()).ok();
        header
            .filter(|_| self.key.len() <= KEY_LIMIT_BYTES)
            .expect("it is within the limits")
            .to_le_bytes()
    }

    pub(super) fn bytes(self) -> usize {
        HEADER_BYTES + self.key.len() + self.value.map_or(0, <[u8]>::len)
    }
}

/// Of the key and of the value.
#[inline]
pub fn lengths(header: [u8; HEADER_BYTES]) -> (usize, Option<usize>) {
    let header = u32::from_le_bytes(header) as usize;
    (header & KEY_LIMIT_BYTES, (header >> KEY_LENGTH_BITS).checked_sub(1))
}

/// A key's first eight bytes as a number, which settles most comparisons.
#[inline]
pub fn abbreviation(key: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|index| key.get(index).copied().unwrap_or(0));
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded))
}
