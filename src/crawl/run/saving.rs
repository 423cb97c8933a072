//! From a response to all that is kept of it.

use std::time::SystemTime;

use super::page::Page;
use super::summary::Cause;
use super::visit::{Context, Visit};
use crate::crawl::archive::{self, Exchange, Line, Outcome, Source};
use crate::crawl::extract;
use crate::crawl::fetch::PageError;
use crate::crawl::fetch::{Content, Response};
use crate::crawl::note::{Capture, Note};
use crate::worker::{self, WorkError, is_revisit};
use crate::{Fingerprint, Revisit};

/// How far the time between revisits may shrink or grow from the one that the user named.
const REVISIT_RANGE: u32 = 8;

impl Visit<'_> {
    pub fn forbidden(&self) -> worker::Page {
        self.count(Cause::Robots, &self.url);
        let line = Line { skipped: Some("robots.txt".into()), ..self.line(SystemTime::now()) };
        let revisit = self.revisit(Some(false));
        let mut page = worker::Page { revisit, is_unasked: true, ..worker::Page::default() };
        Draft { line, note: self.note.settled(), links: 0 }.finish(&mut page, None);
        page
    }

    pub fn save(&self, response: &Response, content: &Content) -> Result<worker::Page, PageError> {
        let Context { settings, on_page, bodies, .. } = self.context;
        let media_type = extract::media_type(&response.headers, &content.bytes);
        let target = response.target(&self.url);
        let mut page = worker::Page { keeps_links: settings.check_links, ..Default::default() };
        let is_html = matches!(media_type.as_deref(), Some("text/html" | "application/xhtml+xml"));
        let found = self.read(response, content, is_html)?;
        let fingerprint = self.fingerprint(response, &content.bytes, media_type.as_deref(), &found);
        // With no text to go by, as after a redirect, the bytes decide.
        let text = fingerprint.as_ref().map(Fingerprint::digest).filter(|&digest| digest != 0);
        // That a page is as it was at its last visit says nothing against its pattern.
        page.fingerprint =
            fingerprint.filter(|_| settings.patterns && self.note.last.is_none()).map(Box::new);
        page.is_replaced = match &target {
            Some(target) => {
                let sets_cookie = response.headers.contains_key("set-cookie");
                self.follow_redirect(target, sets_cookie, &mut page.links)?
            }
            None => self.follow_links(response, found, is_html, &mut page.links)?,
        };

        let digest = archive::digest(&[&content.bytes]);
        let is_same = |last: &&Capture| {
            response.status == 304 || (last.status == response.status && last.digest == digest)
        };
        // A redirect may lead elsewhere with the same body, so it is always saved whole.
        let earlier = self.last().filter(is_same).filter(|_| target.is_none());
        let mut exchange = None;
        if bodies.is_some() {
            let is_as_sent = std::ptr::eq(&*content.bytes, &*response.body);
            let (kept, records) =
                Exchange::new(&self.url, response, is_as_sent.then_some(&*digest), earlier)?;
            (exchange, page.records) = (Some(kept), records);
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
            via: self.via(),
            visit_id: self.entry.visit_id(),
            headers: &response.headers,
        };
        on_page(&shown).map_err(WorkError::Callback)?;
        if content.is_cut {
            self.count(Cause::Size, &self.url);
        }
        let says_the_same =
            |last: &Capture| last.status == response.status && text.is_some() && last.text == text;
        let changed = self.note.last.as_ref().map(|last| !is_same(&last) && !says_the_same(last));
        // A page that is retried has no interval to adapt.
        page.revisit = self.revisit(changed.filter(|_| is_revisit(self.entry)));
        let last = match earlier {
            Some(earlier) if response.status == 304 => earlier.clone(),
            _ => Capture {
                text,
                links: Some(page.links.count()),
                ..capture(response, content, digest)
            },
        };
        let line = Line {
            status: Some(response.status),
            media_type,
            size: Some(content.bytes.len()),
            digest: Some(last.digest.clone()),
            location: target.map(String::from),
            changed,
            truncated: content.is_cut,
            ..self.line(response.time)
        };
        let links = last.links.unwrap_or(0);
        let note = Note { last: page.revisit.map(|_| last), ..self.note.settled() };
        let draft = Draft { line, note, links };
        match exchange.zip(bodies.clone()) {
            Some((exchange, bodies)) => {
                page.on_placed = Some(Box::new(move |page, spot| {
                    let digest = draft.line.digest.as_deref().unwrap_or_default();
                    let source = exchange.place(&mut page.records, spot, &bodies, digest)?;
                    draft.finish(page, Some(source));
                    Ok(())
                }));
            }
            None => draft.finish(&mut page, None),
        }
        Ok(page)
    }

    fn line(&self, time: SystemTime) -> Line {
        Line {
            url: self.url.to_string(),
            depth: self.entry.depth(),
            time: archive::date(time),
            via: self.via().map(String::from),
            ..Line::default()
        }
    }

    /// `changed` is `None` at the first visit.
    pub fn revisit(&self, changed: Option<bool>) -> Option<Revisit> {
        let usual = self.context.settings.revisit?;
        let (least, most) = (usual / REVISIT_RANGE, usual.saturating_mul(REVISIT_RANGE));
        let adapted = |changed| Revisit::adaptive(changed, least, most);
        Some(changed.map_or(Revisit::after(usual), adapted))
    }
}

/// What is kept of a page, but for where the archive has its body.
struct Draft {
    line: Line,
    /// For its next visit.
    note: Note,
    links: usize,
}

impl Draft {
    fn finish(mut self, page: &mut worker::Page, source: Option<Source>) {
        let mut place = None;
        if let Some(Source { record, time }) = source {
            (self.line.repeats, place) = (record.url.clone(), record.place.clone());
            if let Some(last) = &mut self.note.last {
                (last.record, last.time) = (Some(record), time);
            }
        }
        page.lines = self.line.encode();
        page.result = Outcome { links: self.links, place, ..self.line.into_outcome() }.encode();
        page.payload = Some(self.note.encode());
    }
}

/// What the next visit compares with.
fn capture(response: &Response, content: &Content, digest: String) -> Capture {
    // A 304 for a page that was cut off would keep a larger limit from ever getting the rest.
    let is_whole = response.status == 200 && !content.is_cut;
    let validator = |name| response.header(name).filter(|_| is_whole).map(String::from);
    let (etag, modified) = (validator("etag"), validator("last-modified"));
    let (status, time) = (response.status, archive::date(response.time));
    Capture { status, time, digest, etag, modified, record: None, text: None, links: None }
}
