//! Files and pipes in, keys out.
//!
//! [`input`] checks the lists that a user names, and [`feed`] reads them ahead in batches. For each
//! list, [`decode`] peels off compression and UTF-16, [`reader`] cuts what is left into lines, and
//! [`clean`] turns a line into its key. Where a key is only a part of a row, a JSON record or a
//! sitemap, [`records`] takes the place of [`reader`]. Where no flag says which of those a list
//! is, [`guess`] does.

mod address;
mod chunk;
mod clean;
mod decode;
mod error;
mod feed;
mod guess;
mod gzip;
mod input;
mod markup;
mod reader;
mod reading;
mod records;
mod repeats;
mod scan;
#[cfg(test)]
mod tests;
mod utf16;

pub use chunk::Chunk;
pub use clean::trim;
pub(super) use decode::Text;
#[cfg(feature = "internals")]
pub use error::MAX_LINE_BYTES;
pub use error::{LineError, ListError};
pub use feed::{Batch, Feed, MAX_BATCH_LINES};
pub use input::Input;
pub use reader::LineReader;
pub use reading::{Field, Reading};
#[cfg(feature = "internals")]
pub use records::RecordReader;
pub use records::{Mending, without_position};
