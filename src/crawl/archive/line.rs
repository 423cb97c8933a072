//! A page's line of output.

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Line<'a> {
    pub url: &'a str,
    pub status: Option<u16>,
    #[serde(rename = "type")]
    pub media_type: Option<&'a str>,
    pub size: Option<usize>,
    pub digest: Option<&'a str>,
    pub depth: u32,
    pub time: String,
    pub via: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<bool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<&'a str>,
}

impl Line<'_> {
    pub fn encode(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a line has only names as keys");
        line.push(b'\n');
        line
    }
}
