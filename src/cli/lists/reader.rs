//! Cuts an input into lines, a buffer at a time.

use std::io::Read;
use std::ops::Range;

use super::chunk::Chunk;
use super::clean::{is_bare, key_range, seams};
use super::decode::{Text, read_some};
use super::error::{LineError, MAX_LINE_BYTES};
use super::scan::find_ends;

/// Reads the lines of one input.
pub struct LineReader<'a> {
    text: Text<'a>,
    splitter: Splitter,
    chunk_bytes: usize,
    /// What was read but is in no chunk yet.
    rest: Vec<u8>,
    ended: bool,
}

impl<'a> LineReader<'a> {
    /// Starts on an input, to be read about `chunk_bytes` at a time.
    ///
    /// A `raw` reader splits on LF and does nothing else, beyond refusing overlong lines.
    pub fn new(source: impl Read + 'a, raw: bool, chunk_bytes: usize) -> Result<Self, LineError> {
        let text = if raw { Text::raw(source) } else { Text::decode(source)? };
        let splitter = Splitter { raw, was_utf16: text.was_utf16, ..Splitter::default() };
        let chunk_bytes = chunk_bytes.min(MAX_LINE_BYTES);
        Ok(Self { text, splitter, chunk_bytes, rest: Vec::new(), ended: false })
    }

    /// Fills a chunk with the next lines, and returns `false` if none are left. It waits for the
    /// input only while it has no whole line.
    ///
    /// An error comes after all the lines before it. Reading can go on if it
    /// [is skippable](LineError::is_skippable).
    pub fn read(&mut self, chunk: &mut Chunk) -> Result<bool, LineError> {
        chunk.clear();
        let mut filled = self.rest.len();
        chunk.make_room(filled, self.chunk_bytes);
        chunk.buffer[..filled].copy_from_slice(&self.rest);
        self.rest.clear();
        let mut searched = 0;
        loop {
            if memchr::memchr2(b'\n', self.splitter.other_end(), &chunk.buffer[searched..filled])
                .is_some()
            {
                let (used, verdict) =
                    self.splitter.split(&chunk.buffer[..filled], &mut chunk.spans);
                if verdict.is_err() || !chunk.spans.is_empty() {
                    self.rest.extend_from_slice(&chunk.buffer[used..filled]);
                    return verdict.map(|()| true);
                }
                chunk.buffer.copy_within(used..filled, 0);
                filled -= used;
            }
            // The buffer now holds only the start of a line.
            if self.ended {
                return Ok(false);
            } else if self.splitter.skipping {
                filled = 0;
            } else if filled > MAX_LINE_BYTES {
                self.splitter.skipping = true;
                return Err(LineError::TooLong(self.splitter.lines_done + 1));
            }
            searched = filled;
            filled += self.read_more(chunk, filled)?;
        }
    }

    /// As [`Self::read`]. If there is a `skip`, it takes the errors that spoil only one line.
    pub fn read_or_skip(
        &mut self,
        chunk: &mut Chunk,
        skip: Option<impl Fn(LineError)>,
    ) -> Result<bool, LineError> {
        loop {
            match (self.read(chunk), &skip) {
                (Err(error), Some(skip)) if error.is_skippable() => skip(error),
                (outcome, _) => return outcome,
            }
        }
    }

    /// Reads once. At the end of the input, it supplies the newline that a last line lacks.
    fn read_more(&mut self, chunk: &mut Chunk, filled: usize) -> Result<usize, LineError> {
        chunk.make_room(filled, self.chunk_bytes);
        let result = read_some(&mut self.text.bytes, &mut chunk.buffer[filled..]);
        self.ended = !matches!(result, Ok(1..));
        match result {
            Ok(0) if filled > 0 => {
                chunk.buffer[filled] = b'\n';
                Ok(1)
            }
            Ok(count) => Ok(count),
            Err(cause) => Err(self.text.explain(cause, self.splitter.lines_done)),
        }
    }
}

