//! A page, as a program's own function is shown it.

use std::borrow::Cow;

use http::HeaderMap;

use crate::VisitId;
use crate::crawl::extract;

pub type CallbackResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;
pub type Callback<'a> = &'a (dyn Fn(&Page) -> CallbackResult + Sync);

/// A server's answer that is about to be saved: a page, a requisite, a redirect or a 404.
pub struct Page<'a> {
    /// What was asked for.
    pub url: &'a str,
    /// The HTTP status. At a revisit, it is 304 if the page has not changed.
    pub status: u16,
    /// Such as `text/html`.
    pub media_type: Option<&'a str>,
    /// The body, decompressed.
    pub content: &'a [u8],
    /// Whether the content was cut off at [`Crawl::max_size`](crate::crawl::Crawl::max_size).
    pub is_truncated: bool,
    /// How many links lead from a seed to it.
    pub depth: u32,
    /// The first page that led to it. A seed has none.
    pub via: Option<&'a str>,
    /// The same whenever this visit is repeated, as after a kill.
    pub visit_id: VisitId,
    pub(super) headers: &'a HeaderMap,
}

impl Page<'_> {
    /// The first value of a header of the response.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.get(name).map(|value| value.as_bytes())
    }

    /// The content, decoded as a browser would. `None` if it is not text.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        extract::text(self.headers, self.content)
    }
}
