//! Parsing the lines of an export, and saying what is wrong with one.

use std::sync::mpsc;
use std::thread;

use super::EXPORT;
use crate::error::{Error, Result};
use crate::model::Keying;
use crate::model::export::Line;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// A site may have chosen what a message quotes.
const CAUSE_LIMIT_CHARACTERS: usize = 300;
/// How many lines are handed from one thread to the other at a time.
const PARSED_TOGETHER: usize = 128;

#[derive(Clone, Copy)]
pub struct RawLine<'a> {
    /// With its line feed, if it has one.
    pub bytes: &'a [u8],
    /// With the blank ones counted.
    pub number: u64,
}

impl<'a> RawLine<'a> {
    pub fn text(self) -> &'a [u8] {
        self.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(self.bytes).trim_ascii()
    }

    pub fn parse(self) -> Result<Line<'a>> {
        // Checking the whole line at once is faster than checking each string in it.
        let parsed = str::from_utf8(self.text())
            .map_or_else(|_| serde_json::from_slice(self.text()), serde_json::from_str);
        parsed.map_err(|error| self.unreadable(&error))
    }

    /// Whether this error comes of the input's ending within the line.
    pub fn is_cut_short(self, error: &serde_json::Error) -> bool {
        error.is_eof() && !self.bytes.ends_with(b"\n")
    }

    pub fn unreadable(self, error: &serde_json::Error) -> Error {
        if self.is_cut_short(error) {
            return cut_short(self.number);
        }
        let cause = error.to_string();
        self.malformed(cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause))
    }

    pub fn malformed(self, cause: &str) -> Error {
        let cause: String = cause.chars().take(CAUSE_LIMIT_CHARACTERS).collect();
        refusal(format!("line {}: {cause}; mend it there, or export again", self.number))
    }

    /// Names the line, if that is at fault.
    pub fn place(self, error: Error) -> Error {
        match error {
            Error::Invalid { .. } | Error::TooLarge { .. } => self.malformed(&error.to_string()),
            error => error,
        }
    }
}

/// Hands over each line in turn, while another thread parses those after it and hashes their URLs.
pub fn parse_each<'a>(
    lines: &[RawLine<'a>],
    keying: Keying,
    mut take: impl FnMut(RawLine, Result<Line<'a>>) -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let (sender, groups) = mpsc::channel();
        let parse = move || {
            lines.chunks(PARSED_TOGETHER).try_for_each(|it| sender.send(parse_all(it, keying)).ok())
        };
        thread::Builder::new()
            .spawn_scoped(scope, parse)
            .map_err(|error| Error::io("start a thread for", EXPORT, error))?;
        for (group, lines) in groups.into_iter().zip(lines.chunks(PARSED_TOGETHER)) {
            lines.iter().zip(group).try_for_each(|(&raw, line)| take(raw, line))?;
        }
        Ok(())
    })
}

fn parse_all<'a>(lines: &[RawLine<'a>], keying: Keying) -> Vec<Result<Line<'a>>> {
    let mut parsed: Vec<_> = lines.iter().map(|line| line.parse()).collect();
    let keyed_by_url = parsed.iter_mut().filter_map(|line| match line {
        Ok(Line::History(line)) if line.key.is_none() => Some((&*line.url, &mut line.url_digest)),
        _ => None,
    });
    let (urls, places): (Vec<_>, Vec<_>) = keyed_by_url.unzip();
    places.into_iter().zip(keying.digests(&urls)).for_each(|(place, it)| *place = Some(it));
    parsed
}

pub fn cut_short(number: u64) -> Error {
    refusal(format!("it is cut short at line {number}: get a whole copy, or export again"))
}

pub fn refusal(cause: impl Into<String>) -> Error {
    Error::invalid("export", cause)
}
