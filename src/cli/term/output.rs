//! Standard output, with an exact count of the lines that were written whole.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use same_file::Handle;

use super::failure::{Failure, Outcome};
use super::{message, signals};
use crate::cli::lists::Mending;
use crate::disk::platform::{pipe, process};
use crate::error::advise_on;

const BUFFER_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A regular file: it can be synced.
    File,
    /// `/dev/null` and the like: a write never waits for a reader.
    Device,
    /// A pipe or a socket.
    Pipe,
    Terminal,
}

/// Buffered lines. Nothing is written on drop: call [`Output::flush`].
pub struct Output {
    stdout: Handle,
    kind: Kind,
    buffer: Vec<u8>,
    buffered_lines: u64,
    /// How many lines were written whole.
    pub whole_lines: u64,
    pub written_bytes: u64,
    /// How much of what is printed next is in the file already.
    present_bytes: usize,
    tells_what_is_unread: bool,
    is_synced: bool,
}

impl Output {
    pub fn stdout() -> Outcome<Self> {
        let stdout = Handle::stdout().map_err(|error| failure("open", error))?;
        let file = stdout.as_file();
        let kind = match file.metadata() {
            _ if file.is_terminal() => Kind::Terminal,
            Ok(metadata) if metadata.is_file() => Kind::File,
            Ok(metadata) if process::is_device(&metadata) => Kind::Device,
            _ => Kind::Pipe,
        };
        Ok(Self {
            tells_what_is_unread: pipe::tells_what_is_unread(file),
            stdout,
            kind,
            buffer: Vec::new(),
            buffered_lines: 0,
            whole_lines: 0,
            written_bytes: 0,
            present_bytes: 0,
            is_synced: true,
        })
    }

    /// Prints a report of a few lines, and flushes.
    pub fn print(text: &str) -> Outcome {
        let mut output = Self::stdout()?;
        text.lines().try_for_each(|line| output.line(line.as_bytes()))?;
        output.flush()
    }

    /// Prints bytes with nothing added, and flushes. A terminal gets them as one escaped line.
    pub fn verbatim(bytes: &[u8]) -> Outcome {
        let mut output = Self::stdout()?;
        match output.kind {
            Kind::Terminal => output.line(bytes)?,
            _ => output.buffer.extend_from_slice(bytes),
        }
        output.flush()
    }

    /// Prints names and values in two columns, and flushes.
    pub fn table(rows: &[(&str, String)]) -> Outcome {
        let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let rows: String =
            rows.iter().map(|(name, value)| format!("{name:width$}  {value}\n")).collect();
        Self::print(&rows)
    }

