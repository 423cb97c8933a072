//! Takes up the links that were refused, once the crawl has come to allow them.
//!
//! A value says how wide the crawl was when the history was last gone through. It is written after
//! that pass, so a kill only has the pass repeated, and a run that is no wider makes none.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::checking::link_to_check;
use super::following::{NOFOLLOW, OUT_OF_SCOPE};
use super::summary::Cause;
use super::visit::Context;
use crate::crawl::facts::SITES_VALUE;
use crate::crawl::note::Note;
use crate::crawl::urls::web_url;
use crate::worker::Link;
use crate::{Result, Status, UrlState};

const VALUE_NAME: &str = "crawl:taken-up";
const CHECKS_AT_ONCE: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Breadth {
    scope: Vec<String>,
    /// What [`SITES_VALUE`] was. `None` if the pass may have missed the links of pages that were out.
    sites: Option<String>,
    ignores_nofollow: bool,
    checks_links: bool,
}

impl Breadth {
    fn of(Context { store, scope, settings, .. }: &Context) -> Result<Self> {
        let sites = store.value(SITES_VALUE)?.unwrap_or_default();
        Ok(Self {
            scope: scope.parts().map(String::from).collect(),
            sites: Some(String::from_utf8_lossy(&sites).into()),
            ignores_nofollow: settings.ignore_nofollow,
            checks_links: settings.check_links,
        })
    }

    fn covers(&self, other: &Self) -> bool {
        let has_all = self.scope.iter().any(|part| part == "any");
        let has_each_part = other.scope.iter().all(|part| self.scope.contains(part));
        self.sites.is_some()
            && (has_all || self.sites == other.sites && has_each_part)
            && self.ignores_nofollow >= other.ignores_nofollow
            && self.checks_links >= other.checks_links
    }
}

pub struct Widening<'a> {
    context: &'a Context<'a>,
    /// As far as this process has seen to it.
    settled: Mutex<Breadth>,
}

impl<'a> Widening<'a> {
    /// Takes up what the run's settings and seeds let in.
    pub fn begin(context: &'a Context<'a>) -> Result<Self> {
        let stored = context.store.value(VALUE_NAME)?.unwrap_or_default();
        let settled = Mutex::new(serde_json::from_slice(&stored).unwrap_or_default());
        let widening = Self { context, settled };
        if context.store.keeps_history() {
            widening.settle(Breadth::of(context)?)?;
        }
        Ok(widening)
    }

    /// Takes up what seeds have let in since, and returns whether anything was queued.
    pub fn go_on(&self) -> Result<bool> {
        if !self.context.store.keeps_history() {
            return Ok(false);
        }
        let present = Breadth::of(self.context)?;
        if self.settled.lock().covers(&present) { Ok(false) } else { self.settle(present) }
    }

    fn settle(&self, mut present: Breadth) -> Result<bool> {
        let (store, mut settled, mut queued) = (self.context.store, self.settled.lock(), 0);
        if !settled.covers(&present) {
            if store.stats()?.leased > 0 {
                present.sites = None;
            }
            queued = self.take_up()?;
        }
        store.set_value(VALUE_NAME, serde_json::to_vec(&present).expect("it has names as keys"))?;
        *settled = present;
        Ok(queued > 0)
    }

    fn take_up(&self) -> Result<u64> {
        let Context { store, tally, .. } = self.context;
        let mut pass =
            Pass { context: self.context, checks: Vec::new(), queued: 0, left: BTreeMap::new() };
        let mut outcome = Ok(());
        let queued = store.push_again(UrlState::Refused, |link| {
            outcome.is_ok() && pass.admits(link).map_err(|error| outcome = Err(error)) == Ok(true)
        })?;
        outcome.and_then(|()| pass.push_checks())?;
        tally.recount_links(store, pass.left)?;
        Ok(queued + pass.queued)
    }
}

/// One pass over the links that were refused.
struct Pass<'a> {
    context: &'a Context<'a>,
    checks: Vec<Link>,
    queued: u64,
    /// How many stay refused, and the first.
    left: BTreeMap<Cause, (u64, url::Url)>,
}

impl Pass<'_> {
    fn admits(&mut self, link: &Status) -> Result<bool> {
        let Context { store, scope, settings, .. } = self.context;
        let cause = match link.reason.as_deref() {
            Some(NOFOLLOW) if !settings.ignore_nofollow => Cause::Nofollow,
            Some(NOFOLLOW | OUT_OF_SCOPE) => Cause::Scope,
            _ => return Ok(false),
        };
        let Ok(url) = web_url(&String::from_utf8_lossy(&link.url)) else { return Ok(false) };
        if cause == Cause::Scope && scope.includes(&url)? {
            return Ok(true);
        }
        if cause == Cause::Scope && settings.check_links {
            let via = link.via.as_deref().map(|via| String::from_utf8_lossy(via).into());
            let check = link_to_check(store, &url, Note { via, ..Note::default() });
            self.checks.push(Link { depth: link.depth, ..check });
            if self.checks.len() >= CHECKS_AT_ONCE {
                self.push_checks()?;
            }
        }
        self.left.entry(cause).or_insert((0, url)).0 += 1;
        Ok(false)
    }

    fn push_checks(&mut self) -> Result<()> {
        let checks = std::mem::take(&mut self.checks);
        let pushes: Vec<_> = checks.iter().map(Link::push).collect();
        self.queued +=
            self.context.store.push_many(&pushes)?.into_iter().map(u64::from).sum::<u64>();
        Ok(())
    }
}
