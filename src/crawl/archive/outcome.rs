//! What the store's history keeps of a page, as its result.

use serde::{Deserialize, Serialize};

use crate::Status;
use crate::crawl::note::is_default;

/// The most that a store takes.
const LIMIT_BYTES: usize = 4096;
/// A server may send any text as the type.
const LONGEST_TYPE_BYTES: usize = 255;

/// The history stores only the stretch in which a result differs from the last. So the fields that
/// seldom change are at the two ends.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// It is a link out of the scope, and was only asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub check: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// Why a link that was checked brought no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub links: usize,
    /// Of the record that has its body.
    #[serde(flatten)]
    pub place: Option<Place>,
}

/// Where a record is in the archive.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub length: u64,
    pub offset: u64,
    pub file: String,
}

impl Outcome {
    pub const ENDLESS: &str = "its redirects do not end";

    /// Another program's result counts as none.
    pub fn of(status: &Status) -> Self {
        serde_json::from_slice(status.result.as_deref().unwrap_or_default()).unwrap_or_default()
    }

    pub fn encode(mut self) -> Vec<u8> {
        self.media_type.take_if(|name| name.len() > LONGEST_TYPE_BYTES);
        let encode = |it: &Self| serde_json::to_vec(it).expect("a result has only names as keys");
        match encode(&self) {
            whole if whole.len() <= LIMIT_BYTES => whole,
            _ => {
                let error = self.error.map(|cause| format!("{cause:.500}"));
                encode(&Self { location: None, repeats: None, error, ..self })
            }
        }
    }
}
