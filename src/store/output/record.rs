//! What the store knows of an output file.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::refusal;
use crate::model::WriteBatch;
use crate::{Error, Result, Store};

/// The name of the file follows it.
pub const VALUE_PREFIX: &str = "output:";

/// A place in one particular file.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub length: u64,
    /// A hash of samples of the bytes before it. If there are none, a hash of the file's number in
    /// the file system.
    pub fingerprint: u64,
}

/// It is kept as text, for `seenlog value` to show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Record {
    pub end: Position,
    /// If so, nothing past `end` is ours to cut.
    pub is_closed: bool,
}

impl Record {
    pub fn read(store: &Store, path: &Path) -> Result<Option<Self>> {
        let name = value_name(path)?;
        let misused = || refusal(path, &format!("the store's value {name} holds something else"));
        store.value(&name)?.map(|value| Self::decode(&value).ok_or_else(misused)).transpose()
    }

    pub fn write(self, store: &Store, path: &Path) -> Result<()> {
        store.set_value(&value_name(path)?, self.encode())?;
        store.sync()
    }

    pub fn bookmark(self, path: &Path) -> Result<Bookmark> {
        Ok(Bookmark(vec![(value_name(path)?, self.encode())]))
    }

    fn encode(self) -> Vec<u8> {
        let state = if self.is_closed { "closed" } else { "open" };
        format!("{} {:016x} {state}", self.end.length, self.end.fingerprint).into_bytes()
    }

    pub fn decode(value: &[u8]) -> Option<Self> {
        let words: Vec<_> = str::from_utf8(value).ok()?.split(' ').collect();
        let [length, fingerprint, state @ ("open" | "closed")] = words[..] else { return None };
        let (length, fingerprint) =
            (length.parse().ok()?, u64::from_str_radix(fingerprint, 16).ok()?);
        Some(Self { end: Position { length, fingerprint }, is_closed: state == "closed" })
    }
}

/// The named values that say where a file ends.
pub struct Bookmark(Vec<(String, Vec<u8>)>);

impl Bookmark {
    #[cfg(feature = "crawl")]
    pub fn with(mut self, name: String, value: Vec<u8>) -> Self {
        self.0.push((name, value));
        self
    }

    /// What was saved for a lease that is lost meanwhile must be taken back, so the batch needs them.
    pub fn put_in(&self, batch: &mut WriteBatch) {
        self.0.iter().for_each(|(name, value)| batch.set_value((name, Some(value))));
        batch.needs_leases = true;
    }
}

/// The folder is no part of it, so that a store and its files can move together.
pub fn value_name(path: &Path) -> Result<String> {
    let name = path.file_name().filter(|name| *name != "-");
    let name = name.ok_or_else(|| {
        Error::invalid("output", "it is not the name of a file: name one, such as out.jsonl")
    })?;
    Ok(format!("{VALUE_PREFIX}{}", name.display()))
}
