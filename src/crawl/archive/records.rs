//! Records, each a gzip member of its own.

use std::io::Write;
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha1::{Digest, Sha1};
use url::Url;
use uuid::Uuid;

use crate::crawl::fetch::{self, Response};
use crate::crawl::note::{Capture, Original};

/// Higher levels make a crawl of a fast site much slower, and its files little smaller.
const LEVEL: u32 = 2;
const NOT_MODIFIED: &str = "http://netpreserve.org/warc/1.1/revisit/server-not-modified";
const SAME_PAYLOAD: &str = "http://netpreserve.org/warc/1.1/revisit/identical-payload-digest";
const IS_RESPONSE: (&str, &str) = ("Content-Type", "application/http; msgtype=response");
const IS_TRUNCATED: (&str, &str) = ("WARC-Truncated", "length");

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
    let mut record = Vec::new();
    append(&mut record, &fields, &[block.as_bytes()]);
    record
}

/// The records of a request and its response, and what a later revisit would refer to.
///
/// If the page is the `same` as at an earlier capture, a revisit record stands for the response.
pub fn exchange(
    url: &Url,
    response: &Response,
    body_digest: Option<&str>,
    same: Option<&Capture>,
) -> (Vec<u8>, Option<Original>) {
    let (id, request_id, time) = (new_id(), new_id(), date(response.time));
    let payload_digest = body_digest.map_or_else(|| digest(&[&response.body]), String::from);
    let head = match response.was_chunked {
        true => unchunked(&response.response_head),
        false => response.response_head.clone(),
    };
    let common = [("WARC-Date", &*time), ("WARC-Target-URI", url.as_str())];
    let mut fields = [&[("WARC-Record-ID", &*id)], &common[..]].concat();
    let address = response.address.map(|address| address.to_string());
    fields.extend(address.as_deref().map(|address| ("WARC-IP-Address", address)));
    let mut records = Vec::with_capacity(response.body.len() / 4);

    let is_unmodified = response.status == 304;
    let earlier = same.and_then(|capture| Some((capture, capture.record.as_ref()?)));
    // The same content may come compressed in another way, and is then another payload.
    match earlier.filter(|(_, original)| is_unmodified || original.payload_digest == payload_digest)
    {
        Some((capture, original)) => {
            fields.extend([
                ("WARC-Type", "revisit"),
                ("WARC-Refers-To", &original.id),
                ("WARC-Refers-To-Target-URI", url.as_str()),
                ("WARC-Refers-To-Date", &capture.time),
                ("WARC-Payload-Digest", &original.payload_digest),
            ]);
            if is_unmodified {
                // With the head of the 304 in its block, replay tools would serve that.
                fields.push(("WARC-Profile", NOT_MODIFIED));
                append(&mut records, &fields, &[]);
            } else {
                fields.extend([("WARC-Profile", SAME_PAYLOAD), IS_RESPONSE, IS_TRUNCATED]);
                append(&mut records, &fields, &[&head]);
            }
        }
        None => {
            let payload = ("WARC-Payload-Digest", &*payload_digest);
            fields.extend([("WARC-Type", "response"), IS_RESPONSE, payload]);
            fields.extend(response.is_truncated.then_some(IS_TRUNCATED));
            append(&mut records, &fields, &[&head, &response.body]);
        }
    }
    let request = [
        ("WARC-Type", "request"),
        ("WARC-Record-ID", &request_id),
        ("WARC-Concurrent-To", &id),
        ("Content-Type", "application/http; msgtype=request"),
    ];
    append(&mut records, &[&request[..], &common].concat(), &[&response.request_head]);
    (records, Some(Original { id, payload_digest }))
}

/// The body is saved without the framing of chunks, so the header that announces it gets another
/// name. Readers disagree on whether a digest covers the framing; this way, all of them agree.
fn unchunked(head: &[u8]) -> Vec<u8> {
    let mut renamed = Vec::with_capacity(head.len());
    for (name, lines) in fetch::fields(head) {
        if name.eq_ignore_ascii_case(b"transfer-encoding") {
            renamed.extend_from_slice(b"X-Crawler-");
        }
        renamed.extend_from_slice(lines);
    }
    renamed
}

fn append(records: &mut Vec<u8>, fields: &[(&str, &str)], block: &[&[u8]]) {
    let mut head = String::from("WARC/1.1\r\n");
    for (name, value) in fields {
        // Some values come from an entry's payload, which any program can push.
        head.extend([*name, ": ", &value.replace(['\r', '\n'], " "), "\r\n"]);
    }
    let length: usize = block.iter().map(|part| part.len()).sum();
    head += &format!("WARC-Block-Digest: {}\r\nContent-Length: {length}\r\n\r\n", digest(block));
    let mut member = GzEncoder::new(records, Compression::new(LEVEL));
    let mut parts =
        [head.as_bytes()].into_iter().chain(block.iter().copied()).chain([&b"\r\n\r\n"[..]]);
    let written =
        parts.try_for_each(|part| member.write_all(part)).and_then(|()| member.try_finish());
    written.expect("a write to memory cannot fail");
}
