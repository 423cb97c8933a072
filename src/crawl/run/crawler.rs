//! One entry of a crawl: may it be fetched, and what does the server's answer mean?

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use url::{Position, Url};

use super::checking::SilentSites;
use super::keys::respelled;
use super::pace::UsualDelay;
use super::refusal::Refusal;
use super::send_times::SendTimes;
use super::standing::{Standing, Standings};
use super::visit::{Context, Visit};
use super::widening::Widening;
use crate::crawl::budget::Budget;
use crate::crawl::fetch::{Fetcher, PageError, Request, Response, Robots};
use crate::crawl::note::Note;
use crate::crawl::urls::{site_of, web_url};
use crate::worker::{Attempt, Job, LARGE_BYTES, Page, Supervisor, Untried, Verdict, WorkError};
use crate::{Entry, HostChange};

/// The rest after a 429 or 503 that names none.
const USUAL_REST: Duration = Duration::from_secs(30);
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(24 * 60 * 60);
/// One image on somebody else's host must not hold a run for a day.
const LONGEST_WAIT_FOR_STRANGER: Duration = Duration::from_secs(10 * 60);
/// After this many in a row, a 429 or 503 is a failure too, or it could hold a crawl for ever.
const FREE_RESTS: u32 = 10;
/// After this many in a row a session has ended, even if the witness, a public page, is still served.
const MOST_REFUSALS: u32 = 20;
/// How often the counts, and the cookies that nothing waits for, go to the store.
const KEEPING_INTERVAL: Duration = Duration::from_secs(1);
/// Where that takes long, as with the cookies of very many sites, it rests so many times as long.
const KEEPING_REST_FACTOR: u32 = 50;
/// How many large pages are read at once. The other threads are left to the small ones.
const LARGE_PAGES: u32 = 2;

pub struct Crawler<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) fetcher: Fetcher<'a>,
    pub(super) robots: Robots<'a>,
    pub(super) silent_sites: SilentSites,
    pub(super) usual_delay: UsualDelay,
    pub(super) send_times: Mutex<SendTimes>,
    widening: Widening<'a>,
    standings: Standings,
    budget: Budget,
    large_pages: Arc<Semaphore>,
    started: Instant,
    next_keeping: Mutex<Instant>,
}

impl<'a> Crawler<'a> {
    pub fn new(
        context: &'a Context<'a>,
        fetcher: Fetcher<'a>,
        budget: Budget,
        is_resumed: bool,
    ) -> crate::Result<Self> {
        Ok(Self {
            context,
            fetcher,
            robots: Robots::new(context.store, context.settings, &budget),
            silent_sites: SilentSites::new(),
            usual_delay: UsualDelay::default(),
            send_times: SendTimes::new(budget.send_times, is_resumed.then(Instant::now)).into(),
            widening: Widening::begin(context)?,
            standings: Standings::new(budget.hosts),
            budget,
            large_pages: Arc::new(Semaphore::new(LARGE_PAGES as usize)),
            started: Instant::now(),
            next_keeping: Mutex::new(Instant::now() + KEEPING_INTERVAL),
        })
    }

    pub fn keep_state(&self) -> crate::Result<()> {
        self.usual_delay.refresh(self.context.store)?;
        self.fetcher.cookies.save()?;
        self.context.tally.save(self.context.store)
    }

    fn keep_state_if_due(&self) -> crate::Result<()> {
        let began = Instant::now();
        if let Some(mut next) = self.next_keeping.try_lock().filter(|next| **next <= began) {
            self.keep_state()?;
            *next = began + KEEPING_INTERVAL.max(KEEPING_REST_FACTOR * began.elapsed());
        }
        Ok(())
    }

