//! Standard output, with an exact count of the lines that were written whole.

use std::fs::File;
use std::io::{self, IsTerminal, Write};

use same_file::Handle;

use super::failure::{Failure, Outcome};
use super::{message, signals};
use crate::error::advise_on;
use crate::platform::process;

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
    delivered_lines: u64,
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
        let buffer = Vec::new();
        Ok(Self { stdout, kind, buffer, buffered_lines: 0, delivered_lines: 0, is_synced: true })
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
        let mut written = 0;
        let outcome = match self.kind {
            Kind::Terminal => message::suspend(|| self.write_buffer(&mut written)),
            _ => self.write_buffer(&mut written),
        };
        self.delivered_lines += match outcome {
            Ok(()) => self.buffered_lines,
            Err(_) => memchr::memchr_iter(b'\n', &self.buffer[..written]).count() as u64,
        };
        self.is_synced &= written == 0;
        self.buffer.clear();
        self.buffered_lines = 0;
        outcome
    }

    /// How many lines were written whole.
    pub fn delivered_lines(&self) -> u64 {
        self.delivered_lines
    }

    /// Makes what was written durable, if it went to a regular file.
    pub fn sync(&mut self) -> Outcome {
        if self.kind == Kind::File && !self.is_synced {
            crate::platform::sync::sync_file(self.file())
                .map_err(|error| failure("sync", error))?;
            self.is_synced = true;
        }
        Ok(())
    }

    /// Ends the half line that a killed run left in a file, so that no line is glued onto it.
    pub fn end_half_line(&mut self) -> Outcome {
        if self.kind == Kind::File && self.follows_half_line().map_err(|e| failure("inspect", e))? {
            self.file().write_all(b"\n").map_err(|error| failure("write to", error))?;
        }
        Ok(())
    }

    /// Whether it goes to a file that has something in it already.
    pub fn continues_file(&self) -> bool {
        self.kind == Kind::File && self.file().metadata().is_ok_and(|metadata| metadata.len() > 0)
    }

    fn file(&self) -> &File {
        self.stdout.as_file()
    }

    fn follows_half_line(&self) -> io::Result<bool> {
        let Some(last) = self.file().metadata()?.len().checked_sub(1) else { return Ok(false) };
        // If the file cannot be read, a blank line does less harm than a glued one.
        Ok(process::writes_at_end(self.file())?
            && process::read_back(self.file(), last).ok() != Some(b'\n'))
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
