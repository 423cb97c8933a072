//! One entry of a crawl: may it be fetched, and what does the server's answer mean?

use std::time::Duration;
use std::{env, io};

use texting_robots::Robot;
use url::Url;

use super::facts::{SiteFacts, site_of};
use super::fetcher::Fetcher;
use super::http::{Client, FetchError, Response};
use super::keys::{link_to, respelled};
use super::note::Note;
use super::refusal::Refusal;
use super::robots::{self, Download, Robots};
use super::scope::web_url;
use super::secrets::Secrets;
use super::settings::CrawlSettings;
use super::standing::{Standing, Standings};
use super::visit::Visit;
use crate::worker::{Job, Link, Page, Supervisor, Verdict, WorkError};
use crate::{Entry, HostChange, Store};

/// The rest after a 429 or 503 that names none.
const USUAL_REST: Duration = Duration::from_secs(30);
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(24 * 60 * 60);
const LONGEST_CRAWL_DELAY: Duration = Duration::from_secs(60 * 60);
/// After this many in a row, a 429 or 503 is a failure too, or it could hold a crawl for ever.
const FREE_RESTS: u32 = 10;
/// After this many in a row a session has ended, even if the witness, a public page, is still served.
const MOST_REFUSALS: u32 = 20;
const MOST_SITEMAPS: usize = 10_000;

pub struct Crawler<'a> {
    store: &'a Store,
    settings: CrawlSettings,
    fetcher: Fetcher<'a>,
    robots: Robots,
    standings: Standings,
}

impl<'a> Crawler<'a> {
    pub fn new(
        store: &'a Store,
        client: Client,
        secrets: Secrets,
        settings: CrawlSettings,
    ) -> Self {
        let robots = Robots::new(settings.product.clone());
        let fetcher = Fetcher {
            client,
            secrets,
            facts: SiteFacts::new(store),
            allows_private: settings.allows_private,
        };
        Self { store, settings, fetcher, robots, standings: Standings::new() }
    }

    pub fn push_seeds(&self, urls: &[Url]) -> crate::Result<()> {
        self.fetcher.facts.set_seeds(urls)?;
        let links: Vec<Link> =
            urls.iter().map(|url| link_to(self.store, url.clone(), Vec::new())).collect();
        self.store.push_many(&links.iter().map(Link::push).collect::<Vec<_>>()).map(drop)
    }

    fn crawl(&self, entry: &Entry) -> Result<Verdict, FetchError> {
        let url = web_url(&String::from_utf8_lossy(entry.url())).map_err(FetchError::Lasting)?;
        if let Some(link) = respelled(self.store, entry, &url) {
            let mut page = Page { is_replaced: true, ..Page::default() };
            page.links.add(link).map_err(FetchError::Lasting)?;
            return Ok(Verdict::Done(page));
        }
        let note = Note::of(entry);
        if note.is_of_seed(entry) {
            // It may have come by `seenlog push`.
            self.fetcher.facts.set_seeds(std::slice::from_ref(&url))?;
        }
        let visit = Visit {
            entry,
            url,
            note,
            settings: &self.settings,
            facts: &self.fetcher.facts,
            store: self.store,
        };
        let standing = self.standing(entry, |standing| standing.clone());
        if let Some(witness) = self.witness_to_ask(&visit, &standing) {
            return self.ask_witness(entry, &witness);
        }
        let verdict = self.try_page(&visit, &standing);
        if matches!(
            verdict,
            Ok(Verdict::Fail(_)) | Err(FetchError::Passing(_) | FetchError::Unreachable(_))
        ) {
            self.standing(entry, Standing::note_failure);
        }
        verdict
    }

    fn standing<T>(&self, entry: &Entry, call: impl FnOnce(&mut Standing) -> T) -> T {
        self.standings.with(&entry.group(), call)
    }

    fn witness_to_ask(&self, visit: &Visit, standing: &Standing) -> Option<Url> {
        let is_last_attempt = visit.entry.attempts().saturating_add(1) >= self.settings.attempts;
        let last_reason = visit.entry.reason();
        let is_decisive = last_reason.is_some_and(|why| is_last_attempt || Refusal::is_reason(why));
        // An earlier run was served the page that led here.
        let referrer = || {
            let via = web_url(visit.note.via.as_deref()?).ok()?;
            (visit.note.redirects == 0 && site_of(&via) == site_of(&visit.url)).then_some(via)
        };
        standing.is_in_doubt(is_decisive).then(|| standing.witness.clone().or_else(referrer))?
    }

