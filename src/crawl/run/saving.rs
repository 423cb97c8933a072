//! From a response to all that is kept of it.

use std::time::SystemTime;

use super::page::Page;
use super::summary::Cause;
use super::visit::{Context, Visit};
use crate::Revisit;
use crate::crawl::archive::{self, Line};
use crate::crawl::extract;
use crate::crawl::fetch::PageError;
use crate::crawl::fetch::{Content, Response};
use crate::crawl::note::{Capture, Note, Original};
use crate::worker::{self, WorkError};

/// How far the time between revisits may shrink or grow from the one that the user named.
const REVISIT_RANGE: u32 = 8;

impl Visit<'_> {
    pub fn forbidden(&self) -> worker::Page {
        self.count(Cause::Robots, &self.url);
        let line = Line { skipped: Some("robots.txt"), ..self.line(SystemTime::now()) };
        let (lines, revisit) = (line.encode(), self.revisit(Some(false)));
        worker::Page {
            lines,
            result: line.result(),
            revisit,
            is_unasked: true,
            ..worker::Page::default()
        }
    }

    pub fn save(&self, response: &Response, content: &Content) -> Result<worker::Page, PageError> {
        let Context { settings, on_page, .. } = self.context;
        let media_type = extract::media_type(&response.headers, &content.bytes);
        let target = response.target(&self.url);
        let mut page = worker::Page::default();
        if let Some(target) = &target {
            let sets_cookie = response.headers.contains_key("set-cookie");
            page.is_replaced = self.follow_redirect(target, sets_cookie, &mut page.links)?;
        } else {
            let is_html =
                matches!(media_type.as_deref(), Some("text/html" | "application/xhtml+xml"));
            page.is_replaced = self.follow_links(response, content, is_html, &mut page.links)?;
        }

        let digest = archive::digest(&[&content.bytes]);
        let same = self.last().filter(|last| {
            response.status == 304 || (last.status == response.status && last.digest == digest)
        });
        // A redirect may lead elsewhere with the same body, so it is always saved whole.
        let earlier = same.filter(|_| target.is_none());
        let mut record = None;
        if settings.warc.is_some() {
            let is_as_sent = std::ptr::eq(&*content.bytes, &*response.body);
            let body_digest = is_as_sent.then_some(&*digest);
            (page.records, record) = archive::exchange(&self.url, response, body_digest, earlier);
        }
        if page.is_replaced {
            return Ok(page);
        }

        let shown = Page {
            url: self.url.as_str(),
            status: response.status,
            media_type: media_type.as_deref(),
            content: &content.bytes,
            is_truncated: content.is_cut,
            depth: self.entry.depth(),
            via: self.note.via.as_deref(),
            visit_id: self.entry.visit_id(),
            headers: &response.headers,
        };
        on_page(&shown).map_err(WorkError::Callback)?;
        if content.is_cut {
            self.count(Cause::Size, &self.url);
        }
        let changed = self.note.last.as_ref().map(|_| same.is_none());
        let line = Line {
            status: Some(response.status),
            media_type: shown.media_type,
            size: Some(content.bytes.len()),
            digest: Some(same.map_or(&digest, |last| &last.digest)),
            location: target.as_ref().map(url::Url::as_str),
            changed,
            truncated: content.is_cut,
            ..self.line(response.time)
        };
        (page.lines, page.result) = (line.encode(), line.result());
        page.revisit = self.revisit(changed);
        if page.revisit.is_some() && response.status != 304 {
            let last = Some(capture(response, digest, record, earlier));
            let note = Note { last, chain: Vec::new(), has_new_cookie: false, ..self.note.clone() };
            page.payload = Some(note.encode());
        }
        Ok(page)
    }

    fn line(&self, time: SystemTime) -> Line<'_> {
        Line {
            url: self.url.as_str(),
            depth: self.entry.depth(),
            time: archive::date(time),
            via: self.note.via.as_deref(),
            ..Line::default()
        }
    }

    /// `changed` is `None` at the first visit.
    fn revisit(&self, changed: Option<bool>) -> Option<Revisit> {
        let usual = self.context.settings.revisit?;
        let (least, most) = (usual / REVISIT_RANGE, usual.saturating_mul(REVISIT_RANGE));
        let adapted = |changed| Revisit::adaptive(changed, least, most);
        Some(changed.map_or(Revisit::after(usual), adapted))
    }
}

/// What the next visit compares with: this response, or the `earlier` one that it equals.
fn capture(
    response: &Response,
    digest: String,
    record: Option<Original>,
    earlier: Option<&Capture>,
) -> Capture {
    // A 304 for a page that was cut off would keep a larger limit from ever getting the rest.
    let is_whole = response.status == 200 && !response.is_truncated;
    let validator = |name| response.header(name).filter(|_| is_whole).map(String::from);
    let (etag, modified) = (validator("etag"), validator("last-modified"));
    let (status, time) = (response.status, archive::date(response.time));
    match earlier {
        Some(earlier) => Capture { etag, modified, ..earlier.clone() },
        None => Capture { status, time, digest, etag, modified, record },
    }
}
