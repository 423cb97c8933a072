//! Reading the lines of an export, and telling a whole one from one that is cut short.

use std::io::{BufRead, BufReader, Read};

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{BUFFER_BYTES, EXPORT};
use crate::error::{Error, Result};
use crate::model::export::{Header, Line, Sink, VERSION};
use crate::model::{BATCH_LIMIT_BYTES, Settings};

/// So that a file of another kind is refused at once.
const FIRST_LINE_LIMIT_BYTES: usize = 1 << 20;
/// More than any entry takes, with all its bytes escaped.
const LINE_LIMIT_BYTES: usize = BATCH_LIMIT_BYTES + (16 << 20);
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// A site may have chosen what a message quotes.
const CAUSE_LIMIT_CHARACTERS: usize = 300;

pub struct Reader<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    /// Of the line in hand, with the blank ones counted.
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
        Self { input, line: Vec::new(), number: 0, hash: 0 }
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
        let version = match serde_json::from_slice::<Versioned>(self.text()) {
            Ok(first) => first.seenlog.version,
            Err(error) if error.is_eof() && self.is_unfinished() => return Err(self.cut_short()),
            Err(_) if !self.text().starts_with(br#"{"seenlog""#) => return Err(stranger()),
            Err(_) if self.text().contains(&b'\r') => {
                return Err(self.malformed("the lines end in CR alone, and not in LF"));
            }
            Err(error) => return Err(self.unreadable(&error)),
        };
        Error::refuse_newer(EXPORT.as_ref(), "format", version, VERSION)?;
        let Line::Seenlog(header) = self.parse()? else { return Err(stranger()) };
        let settings = header.settings(EXPORT.as_ref()).map_err(|error| self.place(error))?;
        Ok((header, settings))
    }

    /// Hands over the lines between the first and the last.
    pub fn read_rest(&mut self, take: Sink) -> Result<()> {
        let mut count = 1;
        let expected = loop {
            if !self.advance(LINE_LIMIT_BYTES)? {
                return Err(self.cut_short());
            }
            match self.parse()? {
                Line::End { lines } => break lines,
                line => take(line).map_err(|error| self.place(error))?,
            }
            count += 1;
        };
        if count != expected {
            return Err(refusal(format!(
                "it has {count} lines before its last, which counts {expected}: get a whole copy, or \
                 correct that count if you have edited it"
            )));
        }
        match self.advance(FIRST_LINE_LIMIT_BYTES)? {
            true => {
                Err(self.malformed("it follows the end, and each export is imported by itself"))
            }
            false => Ok(()),
        }
    }

    /// Reads the next line that is not blank, if there is one.
    fn advance(&mut self, limit_bytes: usize) -> Result<bool> {
        loop {
            self.line.clear();
            let mut input = self.input.by_ref().take(limit_bytes as u64);
            let read = input.read_until(b'\n', &mut self.line);
            let bytes = read.map_err(|error| Error::io("read", EXPORT, error))?;
            if bytes == 0 {
                return Ok(false);
            }
            self.number += 1;
            if bytes == limit_bytes {
                return Err(self.malformed("it is longer than any that an export has there"));
            }
            if !self.text().is_empty() {
                self.hash = xxh3_128_with_seed(self.text(), self.hash as u64);
                return Ok(true);
            }
        }
    }

    fn text(&self) -> &[u8] {
        self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line).trim_ascii()
    }

    /// Whether the input ends within the line in hand.
    fn is_unfinished(&self) -> bool {
        !self.line.ends_with(b"\n")
    }

    fn parse(&self) -> Result<Line<'_>> {
        serde_json::from_slice(self.text()).map_err(|error| {
            if error.is_eof() && self.is_unfinished() {
                return self.cut_short();
            }
            self.unreadable(&error)
        })
    }

    fn unreadable(&self, error: &serde_json::Error) -> Error {
        let cause = error.to_string();
        self.malformed(cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause))
    }

    fn cut_short(&self) -> Error {
        let number = self.number;
        refusal(format!("it is cut short at line {number}: get a whole copy, or export again"))
    }

    fn malformed(&self, cause: &str) -> Error {
        let cause: String = cause.chars().take(CAUSE_LIMIT_CHARACTERS).collect();
        refusal(format!("line {}: {cause}; mend it there, or export again", self.number))
    }

    /// Names the line, if that is at fault.
    fn place(&self, error: Error) -> Error {
        match error {
            Error::Invalid { .. } | Error::TooLarge { .. } => self.malformed(&error.to_string()),
            error => error,
        }
    }
}

fn refusal(cause: impl Into<String>) -> Error {
    Error::invalid("export", cause)
}