    /// Adds a line as it is, except that a terminal gets its control characters escaped.
    #[inline(always)]
    pub fn line(&mut self, line: &[u8]) -> Outcome {
        if self.kind == Kind::Terminal {
            self.buffer.extend_from_slice(message::escape(line).as_bytes());
        } else {
            self.buffer.extend_from_slice(line);
        }
        self.buffer.push(b'\n');
        self.buffered_lines += 1;
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Writes the buffered lines. After a failure or a caught signal, the unwritten ones are dropped.
    pub fn flush(&mut self) -> Outcome {
        let mut written = self.present_bytes.min(self.buffer.len());
        self.present_bytes -= written;
        let outcome = match self.kind {
            Kind::Terminal => message::suspend(|| self.write_buffer(&mut written)),
            _ => self.write_buffer(&mut written),
        };
        self.whole_lines += match outcome {
            Ok(()) => self.buffered_lines,
            Err(_) => memchr::memchr_iter(b'\n', &self.buffer[..written]).count() as u64,
        };
        self.written_bytes += written as u64;
        self.is_synced &= written == 0;
        self.buffer.clear();
        self.buffered_lines = 0;
        outcome
    }

    /// How many of the written bytes have reached their reader, as far as the system tells.
    pub fn read_bytes(&self) -> u64 {
        match self.tells_what_is_unread {
            true => self.written_bytes.saturating_sub(pipe::unread_bytes(self.file())),
            false => u64::MAX,
        }
    }

    /// Waits for the reader of a pipe to close it, and tells whether it did in time.
    pub fn is_closed_within(&self, timeout: Duration) -> bool {
        pipe::is_closed_within(self.file(), timeout)
    }

    /// Makes what was written durable, if it went to a regular file.
    pub fn sync(&mut self) -> Outcome {
        if self.kind == Kind::File && !self.is_synced {
            crate::disk::platform::sync::sync_file(self.file())
                .map_err(|error| failure("sync", error))?;
            self.is_synced = true;
        }
        Ok(())
    }

    /// Ends the half line that a killed run left in a file, so that no line is glued onto it.
    pub fn end_half_line(&mut self) -> Outcome {
        match self.tail(1)?[..] {
            [] | [b'\n'] => Ok(()),
            _ => self.write_unbuffered(b"\n"),
        }
    }

    /// The same for a table, in which a quote that is left open would swallow the next rows.
    /// `next` must be printed next.
    pub fn end_half_row(&mut self, separator: u8, next: &[u8], is_header: bool) -> Outcome {
        let tail = self.tail(Mending::TAIL_BYTES)?;
        if tail.is_empty() {
            return Ok(());
        }
        match Mending::of(&tail, separator, next, is_header) {
            Mending::Complete(bytes) => self.present_bytes = bytes,
            Mending::Close(bytes) => self.write_unbuffered(bytes)?,
        }
        Ok(())
    }

    /// The size of the file that it goes to, or 0 if it goes to none.
    pub fn file_bytes(&self) -> u64 {
        let metadata = self.file().metadata().ok().filter(|_| self.kind == Kind::File);
        metadata.map_or(0, |metadata| metadata.len())
    }

    fn file(&self) -> &File {
        self.stdout.as_file()
    }

    /// At most so many of the last bytes of a file that is appended to.
    fn tail(&self, most_bytes: u64) -> Outcome<Vec<u8>> {
        let size = self.file_bytes();
        if size == 0 || !process::writes_at_end(self.file()).map_err(|e| failure("inspect", e))? {
            return Ok(Vec::new());
        }
        let mut tail = vec![0; size.min(most_bytes) as usize];
        match process::read_back(self.file(), &mut tail, size.saturating_sub(most_bytes)) {
            Ok(()) => Ok(tail),
            // It counts as half a line, since a blank line does less harm than a glued one.
            Err(_) => Ok(vec![0]),
        }
    }

    fn write_unbuffered(&self, bytes: &[u8]) -> Outcome {
        self.file().write_all(bytes).map_err(|error| failure("write to", error))
    }

    fn write_buffer(&self, written: &mut usize) -> Outcome {
        while *written < self.buffer.len() {
            let mut piece = &self.buffer[*written..];
            if matches!(self.kind, Kind::Pipe | Kind::Terminal) {
                let in_a_line = self.buffer[..*written].last().is_some_and(|&byte| byte != b'\n');
                self.wait_for_room(in_a_line)?;
                piece = atomic_piece(piece);
            }
            match self.file().write(piece) {
                Ok(0) => return Err(failure("write to", io::ErrorKind::WriteZero.into())),
                Ok(count) => *written += count,
                Err(error) => match error.kind() {
                    io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock => {}
                    io::ErrorKind::BrokenPipe => return Err(Failure::OutputClosed),
                    _ => return Err(failure("write to", error)),
                },
            }
        }
        Ok(())
    }

    /// Waits here, where a signal is noticed, and not in the write. A line that was begun is
    /// finished for as long as the reader keeps up.
    fn wait_for_room(&self, in_a_line: bool) -> Outcome {
        if !in_a_line {
            signals::check()?;
        }
        while !process::wait_writable(self.file(), process::POLL_INTERVAL) {
            signals::check()?;
        }
        Ok(())
    }
}

/// As many whole lines as a pipe takes in one piece, so that not even `kill -9` tears one.
fn atomic_piece(text: &[u8]) -> &[u8] {
    let piece = &text[..text.len().min(process::ATOMIC_WRITE_BYTES)];
    memchr::memrchr(b'\n', piece).map_or(piece, |end| &piece[..=end])
}

fn failure(action: &str, error: io::Error) -> Failure {
    Failure::Failed(format!("cannot {action} standard output: {error}{}", advise_on(&error)))
}
