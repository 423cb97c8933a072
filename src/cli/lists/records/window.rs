//! The part of an input that was read and is not used up yet.

use crate::cli::lists::decode::{Text, read_some};
use crate::cli::lists::error::{LineError, MAX_LINE_BYTES};

const LONG_RECORD_BYTES: usize = 256 << 10;
/// A read that brings less than this has emptied its pipe, and another might wait.
const POURING_BYTES: usize = 4 << 10;

/// A buffer that slides over an input, and knows which line it is at.
pub(super) struct Window<'a> {
    pub text: Text<'a>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    read_bytes: usize,
    pub has_ended: bool,
    failure: Option<LineError>,
    /// Lines are counted a buffer at a time, or for an error. This is how far that has got.
    counted: usize,
    lines: LineCount,
}

impl<'a> Window<'a> {
    pub fn new(text: Text<'a>, read_bytes: usize) -> Self {
        let (buffer, start, end, has_ended, failure, counted, lines) = Default::default();
        Self { text, buffer, start, end, read_bytes, has_ended, failure, counted, lines }
    }

    /// At most the longest record and its line end, so that the limit does not depend on how
    /// much a read brought.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end.min(self.start + MAX_LINE_BYTES + 1)]
    }

    /// Whether a record that does not end in [`Self::unread`] is too long.
    pub fn is_full(&self) -> bool {
        self.end - self.start > MAX_LINE_BYTES
    }

    pub fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// The number of the line in which the unread text starts.
    pub fn line(&mut self) -> u64 {
        self.lines.add(&self.buffer[self.counted..self.start]);
        self.counted = self.start;
        self.lines.ended + 1
    }

    /// Reads more. At the end of the input it adds a newline, which a last line may lack.
    ///
    /// An unfinished record is parsed anew after each call. So while a pipe pours a long one in,
    /// this goes on until the record has doubled.
    pub fn fill(&mut self) -> Result<(), LineError> {
        self.failure.take().map_or(Ok(()), Err)?;
        let before = self.end - self.start;
        let mut count = self.read_once()?;
        while before > LONG_RECORD_BYTES
            && count >= POURING_BYTES
            && self.end < 2 * before
            && !self.is_full()
        {
            // The records that did arrive come before the error.
            count = self.read_once().map_err(|error| self.failure = Some(error)).unwrap_or(0);
        }
        Ok(())
    }

    fn read_once(&mut self) -> Result<usize, LineError> {
        let lines_done = self.line() - 1;
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
        }
        (self.start, self.counted, self.end) = (0, 0, self.end - self.start);
        let room = self.end + self.read_bytes.max(self.end).max(1);
        if self.buffer.len() < room {
            self.buffer.resize(room, 0);
        }
        let count = read_some(&mut self.text.bytes, &mut self.buffer[self.end..room])
            .map_err(|cause| self.text.explain(cause, lines_done))?;
        if count == 0 {
            self.has_ended = true;
            self.buffer[self.end] = b'\n';
        }
        self.end += count.max(1);
        Ok(count)
    }
}

/// Counts each LF, CRLF and bare CR as one line end, wherever the text is cut.
#[derive(Default)]
struct LineCount {
    ended: u64,
    after_cr: bool,
}

impl LineCount {
    fn add(&mut self, text: &[u8]) {
        let Some(&last) = text.last() else { return };
        let feeds = memchr::memchr_iter(b'\n', text).count();
        let returns = memchr::memchr_iter(b'\r', text);
        let bare_returns = returns.filter(|&at| text.get(at + 1) != Some(&b'\n')).count();
        self.ended +=
            (feeds + bare_returns - usize::from(self.after_cr && text[0] == b'\n')) as u64;
        self.after_cr = last == b'\r';
    }
}
