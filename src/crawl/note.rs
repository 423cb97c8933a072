//! What a crawl keeps in an entry's payload.

use serde::{Deserialize, Serialize};

use super::archive::Place;
use crate::Entry;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Note {
    /// The page that led here, where the store does not keep that.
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
    /// It is out of the scope, and is only to be asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub is_check: bool,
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
    /// The digest of its text.
    pub text: Option<u64>,
    pub etag: Option<String>,
    pub modified: Option<String>,
    pub record: Option<Original>,
    /// How many links it had.
    pub links: Option<usize>,
}

/// A response record in the archive.
#[derive(Clone, Deserialize, Serialize)]
pub struct Original {
    pub id: String,
    pub payload_digest: String,
    /// Of its page, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub place: Option<Place>,
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Note {
    /// Another program's payload counts as no note.
    pub fn of(entry: &Entry) -> Self {
        serde_json::from_slice(entry.payload()).unwrap_or_default()
    }

    /// What holds at a later visit, to which no redirects have just led.
    pub fn settled(&self) -> Self {
        Self { chain: Vec::new(), has_new_cookie: false, ..self.clone() }
    }

    pub fn is_of_seed(&self, entry: &Entry) -> bool {
        // A store without a history drops the referrers of entries that are moved into it.
        let is_led_to = entry.via().is_some() || self.via.is_some() || self.is_moved_seed;
        entry.depth() == 0 && !is_led_to && self.nesting == 0 && !self.is_check
    }

    /// A seed, or where one has moved to.
    pub fn is_of_start(&self, entry: &Entry) -> bool {
        self.is_of_seed(entry) || self.is_moved_seed
    }

    /// A plain link has no payload.
    pub fn encode(&self) -> Vec<u8> {
        let bytes = serde_json::to_vec(self).expect("a note has only names as keys");
        if bytes == b"{}" { Vec::new() } else { bytes }
    }
}
