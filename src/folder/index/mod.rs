//! The answer to "is this digest in?", in both modes.

mod bitmap;
mod exact;
mod flags;
mod fleet_keys;
mod snapshot;
mod table;
mod two_threads;

pub use bitmap::BitmapIndex;
pub use exact::{ExactIndex, Handover};
pub use flags::{flagged_digests, keep_first_of_each};
pub use snapshot::{Key, Mark, Scrambler, Snapshot, SnapshotSalvage, SnapshotScan, Source, Union};
pub use table::Table;
