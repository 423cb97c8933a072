//! All that differs between Linux, macOS and Windows.

#[cfg(feature = "cli")]
pub mod child;
pub mod file;
pub mod fork;
#[cfg(any(feature = "cli", feature = "crawl"))]
pub mod limit;
#[cfg(feature = "cli")]
pub mod pipe;
#[cfg(feature = "cli")]
pub mod process;
pub mod removal;
pub mod rights;
pub mod socket;
pub mod sync;
#[cfg(feature = "cli")]
pub mod termination;
pub mod thread;
#[cfg(unix)]
pub mod uninherited;
