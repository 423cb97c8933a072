//! Lease, run, record: the loop behind `seenlog work` and `seenlog crawl`.
//!
//! [`dispatch`] leases entries, and a [`job`] sees each to its end on one of its threads. A job
//! that yields a [`page`] leaves it to the [`recorder`], which saves many at a time to each [`sink`]
//! and to the store. Nothing here knows of files of seeds, terminals or signals: those are left to
//! a [`supervisor`].

#[cfg(feature = "crawl")]
mod archive;
mod dispatch;
mod files;
#[cfg(feature = "crawl")]
mod indexer;
mod job;
mod page;
mod recorder;
mod sink;
#[cfg(feature = "crawl")]
mod spool;
#[cfg(feature = "crawl")]
mod spot;
mod supervisor;

#[cfg(feature = "crawl")]
pub use archive::{Archive, ArchiveFormat, is_growing};
pub use dispatch::Worker;
pub use files::fit_to_file_limit;
pub use job::{Attempt, Job, Verdict};
#[cfg(feature = "crawl")]
pub use job::{Untried, is_revisit};
pub use page::{Link, Links, Page};
pub use sink::{LineFile, Sink};
#[cfg(feature = "crawl")]
pub use spool::{Bytes, LARGE_BYTES, Spool, Spools};
#[cfg(feature = "crawl")]
pub use spot::Spot;
pub use supervisor::{Counts, News, Seeds, Supervisor, WorkError};
