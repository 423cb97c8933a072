//! What a crawl knows of its seeds' sites.
//!
//! There may be millions of them, so each fact is a key in the seen-set, where no URL can equal it.
//! Such a key never expires.

use std::net::IpAddr;

use quick_cache::sync::Cache;
use url::Url;
use uuid::Uuid;

use super::urls::site_of;
use crate::{Digest, Result, Store};

/// A value that changes whenever a site joins the scope.
pub const SITES_VALUE: &str = "crawl:sites";
const CACHED_FACTS: usize = 50_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
    /// Only what holds is kept, since another process may make the rest true at any moment.
    known: Cache<Digest, ()>,
    /// In a store of format 2, a fact may have been set to expire.
    may_expire: bool,
}

impl<'a> SiteFacts<'a> {
    pub fn new(store: &'a Store) -> Result<Self> {
        let may_expire = store.stats()?.expire_after.is_some();
        Ok(Self { store, known: Cache::new(CACHED_FACTS), may_expire })
    }

    pub fn has(&self, fact: SiteFact) -> Result<bool> {
        Ok(self.have(&[fact])?[0])
    }

    /// Whether each holds. It asks the store once at most.
    pub fn have(&self, facts: &[SiteFact]) -> Result<Vec<bool>> {
        let keys: Vec<_> = facts.iter().map(|fact| fact.key()).collect();
        let mut answers: Vec<_> =
            keys.iter().map(|it| self.known.get(&Digest::of(it)).is_some()).collect();
        let unknown = keys.iter().zip(&mut answers).filter(|(_, is_known)| !**is_known);
        let (asked, open): (Vec<_>, Vec<_>) = unknown.unzip();
        if asked.is_empty() {
            return Ok(answers);
        }
        let mut found = Vec::new();
        for ((holds, key), answer) in
            self.store.contains_many(&asked)?.into_iter().zip(asked).zip(open)
        {
            *answer = holds;
            found.extend(holds.then_some(key));
        }
        self.keep(&found, self.may_expire).map(|()| answers)
    }

    fn keep(&self, keys: &[impl AsRef<[u8]>], needs_pins: bool) -> Result<()> {
        if needs_pins && !keys.is_empty() {
            self.store.pin(keys)?;
        }
        keys.iter().for_each(|key| self.known.insert(Digest::of(key), ()));
        Ok(())
    }

    pub fn set<'m>(&self, facts: impl IntoIterator<Item = SiteFact<'m>>) -> Result<()> {
        let facts: Vec<_> = facts.into_iter().collect();
        let new = facts.iter().zip(self.have(&facts)?).filter(|(_, holds)| !holds);
        let new: Vec<_> = new.map(|(&fact, _)| fact).collect();
        let widens =
            new.iter().any(|it| matches!(it, SiteFact::InScope(_) | SiteFact::Moved { .. }));
        // Before, in case of a kill. After, in case another process has looked meanwhile.
        let announce = || match widens {
            true => self.store.set_value(SITES_VALUE, Uuid::new_v4().to_string()),
            false => Ok(()),
        };
        announce()?;
        self.keep(&new.into_iter().map(SiteFact::key).collect::<Vec<_>>(), true)?;
        announce()
    }

    pub fn set_seeds(&self, seeds: &[Url]) -> Result<()> {
        let facts = seeds.iter().flat_map(|seed| {
            let site = site_of(seed);
            let plain = (seed.scheme() == "http").then_some(SiteFact::PlainSeed(site));
            [SiteFact::Seed(site), SiteFact::InScope(site)].into_iter().chain(plain)
        });
        self.set(facts)
    }

    /// Whether the user has named this site as a seed, and with `http` if the URL has that.
    pub fn is_named(&self, url: &Url) -> Result<bool> {
        let fact = if url.scheme() == "http" { SiteFact::PlainSeed } else { SiteFact::Seed };
        self.has(fact(site_of(url)))
    }
}
