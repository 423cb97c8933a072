//! What a crawl knows of its seeds' sites.
//!
//! There may be millions of them, so each fact is a key in the seen-set, where no URL can equal it.
//! Such a key never expires.

use std::collections::HashSet;
use std::net::IpAddr;

use quick_cache::sync::Cache;
use url::Url;
use uuid::Uuid;

use super::urls::site_of;
use crate::{Result, Store};

/// A value that changes whenever a site joins the scope.
pub const SITES_VALUE: &str = "crawl:sites";
const CACHED_MARKS: usize = 100_000;

#[derive(Clone, Copy)]
pub enum SiteFact<'a> {
    /// The user named this site.
    Seed(&'a str),
    /// The user named it with `http`, and so lets credentials go there unencrypted.
    PlainSeed(&'a str),
    /// A seed's site that was found at a public address.
    PublicSeed(&'a str),
    /// A seed is there, or was redirected there.
    InScope(&'a str),
    /// A seed within this part of the scope was redirected to this site.
    Moved { reach: &'a str, site: &'a str },
    /// A private address at which a seed's site was found.
    SeedAddress(IpAddr),
}

impl SiteFact<'_> {
    fn key(self) -> String {
        match self {
            Self::Seed(site) => format!("crawl seed {site}"),
            Self::PlainSeed(site) => format!("crawl plain seed {site}"),
            Self::PublicSeed(site) => format!("crawl public seed {site}"),
            Self::InScope(site) => format!("crawl scope {site}"),
            Self::Moved { reach, site } => format!("crawl moved {reach} {site}"),
            Self::SeedAddress(address) => format!("crawl address {address}"),
        }
    }
}

pub struct SiteFacts<'a> {
    store: &'a Store,
    known: Cache<String, ()>,
}

impl<'a> SiteFacts<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, known: Cache::new(CACHED_MARKS) }
    }

    pub fn has(&self, fact: SiteFact) -> Result<bool> {
        let key = fact.key();
        if self.known.get(&key).is_some() {
            return Ok(true);
        }
        let is_set = self.store.contains(key)?;
        // In a store of format 2, it may have been set to expire.
        self.set(is_set.then_some(fact))?;
        Ok(is_set)
    }

    pub fn set<'m>(&self, facts: impl IntoIterator<Item = SiteFact<'m>>) -> Result<()> {
        let keys = facts.into_iter().map(SiteFact::key);
        let keys: HashSet<_> = keys.filter(|key| self.known.get(key).is_none()).collect();
        if !keys.is_empty() {
            self.store.pin(&keys.iter().collect::<Vec<_>>())?;
            keys.into_iter().for_each(|key| self.known.insert(key, ()));
        }
        Ok(())
    }

    /// For facts that may bring sites into the scope.
    pub fn widen<'m>(&self, facts: Vec<SiteFact<'m>>) -> Result<()> {
        let widens =
            |fact: &&SiteFact| matches!(fact, SiteFact::InScope(_) | SiteFact::Moved { .. });
        let keys = facts.iter().filter(widens).map(|fact| fact.key());
        let keys: Vec<_> = keys.filter(|key| self.known.get(key).is_none()).collect();
        if keys.is_empty() || !self.store.contains_many(&keys)?.contains(&false) {
            return self.set(facts);
        }
        // Before, in case of a kill. After, in case another process has looked meanwhile.
        let announce = || self.store.set_value(SITES_VALUE, Uuid::new_v4().to_string());
        announce().and_then(|()| self.set(facts)).and_then(|()| announce())
    }

    pub fn set_seeds(&self, seeds: &[Url]) -> Result<()> {
        let facts = seeds.iter().flat_map(|seed| {
            let site = site_of(seed);
            let plain = (seed.scheme() == "http").then_some(SiteFact::PlainSeed(site));
            [SiteFact::Seed(site), SiteFact::InScope(site)].into_iter().chain(plain)
        });
        self.widen(facts.collect())
    }

    /// Whether the user has named this site as a seed, and with `http` if the URL has that.
    pub fn is_named(&self, url: &Url) -> Result<bool> {
        let fact = if url.scheme() == "http" { SiteFact::PlainSeed } else { SiteFact::Seed };
        self.has(fact(site_of(url)))
    }
}
