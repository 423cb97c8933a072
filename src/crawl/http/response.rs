//! A response, or why there is none.

use std::borrow::Cow;
use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use flate2::read::{GzDecoder, ZlibDecoder};
use ureq::http::HeaderMap;

use super::wire::Heads;

pub enum FetchError {
    /// Another attempt may go better.
    Passing(String),
    /// The host was not found, or took no connection.
    Unreachable(String),
    /// No attempt can do better with these settings.
    Lasting(String),
    Store(crate::Error),
}

impl FetchError {
    pub fn too_large(limit: u64, when: &str) -> Self {
        let limit = match limit as f64 / f64::from(1 << 20) {
            ..1.0 => format!("{limit} bytes"),
            mebibytes => format!("{mebibytes:.2} MiB"),
        };
        Self::Lasting(format!("it is over {limit}{when}: raise --max-size to fetch it"))
    }
}

impl From<crate::Error> for FetchError {
    fn from(error: crate::Error) -> Self {
        Self::Store(error)
    }
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub heads: Heads,
    /// As it was sent, compressed or not, but without the framing of chunks.
    pub body: Vec<u8>,
    /// When the request began.
    pub time: SystemTime,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn media_type(&self) -> Option<String> {
        Some(self.header("content-type")?.split(';').next()?.trim().to_ascii_lowercase())
    }

    /// Where a redirect leads. Servers send UTF-8 here, though they should not.
    pub fn location(&self) -> Option<Cow<'_, str>> {
        let is_redirect = matches!(self.status, 300..=303 | 307 | 308);
        let location = self.headers.get("location").filter(|_| is_redirect)?;
        Some(String::from_utf8_lossy(location.as_bytes()))
    }

    pub fn is_failure(&self) -> bool {
        matches!(self.status, 408 | 500..600)
    }

    pub fn asks_for_rest(&self) -> bool {
        matches!(self.status, 429 | 503)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
        }
        // By the server's own clock, which may be far from ours.
        let now = self.header("date").and_then(|date| httpdate::parse_http_date(date).ok());
        let until = httpdate::parse_http_date(text).ok()?;
        Some(until.duration_since(now.unwrap_or_else(SystemTime::now)).unwrap_or_default())
    }

    /// The body, decompressed. Only a little more than `limit` bytes are ever made.
    pub fn content(&self, limit: u64) -> Result<Cow<'_, [u8]>, FetchError> {
        let body = &self.body[..];
        let encoding = self.header("content-encoding").unwrap_or_default();
        let decoded = match &*encoding.trim().to_ascii_lowercase() {
            _ if body.is_empty() => return Ok(body.into()),
            "gzip" | "x-gzip" => read_past(GzDecoder::new(body), limit),
            "deflate" => read_past(ZlibDecoder::new(body), limit),
            "br" | "zstd" => {
                let cause = format!(
                    "it is compressed as {encoding}, which seenlog cannot read: ask for gzip in --header 'Accept-Encoding: gzip'"
                );
                return Err(FetchError::Lasting(cause));
            }
            // Browsers pass over what they do not know, such as the name of a character set.
            _ => return Ok(body.into()),
        };
        let broken = |error| FetchError::Passing(format!("its compression is broken: {error}"));
        decoded.map(Cow::Owned).map_err(broken)
    }
}

/// Reads to the end, or to the first byte past `limit`.
pub fn read_past(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok(bytes)
}
