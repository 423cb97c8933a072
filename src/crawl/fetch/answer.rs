//! What a server's answer means, or the lack of one.

use std::time::Duration;

use url::Url;

use super::http::{Content, Response, Undecodable};
use crate::crawl::extract;
use crate::worker::WorkError;

/// Why an attempt brought no page.
pub enum PageError {
    /// Another attempt may go better.
    Passing(String),
    /// The host was not found, or took no connection.
    Unreachable(String),
    /// No attempt can do better with these settings.
    Lasting(String),
    /// The request must wait so long: for its turn at its server, or for the crawl's load to fall.
    Later(Duration),
    /// It is no fault of the page's, and ends the run.
    Fatal(WorkError),
}

impl PageError {
    pub fn broken_off() -> Self {
        Self::Passing("it was broken off".into())
    }
}

impl<E: Into<WorkError>> From<E> for PageError {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

impl Response {
    /// Where a redirect from this URL leads.
    pub fn target(&self, url: &Url) -> Option<Url> {
        let is_redirect = matches!(self.status, 300..=303 | 307 | 308);
        extract::location(url, self.headers.get("location").filter(|_| is_redirect)?.as_bytes())
    }

    pub fn is_success(&self) -> bool {
        matches!(self.status, 200..300)
    }

    /// Some sites turn crawlers away with a status of their own, such as 999.
    pub fn is_failure(&self) -> bool {
        matches!(self.status, ..200 | 408 | 500..)
    }

    pub fn asks_for_rest(&self) -> bool {
        matches!(self.status, 429 | 503)
    }

    pub fn decompressed(&self, limit: usize) -> Result<Content<'_>, PageError> {
        self.content(limit).map_err(|error| match error {
            Undecodable::Spool(error) => error.into(),
            broken => PageError::Passing(broken.to_string()),
        })
    }
}
