//! A URL's status, as `explain` and `list` print it, and as `list` and `retry` choose by it.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt::Display;
use std::time::SystemTime;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::term::units;
use crate::{Status, UrlState};

#[derive(Serialize)]
struct Object<'a> {
    url: Cow<'a, str>,
    state: Text<UrlState>,
    time: Option<Text<humantime::Rfc3339Timestamp>>,
    depth: Option<u32>,
    attempts: u32,
    via: Option<Cow<'a, str>>,
    reason: Option<&'a str>,
    result: Option<PageResult<'a>>,
}

/// Written as it is displayed.
struct Text<T>(T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// JSON as such, and anything else as text.
struct PageResult<'a>(&'a [u8]);

impl Serialize for PageResult<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serde_json::from_slice::<&RawValue>(self.0) {
            // In JSON, a line can break only between two tokens.
            Ok(json) if memchr::memchr2(b'\n', b'\r', self.0).is_some() => {
                let line = RawValue::from_string(json.get().replace(['\n', '\r'], " "));
                line.map_err(serde::ser::Error::custom)?.serialize(serializer)
            }
            Ok(json) => json.serialize(serializer),
            Err(_) => text(self.0).serialize(serializer),
        }
    }
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    // The check alone is several times as fast.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

/// Appends one line, with the same fields for every state.
pub fn write_json(status: &Status, line: &mut Vec<u8>) {
    let object = Object {
        url: text(&status.url),
        state: Text(status.state),
        time: status.time.map(humantime::format_rfc3339_millis).map(Text),
        depth: status.depth,
        attempts: status.attempts,
        via: status.via.as_deref().map(text),
        reason: status.reason.as_deref(),
        result: status.result.as_deref().map(PageResult),
    };
    // Only a time past the year 9999 fails, and only a forged file has one.
    let start = line.len();
    if serde_json::to_writer(&mut *line, &object).is_err() {
        line.truncate(start);
        _ = serde_json::to_writer(line, &Object { time: None, ..object });
    }
}

pub fn matches(glob: &Option<OsString>, status: &Status) -> bool {
    glob.as_ref().is_none_or(|glob| status.matches(glob.as_encoded_bytes()))
}

/// An age, or a time in UTC.
pub fn parse_time(text: &str) -> Result<SystemTime, String> {
    let ago = |age| SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
    let at = |text: &str| humantime::parse_rfc3339_weak(text).ok();
    let time = at(text).or_else(|| at(&format!("{text} 00:00:00")));
    time.or_else(|| units::parse_duration_with_unit(text).ok().map(ago))
        .ok_or_else(|| "expected an age such as 2h, or a time such as 2026-01-31T12:00:00Z".into())
}
