//! One entry of a crawl: may it be fetched, and what does the server's answer mean?

use std::time::{Duration, Instant};
use std::{env, io};

use parking_lot::Mutex;
use url::{Position, Url};

use super::checking::SilentSites;
use super::keys::respelled;
use super::refusal::Refusal;
use super::standing::{Standing, Standings};
use super::visit::{Context, Visit};
use super::widening::Widening;
use crate::crawl::archive::Exchange;
use crate::crawl::extract::RobotRules;
use crate::crawl::fetch::Response;
use crate::crawl::fetch::{Fetcher, PageError, Request, Robots};
use crate::crawl::note::Note;
use crate::crawl::urls::{site_of, web_url};
use crate::worker::{Job, Page, Supervisor, Verdict, WorkError};
use crate::{Entry, HostChange, Rule};

/// The rest after a 429 or 503 that names none.
const USUAL_REST: Duration = Duration::from_secs(30);
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(24 * 60 * 60);
/// One image on somebody else's host must not hold a run for a day.
const LONGEST_WAIT_FOR_STRANGER: Duration = Duration::from_secs(10 * 60);
const LONGEST_CRAWL_DELAY: Duration = Duration::from_secs(60 * 60);
/// After this many in a row, a 429 or 503 is a failure too, or it could hold a crawl for ever.
const FREE_RESTS: u32 = 10;
/// After this many in a row a session has ended, even if the witness, a public page, is still served.
const MOST_REFUSALS: u32 = 20;
/// How often the counts, and the cookies that nothing waits for, go to the store.
const KEEPING_INTERVAL: Duration = Duration::from_secs(1);

pub struct Crawler<'a> {
    context: &'a Context<'a>,
    fetcher: Fetcher<'a>,
    pub(super) robots: Robots,
    pub(super) silent_sites: SilentSites,
    widening: Widening<'a>,
    standings: Standings,
    started: Instant,
    last_kept: Mutex<Instant>,
}

impl<'a> Crawler<'a> {
    pub fn new(context: &'a Context<'a>, fetcher: Fetcher<'a>, widening: Widening<'a>) -> Self {
        let (robots, now) = (Robots::new(context.settings.product().into()), Instant::now());
        let (standings, silent_sites) = (Standings::new(), SilentSites::new());
        Self {
            context,
            fetcher,
            robots,
            silent_sites,
            widening,
            standings,
            started: now,
            last_kept: Mutex::new(now),
        }
    }

    pub fn keep_state(&self) -> crate::Result<()> {
        self.fetcher.cookies.save()?;
        self.context.tally.save(self.context.store)
    }

    fn crawl(&self, entry: &Entry) -> Result<Verdict, PageError> {
        let url = web_url(&entry.url_text()).map_err(PageError::Lasting)?;
        let note = Note::of(entry);
        if note.is_of_seed(entry) {
            // It may have come by `seenlog push`.
            self.fetcher.facts.set_seeds(std::slice::from_ref(&url))?;
        }
        if let Some(link) = respelled(self.context.store, entry, &url) {
            let mut page = Page { is_replaced: true, is_unasked: true, ..Page::default() };
            page.links.add(link).map_err(PageError::Lasting)?;
            return Ok(Verdict::Done(page));
        }
        let mut visit = Visit { context: self.context, entry, url, note };
        if visit.note.is_check {
            return self.check(&visit);
        }
        let standing = self.standing(entry, |standing| standing.clone());
        if let Some(witness) = self.witness_to_ask(&visit, &standing)? {
            return self.ask_witness(&visit, &witness);
        }
        let verdict = self.try_page(&mut visit, &standing);
        if matches!(
            verdict,
            Ok(Verdict::Fail(_)) | Err(PageError::Passing(_) | PageError::Unreachable(_))
        ) {
            self.standing(entry, Standing::note_failure);
        }
        verdict
    }

    pub(super) fn get(&self, request: Request) -> Result<Response, PageError> {
        let response = self.fetcher.get(request)?;
        self.context.tally.count_bytes(response.response_head.len() + response.body.len());
        Ok(response)
    }

    pub(super) fn standing<T>(&self, entry: &Entry, call: impl FnOnce(&mut Standing) -> T) -> T {
        self.standings.with(&entry.group(), call)
    }

