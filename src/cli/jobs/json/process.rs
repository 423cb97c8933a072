//! One worker: a line goes in, and a line comes out.

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use crate::cli::jobs::child::Child;
use crate::disk::platform::child::Inlet;
use crate::disk::platform::process::POLL_INTERVAL;

pub const ANSWER_LIMIT_BYTES: usize = 32 << 20;
/// How long a worker that has closed a pipe has to exit.
const EXIT_LAG: Duration = Duration::from_millis(500);

pub struct Process {
    /// Declared first, so that the worker sees the end of its input before it is stopped.
    input: Option<Inlet>,
    pub child: Child,
    buffer: Box<[u8]>,
    pub has_answered: bool,
}

pub enum Reply {
    Line(Vec<u8>),
    /// A line, and more behind it.
    Lines,
    TooLong,
    /// It can answer no more. There is no status if it only closed a pipe.
    Ended(Option<ExitStatus>),
    /// The caller stopped waiting, after a part of a line or after nothing.
    Unfinished {
        has_begun: bool,
    },
}

impl Process {
    pub fn spawn(command: Command) -> io::Result<Self> {
        let mut child = Child::spawn(command, Stdio::piped())?;
        let input = Some(child.take_input()?);
        Ok(Self { input, child, buffer: vec![0; 64 << 10].into(), has_answered: false })
    }

    /// Sends a request and waits for a line, for as long as `goes_on` says so.
    pub fn ask(
        &mut self,
        mut request: &[u8],
        mut goes_on: impl FnMut() -> bool,
    ) -> io::Result<Reply> {
        let mut line = Vec::new();
        loop {
            if let Some(input) = &mut self.input
                && !request.is_empty()
            {
                match input.write_within(request, POLL_INTERVAL) {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return self.ended(),
                    written => request = &request[written?..],
                }
            }
            let wait = if request.is_empty() { POLL_INTERVAL } else { Duration::ZERO };
            // What a worker left behind may keep its pipe open after its end.
            let count = match self.child.read(&mut self.buffer, wait)? {
                0 if self.child.has_closed_output() => return self.ended(),
                0 if self.child.end_within(Duration::ZERO)?.is_some() => {
                    match self.child.read(&mut self.buffer, Duration::ZERO)? {
                        0 => return self.ended(),
                        count => count,
                    }
                }
                count => count,
            };
            let piece = &self.buffer[..count];
            let piece = if line.is_empty() { piece.trim_ascii_start() } else { piece };
            let end = memchr::memchr(b'\n', piece);
            let (start, rest) = piece.split_at(end.unwrap_or(piece.len()));
            line.extend_from_slice(start);
            if line.len() > ANSWER_LIMIT_BYTES {
                return Ok(Reply::TooLong);
            }
            if end.is_some() {
                let is_alone = rest.trim_ascii().is_empty() && request.is_empty();
                // A stray line that is no answer at all tells the user more than their number.
                let is_stray = !line.starts_with(b"{");
                return Ok(if is_alone || is_stray { Reply::Line(line) } else { Reply::Lines });
            }
            if !goes_on() {
                return Ok(Reply::Unfinished { has_begun: !line.is_empty() });
            }
        }
    }

    fn ended(&mut self) -> io::Result<Reply> {
        self.child.end_within(EXIT_LAG).map(Reply::Ended)
    }

    /// Whether it has printed something, which is dropped, within `wait`.
    pub fn prints_within(&mut self, wait: Duration) -> io::Result<bool> {
        let count = self.child.read(&mut self.buffer, wait)?;
        Ok(!self.buffer[..count].trim_ascii().is_empty())
    }

    /// Tells it that no more pages come.
    pub fn close_input(&mut self) {
        self.input = None;
    }
}
