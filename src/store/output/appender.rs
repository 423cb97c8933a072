use std::path::Path;

use super::tail::Tail;
use crate::{Result, Store};

/// For the Python package: an output file whose caller records where it ends.
///
/// One page of a Scrapy crawl goes to several files, and may be parked with its items, so its end
/// cannot be left to an [`OutputFile`](super::OutputFile). The file has no page list.
#[doc(hidden)]
pub struct Appender(Tail, Store);

#[doc(hidden)]
impl Appender {
    /// Opens or creates the file, locks it, and goes on behind all that it holds.
    pub fn open(store: &Store, path: &Path, syncs: bool) -> Result<Self> {
        Ok(Self(Tail::open_whole(store, path, syncs)?, store.clone()))
    }

    pub fn length(&self) -> u64 {
        self.0.length()
    }

    /// Tells this file's first `length` bytes from those of any other but a copy.
    pub fn fingerprint(&self, length: u64) -> Result<u64> {
        Ok(self.0.position(length)?.fingerprint)
    }

    /// What lies past `length` goes to a side file, unless it `is_ours`.
    pub fn cut(&mut self, length: u64, is_ours: bool) -> Result<()> {
        self.0.cut(length, self.0.length(), is_ours)?;
        self.0.sync()
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.append(&self.1, bytes, std::iter::empty(), u64::MAX).map(drop)
    }
}
