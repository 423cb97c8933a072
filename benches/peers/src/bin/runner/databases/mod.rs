//! The databases, as sets of MD5 digests.

mod fjall;
mod rocksdb;
mod sqlite;

use std::path::Path;

use anyhow::Result;
use foldhash::HashSet;
use seenlog_peers::{SeenSet, dedup, md5};

pub use self::fjall::Fjall;
use self::rocksdb::RocksDb;
pub use self::sqlite::{SqliteHistory, SqliteQueue, SqliteSet, Synchronous};

/// Each database gets seenlog's default memory budget as its cache, and its write buffers on top.
const CACHE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Database {
    Fjall,
    Rocksdb,
    Sqlite,
}

impl Database {
    pub fn dedup(self, folder: &Path, input: &Path) -> Result<()> {
        match self {
            Self::Fjall => dedup(&mut Batched::new(Fjall::create(folder)?), input),
            Self::Rocksdb => dedup(&mut Batched::new(RocksDb::create(folder)?), input),
            Self::Sqlite => dedup(&mut SqliteSet::create(folder, Synchronous::Full)?, input),
        }
    }
}

pub trait KeyValueStore {
    fn contains(&self, digest: &[u8; 16]) -> Result<bool>;

    /// Adds the digests in one write, and syncs it.
    fn write(&self, digests: &[[u8; 16]]) -> Result<()>;
}

/// Holds new digests back until the commit, which writes them in order as one batch.
pub struct Batched<S> {
    store: S,
    unwritten: HashSet<[u8; 16]>,
}

impl<S> Batched<S> {
    pub fn new(store: S) -> Self {
        Self { store, unwritten: HashSet::default() }
    }
}

impl<S: KeyValueStore> SeenSet for Batched<S> {
    fn insert(&mut self, key: &[u8]) -> Result<bool> {
        let digest = md5(key);
        let is_seen = self.unwritten.contains(&digest) || self.store.contains(&digest)?;
        Ok(!is_seen && self.unwritten.insert(digest))
    }

    fn commit(&mut self) -> Result<()> {
        let mut digests: Vec<_> = self.unwritten.drain().collect();
        digests.sort_unstable();
        if digests.is_empty() { Ok(()) } else { self.store.write(&digests) }
    }
}
