//! Output files that hold each done page's records exactly once.
//!
//! Records are appended and synced first. The file's new length then goes into the journal record
//! that completes their pages, as a [`record`] of its own. Whatever lies past that length is cut
//! off at the next start. It is thrown away only if the [`page_list`] proves it to be an append
//! that never finished, and is otherwise kept in a [`side_file`]. If the file itself loses bytes,
//! the page list says which pages to [`refetch`].
//!
//! A [`tail`] does all that for one file, and [`file`] is its public face. An [`appender`] leaves
//! the record to its caller.

mod appender;
mod file;
mod page_list;
mod record;
mod refetch;
mod side_file;
mod tail;

use std::path::{Path, PathBuf};

pub use appender::Appender;
pub use file::OutputFile;
#[cfg(any(feature = "cli", feature = "crawl"))]
pub use record::Bookmark;
#[cfg(feature = "crawl")]
pub use record::{Record, VALUE_PREFIX, value_name};
#[cfg(any(feature = "cli", feature = "crawl"))]
pub use tail::Tail;
#[cfg(feature = "crawl")]
pub use {page_list::PageList, tail::missing};

use crate::disk::Disk;
use crate::{Error, Result};

fn folder_of(path: &Path) -> PathBuf {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")).into()
}

/// Makes the name of a file durable.
fn sync_name(disk: &dyn Disk, path: &Path) -> Result<()> {
    let folder = folder_of(path);
    let synced = disk.open_dir(&folder).and_then(|folder| folder.sync());
    synced.map_err(|error| Error::io("sync", folder, error))
}

fn refusal(path: &Path, cause: &str) -> Error {
    let next_step = "Nothing was changed: put the right file back, or give the output another name";
    Error::Output { path: path.into(), cause: format!("{cause}. {next_step}") }
}
