//! A store for async programs, on a folder, a shared folder or a fleet. It works under any runtime.
//!
//! A few threads of the store's own make its calls, however many tasks there are. A task that waits
//! for a lease holds none of them, and changes that are in flight together share one sync.
//!
//! ```
//! use seenlog::{Options, aio};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("crawl.seen");
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! let store = aio::Store::open(&path, &Options::new()).await?;
//! store.push("https://example.com/").await?;
//! while let Some(lease) = store.lease_blocking().await? {
//!     // Fetch `lease.url()`, and find its links.
//!     store.complete(lease, &["https://example.com/about"]).await?;
//! }
//! assert_eq!(store.stats().await?.done, 2);
//! store.close().await
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Cancelling
//!
//! Every future may be dropped at any moment. A cancelled wait for leases leaves its entries pending. A
//! cancelled change has happened wholly, or not at all; if not, its lease is pending again.

mod entries;
mod jobs;
mod leaser;
mod output;
mod queue;
mod store;
mod threads;

pub use entries::Entries;
pub use output::OutputFile;
pub use store::Store;
