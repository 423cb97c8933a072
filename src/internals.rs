//! Seams for simulators, fuzzers and benchmarks. Nothing here is promised.

#[cfg(feature = "cli")]
pub use crate::cli::lists::{
    Chunk, Field, LineError, LineReader, MAX_LINE_BYTES, Reading, RecordReader,
};
pub use crate::clock::{Clock, SystemClock};
#[cfg(feature = "crawl")]
pub use crate::crawl::extract::fuzzing as extract;
pub use crate::disk::sim::{Call, CallKind, Fault, PowerCut, SimClock, SimDisk};
pub use crate::disk::{
    Access, Disk, DiskDir, DiskFile, FileName, Identity, Kind, Lock, Mapping, RealDisk,
};
pub use crate::folder::engine::{Background, Environment, Step, Tuning};
pub use crate::folder::format::{
    Checksum, FRAME_HEADER_BYTES, Frame, FrameHeader, Manifest, Record, Version,
};
pub use crate::folder::tools::{backup_with, repair_strays_with, repair_with, verify_with};
pub use crate::share::sample_messages;
pub use crate::store::open_to_merge;
