//! What a store remembers of its crawl's command line, so that a shorter line resumes the same crawl.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::term::{Failure, Outcome};
use crate::Store;
use crate::crawl::{self, Header, Login, Secrets, SiteFacts, only_site, site_of, web_url};
use crate::store::output;

const VALUE_NAME: &str = "crawl:settings";
const TO_FORGET: &str = "or add --forget-settings to go on without";

/// What a crawl saves, and how it asks for it. `None` and `false` stand for flags that were not given.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub warc: Option<PathBuf>,
    pub warc_size: Option<u64>,
    pub output: Option<PathBuf>,
    pub requisites: bool,
    pub no_requisites: bool,
    pub ignore_nofollow: bool,
    pub check_links: bool,
    pub no_patterns: bool,
    pub logged_out: Option<String>,
    pub revisit: Option<Duration>,
    pub max_size: Option<u64>,
    pub no_sitemaps: bool,
    pub user_agent: Option<String>,
    pub resolve: Vec<(String, IpAddr)>,
    pub dns: Option<SocketAddr>,
    /// Those that hold no secret.
    pub headers: Vec<String>,
    pub logins: BTreeSet<Login>,
}

impl Memory {
    /// These settings, with the remembered ones where they say nothing.
    pub fn filled_in(self, store: &Store, location: &Path) -> Outcome<Self> {
        let Some(value) = store.value(VALUE_NAME)? else {
            return self.check_against_files(store).map(|()| self);
        };
        let old: Self = serde_json::from_slice(&value).map_err(|error| {
            Failure::Failed(format!(
                "the store's value {VALUE_NAME} is not a crawl's ({error}): remove it, {TO_FORGET}"
            ))
        })?;
        let place = |given: Option<PathBuf>, old: Option<PathBuf>, flag| match (given, old) {
            // A path of one machine means nothing on another.
            (None, Some(_)) if store.spans_machines() => Err(lacks(flag)),
            (None, Some(old)) => Ok(Some(from_store(location, &old))),
            (given, _) => Ok(given),
        };
        Ok(Self {
            warc: place(self.warc, old.warc, "--warc")?,
            warc_size: self.warc_size.or(old.warc_size),
            output: place(self.output, old.output, "--output")?,
            requisites: self.requisites || (old.requisites && !self.no_requisites),
            no_requisites: self.no_requisites || (old.no_requisites && !self.requisites),
            ignore_nofollow: self.ignore_nofollow || old.ignore_nofollow,
            check_links: self.check_links || old.check_links,
            no_patterns: self.no_patterns || old.no_patterns,
            logged_out: self.logged_out.or(old.logged_out),
            revisit: self.revisit.or(old.revisit),
            max_size: self.max_size.or(old.max_size),
            no_sitemaps: self.no_sitemaps || old.no_sitemaps,
            user_agent: self.user_agent.or(old.user_agent),
            resolve: if self.resolve.is_empty() { old.resolve } else { self.resolve },
            dns: self.dns.or(old.dns),
            headers: if self.headers.is_empty() { old.headers } else { self.headers },
            logins: old.logins,
        })
    }

    /// A store of format 2 may remember no settings, but it shows which of them its crawl had.
    fn check_against_files(&self, store: &Store) -> Outcome {
        let names = store.values(output::VALUE_PREFIX).collect::<crate::Result<Vec<_>>>()?;
        let files = || names.iter().filter_map(|(name, _)| name.strip_prefix(output::VALUE_PREFIX));
        let (has_crawled, stats) = (store.value(crawl::SCOPE_VALUE)?.is_some(), store.stats()?);
        let lacking = [
            (self.warc.is_none() && files().any(|name| name.ends_with(".warc.gz")), "--warc"),
            (self.output.is_none() && files().any(|name| !name.ends_with(".warc.gz")), "--output"),
            (self.revisit.is_none() && stats.revisits > 0, "--revisit"),
        ];
        let lacking = lacking.into_iter().find(|&(is_lacking, _)| is_lacking && has_crawled);
        lacking.map_or(Ok(()), |(_, flag)| Err(lacks(flag)))
    }

