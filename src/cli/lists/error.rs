//! Why a list cannot be read.

use std::io;

use bstr::ByteSlice;

/// The longest line that is accepted, without its line end.
pub const MAX_LINE_BYTES: usize = 4 << 20;
/// How much of an input a message quotes.
const QUOTED_CHARACTERS: usize = 80;
const LISTED_NAMES: usize = 40;

/// Why an input, or one line of it, cannot be read. The caller adds the input's name.
#[derive(Debug, thiserror::Error)]
pub enum LineError {
    /// The operating system refused a read.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// The input is not text.
    #[error("this is {0}")]
    Binary(&'static str),
    /// A compressed input stops before its end.
    #[error("the {format} data is truncated after line {line}")]
    Truncated {
        /// The compression.
        format: &'static str,
        /// The number of whole lines before the cut.
        line: u64,
    },
    /// A compressed input cannot be decoded.
    #[error("the {format} data is corrupt after line {line}: {cause}")]
    Corrupt {
        /// The compression.
        format: &'static str,
        /// The number of whole lines before the fault was noticed.
        line: u64,
        /// The decoder's complaint.
        cause: io::Error,
    },
    /// A zstd input needs more memory than `zstd -d` grants unless it is told to.
    #[error("its zstd window is over 128 MiB: pipe it through `zstd -dc --long=31`")]
    LargeWindow,
    /// A line is longer than [`MAX_LINE_BYTES`].
    #[error("line {0} is over the limit of {limit} MiB", limit = MAX_LINE_BYTES >> 20)]
    TooLong(u64),
    /// A line holds a NUL byte.
    #[error("line {0} holds a NUL byte, so it is binary data and not text")]
    Nul(u64),
    /// A line of a UTF-16 input cannot be decoded.
    #[error("line {0} holds a NUL or a broken UTF-16 character")]
    BrokenUtf16(u64),
    /// A record lacks the field, or its key is not a web address.
    #[error("line {line} {cause}")]
    Invalid {
        /// The line in which the record starts.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// A table, JSON or XML is so broken that nobody can tell where the next record starts.
    #[error("line {line} {cause}")]
    Broken {
        /// The line of the fault.
        line: u64,
        /// What is wrong there.
        cause: String,
    },
    /// The input as a whole is not what the flags say, such as a table without the column.
    #[error("{0}")]
    Unsuitable(String),
}

impl LineError {
    /// Whether only one line is at fault, so that reading can go on after it.
    pub fn is_skippable(&self) -> bool {
        matches!(
            self,
            Self::TooLong(_) | Self::Nul(_) | Self::BrokenUtf16(_) | Self::Invalid { .. }
        )
    }
}

/// Why a feed ends early. The message names the input at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ListError(pub(super) String);

/// The start of a text, for a message. Whoever prints the message escapes it.
pub(super) fn quoted(text: &[u8]) -> String {
    let mut characters = text.chars();
    let start = String::from_iter(characters.by_ref().take(QUOTED_CHARACTERS));
    format!("\"{start}{}\"", if characters.next().is_some() { "..." } else { "" })
}

/// The first of some names, for a message.
pub(super) fn listed(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut names = names.into_iter().map(|name| quoted(name.as_ref()));
    let first = names.by_ref().take(LISTED_NAMES).collect::<Vec<_>>().join(", ");
    if names.next().is_some() { first + " and more" } else { first }
}
