//! The links that lead nowhere, and the pages that hold them, from the history alone.

use std::collections::BTreeSet;
use std::iter::successors;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::archive::Outcome;
use super::urls::{key_of, site_of, web_url};
use crate::{Digest, Result, Status, Store, UrlState};

const LONGEST_LOOP: usize = 20;

#[derive(Clone, Default, Serialize)]
pub struct BrokenLink {
    pub url: String,
    /// Of the answer in which it ends, if there was one.
    pub status: Option<u16>,
    pub error: Option<String>,
    /// The broken page in which its redirects end.
    pub redirects_to: Option<String>,
    pub pages: BTreeSet<String>,
}

pub struct Report {
    /// In the order of their URLs.
    pub links: Vec<BrokenLink>,
    /// If not, a link may have only the first page that led to it.
    pub has_every_page: bool,
    /// How many URLs have had no answer yet.
    pub unasked: u64,
}

/// A link, and the first page that led to it.
type Met = (BrokenLink, Option<String>);

/// It takes memory for the broken links and for the redirects, and two passes over the history.
pub fn broken_links(store: &Store) -> Result<Report> {
    let mut survey = Survey::new(store)?;
    for status in store.history()? {
        survey.judge(&status?)?;
    }
    let sources = survey.redirects.values().flatten().map(|(link, _)| survey.key(&link.url));
    let redirecting: HashSet<_> = sources.collect();
    survey.add_loop_members();
    survey.add_redirects();

    let (mut has_kept_links, mut has_lost_links) = (false, false);
    for page in store.history()? {
        let page = page?;
        if page.state != UrlState::Done {
            continue;
        }
        let outcome = Outcome::of(&page);
        if outcome.check || outcome.location.is_some() {
            continue;
        }
        let is_kept = page.links().next().is_some();
        has_kept_links |= is_kept;
        has_lost_links |= !is_kept && outcome.links > 0;
        for key in page.links() {
            if let Some((link, _)) = survey.broken.get_mut(&key) {
                link.pages.insert(text(&page.url));
            }
        }
    }

    let has_every_page = has_kept_links && !has_lost_links;
    let mut links = Vec::new();
    for (mut link, via) in survey.broken.into_values() {
        let is_seed = via.is_none();
        if let Some(via) = via.filter(|via| !redirecting.contains(&Digest::of(key_of(store, via))))
        {
            // A page whose links were kept has spoken for itself, and may have been mended since.
            let page = store.status(key_of(store, &via))?;
            if page.links().next().is_none() {
                let outcome = Outcome::of(&page);
                let may_hold_it = outcome.status.is_none() || outcome.links > 0;
                link.pages.extend((may_hold_it && outcome.location.is_none()).then_some(via));
            }
        }
        links.extend((is_seed || !link.pages.is_empty()).then_some(link));
    }
    links.sort_unstable_by(|one, other| one.url.cmp(&other.url));
    Ok(Report { links, has_every_page, unasked: survey.unasked })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

struct Survey<'a> {
    store: &'a Store,
    broken: HashMap<Digest, Met>,
    /// By the key of where they lead.
    redirects: HashMap<Digest, Vec<Met>>,
    /// Why a site is in an outage, if it is. `None` if no site is.
    outages: Option<HashMap<String, Option<String>>>,
    unasked: u64,
}

impl<'a> Survey<'a> {
    fn new(store: &'a Store) -> Result<Self> {
        let in_outage =
            store.hosts_in_no_order().find(|it| it.as_ref().map_or(true, |it| it.outage.is_some()));
        let has_outage = in_outage.transpose()?.is_some();
        let (broken, redirects) = Default::default();
        Ok(Self {
            store,
            broken,
            redirects,
            outages: has_outage.then(HashMap::default),
            unasked: 0,
        })
    }

    fn key(&self, url: &str) -> Digest {
        Digest::of(key_of(self.store, url))
    }

    fn judge(&mut self, status: &Status) -> Result<()> {
        let outcome = match status.state {
            UrlState::Done => Outcome::of(status),
            UrlState::Failed => failure(status.reason.clone().unwrap_or_default()),
            UrlState::Pending | UrlState::Leased => match self.outage_at(&status.url)? {
                Some(cause) => failure(status.reason.clone().unwrap_or(cause)),
                None => {
                    self.unasked += 1;
                    return Ok(());
                }
            },
            _ => return Ok(()),
        };
        let is_broken = outcome.error.is_some() || outcome.status >= Some(400);
        if !is_broken && outcome.location.is_none() {
            return Ok(());
        }
        let (url, mut via) = (text(&status.url), status.via.as_deref().map(text));
        if outcome.check {
            // The page itself may have been fetched too, and with the crawl's cookies.
            let own = self.store.status(key_of(self.store, &url))?;
            if Outcome::of(&own).status.is_some() {
                return Ok(());
            }
            via = own.via.as_deref().map(text).or(via);
        }
        let Outcome { status, error, location, .. } = outcome;
        let link = BrokenLink { url, status, error, ..BrokenLink::default() };
        match location.filter(|_| !is_broken).map(|target| self.key(&target)) {
            Some(target) => self.redirects.entry(target).or_default().push((link, via)),
            None => drop(self.broken.insert(self.key(&link.url), (link, via))),
        }
        Ok(())
    }

    /// The entries of a host that is down stay pending, and most of them were never tried.
    fn outage_at(&mut self, url: &[u8]) -> Result<Option<String>> {
        let Some(outages) = &mut self.outages else { return Ok(None) };
        let Ok(url) = web_url(&text(url)) else { return Ok(None) };
        if !outages.contains_key(site_of(&url)) {
            let host = self.store.host(url.as_str())?;
            let cause = host.outage.map(|_| host.last_error.unwrap_or("its host is down".into()));
            outages.insert(site_of(&url).into(), cause);
        }
        Ok(outages[site_of(&url)].clone())
    }

    /// Where all the members of a loop were linked to, each was asked for once, and none saw it close.
    fn add_loop_members(&mut self) {
        let all =
            || self.redirects.iter().flat_map(|(&to, all)| all.iter().map(move |it| (it, to)));
        let next: HashMap<_, _> = all().map(|((link, _), to)| (self.key(&link.url), to)).collect();
        for ((link, via), to) in all() {
            let (key, onwards) =
                (self.key(&link.url), successors(Some(to), |at| next.get(at).copied()));
            if onwards.take(LONGEST_LOOP).any(|passed| passed == key) {
                let link = BrokenLink { error: Some(Outcome::ENDLESS.into()), ..link.clone() };
                self.broken.insert(key, (link, via.clone()));
            }
        }
    }

    fn add_redirects(&mut self) {
        let mut open: Vec<_> = self.broken.keys().copied().collect();
        while let Some(target) = open.pop() {
            for (BrokenLink { url, .. }, via) in self.redirects.remove(&target).unwrap_or_default()
            {
                let (key, end) = (self.key(&url), self.broken[&target].0.clone());
                let redirects_to = end.redirects_to.or(Some(end.url));
                self.broken.entry(key).or_insert((BrokenLink { url, redirects_to, ..end }, via));
                open.push(key);
            }
        }
    }
}

/// A page that keeps answering 500 is parked, with its status in the reason.
fn failure(reason: String) -> Outcome {
    let status = reason.strip_prefix("HTTP status ").and_then(|rest| rest.get(..3)?.parse().ok());
    Outcome { status, error: Some(reason), ..Outcome::default() }
}
