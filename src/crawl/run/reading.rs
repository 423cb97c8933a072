//! What is read from a response: its links, and the fingerprint of what it shows.

use url::{Position, Url};

use super::visit::Visit;
use crate::Fingerprint;
use crate::crawl::extract::{self, Found, Reading, Unreadable};
use crate::crawl::fetch::{Content, PageError, Response};
use crate::crawl::note::Part;
use crate::crawl::urls::key_of;

impl Visit<'_> {
    /// Requisites and sitemaps are fetched whatever they hold, and are compared by their bytes.
    fn is_judged_by_text(&self) -> bool {
        let settings = self.context.settings;
        (settings.patterns || settings.revisit.is_some())
            && self.note.part != Some(Part::Requisite)
            && !self.note.is_sitemap
    }

    pub fn read(
        &self,
        response: &Response,
        content: &Content,
        is_html: bool,
    ) -> Result<Found, PageError> {
        // A browser shows an error page too, with its styles and images.
        let is_shown = response.status >= 400 && is_html && self.note.part != Some(Part::Requisite);
        if !response.is_success() && !is_shown {
            return Ok(Found::default());
        }
        let settings = self.context.settings;
        let reading = Reading {
            // Many sites answer with a page of theirs for a sitemap that they no longer have.
            is_sitemap: self.note.is_sitemap && !is_html,
            is_cut: content.is_cut,
            wants_requisites: settings.wants_requisites(),
            wants_text: is_html && self.is_judged_by_text(),
            obeys_nofollow: !settings.ignore_nofollow,
            limit: settings.max_size,
            product: settings.product(),
        };
        extract::find(&self.url, &response.headers, &content.bytes, &reading).map_err(|error| {
            match error {
                Unreadable::Broken(_) => PageError::Passing(error.to_string()),
                _ => PageError::Lasting(error.to_string()),
            }
        })
    }

    pub fn fingerprint(
        &self,
        response: &Response,
        content: &[u8],
        media_type: Option<&str>,
        found: &Found,
    ) -> Option<Fingerprint> {
        if !self.is_judged_by_text() || found.is_sitemap || response.status == 304 {
            return None;
        }
        let of_text = |text: &str| Fingerprint::of_text(self.url.as_str(), text);
        let fingerprint = match &found.shown {
            _ if matches!(response.status, 300..400) => of_text(""),
            Some(shown) => {
                let page = of_text(&shown.text()).with_data(&shown.scripts);
                shown.media.iter().fold(page, Fingerprint::with_media)
            }
            None if media_type == Some("image/svg+xml") => Fingerprint::of_bytes(content),
            None => match extract::text(&response.headers, content) {
                Some(text) => of_text(&text),
                None => Fingerprint::of_bytes(content),
            },
        };
        let is_wanted = response.is_success()
            && !found.is_noindex
            && found.canonical.as_ref().is_none_or(|canonical| self.is_at(canonical));
        Some(if is_wanted { fingerprint } else { fingerprint.unwanted() })
    }

    /// The host does not count, or no page of a mirror would be wanted.
    fn is_at(&self, canonical: &Url) -> bool {
        let here = [&self.url[..Position::BeforePath], &canonical[Position::BeforePath..]].concat();
        let store = self.context.store;
        here == self.url.as_str() || key_of(store, &here) == key_of(store, self.url.as_str())
    }
}
