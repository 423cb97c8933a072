//! Lease, run, record: the loop behind `seenlog work` and `seenlog crawl`.
//!
//! [`dispatch`] leases entries on several threads, on which a [`job`] sees each to its end. A job
//! that yields a [`page`] leaves it to the [`recorder`], which saves many at a time to each [`sink`]
//! and to the store. Nothing here knows of files of seeds, terminals or signals: those are left to
//! a [`supervisor`].

#[cfg(feature = "crawl")]
mod archive;
mod dispatch;
mod job;
mod page;
mod recorder;
mod sink;
mod supervisor;

#[cfg(feature = "crawl")]
pub use archive::Archive;
pub use dispatch::Worker;
pub use job::{Job, Verdict};
pub use page::{Link, Links, Page};
pub use sink::{LineFile, Sink};
pub use supervisor::{Counts, News, Seeds, Supervisor, WorkError};
