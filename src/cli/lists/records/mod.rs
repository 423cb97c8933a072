//! Lists in which a key is only a part of a record: tables, JSON, sitemaps and lines with notes.

mod format;
mod json;
mod lines;
mod sitemap;
mod table;
#[cfg(test)]
mod tests;
mod window;

use std::borrow::Cow;
use std::io::Read;

use format::{Cut, Format, Manner};
pub use json::without_position;
use lines::Lines;
use table::Table;
pub use table::torn::Mending;
use window::Window;

use super::address::{after_scheme, web_address};
use super::chunk::Chunk;
use super::clean::{is_comment, line_end, trim, trim_start};
use super::decode::Text;
use super::error::{LineError, MAX_LINE_BYTES, quoted};
use super::guess::{self, Shape};
use super::markup::Markup;
use super::reading::Reading;

/// Reads the keys of one input, by [`Reading::field`] and [`Reading::urls`].
pub struct RecordReader<'a> {
    window: Window<'a>,
    reading: &'a Reading,
    /// `None` until the start of the input has shown what it is.
    format: Option<Box<dyn Format>>,
    chunk_bytes: usize,
    /// The current line was refused for its length, and its remainder is being dropped.
    is_skipping_line: bool,
    /// An error that waits until the keys before it are handed over.
    held: Option<LineError>,
}

/// What came of a look at the unread text.
enum Step {
    Advanced,
    NeedsInput,
    Ended,
}

impl<'a> RecordReader<'a> {
    /// Starts on an input, to be read about `chunk_bytes` at a time.
    pub fn new(
        source: impl Read + 'a,
        reading: &'a Reading,
        chunk_bytes: usize,
    ) -> Result<Self, LineError> {
        Ok(Self {
            window: Window::new(Text::decode(source)?, chunk_bytes),
            reading,
            format: None,
            chunk_bytes,
            is_skipping_line: false,
            held: None,
        })
    }

    /// Fills a chunk with the next keys, and returns `false` if none are left. It waits for the
    /// input only while the chunk is empty.
    ///
    /// An error comes after all the keys before it. If there is a `skip`, it takes the errors that
    /// spoil only one record.
    pub fn read_or_skip(
        &mut self,
        chunk: &mut Chunk,
        skip: Option<impl Fn(LineError)>,
    ) -> Result<bool, LineError> {
        chunk.clear();
        chunk.make_room(0, self.chunk_bytes);
        // The last quarter is left for the record that crosses the mark.
        let enough_bytes = self.chunk_bytes / 4 * 3;
        while self.held.is_none()
            && chunk.spans.len() < Chunk::MAX_LINES
            && chunk.pushed_bytes() <= enough_bytes
        {
            match (self.step(chunk), &skip) {
                (Ok(Step::Advanced), _) => {}
                (Ok(Step::NeedsInput), _) if chunk.is_empty() => self.window.fill()?,
                (Ok(Step::NeedsInput | Step::Ended), _) => break,
                (Err(error), Some(skip)) if error.is_skippable() => skip(error),
                (Err(error), _) => self.held = Some(error),
            }
        }
        if chunk.is_empty() { self.held.take().map_or(Ok(false), Err) } else { Ok(true) }
    }

    /// Uses up at most one record.
    fn step(&mut self, chunk: &mut Chunk) -> Result<Step, LineError> {
        self.skip_line_ends();
        let text = self.window.unread();
        let is_all = self.window.has_ended || self.window.is_full();
        if text.is_empty() {
            return if is_all { self.finish() } else { Ok(Step::NeedsInput) };
        } else if self.is_skipping_line || matches!(text[0], b'\n' | b'\r') {
            return Ok(Step::Advanced);
        }
        let format = match &mut self.format {
            Some(format) => format,
            None => return self.choose_format(is_all),
        };
        let is_address = self.reading.urls || format.manner().holds_addresses;
        let keeps_records = self.reading.keeps_records && self.reading.field.is_some();
        let (used, fault) = match format.cut(text, is_all) {
            Cut::Record { used, .. }
            | Cut::Header { used, .. }
            | Cut::Gap { used }
            | Cut::Invalid { used, .. }
                if memchr::memchr(0, &text[..used]).is_some() =>
            {
                return Err(self.refuse_nul(used));
            }
            Cut::Record { used, key, record } => {
                (used, add(chunk, key, keeps_records.then_some(record), is_address).err())
            }
            Cut::Header { used, record } => {
                chunk.header = keeps_records.then(|| record.to_vec());
                (used, None)
            }
            Cut::Gap { used } => (used, None),
            Cut::Invalid { used, cause } => (used, Some(cause)),
            Cut::Broken { at, cause } => {
                self.window.consume(at);
                return Err(LineError::Broken { line: self.window.line(), cause });
            }
            Cut::Unsuitable(cause) => return Err(LineError::Unsuitable(cause)),
            Cut::Partial if is_all => {
                let manner = format.manner();
                return Err(self.refuse_endless(manner));
            }
            Cut::Partial => return Ok(Step::NeedsInput),
        };
        chunk.separator = format.manner().separator.filter(|_| keeps_records);
        let fault = fault.map(|cause| LineError::Invalid { line: self.window.line(), cause });
        self.window.consume(used);
        fault.map_or(Ok(Step::Advanced), Err)
    }

