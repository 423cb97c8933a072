//! The append-only log of changes since the last checkpoint.
//!
//! A journal is a header and then frames. A frame holds the records of one operation, and is
//! checksummed as one, so that a crash leaves each operation whole or absent.

mod frame;
mod poison;
mod reader;
mod record;
mod syncs;
mod writer;

use serde::{Deserialize, Serialize};

pub use frame::{FRAME_HEADER_BYTES, Frame, FrameHeader};
pub use poison::Poison;
pub use reader::{Ending, JournalReader};
pub use record::{FORGOTTEN, Record, Records, SEEN, Stamp};
pub use writer::Journal;

use crate::settings::Settings;

/// What a journal starts with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalHeader {
    /// The store that it belongs to.
    pub store_id: u128,
    /// The number in its name.
    pub number: u64,
    /// A copy of the manifest's, so that a repair can do without the manifest.
    pub settings: Settings,
}
