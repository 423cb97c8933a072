//! A URL's status, as `explain` and `list` print it, and as `list` and `retry` choose by it.

use std::ffi::OsString;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::value::RawValue;

use super::term::units;
use crate::{Status, UrlState};

/// Writes statuses as JSON, with the same fields for every state. It puts them together itself, since
/// `serde_json` would take most of a listing's time to look for what to escape.
#[derive(Default)]
pub struct JsonWriter {
    /// The last time's, and its text. A listing is in the order of time.
    second: Option<u64>,
    second_text: String,
}

impl JsonWriter {
    /// No time of a status is past the year 9999, which could not be written.
    fn write_time(&mut self, time: Option<SystemTime>, line: &mut Vec<u8>) {
        let Some((time, Ok(age))) = time.map(|it| (it, it.duration_since(SystemTime::UNIX_EPOCH)))
        else {
            return write_text(None, line);
        };
        if self.second.replace(age.as_secs()) != Some(age.as_secs()) {
            self.second_text =
                format!("\"{}", humantime::format_rfc3339_seconds(time)).replace('Z', ".");
        }
        let digit = |unit: u32| b'0' + (age.subsec_millis() / unit % 10) as u8;
        line.extend_from_slice(self.second_text.as_bytes());
        line.extend_from_slice(&[digit(100), digit(10), digit(1), b'Z', b'"']);
    }

    /// Appends one line.
    pub fn write(&mut self, status: &Status, line: &mut Vec<u8>) {
        line.extend_from_slice(br#"{"url":"#);
        write_text(Some(&status.url), line);
        line.extend_from_slice(br#","state":""#);
        line.extend_from_slice(UrlState::NAMES[status.state as usize].1.as_bytes());
        line.extend_from_slice(br#"","time":"#);
        self.write_time(status.time, line);
        line.extend_from_slice(br#","depth":"#);
        write_value(status.depth, line);
        line.extend_from_slice(br#","attempts":"#);
        write_value(status.attempts, line);
        line.extend_from_slice(br#","via":"#);
        write_text(status.via.as_deref(), line);
        line.extend_from_slice(br#","reason":"#);
        write_text(status.reason.as_deref().map(str::as_bytes), line);
        line.extend_from_slice(br#","result":"#);
        match status.result.as_deref().map(serde_json::from_slice::<&RawValue>) {
            // In JSON, a line can break only between two tokens.
            Some(Ok(json)) => line.extend(
                json.get().bytes().map(|it| if matches!(it, b'\n' | b'\r') { b' ' } else { it }),
            ),
            _ => write_text(status.result.as_deref(), line),
        }
        line.push(b'}');
    }
}

/// Whether it is ASCII that JSON takes as it is.
fn is_plain(text: &[u8]) -> bool {
    // Without a branch for each byte, the processor looks at many at once.
    let is_plain = |byte: u8| (byte as i8 >= b' ' as i8) & (byte != b'"') & (byte != b'\\');
    let are_plain = |bytes: &[u8; 16]| bytes.iter().fold(true, |all, &byte| all & is_plain(byte));
    match text.last_chunk() {
        Some(last) => are_plain(last) && text.as_chunks().0.iter().all(are_plain),
        None => text.iter().copied().all(is_plain),
    }
}

fn write_text(text: Option<&[u8]>, line: &mut Vec<u8>) {
    match text {
        None => line.extend_from_slice(b"null"),
        Some(text) if is_plain(text) => {
            line.push(b'"');
            line.extend_from_slice(text);
            line.push(b'"');
        }
        Some(text) => write_value(String::from_utf8_lossy(text), line),
    }
}

fn write_value(value: impl Serialize, line: &mut Vec<u8>) {
    serde_json::to_writer(line, &value).expect("a Vec takes any bytes");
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
