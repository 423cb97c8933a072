//! The body of a response, whichever way its end is marked.

use std::io::{self, ErrorKind};

use http::HeaderMap;
use tokio::io::AsyncReadExt;
use tokio::task::spawn_blocking;

use super::connection::Stream;
use super::error::FetchError;
use super::head::{Head, Lines, digits, tokens};
use super::load::Load;
use crate::worker::{Bytes, Spool};

/// How much memory is set aside on a server's word alone.
const LARGEST_RESERVATION: u64 = 1 << 20;
/// The least room that a read is given, if the body's length is not known.
const READ_BYTES: u64 = 16 << 10;

pub struct Body<'a> {
    bytes: Spool,
    load: &'a Load,
    pub is_truncated: bool,
    pub was_chunked: bool,
    /// Whether the next byte on the connection would start another response.
    pub ends_cleanly: bool,
    limit: usize,
}

impl<'a> Body<'a> {
    pub async fn read(
        stream: &mut Stream,
        head: &Head,
        (bytes, limit): (Spool, usize),
        load: &'a Load,
    ) -> Result<Self, FetchError> {
        let (is_truncated, was_chunked, ends_cleanly) = Default::default();
        let mut body = Self { bytes, load, is_truncated, was_chunked, ends_cleanly, limit };
        let length = stated_length(&head.headers);
        if matches!(head.status, 204 | 304) {
            body.ends_cleanly = true;
        } else if head.has("transfer-encoding", "chunked") {
            body.was_chunked = true;
            body.read_chunks(stream).await?;
        } else if let Some(length) = length {
            body.bytes.buffer.reserve(length.min(LARGEST_RESERVATION) as usize);
            body.read_exactly(stream, length).await?;
            let is_undisputed = tokens(&head.headers, "content-length").count() == 1;
            body.ends_cleanly = is_undisputed && !body.is_truncated;
        } else {
            match body.read_up_to(stream, u64::MAX).await {
                // Many servers close without TLS's last message. A reset is another matter.
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.into()),
                _ => {}
            }
        }
        Ok(body)
    }

    pub async fn finish(self) -> Result<Bytes, FetchError> {
        let Self { bytes, limit, .. } = self;
        let finished = match bytes.has_file() {
            true => aside(move || bytes.finish(limit)).await?,
            false => bytes.finish(limit),
        };
        finished.map_err(FetchError::Spool)
    }

    /// It takes one byte past the limit to tell that a body is over it.
    async fn read_up_to(&mut self, stream: &mut Stream, count: u64) -> io::Result<u64> {
        let before = self.bytes.len();
        let mut part = stream.take(count.min(((self.limit - before) as u64).saturating_add(1)));
        while part.limit() > 0 {
            self.bytes.buffer.reserve(part.limit().min(READ_BYTES) as usize);
            match part.read_buf(&mut self.bytes.buffer).await? {
                0 => break,
                read => self.load.note_bytes(read),
            }
            let is_full = self.bytes.is_full();
            if is_full && self.bytes.is_overdue() {
                // This holds up the other connections, which are bringing more than can be kept.
                self.bytes.spill();
            } else if is_full {
                let mut bytes = std::mem::take(&mut self.bytes);
                let spill = move || {
                    bytes.spill();
                    bytes
                };
                self.bytes = aside(spill).await?;
            }
        }
        self.is_truncated = self.bytes.len() > self.limit;
        Ok((self.bytes.len() - before) as u64)
    }

    async fn read_exactly(&mut self, stream: &mut Stream, count: u64) -> Result<(), FetchError> {
        let read = self.read_up_to(stream, count).await?;
        if read == count || self.is_truncated { Ok(()) } else { Err(FetchError::cut()) }
    }

    async fn read_chunks(&mut self, stream: &mut Stream) -> Result<(), FetchError> {
        let broken = || FetchError::bad("the response's chunks are not framed as HTTP says");
        loop {
            let size = chunk_size(Lines::default().read(stream, &mut Vec::new()).await?);
            match size.ok_or_else(broken)? {
                0 => break,
                size => self.read_exactly(stream, size).await?,
            }
            if self.is_truncated {
                return Ok(());
            }
            if !Lines::default().read(stream, &mut Vec::new()).await?.trim_ascii().is_empty() {
                return Err(broken());
            }
        }
        // The body is whole, whatever becomes of the trailers.
        let mut trailers = Lines::default();
        while !self.ends_cleanly
            && let Ok(trailer) = trailers.read(stream, &mut Vec::new()).await
        {
            self.ends_cleanly = trailer.is_empty();
        }
        Ok(())
    }
}

/// A disk that is slow must hold up no other connection.
async fn aside<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    Ok(spawn_blocking(call).await?)
}

/// Of several, the last counts, as in curl. One that is no number counts as none, as in browsers.
pub fn stated_length(headers: &HeaderMap) -> Option<u64> {
    let value = headers.get_all("content-length").iter().next_back()?.as_bytes();
    // Signed, since a server that means -1 may print 2^64 - 1.
    digits(value.strip_prefix(b"+").unwrap_or(value)).parse().ok().map(i64::cast_unsigned)
}

fn chunk_size(line: &[u8]) -> Option<u64> {
    let line = line.trim_ascii_start();
    let (size, rest) =
        line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
    let size = u64::from_str_radix(str::from_utf8(size).ok()?, 16).ok()?;
    // `0x10` must not pass for the last chunk.
    (size > 0 || !rest.first().is_some_and(u8::is_ascii_alphabetic)).then_some(size)
}