    /// Binds each secret to the site that it is meant for, and refuses to go on without one that a
    /// site with pages left was sent before. `has_lists` says that more seeds are to come.
    pub fn bind(
        &mut self,
        store: &Store,
        mut headers: Vec<Header>,
        seeds: &[Url],
        has_lists: bool,
    ) -> Outcome<Secrets> {
        headers.retain(Header::is_secret);
        headers.extend(self.headers.iter().filter_map(|header| Header::parse(header).ok()));
        let site_for = |name: &str| {
            let earlier = self.logins.iter().filter(|login| login.header == name);
            let earlier: Vec<Url> =
                earlier.filter_map(|login| web_url(&login.origin).ok()).collect();
            let site = match (seeds, &earlier[..]) {
                _ if has_lists => None,
                ([], []) => only_site_of(store)?,
                ([], sites) | (sites, _) => only_site(sites.iter().cloned()),
            };
            site.ok_or_else(|| Failure::Usage(crawl::unclear_site(name)))
        };
        let secrets = Secrets::bind(headers, self.logins.clone(), site_for)?;
        for (Login { origin, header }, site) in secrets.lacking() {
            let has_pages_left = has_lists
                || seeds.iter().any(|seed| site_of(seed) == site_of(&site))
                || store.host(origin.as_bytes())?.pending + store.stats()?.revisits > 0;
            if has_pages_left {
                return Err(Failure::Usage(format!(
                    "this crawl sent the header {header} to {origin}, and secrets are not stored: give --header '{origin}={header}: ...' again, {TO_FORGET}"
                )));
            }
        }
        self.logins = secrets.logins().clone();
        Ok(secrets)
    }

    pub fn save(&self, store: &Store, location: &Path) -> Outcome {
        let place = |path: &Option<PathBuf>| path.as_deref().map(|path| for_store(location, path));
        let stored = Self { warc: place(&self.warc), output: place(&self.output), ..self.clone() };
        let value = serde_json::to_vec(&stored).map_err(|_| {
            Failure::Usage("the path of --warc or --output is not Unicode: choose another".into())
        })?;
        Ok(store.set_value(VALUE_NAME, &value)?)
    }
}

fn lacks(flag: &str) -> Failure {
    Failure::Usage(format!("this crawl has run with {flag}: give that again, {TO_FORGET}"))
}

/// The seeds' site, in a store that has only ever had one host and has pages of one site left.
fn only_site_of(store: &Store) -> Outcome<Option<Url>> {
    if store.stats()?.hosts != 1 {
        return Ok(None);
    }
    let (mut sites, mut has_seed) = (BTreeSet::new(), false);
    for entry in store.pending()?.chain(store.revisits()?) {
        let entry = entry?;
        let url = web_url(&String::from_utf8_lossy(entry.url()));
        sites.extend(url.and_then(|url| web_url(&url.origin().ascii_serialization())));
        has_seed |= entry.depth() == 0 && entry.via().is_none() && entry.payload().is_empty();
    }
    match sites.pop_first() {
        Some(site)
            if sites.is_empty() && (has_seed || SiteFacts::new(store)?.is_named(&site)?) =>
        {
            Ok(Some(site))
        }
        _ => Ok(None),
    }
}

/// The folder that holds a store. Files within it are remembered from there, so that the store and
/// its files can move together.
fn home_of(location: &Path) -> Option<PathBuf> {
    Some(location.canonicalize().ok()?.parent()?.to_owned())
}

fn for_store(location: &Path, path: &Path) -> PathBuf {
    let whole = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let within = home_of(location).and_then(|home| Some(whole.strip_prefix(home).ok()?.to_owned()));
    within.unwrap_or(whole)
}

fn from_store(location: &Path, path: &Path) -> PathBuf {
    home_of(location).unwrap_or_default().join(path)
}
