//! Getting a site's robots.txt, and doing what it asks.

use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::crawler::Crawler;
use super::visit::Visit;
use crate::crawl::archive::Exchange;
use crate::crawl::fetch::{Download, PageError, Request, Response, Rules};
use crate::crawl::urls::site_of;
use crate::worker::{Page, Untried, Verdict};
use crate::{Entry, HostChange, Result, Rule};

const LONGEST_CRAWL_DELAY: Duration = Duration::from_secs(60 * 60);

impl Crawler<'_> {
    /// `None` if they must be downloaded first.
    pub(super) fn rules_for(&self, visit: &Visit) -> Result<Option<Arc<Rules>>> {
        let rules = self.robots.rules_for(&visit.url, self.fetcher.has_session(&visit.url))?;
        rules.iter().try_for_each(|rules| self.slow_down(visit.entry, rules))?;
        Ok(rules)
    }

    /// The download takes this lease's turn at the host, so the page waits for the next.
    pub(super) async fn download_rules(&self, visit: &Visit<'_>) -> Result<Verdict, PageError> {
        let Some(mut download) = self.robots.claim(&visit.url).await else {
            return Ok(Verdict::Untried(Untried::default()));
        };
        self.download(visit, &mut download).await.map_err(|error| match error {
            PageError::Passing(cause) | PageError::Unreachable(cause) => {
                PageError::Unreachable(format!("cannot get robots.txt: {cause}"))
            }
            PageError::Lasting(cause) => PageError::Lasting(format!("for robots.txt, {cause}")),
            error => error,
        })?;
        let Some(text) = &download.text else {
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
        let has_session = self.fetcher.has_session(&visit.url);
        let (rules, value) = self.robots.learn(&visit.url, has_session, text);
        self.slow_down(visit.entry, &rules)?;
        let mut page = Page::default();
        if self.context.settings.warc.is_some() && !visit.note.is_check {
            // It may lead to a page of the site, which is saved whole in its own turn.
            for (url, response) in download.exchanges.iter().filter(|(url, _)| is_robots_txt(url)) {
                page.records.extend(Exchange::new(url, response, None, None)?.1);
            }
        }
        let page = (!page.records.is_empty()).then(|| Box::new(page));
        // A session that has ended gets no rules, which must not hold for the next login.
        let is_answer = |(_, it): &(Url, Response)| it.is_success() || it.status == 404;
        let value = (!has_session || download.exchanges.iter().all(is_answer)).then_some(value);
        Ok(Verdict::Untried(Untried { page, value, ..Untried::default() }))
    }

    async fn download(
        &self,
        visit: &Visit<'_>,
        download: &mut Download<'_>,
    ) -> Result<(), PageError> {
        let is_stranger = visit.is_stranger()?;
        while let Some(url) = download.take_url() {
            let is_blocked = |rule| matches!(rule, Rule::Block(_));
            if !is_robots_txt(&url)
                && self.context.store.refusing_rule(url.as_str(), 0)?.is_some_and(is_blocked)
            {
                break;
            }
            // Another site's redirect must not choose what is asked for in the user's name.
            let is_own = site_of(&url) == site_of(&visit.url);
            let request = Request {
                has_secrets: is_own && !visit.note.is_check,
                ..Request::new(&url, Download::LIMIT_BYTES, is_own && !is_stranger)
            };
            // A redirect is followed within the same turn, or it would have to start afresh.
            let response = self.send(visit.entry, request, download.exchanges.is_empty()).await?;
            download.add(url, response)?;
        }
        Ok(())
    }

    /// Makes `Crawl-delay` the host's own delay, if that is longer than the one it has.
    fn slow_down(&self, entry: &Entry, rules: &Rules) -> Result<()> {
        let asked = rules.delay().filter(|delay| !delay.is_zero() && rules.take_turn_at_delay());
        let Some(asked) = asked else { return Ok(()) };
        let asked = Duration::from_millis(asked.min(LONGEST_CRAWL_DELAY).as_millis() as u64);
        let (store, name) = (self.context.store, entry.group());
        let own = store.host(&name)?.delay;
        // A host's own delay wins over the run's, so one that an earlier run set must give way.
        let wanted =
            if own == Some(asked) { store.host_delay().unwrap_or_default() } else { asked };
        if own.unwrap_or(self.usual_delay.get()) < wanted {
            store.set_host(&name, HostChange::new().delay(wanted))?;
            self.standing(entry, |standing| standing.own_delay = None);
        }
        Ok(())
    }
}

fn is_robots_txt(url: &Url) -> bool {
    url.path().ends_with("/robots.txt")
}
