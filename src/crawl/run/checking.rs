//! Links that leave the scope: each is asked for once, and only its answer's head is read.

use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use url::{Origin, Url};

use super::crawler::Crawler;
use super::following::MOST_REDIRECTS;
use super::visit::Visit;
use crate::Store;
use crate::crawl::archive::Outcome;
use crate::crawl::fetch::{PageError, Request, Response};
use crate::crawl::note::Note;
use crate::crawl::urls::key_of;
use crate::worker::{Link, Page, Verdict};

const REMEMBERED_SITES: usize = 10_000;
/// For so long, the other links to a site that gave no answer are not tried.
const SILENCE: Duration = Duration::from_secs(10 * 60);

/// The sites whose robots.txt could not be had, with when and why.
pub struct SilentSites(Cache<Origin, (Instant, String)>);

impl SilentSites {
    pub fn new() -> Self {
        Self(Cache::new(REMEMBERED_SITES))
    }
}

/// A check has a key of its own, so that the page is still new if the scope comes to hold it.
pub fn key_of_check(store: &Store, url: &str) -> Vec<u8> {
    [b"crawl check ", &key_of(store, url)[..]].concat()
}

pub fn link_to_check(store: &Store, url: &Url, note: Note) -> Link {
    Link {
        url: url.as_str().into(),
        key: Some(key_of_check(store, url.as_str())),
        payload: Note { is_check: true, ..note }.encode(),
        is_exempt: true,
        ..Link::default()
    }
}

impl Crawler<'_> {
    /// A failure is the check's result, so a dead site neither holds the run nor fails it.
    pub(super) async fn check(&self, visit: &Visit<'_>) -> Result<Verdict, PageError> {
        let origin = visit.url.origin();
        let failed = |cause| visit.checked(Outcome { error: Some(cause), ..Outcome::default() });
        let rules = self.rules_for(visit)?;
        let verdict = match (&rules, self.silent_sites.0.get(&origin)) {
            (Some(rules), _) if rules.allows(&visit.url) => self.ask(visit).await,
            (Some(_), _) => {
                let skipped = Outcome { skipped: Some("robots.txt".into()), ..Outcome::default() };
                return Ok(Verdict::Done(Page { is_unasked: true, ..visit.checked(skipped) }));
            }
            (None, Some((time, cause))) if time.elapsed() < SILENCE => {
                return Ok(Verdict::Done(Page { is_unasked: true, ..failed(cause) }));
            }
            (None, _) => self.download_rules(visit).await,
        };
        match verdict {
            Ok(Verdict::Fail(cause) | Verdict::Unreachable(cause))
            | Err(PageError::Passing(cause) | PageError::Unreachable(cause)) => {
                if rules.is_none() {
                    self.silent_sites.0.insert(origin, (Instant::now(), cause.clone()));
                }
                Ok(Verdict::Done(failed(cause)))
            }
            Err(PageError::Lasting(cause)) => Ok(Verdict::Done(failed(cause))),
            // Its host asks for a long rest, which says nothing against the link.
            Ok(Verdict::Park(cause)) => {
                let skipped = Outcome { skipped: Some(cause), ..Outcome::default() };
                Ok(Verdict::Done(visit.checked(skipped)))
            }
            verdict => verdict,
        }
    }

    async fn ask(&self, visit: &Visit<'_>) -> Result<Verdict, PageError> {
        let request = Request::new(&visit.url, 0, false);
        let response = self.get(visit.entry, Request { has_secrets: false, ..request }).await?;
        if response.status == 429 || response.asks_for_rest() && response.retry_after().is_some() {
            return self.rest(visit, &response);
        }
        self.standing(visit.entry, |standing| standing.rests = 0);
        visit.answered(&response).map(Verdict::Done)
    }
}

impl Visit<'_> {
    fn checked(&self, outcome: Outcome) -> Page {
        Page {
            result: Outcome { check: true, ..outcome }.encode(),
            revisit: self.revisit(None),
            payload: Some(self.note.settled().encode()),
            ..Page::default()
        }
    }

    /// A link is broken if its redirects end badly, so the next of those is checked too.
    fn answered(&self, response: &Response) -> Result<Page, PageError> {
        let (store, target) = (self.context.store, response.target(&self.url));
        let location = target.as_ref().map(Url::to_string);
        let outcome = Outcome { status: Some(response.status), location, ..Outcome::default() };
        let Some(target) = target else { return Ok(self.checked(outcome)) };
        let chain: Vec<_> = self.note.chain.iter().cloned().chain([self.url.to_string()]).collect();
        let has_new_cookie =
            self.note.has_new_cookie || response.headers.contains_key("set-cookie");
        if chain.len() > MOST_REDIRECTS || chain.iter().any(|passed| passed == target.as_str()) {
            // A browser would bring the cookie, and might be let through.
            let error = (!has_new_cookie).then(|| Outcome::ENDLESS.into());
            return Ok(self.checked(Outcome { error, location: None, ..outcome }));
        }
        let key = key_of(store, target.as_str());
        let is_forced = chain.iter().any(|passed| key_of(store, passed) == key);
        let link =
            link_to_check(store, &target, Note { chain, has_new_cookie, ..self.link_note() });
        let mut page = self.checked(outcome);
        let link = Link { is_forced, depth: Some(self.entry.depth()), ..link };
        page.links.add(link).map_err(PageError::Lasting)?;
        Ok(page)
    }
}