    fn ask_witness(&self, entry: &Entry, witness: &Url) -> Result<Verdict, FetchError> {
        let failed = |cause| Verdict::Unreachable(format!("{cause}, also for {witness}"));
        let verdict = match self.fetcher.get(witness, None, 0) {
            Ok(response) => {
                match Refusal::of(witness, &response, self.fetcher.secrets.has_session(witness)) {
                    Some(refusal) => Verdict::ShutOut(refusal.reason),
                    None if response.is_failure() || response.asks_for_rest() => {
                        failed(format!("HTTP status {}", response.status))
                    }
                    None => Verdict::Untried { is_host_well: true },
                }
            }
            Err(FetchError::Passing(cause) | FetchError::Lasting(cause)) => failed(cause),
            Err(FetchError::Unreachable(cause)) => Verdict::Unreachable(cause),
            Err(error) => return Err(error),
        };
        let is_well = matches!(verdict, Verdict::Untried { .. });
        self.standing(entry, |standing| standing.note_testimony(is_well));
        Ok(verdict)
    }

    fn try_page(&self, visit: &Visit, standing: &Standing) -> Result<Verdict, FetchError> {
        let entry = visit.entry;
        let Some(rules) = self.robots.rules_for(&visit.url).map_err(no_room)? else {
            let is_elsewhere = |witness: &Url| witness.origin() != visit.url.origin();
            return match self.download_rules(visit) {
                // A link to another port or scheme of a host that works is the link's fault.
                Err(FetchError::Unreachable(cause))
                    if standing.witness.as_ref().is_some_and(is_elsewhere) =>
                {
                    Ok(Verdict::Fail(cause))
                }
                verdict => verdict,
            };
        };
        if !rules.map_err(FetchError::Lasting)?.allowed(visit.url.as_str()) {
            if visit.note.is_of_seed(entry) || visit.note.is_moved_seed {
                log::warn!(
                    "robots.txt forbids the seed {}, so it is skipped: start from a page that it allows",
                    visit.url
                );
            }
            return Ok(Verdict::Done(visit.skipped("robots.txt")));
        }
        let limit = self.settings.max_size;
        let response = self.fetcher.get(&visit.url, visit.last(), limit)?;
        if response.asks_for_rest() {
            return self.rest(entry, &response);
        }
        if response.is_failure() {
            return Ok(Verdict::Fail(format!("HTTP status {}", response.status)));
        }
        let has_session = self.fetcher.secrets.has_session(&visit.url);
        if let Some(Refusal { reason, may_be_own_answer }) =
            Refusal::of(&visit.url, &response, has_session)
        {
            let is_repeated = entry.reason().is_some_and(Refusal::is_reason);
            // A first seed that redirects has nothing to be compared with.
            let is_first_redirect = response.location().is_some()
                && standing.witness.is_none()
                && self.store.host(entry.group())?.done == 0;
            if !(may_be_own_answer && (is_first_redirect || is_repeated && standing.is_well())) {
                let refusals = self.standing(entry, |standing| {
                    standing.refusals += u32::from(!may_be_own_answer && !is_repeated);
                    standing.refusals
                });
                let verdict =
                    if refusals < MOST_REFUSALS { Verdict::Fail } else { Verdict::ShutOut };
                return Ok(verdict(reason));
            }
        }
        let served = (200..300).contains(&response.status).then_some(&visit.url);
        self.standing(entry, |standing| standing.note_answer(served));
        visit.page(&response).map(Verdict::Done)
    }

    /// The download takes this lease's turn at the host, so the page waits for the next.
    fn download_rules(&self, visit: &Visit) -> Result<Verdict, FetchError> {
        const UNTRIED: Verdict = Verdict::Untried { is_host_well: false };
        let Some(_claim) = self.robots.claim(&visit.url) else { return Ok(UNTRIED) };
        match robots::download(&self.fetcher, &visit.url) {
            Err(FetchError::Passing(cause) | FetchError::Unreachable(cause)) => {
                Err(FetchError::Unreachable(format!("cannot get robots.txt: {cause}")))
            }
            Err(error) => Err(error),
            Ok(Download::Unreachable(response))
                if response.status == 429 || response.retry_after().is_some() =>
            {
                self.rest(visit.entry, &response).map(|verdict| match verdict {
                    Verdict::Fail(reason) => {
                        Verdict::Unreachable(format!("robots.txt has {reason}"))
                    }
                    verdict => verdict,
                })
            }
            Ok(Download::Unreachable(response)) => Err(FetchError::Unreachable(format!(
                "robots.txt has HTTP status {}, which forbids the whole site for now",
                response.status
            ))),
            Ok(Download::Text(text)) => {
                let rules = self.robots.learn(&visit.url, &text).map_err(no_room)?;
                let rules = rules.map_err(FetchError::Lasting)?;
                self.slow_down(visit.entry, &rules)?;
                if self.settings.wants_sitemaps {
                    self.push_sitemaps(visit, &rules)?;
                }
                Ok(UNTRIED)
            }
        }
    }

