//! The peers that keep their keys in a `HashSet`. They are a program apart from the runner so that
//! they do not pay for loading the databases' libraries.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use foldhash::HashSet;
use seenlog_peers::{SeenSet, md5};

/// Prints the lines of INPUT that are new.
#[derive(Parser)]
struct Arguments {
    set: Set,
    /// An empty folder.
    folder: PathBuf,
    input: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Set {
    Hashes,
    Keys,
    Logged,
}

fn main() -> Result<()> {
    let Arguments { set, folder, input } = Arguments::parse();
    match set {
        Set::Hashes => dedup(Hashes::default(), &input),
        Set::Keys => dedup(Keys::default(), &input),
        Set::Logged => dedup(Logged::create(&folder)?, &input),
    }
}

/// Leaves the set to the system at exit, which is far quicker than freeing it key by key.
fn dedup(set: impl SeenSet, input: &Path) -> Result<()> {
    seenlog_peers::dedup(&mut *ManuallyDrop::new(set), input)
}

/// Volatile and inexact.
#[derive(Default)]
struct Hashes(HashSet<u64>);

impl SeenSet for Hashes {
    fn insert(&mut self, key: &[u8]) -> Result<bool> {
        Ok(self.0.insert(foldhash::fast::FixedState::default().hash_one(key)))
    }
}

/// Volatile and exact.
#[derive(Default)]
struct Keys(HashSet<Box<[u8]>>);

impl SeenSet for Keys {
    fn insert(&mut self, key: &[u8]) -> Result<bool> {
        Ok(!self.0.contains(key) && self.0.insert(key.into()))
    }
}

/// Digests in memory, and in an append-only file from which they could be loaded again.
struct Logged {
    digests: HashSet<u128>,
    unwritten: Vec<u8>,
    file: File,
}

impl Logged {
    fn create(folder: &Path) -> Result<Self> {
        let file = File::create_new(folder.join("digests"))?;
        Ok(Self { digests: HashSet::default(), unwritten: Vec::new(), file })
    }
}

impl SeenSet for Logged {
    fn insert(&mut self, key: &[u8]) -> Result<bool> {
        let digest = md5(key);
        let is_new = self.digests.insert(u128::from_ne_bytes(digest));
        if is_new {
            self.unwritten.extend_from_slice(&digest);
        }
        Ok(is_new)
    }

    fn commit(&mut self) -> Result<()> {
        if !self.unwritten.is_empty() {
            self.file.write_all(&self.unwritten)?;
            self.file.sync_data()?;
            self.unwritten.clear();
        }
        Ok(())
    }
}
