//! The bytes of a folder's files. Each file is read by the version that it bears.

mod changes;
mod checksum;
mod envelope;
mod journal;
mod manifest;
mod sealed;
mod settings;
pub mod v1;
pub mod v2;
pub mod v3;

pub use envelope::{Version, decode_value, encode_value};
pub use journal::{
    Ending, FRAME_HEADER_BYTES, Frame, Journal, JournalHeader, JournalReader, Poison, Record,
    Records,
};
pub use manifest::{Manifest, Part};
pub use sealed::{
    Files, NUMBER_LIMIT, PAGE_BYTES, Probe, Salvaged, SealedFile, SealedWriter, owner_of_sealed,
};
pub use v1::{Chunk, FileRef, LedgerFooter, RunFooter, Section, SnapshotFooter};
#[cfg(feature = "internals")]
pub use {checksum::Checksum, journal::FrameHeader};
