//! Reading the lines of an export, and telling a whole one from one that is cut short.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::line::{RawLine, cut_short, parse_each, refusal};
use super::{BUFFER_BYTES, EXPORT};
use crate::error::{Error, Result};
use crate::model::export::{Header, Line, Sink, VERSION};
use crate::model::{BATCH_LIMIT_BYTES, Keying, Settings};

/// So that a file of another kind is refused at once.
const FIRST_LINE_LIMIT_BYTES: usize = 1 << 20;
/// More than any entry takes, with all its bytes escaped.
const LINE_LIMIT_BYTES: usize = BATCH_LIMIT_BYTES + (16 << 20);
/// About how much is read before it is parsed.
const STRETCH_BYTES: usize = 1 << 20;

pub struct Reader<R> {
    input: BufReader<R>,
    /// The lines in hand, end to end.
    bytes: Vec<u8>,
    /// Where each of them lies, and its number.
    lines: Vec<(Range<usize>, u64)>,
    /// Of the last line that was read.
    number: u64,
    /// Of all the lines so far.
    hash: u128,
}

/// What the first line of every version has.
#[derive(Deserialize)]
struct Versioned {
    seenlog: Version,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Self {
        let input = BufReader::with_capacity(BUFFER_BYTES, input);
        Self { input, bytes: Vec::new(), lines: Vec::new(), number: 0, hash: 0 }
    }

    /// The same whenever this export has been read.
    pub fn id(&self) -> u128 {
        self.hash
    }

    pub fn header(&mut self) -> Result<(Header, Settings)> {
        if !self.advance(FIRST_LINE_LIMIT_BYTES)? {
            return Err(refusal("it is empty: check the command that made it"));
        }
        let stranger = || {
            refusal(r#"it does not start with {"seenlog": …}: name a file from `seenlog export`"#)
        };
        let first = RawLine { bytes: &self.bytes, number: self.number };
        let version = match serde_json::from_slice::<Versioned>(first.text()) {
            Ok(first) => first.seenlog.version,
            Err(error) if first.is_cut_short(&error) => return Err(cut_short(first.number)),
            Err(_) if !first.text().starts_with(br#"{"seenlog""#) => return Err(stranger()),
            Err(_) if first.text().contains(&b'\r') => {
                return Err(first.malformed("the lines end in CR alone, and not in LF"));
            }
            Err(error) => return Err(first.unreadable(&error)),
        };
        Error::refuse_newer(EXPORT.as_ref(), "format", version, VERSION)?;
        let Line::Seenlog(header) = first.parse()? else { return Err(stranger()) };
        let settings = header.settings(EXPORT.as_ref()).map_err(|error| first.place(error))?;
        Ok((header, settings))
    }

    /// Hands over the lines between the first and the last.
    pub fn read_rest(&mut self, keying: Keying, take: Sink) -> Result<()> {
        let (mut count, mut has_ended) = (1, false);
        loop {
            let has_more = self.read_stretch();
            let raw = |(place, number): &(Range<_>, _)| RawLine {
                bytes: &self.bytes[place.clone()],
                number: *number,
            };
            let lines: Vec<_> = self.lines.iter().map(raw).collect();
            parse_each(&lines, keying, |raw, line| {
                if has_ended {
                    return Err(
                        raw.malformed("it follows the end, and each export is imported by itself")
                    );
                }
                match line? {
                    Line::End { lines } if lines != count => return Err(miscounted(count, lines)),
                    Line::End { .. } => has_ended = true,
                    line => take(line).map_err(|error| raw.place(error))?,
                }
                count += 1;
                Ok(())
            })?;
            if !has_more? {
                return if has_ended { Ok(()) } else { Err(cut_short(self.number)) };
            }
        }
    }

    /// Takes the next lines in hand. Returns whether there may be more.
    fn read_stretch(&mut self) -> Result<bool> {
        self.bytes.clear();
        self.lines.clear();
        while self.bytes.len() < STRETCH_BYTES {
            if !self.advance(LINE_LIMIT_BYTES)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds the next line that is not blank to those in hand, if there is one.
    fn advance(&mut self, limit_bytes: usize) -> Result<bool> {
        let start = self.bytes.len();
        loop {
            self.bytes.truncate(start);
            let mut input = self.input.by_ref().take(limit_bytes as u64);
            let read = input.read_until(b'\n', &mut self.bytes);
            let bytes = read.map_err(|error| Error::io("read", EXPORT, error))?;
            if bytes == 0 {
                return Ok(false);
            }
            self.number += 1;
            let line = RawLine { bytes: &self.bytes[start..], number: self.number };
            if bytes == limit_bytes {
                return Err(line.malformed("it is longer than any that an export has there"));
            }
            if !line.text().is_empty() {
                self.hash = xxh3_128_with_seed(line.text(), self.hash as u64);
                self.lines.push((start..start + bytes, self.number));
                return Ok(true);
            }
        }
    }
}

fn miscounted(count: u64, expected: u64) -> Error {
    refusal(format!(
        "it has {count} lines before its last, which counts {expected}: get a whole copy, or correct \
         that count if you have edited it"
    ))
}