    fn witness_to_ask(&self, visit: &Visit, standing: &Standing) -> crate::Result<Option<Url>> {
        let attempt = visit.entry.attempts().saturating_add(1);
        let is_last_attempt = attempt >= self.context.store.max_attempts();
        let last_reason = visit.entry.reason();
        let is_decisive = last_reason.is_some_and(|why| is_last_attempt || Refusal::is_reason(why))
            || (!standing.has_answered && self.was_shut_out(visit.entry)?);
        // An earlier run was served the page that led here.
        let referrer = || {
            let via = web_url(visit.via()?).ok()?;
            (visit.note.chain.is_empty() && site_of(&via) == site_of(&visit.url)).then_some(via)
        };
        let witness = || standing.witness.clone().or_else(referrer);
        Ok(standing.is_in_doubt(is_decisive).then(witness).flatten())
    }

    /// Then a page that is refused would only start a long wait for the next probe.
    fn was_shut_out(&self, entry: &Entry) -> crate::Result<bool> {
        let host = self.context.store.host(entry.group())?;
        Ok(host.outage.is_some() && host.last_error.as_deref().is_some_and(Refusal::is_reason))
    }

    fn ask_witness(&self, visit: &Visit, url: &Url) -> Result<Verdict, PageError> {
        let settings = self.context.settings;
        let limit = if settings.logged_out.is_some() { settings.max_size } else { 0 };
        let has_cookies = !visit.is_stranger()?;
        let failed = |cause| Verdict::Unreachable(format!("{cause}, also for {url}"));
        let verdict = match self.get(Request::new(url, limit, has_cookies)) {
            Ok(response) => {
                let content = response.content(limit).map(|content| content.bytes);
                match self.refusal(url, &response, &content.unwrap_or_default(), has_cookies) {
                    Some(refusal) => Verdict::ShutOut(refusal.reason),
                    None if response.is_failure() || response.asks_for_rest() => {
                        failed(format!("HTTP status {}", response.status))
                    }
                    None => Verdict::Untried { is_host_well: true, records: Vec::new() },
                }
            }
            Err(PageError::Passing(cause) | PageError::Lasting(cause)) => failed(cause),
            Err(PageError::Unreachable(cause)) => Verdict::Unreachable(cause),
            Err(error) => return Err(error),
        };
        let is_well = matches!(verdict, Verdict::Untried { .. });
        self.standing(visit.entry, |standing| standing.note_testimony(is_well));
        Ok(verdict)
    }

    fn refusal(
        &self,
        url: &Url,
        response: &Response,
        content: &[u8],
        has_cookies: bool,
    ) -> Option<Refusal> {
        let logged_out = self.context.settings.logged_out.as_deref().filter(|_| has_cookies);
        let by_text = logged_out.and_then(|text| Refusal::by_text(response, content, text));
        by_text.or_else(|| Refusal::of(url, response, has_cookies && self.fetcher.has_session(url)))
    }

    fn try_page(&self, visit: &mut Visit, standing: &Standing) -> Result<Verdict, PageError> {
        let (entry, settings) = (visit.entry, self.context.settings);
        let Some(rules) = self.robots.rules_for(&visit.url).map_err(no_room)? else {
            let is_elsewhere = |witness: &Url| witness.origin() != visit.url.origin();
            return match self.download_rules(visit) {
                // A link to another port or scheme of a host that works is the link's fault.
                Err(PageError::Unreachable(cause))
                    if standing.witness.as_ref().is_some_and(is_elsewhere) =>
                {
                    Ok(Verdict::Fail(cause))
                }
                verdict => verdict,
            };
        };
        // A host that only has a page's images is not being crawled.
        let is_crawled = visit.note.part.is_none() && !visit.note.is_sitemap;
        if settings.sitemaps && is_crawled && self.robots.take_turn_at_sitemaps(&visit.url) {
            visit.push_sitemaps(&rules)?;
        }
        if !rules.allows(&visit.url) {
            if visit.note.is_of_start(entry) {
                log::warn!(
                    "robots.txt forbids the seed {}, so it is skipped: start from a page that it allows",
                    visit.url
                );
            }
            return Ok(Verdict::Done(visit.forbidden()));
        }
        // It may have been queued before robots.txt was read.
        let spellings = [visit.url.as_str(), &visit.url[Position::BeforePath..]];
        visit.note.is_sitemap |= rules.sitemaps().iter().any(|url| spellings.contains(&&**url));

        let (url, limit, has_cookies) = (&visit.url, settings.max_size, !visit.is_stranger()?);
        if visit.note.has_new_cookie {
            // Another process may have got it.
            self.fetcher.cookies.reload(url)?;
        }
        let response =
            self.get(Request { last: visit.condition(), ..Request::new(url, limit, has_cookies) })?;
        if response.asks_for_rest() {
            return self.rest(visit, &response);
        }
        if response.is_failure() {
            return Ok(Verdict::Fail(format!("HTTP status {}", response.status)));
        }
        let content = response.decompressed(limit)?;
        if let Some(refusal) = self.refusal(url, &response, &content.bytes, has_cookies)
            && let Some(verdict) = self.judge(visit, &response, refusal, standing)?
        {
            return Ok(verdict);
        }
        let (served, is_part) = (response.is_success().then_some(url), visit.note.part.is_some());
        self.standing(entry, |standing| standing.note_answer(served, is_part));
        visit.save(&response, &content).map(Verdict::Done)
    }

