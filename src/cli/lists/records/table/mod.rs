//! One column of a table: first the search for its header or separator, and then its rows.

mod row;
mod separator;
pub mod torn;

use bstr::ByteSlice;

use self::row::{NO_SEPARATOR, Parsed, Row};
use self::separator::Sample;
use super::format::{Cut, Format, Manner};
use crate::cli::lists::address::{after_scheme, without_padding};
use crate::cli::lists::clean::{BYTE_ORDER_MARK, is_fence, line_end, trim};
use crate::cli::lists::error::listed;
use crate::cli::lists::guess::{self, SEPARATORS};
use crate::cli::lists::reading::{Field, is_same_name};

/// The header must be among so many rows, so that a mistyped name is refused at once.
const MAX_ROWS_TO_HEADER: usize = 1000;
/// How much of the rows that were passed over is kept, to say which columns there are.
const KEPT_BYTES: usize = 64 << 10;

pub(super) struct Table {
    /// Without one, the column is the one that holds web addresses.
    field: Option<Field>,
    /// Whether bare hosts count as such.
    takes_hosts: bool,
    /// A parser for each separator that is still possible. Once `layout` is known, one is left.
    rows: Vec<Row>,
    layout: Option<Layout>,
    passed_rows: usize,
    passed_text: Vec<u8>,
}

struct Layout {
    column: usize,
    width: usize,
    /// The header's cell in the column, and all its cells. Empty if there is no header.
    name: Vec<u8>,
    names: Vec<u8>,
}

impl Table {
    pub fn new(field: Option<Field>, takes_hosts: bool) -> Self {
        let rows = SEPARATORS.map(Row::new).into();
        Self { field, takes_hosts, rows, layout: None, passed_rows: 0, passed_text: Vec::new() }
    }

    /// Takes the next row for the header if, with any separator, it has the named column.
    fn seek_header<'a>(&mut self, text: &'a [u8], field: &Field, is_all: bool) -> Cut<'a> {
        let mut whole_rows = Vec::new();
        for (index, row) in self.rows.iter_mut().enumerate() {
            match row.parse(text) {
                Parsed::Row(used) => {
                    let has_name = !columns_named(row, &field.0).is_empty();
                    whole_rows.push((has_name, row.width(), index, used));
                }
                Parsed::Partial if !is_all => return Cut::Partial,
                // A title may hold a lone quote.
                _ => {}
            }
        }
        match whole_rows.into_iter().max() {
            Some((true, _, index, used)) => {
                let header = self.rows.swap_remove(index);
                let [column] = columns_named(&header, &field.0)[..] else {
                    let cause = format!("it has several columns named {field}: give one's number");
                    return Cut::Unsuitable(cause);
                };
                let is_declared = self.rows.is_empty();
                self.adopt_header(header, column, is_declared);
                Cut::Header { used, record: without_mark(&text[..used]) }
            }
            widest => {
                let used = widest.map(|(.., used)| used).or(line_end(text)).unwrap_or_default();
                let room = KEPT_BYTES.saturating_sub(self.passed_text.len());
                self.passed_text.extend(text[..used].iter().chain(b"\n").take(room));
                self.passed_rows += 1;
                match self.passed_rows < MAX_ROWS_TO_HEADER {
                    true => Cut::Gap { used },
                    false => Cut::Unsuitable(self.describe_missing_name(field)),
                }
            }
        }
    }

    fn adopt_header(&mut self, header: Row, column: usize, is_declared: bool) {
        let name = header.cell(column).unwrap_or_default().to_vec();
        self.layout = Some(Layout { column, width: header.width(), name, names: joined(&header) });
        // A lone name shows no separator, so a comma below it is a part of the URL.
        let is_lone = header.width() == 1 && !is_declared;
        self.rows = vec![if is_lone { Row::new(NO_SEPARATOR) } else { header }];
    }

    fn describe_missing_name(&self, field: &Field) -> String {
        let text = [&self.passed_text[..], b"\n"].concat();
        let sample = self.sample(&text, true, true);
        let names = sample.map(|sample| listed(sample.likely_header())).unwrap_or_default();
        format!(
            "it has no column named {field}; its columns are {names}. If it has no header, give \
             the column's number"
        )
    }

    /// Settles the layout from the first rows, where no name shows the header.
    fn measure<'a>(&mut self, text: &'a [u8], column: Option<usize>, is_all: bool) -> Cut<'a> {
        // A list that came with no flag may be a slow pipe, so it is judged by what is there.
        let sample = self.sample(text, column.unwrap_or(0) == 0, is_all || column.is_none());
        let Some(sample) = sample else { return Cut::Partial };
        if let Some(rival) = sample.rival {
            let [one, other] = [sample.separator, rival].map(char::from);
            return Cut::Unsuitable(format!(
                "its cells may be separated by {one:?} or by {other:?}: put the line \
                 sep={one} or sep={other} above the first row"
            ));
        }
        let width = sample.widths.iter().copied().max().unwrap_or(0);
        let cells = listed(sample.likely_header());
        let column = match (column, &guess::address_columns(&sample.rows, self.takes_hosts)[..]) {
            (Some(column), _) if (1..=column).contains(&width) => {
                let number = column + 1;
                return Cut::Unsuitable(format!(
                    "it has no column {number}, only {width}: {cells}"
                ));
            }
            (Some(column), _) | (None, &[column]) => column,
            (None, []) if self.sample(text, true, is_all).is_none() => return Cut::Partial,
            (None, found) => {
                return Cut::Unsuitable(format!(
                    "this is a table with {} columns of URLs: name one of {cells} with --field, \
                     and add --urls for bare hosts",
                    found.len()
                ));
            }
        };
        let mut row = Row::new(sample.separator);
        if let Some(start) = guess::header(&sample.rows, column).map(|row| sample.starts[row])
            && let Parsed::Row(length) = row.parse(&text[start..])
        {
            self.adopt_header(row, column, self.rows.len() == 1);
            let used = start + length;
            return Cut::Header { used, record: without_mark(&text[start..used]) };
        }
        let (width, name, names) = (sample.usual_width(), Vec::new(), Vec::new());
        (self.layout, self.rows) = (Some(Layout { column, width, name, names }), vec![row]);
        Cut::Gap { used: 0 }
    }

    fn sample(&self, text: &[u8], may_be_one_column: bool, is_all: bool) -> Option<Sample> {
        match &self.rows[..] {
            [declared] => Sample::take(text, declared.separator, is_all),
            _ => separator::guess(text, may_be_one_column, is_all),
        }
    }
}