    async fn crawl(&self, entry: &Entry) -> Result<Verdict, PageError> {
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
            return self.check(&visit).await;
        }
        let standing = self.standing(entry, |standing| standing.clone());
        if let Some(witness) = self.witness_to_ask(&visit, &standing)? {
            return self.ask_witness(&visit, &witness).await;
        }
        let verdict = self.try_page(&mut visit, &standing).await;
        if matches!(
            verdict,
            Ok(Verdict::Fail(_)) | Err(PageError::Passing(_) | PageError::Unreachable(_))
        ) {
            self.standing(entry, Standing::note_failure);
        }
        verdict
    }

    /// Takes the entry's turn at its host.
    pub(super) async fn get(
        &self,
        entry: &Entry,
        request: Request<'_>,
    ) -> Result<Response, PageError> {
        self.send(entry, request, true).await
    }

    pub(super) async fn send(
        &self,
        entry: &Entry,
        request: Request<'_>,
        is_paced: bool,
    ) -> Result<Response, PageError> {
        let found = self.fetcher.resolve(request.url).await?;
        let pace = is_paced.then(|| self.pace(entry)).transpose()?;
        let response = self.fetcher.get(request, found, pace).await;
        match &response {
            Ok(Response { response_head, body, sent, .. }) => {
                self.note_sent(entry, *sent);
                self.context.tally.count_bytes(response_head.len() + body.len());
            }
            Err(PageError::Later(_)) => {}
            // It may have gone out just now.
            Err(_) => self.note_sent(entry, Instant::now()),
        }
        response
    }

    /// Waits until there is room to read a page of this size, which it has until it is recorded.
    async fn make_room(&self, bytes: usize) -> Result<Option<OwnedSemaphorePermit>, PageError> {
        if bytes <= LARGE_BYTES {
            return Ok(None);
        }
        let is_alone = bytes * LARGE_PAGES as usize > self.budget.body_bytes;
        let places = if is_alone { LARGE_PAGES } else { 1 };
        let room = self.large_pages.clone().acquire_many_owned(places).await;
        room.map(Some).map_err(|_| PageError::broken_off())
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

    async fn ask_witness(&self, visit: &Visit<'_>, url: &Url) -> Result<Verdict, PageError> {
        let settings = self.context.settings;
        let limit = if settings.logged_out.is_some() { settings.max_size } else { 0 };
        let has_cookies = !visit.is_stranger()?;
        let failed = |cause| Verdict::Unreachable(format!("{cause}, also for {url}"));
        let verdict = match self.get(visit.entry, Request::new(url, limit, has_cookies)).await {
            Ok(response) => {
                let content = response.content(limit).ok().map(|content| content.bytes);
                match self.refusal(
                    url,
                    &response,
                    content.as_deref().unwrap_or_default(),
                    has_cookies,
                ) {
                    Some(refusal) => Verdict::ShutOut(refusal.reason),
                    None if response.is_failure() || response.asks_for_rest() => {
                        failed(format!("HTTP status {}", response.status))
                    }
                    None => Verdict::Untried(Untried { is_host_well: true, ..Untried::default() }),
                }
            }
            Err(PageError::Passing(cause) | PageError::Lasting(cause)) => failed(cause),
            Err(PageError::Unreachable(cause)) => Verdict::Unreachable(cause),
            Err(error) => return Err(error),
        };
        let is_well = matches!(verdict, Verdict::Untried(_));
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

    async fn try_page(
        &self,
        visit: &mut Visit<'_>,
        standing: &Standing,
    ) -> Result<Verdict, PageError> {
        let (entry, settings) = (visit.entry, self.context.settings);
        let Some(rules) = self.rules_for(visit)? else {
            let is_elsewhere = |witness: &Url| witness.origin() != visit.url.origin();
            return match self.download_rules(visit).await {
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
        if settings.sitemaps && is_crawled && rules.take_turn_at_sitemaps() {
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
        let request = Request { last: visit.condition(), ..Request::new(url, limit, has_cookies) };
        let response = self.get(entry, request).await?;
        if response.asks_for_rest() {
            return self.rest(visit, &response);
        }
        if response.is_failure() {
            return Ok(Verdict::Fail(format!("HTTP status {}", response.status)));
        }
        let mut room = self.make_room(response.body.len()).await?;
        let content = response.decompressed(limit)?;
        if room.is_none() {
            room = self.make_room(content.bytes.len()).await?;
        }
        if let Some(refusal) = self.refusal(url, &response, &content.bytes, has_cookies)
            && let Some(verdict) = self.judge(visit, &response, refusal, standing)?
        {
            return Ok(verdict);
        }
        let (served, is_part) = (response.is_success().then_some(url), visit.note.part.is_some());
        self.standing(entry, |standing| standing.note_answer(served, is_part));
        Ok(Verdict::Done(Page { _room: room, ..visit.save(&response, &content)? }))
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

impl Job for Crawler<'_> {
    fn attempt<'a>(&'a self, entry: &'a Entry, supervisor: &'a dyn Supervisor) -> Attempt<'a> {
        Box::pin(async {
            let verdict = self.crawl(entry).await;
            self.keep_state_if_due()?;
            Ok(match verdict {
                Err(PageError::Fatal(error)) => return Err(error),
                // A response that was broken off can look whole.
                _ if supervisor.stop_requests() > 1 => Verdict::GiveBack,
                Ok(verdict) => verdict,
                Err(PageError::Passing(reason)) => Verdict::Fail(reason),
                Err(PageError::Unreachable(reason)) => Verdict::Unreachable(reason),
                Err(PageError::Lasting(reason)) => Verdict::Park(reason),
                Err(PageError::Later(rest)) => {
                    Verdict::Untried(Untried { rest, ..Untried::default() })
                }
            })
        })
    }

    fn room(&self, running: u32) -> u32 {
        self.fetcher.network.room(running)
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
        self.fetcher.network.interrupt();
        self.large_pages.close();
    }
}