    /// `None` if the refusal is this page's own answer, and is to be saved.
    fn judge(
        &self,
        visit: &Visit,
        response: &Response,
        Refusal { reason, may_be_own_answer }: Refusal,
        standing: &Standing,
    ) -> crate::Result<Option<Verdict>> {
        let entry = visit.entry;
        let is_repeated = entry.reason().is_some_and(Refusal::is_reason);
        let is_first =
            standing.witness.is_none() && self.context.store.host(entry.group())?.done == 0;
        // A first seed that redirects has nothing to be compared with, and nor has a lone image.
        let is_without_peer = (is_first && response.target(&visit.url).is_some())
            || (visit.note.part.is_some()
                && standing.witness.is_none()
                && !visit.is_on_host_of_page());
        if may_be_own_answer && (is_without_peer || is_repeated && standing.is_well()) {
            return Ok(None);
        }
        let refusals = self.standing(entry, |standing| {
            standing.refusals += u32::from(!may_be_own_answer && !is_repeated);
            standing.refusals
        });
        Ok(Some(if refusals >= MOST_REFUSALS {
            Verdict::ShutOut(format!("{reason}, or else --block the pages that are not for you"))
        } else if is_first && response.is_success() {
            Verdict::ShutOut(reason)
        } else {
            Verdict::Fail(reason)
        }))
    }

    /// The download takes this lease's turn at the host, so the page waits for the next.
    pub(super) fn download_rules(&self, visit: &Visit) -> Result<Verdict, PageError> {
        let untried = |records| Ok(Verdict::Untried { is_host_well: false, records });
        let Some(turn) = self.robots.claim(&visit.url) else { return untried(Vec::new()) };
        let is_stranger = visit.is_stranger()?;
        let download = turn.download(|url, limit| {
            // Another site's redirect must not choose what is asked for in the user's name.
            let is_own = site_of(url) == site_of(&visit.url);
            let has_secrets = is_own && !visit.note.is_check;
            let is_blocked = |rule| matches!(rule, Rule::Block(_)) && !is_robots_txt(url);
            if self.context.store.refusing_rule(url.as_str(), 0)?.is_some_and(is_blocked) {
                return Ok(None);
            }
            self.get(Request { has_secrets, ..Request::new(url, limit, is_own && !is_stranger) })
                .map(Some)
        });
        let download = download.map_err(|error| match error {
            PageError::Passing(cause) | PageError::Unreachable(cause) => {
                PageError::Unreachable(format!("cannot get robots.txt: {cause}"))
            }
            PageError::Lasting(cause) => PageError::Lasting(format!("for robots.txt, {cause}")),
            error => error,
        })?;
        let Some(text) = download.text else {
            let (_, response) = download.exchanges.last().expect("it was asked for");
            if response.status != 429 && response.retry_after().is_none() {
                return Err(PageError::Unreachable(format!(
                    "robots.txt has HTTP status {}, which forbids the whole site for now",
                    response.status
                )));
            }
            return self.rest(visit, response).map(|verdict| match verdict {
                Verdict::Fail(reason) => Verdict::Unreachable(format!("robots.txt has {reason}")),
                verdict => verdict,
            });
        };
        let rules = self.robots.learn(&visit.url, &text).map_err(no_room)?;
        self.slow_down(visit.entry, &rules)?;
        // It may lead to a page of the site, which is saved whole in its own turn.
        let is_saved = |url| {
            self.context.settings.warc.is_some() && !visit.note.is_check && is_robots_txt(url)
        };
        let exchanges = download.exchanges.iter().filter(|(url, _)| is_saved(url));
        untried(exchanges.flat_map(|(url, it)| Exchange::new(url, it, None, None).1).collect())
    }

