//! Small named values, which hold a crawler's own state.

use std::collections::BTreeMap;

use super::push::within;
use super::visit::{TAGGED, VisitTag};
use crate::error::{Error, Result};

const NAME_LIMIT_BYTES: usize = 256;
const VALUE_LIMIT_BYTES: usize = 1 << 20;
pub const VALUES_LIMIT: usize = 4096;
pub const ALL_VALUES_LIMIT_BYTES: usize = 16 << 20;

/// The one name that no user can give. It holds the tag of first visits since the last `forget`:
/// a forgotten key leaves no trace, so any new key may have had a visit under an earlier tag.
pub const LAST_FORGET: &str = "";

/// A name, and the bytes that it is to stand for. `None` removes it.
pub type ValueChange<'a> = (&'a str, Option<&'a [u8]>);

#[derive(Clone, Default)]
pub struct Values {
    by_name: BTreeMap<String, Vec<u8>>,
    bytes: usize,
    /// It counts against no limit, and is not listed.
    pub last_forget: VisitTag,
}

impl Values {
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.by_name.get(name).map(Vec::as_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.by_name.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice()))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn apply(&mut self, (name, bytes): ValueChange) {
        if name == LAST_FORGET {
            self.last_forget = bytes
                .and_then(<[u8]>::first_chunk)
                .map_or(0, |&tag| u64::from_le_bytes(tag) | TAGGED);
            return;
        }
        let old = match bytes {
            Some(bytes) => self.by_name.insert(name.to_owned(), bytes.to_vec()),
            None => self.by_name.remove(name),
        };
        self.bytes = self.bytes + bytes.map_or(0, <[u8]>::len) - old.map_or(0, |old| old.len());
    }

    /// Refuses changes after which the values would be too many or too large together.
    pub fn check_room(&self, changes: &[ValueChange]) -> Result<()> {
        let (mut count, mut bytes) = (self.by_name.len(), self.bytes);
        for (name, new) in BTreeMap::from_iter(changes.iter().copied()) {
            let old = self.get(name);
            count = count + usize::from(new.is_some()) - usize::from(old.is_some());
            bytes = bytes + new.map_or(0, <[u8]>::len) - old.map_or(0, <[u8]>::len);
        }
        check_totals(count, bytes)
    }
}

/// Refuses values that are too many, or too large together.
pub fn check_totals(count: usize, bytes: usize) -> Result<()> {
    if count > VALUES_LIMIT {
        let cause =
            format!("a store holds at most {VALUES_LIMIT}; remove some, or put several in one");
        return Err(Error::invalid("number of values", cause));
    }
    within("a store's total of values", bytes, ALL_VALUES_LIMIT_BYTES)
}

/// Refuses a value that no store takes.
pub fn check_value((name, bytes): ValueChange) -> Result<()> {
    if name.is_empty() {
        return Err(Error::invalid("value", "its name is empty; give it one"));
    }
    within("a value's name", name.len(), NAME_LIMIT_BYTES)?;
    within("a value", bytes.map_or(0, <[u8]>::len), VALUE_LIMIT_BYTES)
}
