//! A response, with what an archive needs of it.

use std::net::IpAddr;
use std::time::{Duration, Instant, SystemTime};

use http::HeaderMap;

use super::head::{headers_in, status_in, tokens};
use crate::worker::Bytes;

pub struct Response {
    /// From 200 to 999.
    pub status: u16,
    /// Unfolded, and without the lines that are no headers.
    pub headers: HeaderMap,
    /// As the host gets it, so with nothing that was meant for a proxy.
    pub request_head: Vec<u8>,
    /// As it was received, without the interim responses before it.
    pub response_head: Vec<u8>,
    /// As it was sent, compressed or not, but without the framing of chunks.
    pub body: Bytes,
    /// Whether the body went on past the greatest size.
    pub is_truncated: bool,
    pub was_chunked: bool,
    /// `None` through a proxy.
    pub address: Option<IpAddr>,
    /// When the request began.
    pub time: SystemTime,
    /// When it went out, over a connection that was ready.
    pub sent: Instant,
}

impl Response {
    /// From what an archive has of it.
    pub fn saved(head: Vec<u8>, body: Vec<u8>, is_truncated: bool) -> Option<Self> {
        let (status, headers) =
            (status_in(head.split(|&byte| byte == b'\n').next()?)?, headers_in(&head).ok()?);
        let was_chunked =
            tokens(&headers, "transfer-encoding").any(|it| it.eq_ignore_ascii_case(b"chunked"));
        Some(Self {
            status,
            headers,
            request_head: Vec::new(),
            response_head: head,
            body: body.into(),
            is_truncated,
            was_chunked,
            address: None,
            time: SystemTime::UNIX_EPOCH,
            sent: Instant::now(),
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?;
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
        }
        // By the server's own clock, which may be far from ours.
        let now = self.header("date").and_then(|date| httpdate::parse_http_date(date).ok());
        let until = httpdate::parse_http_date(text).ok()?;
        Some(until.duration_since(now.unwrap_or_else(SystemTime::now)).unwrap_or_default())
    }
}
