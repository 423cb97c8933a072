//! The append-only log of changes since the last checkpoint.
//!
//! A journal is a header and then frames. A frame holds the records of one operation, and is
//! checksummed as one, so that a crash leaves each operation whole or absent.

mod frame;
mod header;
mod poison;
mod reader;
mod record;
mod syncs;
#[cfg(test)]
mod tests;
mod writer;

#[cfg(feature = "internals")]
pub use frame::FrameHeader;
pub use frame::{FRAME_HEADER_BYTES, Frame};
pub use header::JournalHeader;
pub use poison::Poison;
pub use reader::{Ending, JournalReader};
pub use record::{Record, Records};
pub use writer::Journal;
