//! What a crawl keeps in an entry's payload.

use serde::{Deserialize, Serialize};

use crate::Entry;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Note {
    /// The page that led here. A seed has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    /// The pages that redirected here, one after the other.
    #[serde(skip_serializing_if = "is_default")]
    pub chain: Vec<String>,
    /// Whether they began at a seed.
    #[serde(skip_serializing_if = "is_default")]
    pub is_moved_seed: bool,
    /// Whether one of them set a cookie, so that asking again may bring another answer.
    #[serde(skip_serializing_if = "is_default")]
    pub has_new_cookie: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_sitemap: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// How many requisites and sitemaps lie between it and a page, itself included.
    #[serde(skip_serializing_if = "is_default")]
    pub nesting: u32,
    /// Whether it, or one of those, is on another domain than the page.
    #[serde(skip_serializing_if = "is_default")]
    pub is_third_party: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Capture>,
}

/// What a page needs in order to be shown.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Part {
    /// A document within it, with requisites of its own.
    Frame,
    Requisite,
}

/// The last time that a page was saved whole, for a revisit to compare with and refer to.
#[derive(Clone, Deserialize, Serialize)]
pub struct Capture {
    pub status: u16,
    pub time: String,
    /// Of the content, after decompression.
    pub digest: String,
    pub etag: Option<String>,
    pub modified: Option<String>,
    pub record: Option<Original>,
}

/// A response record in the archive.
#[derive(Clone, Deserialize, Serialize)]
pub struct Original {
    pub id: String,
    pub payload_digest: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Note {
    /// Another program's payload counts as no note.
    pub fn of(entry: &Entry) -> Self {
        serde_json::from_slice(entry.payload()).unwrap_or_default()
    }

    pub fn via(page: &str) -> Self {
        Self { via: Some(page.to_owned()), ..Self::default() }
    }

    pub fn is_of_seed(&self, entry: &Entry) -> bool {
        self.via.is_none() && entry.depth() == 0
    }

    /// A seed, or where one has moved to.
    pub fn is_of_start(&self, entry: &Entry) -> bool {
        self.is_of_seed(entry) || self.is_moved_seed
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a note has only names as keys")
    }
}