    fn choose_format(&mut self, is_all: bool) -> Result<Step, LineError> {
        let text = self.window.unread();
        let start = past_comments(text);
        if !is_all && !Markup::can_tell(start) {
            return Ok(Step::NeedsInput);
        }
        let (markup, &Reading { ref field, urls, guesses, .. }) = (Markup::of(start), self.reading);
        let shape = match markup {
            None if guesses => guess::shape(start, is_all),
            _ => Some(Shape::Keys),
        };
        self.format = Some(match (markup, shape) {
            (_, None) => return Ok(Step::NeedsInput),
            (Some(Markup::Xml), _) if urls || guesses => Box::new(sitemap::Sitemap::default()),
            (Some(Markup::Xml), _) => {
                let cause =
                    "this is XML, and --field reads tables and JSON: for a sitemap, use --urls";
                return Err(LineError::Unsuitable(cause.into()));
            }
            (Some(Markup::Json), _) => Box::new(json::Json::new(field.clone(), guesses)),
            _ if field.is_some() || shape == Some(Shape::Table) => {
                Box::new(Table::new(field.clone(), urls))
            }
            _ => Box::new(Lines {
                is_tidied: guesses,
                has_addresses: urls || shape == Some(Shape::Addresses),
            }),
        });
        // In a table, what looks like a comment may be the header.
        if markup.is_some() {
            self.window.consume(text.len() - start.len());
        }
        Ok(Step::Advanced)
    }

    fn skip_line_ends(&mut self) {
        if self.is_skipping_line {
            let text = self.window.unread();
            let end = line_end(text);
            self.is_skipping_line = end.is_none();
            return self.window.consume(end.unwrap_or(text.len()));
        }
        let ends = self.window.unread().iter().take_while(|byte| matches!(byte, b'\n' | b'\r'));
        self.window.consume(ends.count());
    }

    fn finish(&mut self) -> Result<Step, LineError> {
        let verdict = self.format.take().map_or(Ok(()), |format| format.finish());
        verdict.map(|()| Step::Ended).map_err(LineError::Unsuitable)
    }

    fn refuse_nul(&mut self, used: usize) -> LineError {
        let line = self.window.line();
        self.window.consume(used);
        if self.window.text.was_utf16 { LineError::BrokenUtf16(line) } else { LineError::Nul(line) }
    }

    /// The error for a record that the limit or the end of the input cuts short.
    fn refuse_endless(&mut self, Manner { can_skip_lines, unclosed, .. }: Manner) -> LineError {
        let line = self.window.line();
        let cause = if !self.window.is_full() {
            format!("starts a record in which {unclosed}")
        } else if can_skip_lines && line_end(self.window.unread()).is_none() {
            self.is_skipping_line = true;
            return LineError::TooLong(line);
        } else {
            let limit = MAX_LINE_BYTES >> 20;
            format!("starts a record that is over the limit of {limit} MiB, or in which {unclosed}")
        };
        LineError::Broken { line, cause }
    }
}

/// A text from its first line that is neither blank nor a comment. Empty if that is yet to come.
fn past_comments(mut text: &[u8]) -> &[u8] {
    loop {
        text = trim_start(text);
        let end = line_end(text).unwrap_or(text.len());
        if !is_comment(&text[..end]) {
            return text;
        }
        text = &text[end..];
    }
}

/// Adds a key unless it is blank or a comment, or says what is wrong with it.
fn add(
    chunk: &mut Chunk,
    key: &[u8],
    record: Option<&[u8]>,
    is_address: bool,
) -> Result<(), String> {
    let key = trim(key);
    // Keys are listed one a line, and handed to commands as arguments.
    if memchr::memchr3(b'\n', b'\r', 0, key).is_some() {
        return Err("has a line break or a NUL inside its key".into());
    }
    let key = match key {
        [] => None,
        _ if is_address => web_address(key).map_err(|fault| fault.to_string())?,
        _ if !key.is_ascii() && after_scheme(key).is_some() && str::from_utf8(key).is_err() => {
            return Err(format!("has {}, which is not UTF-8: save the list as such", quoted(key)));
        }
        _ => Some(Cow::Borrowed(key)),
    };
    if let Some(key) = key {
        chunk.push(&key, record);
    }
    Ok(())
}