    /// Makes `Crawl-delay` the host's own delay, if that is longer than the one it has.
    fn slow_down(&self, entry: &Entry, rules: &Robot) -> crate::Result<()> {
        let Some(seconds) = rules.delay.filter(|&seconds| seconds > 0.0) else { return Ok(()) };
        let asked =
            Duration::from_millis((seconds * 1000.0).round() as u64).min(LONGEST_CRAWL_DELAY);
        let name = entry.group();
        let (own, of_run) = (self.store.host(&name)?.delay, self.settings.delay);
        let present = own.or(of_run).or(self.store.host(b"*")?.delay).unwrap_or_default();
        // A host's own delay wins over the run's, so one that an earlier run set must give way.
        let wanted = if own == Some(asked) { of_run.unwrap_or_default() } else { asked };
        if present < wanted {
            self.store.set_host(&name, HostChange::new().delay(wanted))?;
        }
        Ok(())
    }

    fn push_sitemaps(&self, visit: &Visit, rules: &Robot) -> crate::Result<()> {
        let source = robots::address_for(&visit.url);
        let payload = Note { is_sitemap: true, ..Note::via(source.as_str()) }.encode();
        let mut sitemaps = Vec::new();
        for named in rules.sitemaps.iter().take(MOST_SITEMAPS) {
            if let Some(url) = source.join(named).ok().and_then(|url| web_url(url.as_str()).ok())
                && (site_of(&url) == site_of(&source) || visit.is_in_scope(&url)?)
            {
                sitemaps.push(link_to(self.store, url, payload.clone()));
            }
        }
        for some in sitemaps.chunks(100) {
            self.store.push_many(&some.iter().map(Link::push).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn rest(&self, entry: &Entry, response: &Response) -> Result<Verdict, FetchError> {
        let time = response.retry_after().unwrap_or(USUAL_REST).clamp(SHORTEST_REST, LONGEST_REST);
        let rests = self.standing(entry, |standing| {
            standing.rests += 1;
            standing.rests
        });
        if rests <= FREE_RESTS {
            return Ok(Verdict::Rest(time));
        }
        let name = entry.group();
        self.store.set_host(&name, HostChange::new().pause_for(time))?;
        Ok(Verdict::Fail(format!(
            "HTTP status {}, {rests} times in a row: try a longer --delay",
            response.status
        )))
    }
}

fn no_room(error: io::Error) -> FetchError {
    let error = io::Error::new(error.kind(), format!("{error}: set TMPDIR to a folder with room"));
    crate::Error::io("keep robots.txt files in", env::temp_dir(), error).into()
}

impl Job for Crawler<'_> {
    fn attempt(&self, entry: &Entry, supervisor: &dyn Supervisor) -> Result<Verdict, WorkError> {
        Ok(match self.crawl(entry) {
            Err(FetchError::Store(error)) => return Err(error.into()),
            // A response that was broken off can look whole.
            _ if supervisor.stop_requests() > 1 => Verdict::GiveBack,
            Ok(verdict) => verdict,
            Err(FetchError::Passing(reason)) => Verdict::Fail(reason),
            Err(FetchError::Unreachable(reason)) => Verdict::Unreachable(reason),
            Err(FetchError::Lasting(reason)) => Verdict::Park(reason),
        })
    }

    fn meet_seeds(&self, urls: &[&[u8]]) -> Result<(), WorkError> {
        let urls = urls.iter().filter_map(|url| web_url(&String::from_utf8_lossy(url)).ok());
        Ok(self.fetcher.facts.set_seeds(&urls.collect::<Vec<_>>())?)
    }

    fn interrupt(&self) {
        self.fetcher.client.shut_down();
    }
}
