//! Files and pipes in, keys out.
//!
//! [`input`] checks the lists that a user names, and [`feed`] reads them ahead in batches. For each
//! list, [`decode`] peels off compression and UTF-16, [`reader`] cuts what is left into lines, and
//! [`clean`] turns a line into its key. Where a key is only a part of a row, a JSON record or a
//! sitemap, [`records`] takes the place of [`reader`].

mod address;
#[cfg(feature = "cli")]
mod advice;
mod chunk;
mod clean;
mod decode;
mod error;
#[cfg(feature = "cli")]
mod feed;
mod gzip;
#[cfg(feature = "cli")]
mod input;
mod markup;
mod reader;
mod reading;
mod records;
#[cfg(feature = "cli")]
mod repeats;
mod scan;
#[cfg(test)]
mod tests;
mod utf16;

pub use chunk::Chunk;
pub use clean::trim;
#[cfg(feature = "internals")]
pub use error::MAX_LINE_BYTES;
pub use error::{LineError, ListError};
#[cfg(feature = "cli")]
pub use feed::{Batch, Feed, MAX_BATCH_LINES};
#[cfg(feature = "cli")]
pub use input::Input;
pub use reader::LineReader;
pub use reading::{Field, Reading};
#[cfg(feature = "internals")]
pub use records::RecordReader;
