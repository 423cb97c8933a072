//! What became of a URL, as a dictionary.

use pyo3::prelude::*;

use crate::steering::unix_time;

#[derive(IntoPyObject)]
pub struct Status {
    url: String,
    state: String,
    time: Option<f64>,
    depth: Option<u32>,
    attempts: u32,
    via: Option<String>,
    reason: Option<String>,
    result: Option<Vec<u8>>,
}

impl From<seenlog::Status> for Status {
    fn from(status: seenlog::Status) -> Self {
        let text = |url: Vec<u8>| String::from_utf8_lossy(&url).into_owned();
        let seenlog::Status { url, state, time, depth, attempts, via, reason, result, .. } = status;
        let (url, state, via) = (text(url), state.to_string(), via.map(text));
        Self { url, state, time: time.map(unix_time), depth, attempts, via, reason, result }
    }
}
