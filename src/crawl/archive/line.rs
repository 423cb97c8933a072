//! A page's line of output.

use serde::Serialize;

use super::outcome::Outcome;

#[derive(Default, Serialize)]
pub struct Line {
    pub url: String,
    pub status: Option<u16>,
    #[serde(rename = "type")]
    pub media_type: Option<String>,
    pub size: Option<usize>,
    pub digest: Option<String>,
    pub depth: u32,
    pub time: String,
    pub via: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<bool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
}

impl Line {
    pub fn encode(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a line has only names as keys");
        line.push(b'\n');
        line
    }

    pub fn into_outcome(self) -> Outcome {
        let Self { status, media_type, size, digest, location, repeats, truncated, .. } = self;
        let rest = Outcome { skipped: self.skipped, truncated, ..Outcome::default() };
        Outcome { status, media_type, size, digest, location, repeats, ..rest }
    }
}
