//! What a worker is told, and what it may answer.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cli::jobs::resolve::Base;
use crate::cli::lists::without_position;
use crate::cli::term::units::{parse_duration, show_hex};
use crate::worker::{Link, Page, Verdict};
use crate::{Entry, Revisit};

#[derive(Serialize)]
struct Request<'a> {
    url: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url_hex: Option<String>,
    depth: u32,
    attempts: u32,
    priority: i32,
    payload: Option<Payload<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_hex: Option<String>,
    visit_id: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Payload<'a> {
    Json(&'a RawValue),
    /// What another program pushed.
    Text(&'a str),
}

/// The line that hands an entry to a worker.
pub fn request(entry: &Entry) -> Vec<u8> {
    let text = str::from_utf8(entry.payload()).ok().filter(|text| !text.is_empty());
    let request = Request {
        url: String::from_utf8_lossy(entry.url()),
        url_hex: hex_unless_text(entry.url()),
        depth: entry.depth(),
        attempts: entry.attempts(),
        priority: entry.priority(),
        payload: text
            .map(|text| serde_json::from_str(text).map_or(Payload::Text(text), Payload::Json)),
        payload_hex: hex_unless_text(entry.payload()),
        visit_id: entry.visit_id().to_string(),
    };
    one_line(serde_json::to_vec(&request).expect("a request has only names as keys"))
}

fn hex_unless_text(bytes: &[u8]) -> Option<String> {
    str::from_utf8(bytes).is_err().then(|| show_hex(bytes))
}

/// In JSON, a line break can only be a blank between two tokens.
fn one_line(mut json: Vec<u8>) -> Vec<u8> {
    json.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
    json.push(b'\n');
    json
}

/// Unknown fields are refused, or a misspelt `links` would end a crawl in silence.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Answer<'a> {
    links: Option<Vec<&'a RawValue>>,
    base: Option<String>,
    output: Option<&'a RawValue>,
    revisit: Option<Value>,
    payload: Option<&'a RawValue>,
    error: Option<String>,
    unreachable: Option<String>,
    park: Option<String>,
    retry_after: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct LinkObject<'a> {
    url: String,
    priority: Option<i32>,
    payload: Option<&'a RawValue>,
}

/// What an answer means for the page at `url`, or why it is nonsense.
pub fn verdict(line: &[u8], url: &[u8]) -> Result<Verdict, String> {
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err("it is not a JSON object: print all else to standard error".into());
    }
    let answer: Answer = serde_json::from_slice(line).map_err(|error| describe(&error))?;
    match (&answer.error, &answer.unreachable, &answer.park, &answer.retry_after) {
        (None, None, None, None) => answer.page(url).map(Verdict::Done),
        (Some(reason), None, None, None) => Ok(Verdict::Fail(reason.clone())),
        (None, Some(reason), None, None) => Ok(Verdict::Unreachable(reason.clone())),
        (None, None, Some(reason), None) => Ok(Verdict::Park(reason.clone())),
        (None, None, None, Some(time)) => duration("retry_after", time).map(Verdict::Rest),
        _ => Err("it has more than one of `error`, `unreachable`, `park` and `retry_after`: give only one".into()),
    }
}

impl Answer<'_> {
    fn page(&self, url: &[u8]) -> Result<Page, String> {
        let revisit = self.revisit.as_ref().map(|time| duration("revisit", time)).transpose()?;
        let mut page = Page {
            revisit: revisit.map(Revisit::after),
            payload: self.payload.map(bytes_of),
            lines: self.output.map_or_else(Vec::new, |output| one_line(bytes_of(output))),
            ..Page::default()
        };
        let Some(links) = &self.links else { return Ok(page) };
        let mut base = Base::of(url);
        if let Some(named) = &self.base {
            base = base.moved_to(named).map_err(|error| {
                format!("`base` is not a URL ({error}): give a URL, or leave it out")
            })?;
        }
        for link in links {
            let link = parse_link(link).map_err(|cause| format!("in `links`, {cause}"))?;
            if let Some(url) = base.resolve(&link.url) {
                page.links.add(Link { url: url.into(), ..link })?;
            }
        }
        Ok(page)
    }
}

fn parse_link(json: &RawValue) -> Result<Link, String> {
    let object = match json.get().as_bytes()[0] {
        b'{' => serde_json::from_str(json.get()),
        _ => serde_json::from_str(json.get()).map(|url| LinkObject {
            url,
            priority: None,
            payload: None,
        }),
    };
    let LinkObject { url, priority, payload } = object.map_err(|error| describe(&error))?;
    let payload = payload.map(bytes_of).unwrap_or_default();
    Ok(Link { url: url.into(), priority: priority.unwrap_or(0), payload, ..Link::default() })
}

fn bytes_of(json: &RawValue) -> Vec<u8> {
    json.get().as_bytes().to_vec()
}

fn duration(field: &str, time: &Value) -> Result<Duration, String> {
    // A header's number of seconds is often passed on as the string that it came in.
    let text = time.as_str().map_or_else(|| time.to_string(), str::to_owned);
    parse_duration(&text)
        .map_err(|_| format!("`{field}` is not a time: give seconds, or a string such as \"2h\""))
}

/// Without the position, which in a line of one's own making helps less than the cause.
fn describe(error: &serde_json::Error) -> String {
    format!("{:.300}: see the fields in `seenlog work --help`", without_position(error))
}
