//! The half row that a crash or a full disk leaves at the end of a table.

use super::row::{Parsed, Row};
use crate::cli::lists::clean::line_end;
use crate::cli::lists::error::MAX_LINE_BYTES;

/// How to go on with a table, so that the next row is whole and no byte is removed.
#[derive(Debug, PartialEq, Eq)]
pub enum Mending {
    /// The table ends in so many bytes of that very row, so only the rest is to be written.
    Complete(usize),
    /// These bytes end whatever is open.
    Close(&'static [u8]),
}

impl Mending {
    /// How much of a table's end is needed: its last row, and as much again in which to fall into
    /// step with its quotes.
    pub const TAIL_BYTES: u64 = 2 * MAX_LINE_BYTES as u64;

    /// For a table that ends in `tail`, and is to go on with the row `next`.
    pub fn of(tail: &[u8], separator: u8, next: &[u8], is_header: bool) -> Self {
        let (mut row, mut torn) = (Row::new(separator), tail);
        loop {
            let used = match row.parse(torn) {
                Parsed::Row(used) => used,
                Parsed::RunawayQuote(_) => line_end(torn).unwrap_or_default(),
                Parsed::Partial => break,
            };
            torn = &torn[used + 1..];
        }
        let mut width = |text: &[u8]| {
            (row.parse(&[text, b"\n"].concat()) != Parsed::Partial).then(|| row.width())
        };
        let torn_width = width(torn);
        // A row with all its cells may be a whole one that only lacks its line end.
        let is_cut_short = is_header || torn_width < width(next);
        match torn_width {
            _ if is_cut_short && next.starts_with(torn) => Self::Complete(torn.len()),
            None if torn.len() <= MAX_LINE_BYTES => Self::Close(b"\"\n"),
            _ if tail.ends_with(b"\n") => Self::Close(b""),
            _ => Self::Close(b"\n"),
        }
    }
}
