//! Finds the separator of a table that has no header to show it.

use std::cmp::Reverse;

use super::row::{NO_SEPARATOR, Parsed, Row};
use crate::cli::lists::address::after_scheme;
use crate::cli::lists::clean::{is_fence, line_end, trim_start};
use crate::cli::lists::guess::SEPARATORS;

/// How many rows are looked at.
const SAMPLE_ROWS: usize = 20;

/// The separator that a line such as `sep=;` names, as spreadsheets write it.
pub(super) fn declared(line: &[u8]) -> Option<u8> {
    let line = trim_start(line);
    let (start, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let (&separator, padding) = rest.split_first()?;
    let is_mark = separator == b'\t' || (separator.is_ascii_punctuation() && separator != b'"');
    let is_alone = !padding.iter().any(u8::is_ascii_alphanumeric);
    (start.eq_ignore_ascii_case(b"sep=") && is_mark && is_alone).then_some(separator)
}

/// How the first rows come out with one separator.
#[derive(Default)]
pub(super) struct Sample {
    pub separator: u8,
    /// Another that is as likely.
    pub rival: Option<u8>,
    /// The number of cells in each row.
    pub widths: Vec<usize>,
    /// Rows in which a quote is left over, as happens with the wrong separator.
    rows_with_quotes: usize,
    /// Cells that start as a URL does.
    addresses: usize,
    /// The first cells of each row, and where in the text the row starts.
    pub rows: Vec<Vec<Vec<u8>>>,
    pub starts: Vec<usize>,
}

impl Sample {
    /// `None` if more text is needed.
    pub fn take(whole: &[u8], separator: u8, is_all: bool) -> Option<Self> {
        let (mut sample, mut text) = (Self { separator, ..Self::default() }, whole);
        let mut row = Row::new(separator);
        while sample.widths.len() < SAMPLE_ROWS {
            // `#` may be the name of a first column.
            let is_comment = text.starts_with(b"#") && !text.starts_with(&[b'#', separator]);
            let used = match row.parse(text) {
                Parsed::Row(used) if row.is_empty() || is_comment || is_fence(text) => used,
                Parsed::Row(used) => {
                    sample.add(&row, whole.len() - text.len());
                    used
                }
                Parsed::RunawayQuote(_) => line_end(text).unwrap_or_default(),
                Parsed::Partial if is_all => break,
                Parsed::Partial => return None,
            };
            text = &text[used + 1..];
        }
        Some(sample)
    }

    fn add(&mut self, row: &Row, start: usize) {
        self.widths.push(row.width());
        self.rows_with_quotes += usize::from(row.cells().any(|cell| cell.contains(&b'"')));
        self.addresses += row.cells().filter_map(after_scheme).count();
        self.rows.push(row.cells().take(1000).map(<[u8]>::to_vec).collect());
        self.starts.push(start);
    }

    /// The filled cells of the first row with about the most of them, which no title is.
    pub fn likely_header(&self) -> Vec<&Vec<u8>> {
        let rows =
            self.rows.iter().map(|row| row.iter().filter(|c| !c.is_empty()).collect::<Vec<_>>());
        // A header may leave the name of one column out.
        let is_fuller = |row: usize, best: usize| row > best + usize::from(best > 1);
        rows.fold(Vec::new(), |best, row| if is_fuller(row.len(), best.len()) { row } else { best })
    }

    /// The number of cells that most rows have.
    pub fn usual_width(&self) -> usize {
        let widths = self.widths.iter().copied();
        widths.max_by_key(|&width| (self.percent(|other| other == width), width)).unwrap_or(0)
    }

    fn percent(&self, counts: impl Fn(usize) -> bool) -> usize {
        100 * self.widths.iter().filter(|&&width| counts(width)).count() / self.widths.len().max(1)
    }

    /// The greater, the likelier that the separator is right. No URL holds a tab.
    fn merit(&self) -> impl Ord + use<> {
        let usual = self.usual_width();
        let (split, regular) = (self.percent(|width| width > 1), self.percent(|w| w == usual));
        let is_tab = self.separator == b'\t';
        (split > 50, Reverse(self.rows_with_quotes), self.addresses, split, regular, is_tab)
    }
}

/// Chooses among the usual separators. `None` if more text is needed.
///
/// If the table `may_be_one_column`, a comma in a few rows is a part of their URLs.
pub(super) fn guess(text: &[u8], may_be_one_column: bool, is_all: bool) -> Option<Sample> {
    let mut samples = Vec::new();
    for separator in SEPARATORS {
        let sample = Sample::take(text, separator, is_all)?;
        let least_percent = if may_be_one_column && separator != b'\t' { 50 } else { 0 };
        if sample.percent(|width| width > 1) > least_percent {
            samples.push(sample);
        }
    }
    samples.sort_by_key(Sample::merit);
    let Some(best) = samples.pop() else { return Sample::take(text, NO_SEPARATOR, is_all) };
    let rival = samples.pop().filter(|next| next.merit() == best.merit());
    Some(Sample { rival: rival.map(|next| next.separator), ..best })
}
