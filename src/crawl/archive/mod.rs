//! What is saved of a page: its [`line`] of output, its [`outcome`] in the history, and its
//! [`records`] in WARC 1.1, each a gzip [`member`].
//!
//! A body that [`bodies`] knows is not saved again. Each file has an [`index`] by [`surt`], which
//! comes of [`reading`] it. A [`saved`] page is read back from one of the crawl's [`folders`].

mod bodies;
mod folders;
mod index;
mod line;
mod member;
mod outcome;
mod reading;
mod records;
mod saved;
mod surt;

pub use bodies::Bodies;
pub use folders::remember_folder;
pub use line::Line;
pub use outcome::{Outcome, Place};
pub use records::{Exchange, Source, date, digest};
pub use saved::{SavedPage, saved_page};

use crate::worker::{ArchiveFormat, WorkError};

pub const WARC: ArchiveFormat =
    ArchiveFormat { first_record: records::info, index: index::write, remove_index: index::remove };

fn cannot(action: &'static str, path: &std::path::Path, error: std::io::Error) -> WorkError {
    crate::Error::io(action, path, error).into()
}
