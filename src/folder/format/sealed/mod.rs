//! Sealed files: written once, checksummed a page at a time, and never changed.
//!
//! Snapshots, bitmaps, runs and ledgers share this container: a body, a checksum for each page of
//! the body, and a footer that says what the body holds. Opening one reads the footer alone.

mod reader;
mod salvage;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

pub use reader::{Probe, SealedFile, owner_of_sealed};
pub use salvage::Salvaged;
pub use writer::SealedWriter;

use super::{FileRef, Poison};
use crate::disk::{Draft, Folder, Kind};
use crate::error::Result;

/// The bytes under one checksum: what the system reads on a page fault.
pub const PAGE_BYTES: usize = 4096;

/// No store has given a file a number this high, and no manifest could name one.
pub const NUMBER_LIMIT: u64 = 1 << 61;

/// Where a store's new files come from.
#[derive(Debug)]
pub struct Files {
    pub folder: Folder,
    pub store_id: u128,
    pub poison: Arc<Poison>,
    next_number: AtomicU64,
    buffer_bytes: usize,
}

impl Files {
    /// New files are written `buffer_bytes` at a time, rounded up to whole pages.
    pub fn new(folder: Folder, store_id: u128, next_number: u64, buffer_bytes: usize) -> Self {
        let buffer_bytes = buffer_bytes.max(1).next_multiple_of(PAGE_BYTES);
        let poison = Arc::new(Poison::new(folder.path()));
        Self { folder, store_id, poison, next_number: AtomicU64::new(next_number), buffer_bytes }
    }

    pub fn next_number(&self) -> u64 {
        self.next_number.load(Ordering::Relaxed)
    }

    pub fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    /// Gives no new file this number, or a lower one.
    pub fn pass_number(&self, number: u64) {
        if number < NUMBER_LIMIT {
            self.next_number.fetch_max(number + 1, Ordering::Relaxed);
        }
    }

    /// Writes a file whose body is all in memory.
    pub fn write(&self, kind: Kind, body: &[u8], end: &impl Serialize) -> Result<(FileRef, Draft)> {
        let mut writer = SealedWriter::create(self, kind)?;
        writer.write(body)?;
        writer.finish(end).map(|(file, draft)| (file.name(), draft))
    }
}
