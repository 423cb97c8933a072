//! Named values, which hold a crawler's own state.

use super::push::within;
use crate::error::{Error, Result};

const NAME_LIMIT_BYTES: usize = 256;
const VALUE_LIMIT_BYTES: usize = 1 << 20;

/// The one name that no user can give. It holds the tag of first visits since the last `forget`:
/// a forgotten key leaves no trace, so any new key may have had a visit under an earlier tag.
pub const LAST_FORGET: &str = "";

/// A name, and the bytes that it is to stand for. `None` removes it.
pub type ValueChange<'a> = (&'a str, Option<&'a [u8]>);

/// A name and its bytes.
pub type Value = (String, Vec<u8>);

/// Refuses a value that no store takes.
pub fn check_value((name, bytes): ValueChange) -> Result<()> {
    if name.is_empty() {
        return Err(Error::invalid("value", "its name is empty; give it one"));
    }
    within("a value's name", name.len(), NAME_LIMIT_BYTES)?;
    within("a value", bytes.map_or(0, <[u8]>::len), VALUE_LIMIT_BYTES)
}