/// Finds the keys in a buffer, and keeps count of the lines from one buffer to the next.
#[derive(Default)]
struct Splitter {
    raw: bool,
    was_utf16: bool,
    lines_done: u64,
    /// The last line ended in CR, so an LF that comes next belongs to it.
    after_cr: bool,
    /// The current line was refused for its length, and its remainder is being dropped.
    skipping: bool,
    ends: Vec<u32>,
}

impl Splitter {
    /// What ends a line besides LF.
    fn other_end(&self) -> u8 {
        if self.raw { b'\n' } else { b'\r' }
    }

    /// Adds the keys of whole lines to `spans`, and returns how many bytes it used up.
    ///
    /// It stops short of an invalid line if it has found keys, and otherwise uses that line up
    /// and reports it.
    fn split(
        &mut self,
        text: &[u8],
        spans: &mut Vec<Range<u32>>,
    ) -> (usize, Result<(), LineError>) {
        // Ordinary lines are spared the search for NULs and byte-order marks.
        let unusual = find_ends(text, self.other_end(), &mut self.ends) && !self.raw;
        let (plain_lines, mut start) = if unusual { (0, 0) } else { self.split_plain(text, spans) };
        for end in self.ends[plain_lines..].iter().map(|&end| end as usize) {
            let line = &text[start..end];
            let fault = self.find_fault(line, unusual);
            if spans.len() == Chunk::MAX_LINES || (fault.is_some() && !spans.is_empty()) {
                break;
            }
            if fault.is_none() && !self.skipping {
                let mut key_start = start;
                if unusual {
                    for seam in seams(line).map(|at| start + at) {
                        self.add_key(text, key_start..seam, spans);
                        if spans.len() == Chunk::MAX_LINES {
                            return (seam, Ok(()));
                        }
                        key_start = seam;
                    }
                }
                self.add_key(text, key_start..end, spans);
            }
            let completes_crlf = self.after_cr && line.is_empty() && text[end] == b'\n';
            self.lines_done += u64::from(self.skipping || !completes_crlf);
            self.after_cr = text[end] == b'\r';
            self.skipping = false;
            start = end + 1;
            if let Some(fault) = fault {
                return (start, Err(fault(self.lines_done)));
            }
        }
        (start, Ok(()))
    }

    /// The short way, for as many of the first lines as are keys as they stand. Returns how many
    /// there are, and how many bytes they take.
    fn split_plain(&mut self, text: &[u8], spans: &mut Vec<Range<u32>>) -> (usize, usize) {
        if self.skipping || text.len() > MAX_LINE_BYTES {
            return (0, 0);
        }
        let (before, mut start) = (spans.len(), 0);
        spans.extend(self.ends.iter().take(Chunk::MAX_LINES - before).map_while(|&end| {
            let line = start..end;
            is_bare(&text[line.start as usize..end as usize]).then(|| {
                start = end + 1;
                line
            })
        }));
        let lines = spans.len() - before;
        if lines > 0 {
            self.lines_done += lines as u64;
            self.after_cr = text[start as usize - 1] == b'\r';
        }
        (lines, start as usize)
    }

    /// What is wrong with a line, as an error that lacks only the line's number.
    #[inline]
    fn find_fault(&self, line: &[u8], unusual: bool) -> Option<fn(u64) -> LineError> {
        if self.skipping {
            None
        } else if line.len() > MAX_LINE_BYTES {
            Some(LineError::TooLong)
        } else if unusual && memchr::memchr(0, line).is_some() {
            Some(if self.was_utf16 { LineError::BrokenUtf16 } else { LineError::Nul })
        } else {
            None
        }
    }

    #[inline(always)]
    fn add_key(&self, text: &[u8], line: Range<usize>, spans: &mut Vec<Range<u32>>) {
        let key = if self.raw { 0..line.len() } else { key_range(&text[line.clone()]) };
        if self.raw || !key.is_empty() {
            spans.push((line.start + key.start) as u32..(line.start + key.end) as u32);
        }
    }
}
