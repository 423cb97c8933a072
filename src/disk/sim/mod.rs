//! A disk and a clock that live in memory, for tests that crash a store.
//!
//! Nothing here reads the real time or draws a random number that the caller did not seed, so
//! any run can be replayed.

mod clock;
mod cut;
mod disk;
mod file;
mod folder;
mod image;

pub use clock::SimClock;
pub use cut::PowerCut;
pub use disk::{Call, CallKind, Fault, SimDisk};
