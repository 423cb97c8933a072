//! All that differs between Linux, macOS and Windows.

#[cfg(feature = "cli")]
pub mod child;
pub mod file;
pub mod fork;
#[cfg(feature = "cli")]
pub mod process;
pub mod removal;
pub mod socket;
pub mod sync;
pub mod thread;
