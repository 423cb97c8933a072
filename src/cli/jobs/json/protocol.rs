//! What a worker is told, and what it may answer.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cli::jobs::resolve::Base;
use crate::cli::lists::without_position;
use crate::cli::term::units::{parse_duration, show_hex};
use crate::model::RESULT_LIMIT_BYTES;
use crate::worker::{Link, Page, Verdict};
use crate::{Entry, Fingerprint, Revisit};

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
    refused: Option<Vec<&'a RawValue>>,
    result: Option<&'a RawValue>,
    text: Option<String>,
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
    reason: Option<String>,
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
            payload: revisit.and(self.payload).map(bytes_of),
            fingerprint: self.text.as_ref().map(|text| Fingerprint::of_text(url, text).into()),
            result: self.result.map(bytes_of).unwrap_or_default(),
            lines: self.output.map_or_else(Vec::new, |output| one_line(bytes_of(output))),
            ..Page::default()
        };
        if page.result.len() > RESULT_LIMIT_BYTES {
            return Err(format!(
                "`result` is over {RESULT_LIMIT_BYTES} bytes: put the rest in `output`"
            ));
        }
        if self.links.is_none() && self.refused.is_none() {
            return Ok(page);
        }
        let mut base = Base::of(url);
        if let Some(named) = &self.base {
            base = base.moved_to(named).map_err(|error| {
                format!("`base` is not a URL ({error}): give a URL, or leave it out")
            })?;
        }
        for link in self.links.iter().flatten() {
            let (link, reason) =
                parse_link(link).map_err(|cause| format!("in `links`, {cause}"))?;
            if reason.is_some() {
                return Err("one of the `links` has a `reason`: put it in `refused`".into());
            }
            if let Some(url) = base.resolve(&link.url) {
                page.links.add(Link { url: url.into(), ..link })?;
            }
        }
        for link in self.refused.iter().flatten() {
            let (link, reason) =
                parse_link(link).map_err(|cause| format!("in `refused`, {cause}"))?;
            let reason = reason.filter(|reason| !reason.is_empty());
            let reason =
                reason.ok_or("a link in `refused` has no reason: give `url` and `reason`")?;
            if let Some(url) = base.resolve(&link.url) {
                page.links.refuse(Link { url: url.into(), ..link }, reason);
            }
        }
        Ok(page)
    }
}

/// Also returns why it is refused.
fn parse_link(json: &RawValue) -> Result<(Link, Option<String>), String> {
    let object = match json.get().as_bytes()[0] {
        b'{' => serde_json::from_str(json.get()),
        _ => serde_json::from_str(json.get()).map(|url| LinkObject {
            url,
            priority: None,
            payload: None,
            reason: None,
        }),
    };
    let LinkObject { url, priority, payload, reason } = object.map_err(|error| describe(&error))?;
    let payload = payload.map(bytes_of).unwrap_or_default();
    let priority = priority.unwrap_or(0);
    Ok((Link { url: url.into(), priority, payload, ..Link::default() }, reason))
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
