//! The records of an exchange.

use std::time::SystemTime;

use sha1::{Digest, Sha1};
use url::Url;
use uuid::Uuid;

use super::bodies::Bodies;
use super::member;
use super::outcome::Place;
use crate::Result;
use crate::crawl::fetch::{self, Response};
use crate::crawl::note::{Capture, Original};
use crate::worker::{Bytes, Spool, Spot, WorkError};

const NOT_MODIFIED: &str = "http://netpreserve.org/warc/1.1/revisit/server-not-modified";
const SAME_PAYLOAD: &str = "http://netpreserve.org/warc/1.1/revisit/identical-payload-digest";
const IS_RESPONSE: (&str, &str) = ("Content-Type", "application/http; msgtype=response");
const IS_TRUNCATED: (&str, &str) = ("WARC-Truncated", "length");
/// What a header's name gets before it, if the header no longer holds for the saved body.
pub const RENAMED: &[u8] = b"X-Crawler-";

/// SHA-1 in base 32, as the tools for web archives expect.
pub fn digest(parts: &[&[u8]]) -> String {
    let hash = parts.iter().fold(Sha1::new(), |hash, part| hash.chain_update(part)).finalize();
    format!("sha1:{}", data_encoding::BASE32.encode(&hash))
}

pub fn date(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time).to_string()
}

fn new_id() -> String {
    format!("<{}>", Uuid::new_v4().urn())
}

/// The record with which a file begins.
pub fn info(file_name: &str) -> Vec<u8> {
    let fields = [
        ("WARC-Type", "warcinfo"),
        ("WARC-Record-ID", &new_id()),
        ("WARC-Date", &date(SystemTime::now())),
        ("WARC-Filename", file_name),
        ("Content-Type", "application/warc-fields"),
    ];
    let version = env!("CARGO_PKG_VERSION");
    let block =
        format!("software: seenlog/{version}\r\nformat: WARC File Format 1.1\r\nrobots: obey\r\n");
    small_record(&fields, block.as_bytes()).to_vec()
}

/// The response record that has a page's body.
pub struct Source {
    pub record: Original,
    pub time: String,
}

/// What is known of a request and its response, until their records have a place.
pub struct Exchange {
    id: String,
    time: String,
    url: String,
    address: Option<String>,
    head: Vec<u8>,
    payload_digest: String,
    may_repeat: bool,
    /// If that record is a revisit.
    source: Option<Source>,
}

impl Exchange {
    /// Also returns the response's record and the request's. If the page is the `same` as at an earlier capture, a revisit record
    /// stands for the response.
    pub fn new(
        url: &Url,
        response: &Response,
        body_digest: Option<&str>,
        same: Option<&Capture>,
    ) -> Result<(Self, Vec<Bytes>)> {
        let payload_digest = body_digest.map_or_else(|| digest(&[&response.body]), String::from);
        let is_unmodified = response.status == 304;
        let source =
            same.and_then(|it| Some(Source { record: it.record.clone()?, time: it.time.clone() }));
        let exchange = Self {
            id: new_id(),
            time: date(response.time),
            url: url.to_string(),
            address: response.address.map(|address| address.to_string()),
            head: match response.was_chunked {
                true => unchunked(&response.response_head),
                false => response.response_head.clone(),
            },
            // The same content may come compressed in another way, and is then another payload.
            source: source.filter(|it| is_unmodified || it.record.payload_digest == payload_digest),
            payload_digest,
            may_repeat: !(response.body.is_empty()
                || response.is_truncated
                || matches!(response.status, 300..400)),
        };
        let first = match &exchange.source {
            Some(source) => exchange.revisit(source, is_unmodified),
            None => {
                let mut fields = exchange.fields("response");
                fields.extend([IS_RESPONSE, ("WARC-Payload-Digest", &exchange.payload_digest)]);
                fields.extend(response.is_truncated.then_some(IS_TRUNCATED));
                record(&fields, &exchange.head, &response.body, response.body.spool())?
            }
        };
        let request = [
            ("WARC-Type", "request"),
            ("WARC-Record-ID", &new_id()),
            ("WARC-Concurrent-To", &exchange.id),
            ("Content-Type", "application/http; msgtype=request"),
            ("WARC-Date", &exchange.time),
            ("WARC-Target-URI", &exchange.url),
        ];
        let records = vec![first, small_record(&request, &response.request_head)];
        Ok((exchange, records))
    }

