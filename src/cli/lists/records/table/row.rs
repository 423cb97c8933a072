//! One row of a table, as the `csv` crate's parser reads it.

use bstr::ByteSlice;
use csv_core::{Reader, ReaderBuilder};

use crate::cli::lists::clean::{is_blank, line_end, trim};

/// The separator of a table with one column. A row that holds it is refused anyway.
pub(super) const NO_SEPARATOR: u8 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parsed {
    /// A row of so many bytes, without its line end.
    Row(usize),
    /// The quote that opens a cell here ran on into another row.
    RunawayQuote(usize),
    Partial,
}

/// The row that was parsed last.
pub(super) struct Row {
    parser: Reader,
    pub separator: u8,
    /// The cells without their quotes, back to back.
    cells: Vec<u8>,
    ends: Vec<usize>,
}

impl Row {
    pub fn new(separator: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        Self { parser, separator, cells: Vec::new(), ends: Vec::new() }
    }

    /// Parses the row that `text` starts with.
    ///
    /// It goes a cell at a time, because the parser takes a quote after a blank for plain text.
    pub fn parse(&mut self, text: &[u8]) -> Parsed {
        self.parser.reset();
        self.ends.clear();
        if self.cells.len() < text.len() {
            self.cells = vec![0; text.len().next_power_of_two()];
        }
        let (mut used, mut written) = (0, 0);
        loop {
            let rest = self.skip_blanks(&text[used..]);
            let start = text.len() - rest.len();
            match rest {
                [] => return Parsed::Partial,
                [b'\n' | b'\r', ..] if self.ends.is_empty() => return Parsed::Row(start),
                _ => {}
            }
            let Some((read, wrote)) = self.read_cell(rest, written) else { return Parsed::Partial };
            if rest[0] == b'"' && has_run_away(&rest[..read - 1]) {
                return Parsed::RunawayQuote(start);
            }
            (used, written) = (start + read, written + wrote);
            self.ends.push(written);
            if matches!(text[used - 1], b'\n' | b'\r') {
                return Parsed::Row(used - 1);
            }
        }
    }

    /// Adds a cell after the `written` bytes of the others. Returns how many bytes it read, with
    /// the one that ends the cell, and how many it wrote. `None` if the cell does not end.
    #[inline]
    fn read_cell(&mut self, text: &[u8], written: usize) -> Option<(usize, usize)> {
        let cell = &mut self.cells[written..];
        // The parser goes a byte at a time, and a cell without quotes has nothing to parse.
        if text[0] != b'"' {
            let end = memchr::memchr3(self.separator, b'\n', b'\r', text)?;
            cell[..end].copy_from_slice(&text[..end]);
            return Some((end + 1, end));
        }
        let (_, read, wrote, ended) = self.parser.read_record(text, cell, &mut [0]);
        (ended > 0).then_some((read, wrote))
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// A cell without the blanks around it.
    pub fn cell(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Some(trim(&self.cells[start..end]))
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.width()).filter_map(|index| self.cell(index))
    }

    pub fn is_empty(&self) -> bool {
        self.cells().all(<[u8]>::is_empty)
    }

    #[inline]
    fn skip_blanks<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        if text.first().is_some_and(u8::is_ascii_graphic) {
            return text;
        }
        let ends_cell = ['\n', '\r', char::from(self.separator)];
        text.trim_start_with(|character| is_blank(character) && !ends_cell.contains(&character))
    }
}

/// Whether a quoted cell spans lines and is not quoted as it should be. The parser lets any later
/// quote close an open one, and the rows between them would vanish.
fn has_run_away(cell: &[u8]) -> bool {
    line_end(cell).is_some()
        && !trim(&cell[1..])
            .strip_suffix(b"\"")
            .is_some_and(|inside| inside.split_str("\"\"").all(|part| !part.contains(&b'"')))
}
