//! A URL's status, as `explain` and `list` print it.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

use super::term::units::show_exact_time;
use crate::Status;

#[derive(Serialize)]
struct Object<'a> {
    url: Cow<'a, str>,
    state: String,
    time: Option<String>,
    depth: Option<u32>,
    attempts: u32,
    via: Option<Cow<'a, str>>,
    reason: Option<&'a str>,
    result: Option<Value>,
}

/// One line, with the same fields for every state. A result that is JSON is shown as such.
pub fn to_json(status: &Status) -> String {
    let result = |bytes: &[u8]| {
        serde_json::from_slice(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into())
    };
    let object = Object {
        url: String::from_utf8_lossy(&status.url),
        state: status.state.to_string(),
        time: status.time.map(show_exact_time),
        depth: status.depth,
        attempts: status.attempts,
        via: status.via.as_deref().map(String::from_utf8_lossy),
        reason: status.reason.as_deref(),
        result: status.result.as_deref().map(result),
    };
    serde_json::to_string(&object).expect("a status has only names as keys")
}
