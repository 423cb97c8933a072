//! The metadata of format 1, frozen. `bincode` writes fields by position, so nothing here may
//! change: a later format puts its own structs beside these.

#![allow(missing_docs, reason = "docs/format.md describes each field")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub store_id: u128,
    pub settings: Settings,
    pub next_number: u64,
    pub keys: u64,
    pub latest_stamp: u64,
    pub snapshots: Vec<FileRef>,
    pub bitmaps: Option<FileRef>,
    pub runs: Vec<FileRef>,
    pub ledger: Option<FileRef>,
    pub journals: Vec<FileRef>,
    pub frozen_journals: usize,
}

#[derive(Serialize, Deserialize)]
pub struct JournalHeader {
    pub store_id: u128,
    pub number: u64,
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The capacity, the error rate, and the words in a lane.
    pub sizing: Option<(u64, f64, u64)>,
    pub key_scheme: Text,
    pub normalization: Option<Normalization>,
    pub expire_after_ms: Option<u64>,
    pub is_lifo: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Normalization {
    /// Of the code that applies the rules.
    pub version: u32,
    pub sort_query: bool,
    pub strip_params: Vec<Text>,
}

/// A string. `bincode` allocates a `String` at the length that it claims, but grows a sequence
/// only as its items arrive; the bytes are the same.
pub type Text = Vec<u8>;

/// How a manifest names a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRef {
    /// The number in its name.
    pub number: u64,
    /// Its size.
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Footer<Contents> {
    pub store_id: u128,
    pub number: u64,
    pub body_bytes: u64,
    pub contents: Contents,
}

/// What a snapshot's footer says of its body.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SnapshotFooter {
    /// The last journal whose changes it holds. Repair orders snapshots by it.
    pub last_journal: u64,
    /// How many of its marks are tombstones.
    pub forgotten: u64,
    pub latest_stamp: u64,
    pub sections: Vec<Section>,
}

/// Where a section lies: its lines, then its keys, then their stamps if it has any.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Section {
    pub start: usize,
    pub marks: u32,
    /// Without stamps, every key is simply seen.
    pub has_stamps: bool,
}

/// A run's footer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunFooter {
    /// No other run holds a serial number between these two.
    pub first_serial: u64,
    pub last_serial: u64,
    /// The class and turn of the least rank in any host's queue.
    pub best_rank: (u32, u64),
    /// Every lease asks for waiting rows, which most runs can deny from this.
    pub first_queue: u64,
    pub chunks: Vec<Chunk>,
}

/// What a run's footer says of a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    pub start: usize,
    pub row_bytes: u32,
    pub rows: u32,
    pub queues: u32,
    pub last_queue: u64,
    pub last_serial: u64,
}

/// The footer of a ledger's file. Its body is the two sets.
#[derive(Serialize, Deserialize)]
pub struct LedgerFooter {
    pub next_serial: u64,
    pub out: BTreeMap<u64, u64>,
    pub crashes: BTreeMap<u64, u32>,
}
