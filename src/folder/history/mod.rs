//! What became of each URL: a log of [`event`]s, of which a key's newest counts.
//!
//! The [`recent`] ones follow from the journal's rows and [`outcomes`]. A checkpoint writes them to a [`file`],
//! in [`block`]s that are still in the order of time, with an [`index`] by key. [`layers`] puts
//! those parts on top of each other to look a key up, and [`newest`] to list them or to write
//! several as one. [`paths`] keeps each URL's depth that of the shortest path.

mod block;
mod event;
mod file;
mod index;
mod layers;
mod merge;
mod newest;
mod outcomes;
mod paths;
mod recent;

pub use event::Event;
pub use file::HistoryFile;
pub use layers::History;
pub use outcomes::Outcomes;
pub use paths::Path;
pub use recent::Recent;
