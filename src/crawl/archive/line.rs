//! A page's line of output.

use serde::Serialize;
use serde_json::json;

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
    /// What the store's history keeps of it.
    pub fn result(&self) -> Vec<u8> {
        let Self { status, size, digest, skipped, .. } = *self;
        // A result has little room, and a server may send any text as the type.
        let media_type = self.media_type.filter(|name| name.len() <= 255);
        let result = match skipped {
            Some(_) => json!({ "skipped": skipped }),
            None => json!({ "status": status, "type": media_type, "size": size, "digest": digest }),
        };
        result.to_string().into()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a line has only names as keys");
        line.push(b'\n');
        line
    }
}