impl Format for Table {
    fn cut<'a>(&'a mut self, text: &'a [u8], is_all: bool) -> Cut<'a> {
        let Some(layout) = &self.layout else {
            let Some(line) = line_end(text) else { return Cut::Partial };
            if let Some(separator) = separator::declared(&text[..line]) {
                self.rows = vec![Row::new(separator)];
                return Cut::Gap { used: line };
            }
            return match self.field.clone() {
                _ if trim(&text[..line]).is_empty() => Cut::Gap { used: line },
                Some(field) if field.index().is_none() => self.seek_header(text, &field, is_all),
                field => self.measure(text, field.and_then(|field| field.index()), is_all),
            };
        };
        let row = &mut self.rows[0];
        let used = match row.parse(text) {
            Parsed::Row(used) => used,
            Parsed::Partial => return Cut::Partial,
            Parsed::RunawayQuote(at) => {
                return Cut::Broken { at, cause: "opens a quote that is never closed".into() };
            }
        };
        let record = without_mark(&text[..used]);
        if (row.width() < layout.width || row.width() == 1) && is_remark(record, layout.width) {
            return Cut::Gap { used };
        } else if is_shifted(row, layout) {
            let (cells, width) = (row.width(), layout.width);
            let cause = format!(
                "has {cells} cells, not {width}: put a cell that holds the separator in quotes"
            );
            return Cut::Invalid { used, cause };
        }
        match row.cell(layout.column) {
            // `cat` leaves the header of each table in.
            Some(key) if key == layout.name && joined(row) == layout.names => Cut::Gap { used },
            Some(key) if may_be_padded(row, key, record) => {
                Cut::Record { used, key: without_padding(key), record }
            }
            Some(key) => Cut::Record { used, key, record },
            None if row.is_empty() => Cut::Gap { used },
            None => {
                Cut::Invalid { used, cause: format!("ends before column {}", layout.column + 1) }
            }
        }
    }

    fn manner(&self) -> Manner {
        let separator = self.layout.as_ref().map(|_| self.rows[0].separator);
        let unclosed = "a quote is never closed";
        Manner { can_skip_lines: true, holds_addresses: self.field.is_none(), separator, unclosed }
    }

    fn finish(&self) -> Result<(), String> {
        match &self.field {
            Some(field) if self.layout.is_none() && self.passed_rows > 0 => {
                Err(self.describe_missing_name(field))
            }
            _ => Ok(()),
        }
    }
}

/// Whether a row has cells too many, so that the column may hold a part of its key, or another cell.
fn is_shifted(row: &Row, layout: &Layout) -> bool {
    // Nothing comes before a first cell, and no key holds a tab.
    if row.width() <= layout.width || (layout.column, row.separator) == (0, b'\t') {
        return false;
    }
    let first_url = row.cells().skip(layout.column).position(|cell| after_scheme(cell).is_some());
    row.cells().skip(layout.width).any(|cell| !cell.is_empty()) || first_url > Some(0)
}

/// Whether a spreadsheet may have taken the whole row for one cell, and put empty ones behind it.
fn may_be_padded(row: &Row, key: &[u8], record: &[u8]) -> bool {
    match row.separator {
        NO_SEPARATOR => !record.ends_with(b"\""),
        _ => key.ends_with(b";;") && record.ends_with(key),
    }
}

/// The columns with just this name, or else those that have it in another letter case.
fn columns_named(row: &Row, name: &str) -> Vec<usize> {
    let columns = |is_named: &dyn Fn(&[u8]) -> bool| {
        row.cells().enumerate().filter(|(_, c)| is_named(c)).map(|(at, _)| at).collect::<Vec<_>>()
    };
    let exact = columns(&|cell| cell == name.as_bytes());
    if exact.is_empty() { columns(&|cell| is_same_name(&cell.to_str_lossy(), name)) } else { exact }
}

fn joined(row: &Row) -> Vec<u8> {
    bstr::join("\0", row.cells())
}

/// Whether a short row is a comment or a `sep=` line, and so no part of the table.
fn is_remark(record: &[u8], table_width: usize) -> bool {
    // In a table of one column every row is short, and `#17` may be a key.
    let mark: &[u8] = if table_width > 1 { b"#" } else { b"# " };
    record.trim_ascii_start().starts_with(mark)
        || is_fence(record)
        || separator::declared(record).is_some()
}

fn without_mark(record: &[u8]) -> &[u8] {
    record.strip_prefix(BYTE_ORDER_MARK).unwrap_or(record)
}
