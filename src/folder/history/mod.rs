//! What became of each URL: a log of [`event`]s, of which a key's newest counts.
//!
//! The [`recent`] ones follow from the journal's records. A checkpoint writes them to a [`file`],
//! still in the order of time, with an index by key. [`layers`] puts those parts on top of each
//! other, to look a key up, to list them all, or to write several as one.

mod event;
mod file;
mod layers;
mod recent;

pub use event::{Event, Outcome};
pub use file::HistoryFile;
pub use layers::{History, Layers};
pub use recent::Recent;