    /// Says where the body is, once the records go to `spot`. If the archive has it already, a revisit
    /// record takes the response's place. Only here do pages come one at a time.
    pub fn place(
        mut self,
        records: &mut [Bytes],
        spot: &Spot,
        bodies: &Bodies,
        content_digest: &str,
    ) -> Result<Source, WorkError> {
        if self.source.is_none()
            && self.may_repeat
            && let Some(mut source) =
                bodies.find_or_add(spot, &self.payload_digest, content_digest)?
        {
            source.record.url.take_if(|url| *url == self.url);
            records[0] = self.revisit(&source, false);
            self.source = Some(source);
        }
        let Self { id, time, payload_digest, source, .. } = self;
        Ok(source.unwrap_or_else(|| {
            let place = Place {
                length: records[0].len() as u64,
                offset: spot.offset,
                file: spot.file.into(),
            };
            Source { record: Original { id, payload_digest, url: None, place: Some(place) }, time }
        }))
    }

    fn fields<'a>(&'a self, kind: &'a str) -> Vec<(&'a str, &'a str)> {
        let mut fields = vec![
            ("WARC-Type", kind),
            ("WARC-Record-ID", &self.id),
            ("WARC-Date", &self.time),
            ("WARC-Target-URI", &self.url),
        ];
        fields.extend(self.address.as_deref().map(|address| ("WARC-IP-Address", address)));
        fields
    }

    fn revisit(&self, source: &Source, is_unmodified: bool) -> Bytes {
        let mut fields = self.fields("revisit");
        fields.extend([
            ("WARC-Refers-To", &*source.record.id),
            ("WARC-Refers-To-Target-URI", source.record.url.as_ref().unwrap_or(&self.url)),
            ("WARC-Refers-To-Date", &source.time),
            ("WARC-Payload-Digest", &source.record.payload_digest),
        ]);
        if is_unmodified {
            // With the head of the 304 in its block, replay tools would serve that.
            fields.push(("WARC-Profile", NOT_MODIFIED));
            small_record(&fields, &[])
        } else {
            fields.extend([("WARC-Profile", SAME_PAYLOAD), IS_RESPONSE, IS_TRUNCATED]);
            small_record(&fields, &self.head)
        }
    }
}

/// The body is saved without the framing of chunks, so the header that announces it gets another
/// name. Readers disagree on whether a digest covers the framing; this way, all of them agree.
fn unchunked(head: &[u8]) -> Vec<u8> {
    let mut renamed = Vec::with_capacity(head.len());
    for (name, lines) in fetch::fields(head) {
        if name.eq_ignore_ascii_case(b"transfer-encoding") {
            renamed.extend_from_slice(RENAMED);
        }
        renamed.extend_from_slice(lines);
    }
    renamed
}

fn small_record(fields: &[(&str, &str)], block: &[u8]) -> Bytes {
    record(fields, block, &[], Spool::default()).expect("it stays in memory")
}

/// Its block is a head and a body.
fn record(fields: &[(&str, &str)], head: &[u8], body: &[u8], spool: Spool) -> Result<Bytes> {
    let mut start = String::with_capacity(512) + "WARC/1.1\r\n";
    for (name, value) in fields {
        start.extend([name, ": "]);
        // Some values come from an entry's payload, which any program can push.
        start.extend(value.chars().map(|it| if matches!(it, '\r' | '\n') { ' ' } else { it }));
        start += "\r\n";
    }
    let (digest, length) = (digest(&[head, body]), head.len() + body.len());
    start += &format!("WARC-Block-Digest: {digest}\r\nContent-Length: {length}\r\n\r\n");
    member::pack(&[start.as_bytes(), head, body, b"\r\n\r\n"], spool)
}
