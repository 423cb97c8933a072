//! The head of a response, read as leniently as curl and browsers read it.

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::connection::Stream;
use super::error::FetchError;

/// curl's limit. It covers the interim responses too.
const LONGEST_HEAD: usize = 300 << 10;
const USUAL_HEAD: usize = 16 << 10;
/// All longer heads together get so many times as much again, however many requests are out.
static EXTENSIONS: Semaphore = Semaphore::const_new(512);

pub struct Head {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    _lines: Lines,
}

impl Head {
    /// Passes over interim responses, and over blank lines before a head.
    pub async fn read(stream: &mut Stream) -> Result<Self, FetchError> {
        let mut lines = Lines::default();
        loop {
            let mut bytes = Vec::with_capacity(512);
            if lines.read(stream, &mut bytes).await?.trim_ascii().is_empty() {
                continue;
            }
            let status = status_in(&bytes)
                .ok_or_else(|| FetchError::bad("the server's answer is not HTTP"))?;
            while !lines.read(stream, &mut bytes).await?.is_empty() {}
            if status >= 200 {
                return Ok(Self { status, headers: headers_in(&bytes)?, bytes, _lines: lines });
            }
        }
    }

    pub fn has(&self, name: &str, token: &str) -> bool {
        tokens(&self.headers, name).any(|found| found.eq_ignore_ascii_case(token.as_bytes()))
    }

    pub fn keeps_alive(&self) -> bool {
        !self.has("connection", "close")
            && (self.bytes.starts_with(b"HTTP/1.1") || self.has("connection", "keep-alive"))
    }
}

/// Reads the lines of one head, within its limit.
#[derive(Default)]
pub struct Lines {
    bytes: usize,
    extensions: Vec<SemaphorePermit<'static>>,
}

impl Lines {
    /// Appends a line to `bytes`, and returns it without its ending.
    pub async fn read<'a>(
        &mut self,
        stream: &mut Stream,
        bytes: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], FetchError> {
        let start = bytes.len();
        while !bytes[start..].ends_with(b"\n") {
            match LONGEST_HEAD.min((1 + self.extensions.len()) * USUAL_HEAD) - self.bytes {
                0 if self.bytes == LONGEST_HEAD => {
                    return Err(FetchError::bad("the response has over 300 KiB of headers"));
                }
                0 => self.extensions.push(EXTENSIONS.try_acquire().or(Err(FetchError::Overload))?),
                room => match stream.take(room as u64).read_until(b'\n', bytes).await? {
                    0 => return Err(FetchError::cut()),
                    read => self.bytes += read,
                },
            }
        }
        let line = &bytes[start..bytes.len() - 1];
        Ok(&line[..line.iter().rposition(|&byte| byte != b'\r').map_or(0, |at| at + 1)])
    }
}

pub fn status_in(line: &[u8]) -> Option<u16> {
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.next()?.get(..5).filter(|start| start.eq_ignore_ascii_case(b"HTTP/"))?;
    match digits(words.next().unwrap_or_default()) {
        "" => Some(200),
        code => code.parse().ok().filter(|code| (100..1000).contains(code)),
    }
}

/// Those with which `text` starts.
pub fn digits(text: &[u8]) -> &str {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    str::from_utf8(&text[..count]).expect("digits are ASCII")
}

/// Cuts a head into its lines, and leaves a folded line with the one that it continues. Each comes
/// with its header's name, which is empty if it has no colon. Joined, the lines are the head.
pub fn fields(mut head: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut is_first = true;
    std::iter::from_fn(move || {
        let is_last = |&at: &usize| is_first || !matches!(head.get(at + 1), Some(b' ' | b'\t'));
        let end = memchr::memchr_iter(b'\n', head).find(is_last).map_or(head.len(), |at| at + 1);
        let field = head.split_off(..end).filter(|field| !field.is_empty())?;
        let colon = memchr::memchr(b':', field).filter(|_| !is_first);
        is_first = false;
        Some((field[..colon.unwrap_or(0)].trim_ascii(), field))
    })
}

pub fn headers_in(head: &[u8]) -> Result<HeaderMap, FetchError> {
    let mut headers = HeaderMap::new();
    for (name, field) in fields(head) {
        let Ok(name) = HeaderName::from_bytes(name) else { continue };
        let text = &field[memchr::memchr(b':', field).map_or(0, |colon| colon + 1)..];
        let mut value = Vec::with_capacity(text.len());
        for line in text.split(|&byte| byte == b'\n') {
            let is_control = |byte: u8| byte.is_ascii_control() && byte != b'\t';
            let line = line.trim_ascii().iter();
            value.extend(line.map(|&byte| if is_control(byte) { b' ' } else { byte }));
            value.push(b' ');
        }
        let value = HeaderValue::from_bytes(value.trim_ascii()).expect("no control is left");
        (headers.try_append(name, value))
            .map_err(|_| FetchError::bad("the response has too many headers"))?;
    }
    Ok(headers)
}

/// The items of a header that is a list, from all its lines.
pub fn tokens<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}