    /// Makes `Crawl-delay` the host's own delay, if that is longer than the one it has.
    fn slow_down(&self, entry: &Entry, rules: &RobotRules) -> crate::Result<()> {
        let Some(asked) = rules.delay().filter(|delay| !delay.is_zero()) else { return Ok(()) };
        let asked = Duration::from_millis(asked.min(LONGEST_CRAWL_DELAY).as_millis() as u64);
        let (store, name) = (self.context.store, entry.group());
        let (own, of_run) = (store.host(&name)?.delay, store.host_delay());
        let present = own.or(of_run).or(store.host(b"*")?.delay).unwrap_or_default();
        // A host's own delay wins over the run's, so one that an earlier run set must give way.
        let wanted = if own == Some(asked) { of_run.unwrap_or_default() } else { asked };
        if present < wanted {
            store.set_host(&name, HostChange::new().delay(wanted))?;
        }
        Ok(())
    }

    pub(super) fn rest(&self, visit: &Visit, response: &Response) -> Result<Verdict, PageError> {
        let time = response.retry_after().unwrap_or(USUAL_REST).clamp(SHORTEST_REST, LONGEST_REST);
        if time > LONGEST_WAIT_FOR_STRANGER && visit.is_stranger()? {
            let time = humantime::format_duration(Duration::from_secs(time.as_secs()));
            let next_step = "`seenlog retry` brings it back then";
            return Ok(Verdict::Park(format!("its host asks for a rest of {time}: {next_step}")));
        }
        let entry = visit.entry;
        let rests = self.standing(entry, |standing| {
            standing.rests += 1;
            standing.rests
        });
        if rests <= FREE_RESTS {
            return Ok(Verdict::Rest(time));
        }
        let name = entry.group();
        self.context.store.set_host(&name, HostChange::new().pause_for(time))?;
        Ok(Verdict::Fail(format!(
            "HTTP status {}, {rests} times in a row: try a longer --delay",
            response.status
        )))
    }
}

fn is_robots_txt(url: &Url) -> bool {
    url.path().ends_with("/robots.txt")
}

pub(super) fn no_room(error: io::Error) -> PageError {
    let error = io::Error::new(error.kind(), format!("{error}: set TMPDIR to a folder with room"));
    crate::Error::io("keep robots.txt files in", env::temp_dir(), error).into()
}

impl Job for Crawler<'_> {
    fn attempt(&self, entry: &Entry, supervisor: &dyn Supervisor) -> Result<Verdict, WorkError> {
        let verdict = self.crawl(entry);
        if let Some(mut last_kept) = self.last_kept.try_lock()
            && last_kept.elapsed() >= KEEPING_INTERVAL
        {
            *last_kept = Instant::now();
            self.keep_state()?;
        }
        Ok(match verdict {
            Err(PageError::Fatal(error)) => return Err(error),
            // A response that was broken off can look whole.
            _ if supervisor.stop_requests() > 1 => Verdict::GiveBack,
            Ok(verdict) => verdict,
            Err(PageError::Passing(reason)) => Verdict::Fail(reason),
            Err(PageError::Unreachable(reason)) => Verdict::Unreachable(reason),
            Err(PageError::Lasting(reason)) => Verdict::Park(reason),
        })
    }

    fn meet_seeds(&self, urls: &[&[u8]]) -> Result<(), WorkError> {
        let urls = urls.iter().filter_map(|url| web_url(&String::from_utf8_lossy(url)).ok());
        Ok(self.fetcher.facts.set_seeds(&urls.collect::<Vec<_>>())?)
    }

    fn find_more(&self) -> Result<bool, WorkError> {
        Ok(self.widening.go_on()?)
    }

    fn has_had_enough(&self) -> bool {
        let Context { settings, tally, .. } = self.context;
        settings.max_time.is_some_and(|most| self.started.elapsed() >= most)
            || settings.max_bytes.is_some_and(|most| tally.bytes() >= most)
    }

    fn interrupt(&self) {
        self.fetcher.interrupt();
    }
}
