//! Printing the records of a list, for the commands that filter one.

use super::term::{Outcome, Output};
use crate::cli::lists::Batch;

/// An output, and what must come before a batch's records in it.
pub struct Printer {
    pub output: Output,
    last_header: Option<Vec<u8>>,
    has_printed: bool,
}

impl Printer {
    pub fn new(output: Output) -> Self {
        Self { output, last_header: None, has_printed: false }
    }

    /// Prepares for the records of a batch, of which `first` is to be printed next. It ends what
    /// an earlier run left unfinished. A table gets its header, unless that is the one in force.
    pub fn begin(&mut self, batch: &Batch, first: Option<&[u8]>) -> Outcome {
        let header =
            batch.header().filter(|header| match self.last_header.replace(header.to_vec()) {
                Some(last) => last != *header,
                // A file that is appended to got its header from an earlier run.
                None => self.output.file_bytes() <= header.len() as u64,
            });
        if let Some(next) = header.or(first)
            && !std::mem::replace(&mut self.has_printed, true)
        {
            match batch.separator() {
                Some(separator) => self.output.end_half_row(separator, next, header.is_some())?,
                None => self.output.end_half_line()?,
            }
        }
        let Some(header) = header else { return Ok(()) };
        print_lines(header, &mut self.output).and_then(|()| self.output.flush())
    }
}

/// Prints some of the records of a batch.
pub fn print<'a>(
    batch: &Batch,
    mut records: impl Iterator<Item = &'a [u8]>,
    output: &mut Output,
) -> Outcome {
    match batch.has_records() {
        true => records.try_for_each(|record| print_lines(record, output)),
        false => records.try_for_each(|line| output.line(line)),
    }
}

/// How many records are whole in their first `lines` lines.
pub fn count_whole<'a>(records: impl Iterator<Item = &'a [u8]>, lines: u64) -> usize {
    let mut needed = 0;
    let fits = |record: &&[u8]| {
        needed += 1 + memchr::memchr_iter(b'\n', record).count() as u64;
        needed <= lines
    };
    records.take_while(fits).count()
}

/// The output counts lines, and a quoted cell may hold several.
fn print_lines(mut record: &[u8], output: &mut Output) -> Outcome {
    while let Some(end) = memchr::memchr(b'\n', record) {
        output.line(&record[..end])?;
        record = &record[end + 1..];
    }
    output.line(record)
}
