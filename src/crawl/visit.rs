//! From a response to all that is kept of it.

use std::time::SystemTime;

use serde::Serialize;
use url::Url;

use super::facts::{SiteFact, SiteFacts, site_of};
use super::http::{FetchError, Response};
use super::keys::link_to;
use super::links::{self, Kind, Reading};
use super::note::{Capture, Note};
use super::settings::CrawlSettings;
use super::warc;
use crate::worker::{Link, Links, Page};
use crate::{Entry, Revisit, Store};

/// As many as a browser follows.
const MOST_REDIRECTS: u32 = 20;
/// How far the time between revisits may shrink or grow from the one that the user named.
const REVISIT_RANGE: u32 = 8;

pub struct Visit<'a> {
    pub entry: &'a Entry,
    pub url: Url,
    pub note: Note,
    pub settings: &'a CrawlSettings,
    pub facts: &'a SiteFacts<'a>,
    pub store: &'a Store,
}

/// A page's line of output.
#[derive(Default, Serialize)]
struct Line<'a> {
    url: &'a str,
    status: Option<u16>,
    #[serde(rename = "type")]
    media_type: Option<String>,
    size: Option<usize>,
    digest: Option<&'a str>,
    depth: u32,
    time: String,
    via: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<&'a str>,
}

impl Line<'_> {
    fn encode(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a line has only names as keys");
        line.push(b'\n');
        line
    }
}

impl Visit<'_> {
    /// What the page may be found equal to. For an archive, only what is in one will do.
    pub fn last(&self) -> Option<&Capture> {
        self.note.last.as_ref().filter(|last| last.record.is_some() || !self.settings.wants_records)
    }

    pub fn is_in_scope(&self, url: &Url) -> crate::Result<bool> {
        for reach in &self.settings.scope {
            if reach.includes(url, self.facts)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn skipped(&self, reason: &str) -> Page {
        let line = Line { skipped: Some(reason), ..self.line(SystemTime::now()) };
        Page { lines: line.encode(), revisit: self.revisit(Some(false)), ..Page::default() }
    }

    pub fn page(&self, response: &Response) -> Result<Page, FetchError> {
        let limit = self.settings.max_size;
        if response.body.len() as u64 > limit {
            return Err(FetchError::too_large(limit, ""));
        }
        let content = response.content(limit)?;
        if content.len() as u64 > limit {
            return Err(FetchError::too_large(limit, " after decompression"));
        }
        let digest = warc::digest(&[&content]);
        let same = self.last().filter(|last| {
            response.status == 304 || (last.status == response.status && last.digest == digest)
        });
        let changed = self.note.last.as_ref().map(|_| same.is_none());
        let target = response.location().and_then(|to| links::clean(self.url.join(&to).ok()?));
        let mut page = Page { revisit: self.revisit(changed), ..Page::default() };
        match &target {
            Some(target) => self.follow_redirect(target, &mut page.links)?,
            None if (200..300).contains(&response.status) => {
                self.follow_links(response, &content, &mut page.links)?
            }
            None => {}
        }
        let line = Line {
            status: Some(response.status),
            media_type: response.media_type(),
            size: Some(content.len()),
            digest: Some(same.map_or(&digest, |last| &last.digest)),
            location: target.as_ref().map(Url::as_str),
            changed,
            ..self.line(response.time)
        };
        page.lines = line.encode();

        // A redirect may lead elsewhere with the same body, so it is always saved whole.
        let same = same.filter(|_| target.is_none());
        let mut record = None;
        if self.settings.wants_records {
            let known_digest = (content.as_ptr() == response.body.as_ptr()).then_some(&*digest);
            (page.records, record) = warc::exchange(&self.url, response, known_digest, same);
        }
        if page.revisit.is_some() && response.status != 304 {
            let validator =
                |name| response.header(name).filter(|_| response.status == 200).map(String::from);
            let (etag, modified) = (validator("etag"), validator("last-modified"));
            let last = match same {
                Some(last) => Capture { etag, modified, ..last.clone() },
                None => Capture {
                    status: response.status,
                    time: line.time,
                    digest,
                    etag,
                    modified,
                    record,
                },
            };
            page.payload = Some(Note { last: Some(last), ..self.note.clone() }.encode());
        }
        Ok(page)
    }

    fn line(&self, time: SystemTime) -> Line<'_> {
        Line {
            url: self.url.as_str(),
            depth: self.entry.depth(),
            time: warc::date(time),
            via: self.note.via.as_deref(),
            ..Line::default()
        }
    }

    /// `changed` is `None` at the first visit.
    fn revisit(&self, changed: Option<bool>) -> Option<Revisit> {
        let usual = self.settings.revisit?;
        let (least, most) = (usual / REVISIT_RANGE, usual.saturating_mul(REVISIT_RANGE));
        Some(
            changed
                .map_or(Revisit::after(usual), |changed| Revisit::adaptive(changed, least, most)),
        )
    }

    /// The target is an entry of its own, so it too is fetched once, politely, and by the rules.
    fn follow_redirect(&self, target: &Url, links: &mut Links) -> Result<(), FetchError> {
        if self.note.redirects >= MOST_REDIRECTS {
            return Err(FetchError::Lasting(format!(
                "more than {MOST_REDIRECTS} redirects in a row: if they do end, name their end as a seed"
            )));
        }
        let is_moved_seed = self.note.is_of_seed(self.entry) || self.note.is_moved_seed;
        if is_moved_seed {
            self.facts.set([SiteFact::InScope(site_of(target))])?;
        } else if !self.is_in_scope(target)? {
            return Ok(());
        }
        let (redirects, is_sitemap) = (self.note.redirects + 1, self.note.is_sitemap);
        let note = Note { redirects, is_moved_seed, is_sitemap, ..Note::via(self.url.as_str()) };
        // No link was followed to get there.
        let link = link_to(self.store, target.clone(), note.encode());
        links.add(Link { depth: Some(self.entry.depth()), ..link }).map_err(FetchError::Lasting)
    }

    fn follow_links(
        &self,
        response: &Response,
        content: &[u8],
        links: &mut Links,
    ) -> Result<(), FetchError> {
        let reading = Reading {
            is_sitemap: self.note.is_sitemap,
            wants_requisites: self.settings.wants_requisites,
            limit: self.settings.max_size,
            product: &self.settings.product,
        };
        let via = Note::via(self.url.as_str());
        let (plain, sitemap) = (via.encode(), Note { is_sitemap: true, ..via }.encode());
        for (url, kind) in links::find(&self.url, response, content, reading)?.resolve() {
            let is_own_sitemap = kind == Kind::Sitemap && site_of(&url) == site_of(&self.url);
            if is_own_sitemap || self.is_in_scope(&url)? {
                let note = if kind == Kind::Sitemap { &sitemap } else { &plain };
                links.add(link_to(self.store, url, note.clone())).map_err(FetchError::Lasting)?;
            }
        }
        Ok(())
    }
}
