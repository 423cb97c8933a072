//! Where a request may go, and what it may carry there.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};
use url::Url;

use super::answer::PageError;
use super::cookies::{CookieFile, Cookies};
use super::http::{self as client, Client, Get, Response, is_private};
use super::network::{Network, blame};
use super::secrets::Secrets;
use super::servers::{Pace, Servers};
use crate::crawl::budget::Budget;
use crate::crawl::facts::{SiteFact, SiteFacts};
use crate::crawl::note::Capture;
use crate::crawl::settings::Crawl;
use crate::crawl::urls::site_of;
use crate::worker::{Spools, WorkError};
use crate::{Result, Store};

/// What is read from files and from the environment, before there need be a store.
pub struct Setup {
    client: Client,
    cookie_file: Option<CookieFile>,
    pub budget: Budget,
}

impl Setup {
    pub fn new(crawl: &Crawl) -> Result<Self, String> {
        let budget = Budget::of(crawl);
        let settings = client::Settings {
            timeout: crawl.timeout,
            user_agent: crawl.user_agent.clone(),
            ca_certs: crawl.ca_certs.clone(),
            resolve: crawl.resolve.clone(),
            dns: crawl.dns,
            cached_names: budget.hosts,
            requests: budget.requests as usize,
            max_idle: budget.idle_connections,
        };
        let client = Client::new(&settings).map_err(|error| error.to_string())?;
        Ok(Self {
            client,
            budget,
            cookie_file: crawl.cookies.as_deref().map(CookieFile::read).transpose()?,
        })
    }
}

pub struct Request<'a> {
    pub url: &'a Url,
    /// With this, the server may answer that nothing has changed since.
    pub last: Option<&'a Capture>,
    /// The most bytes of the body to read.
    pub limit: usize,
    /// Whether cookies are sent, and taken.
    pub has_cookies: bool,
    /// Whether the secret headers that are meant for its site are sent.
    pub has_secrets: bool,
}

impl<'a> Request<'a> {
    pub fn new(url: &'a Url, limit: usize, has_cookies: bool) -> Self {
        Self { url, last: None, limit, has_cookies, has_secrets: true }
    }
}

pub struct Fetcher<'a> {
    pub network: Network,
    servers: Arc<Servers>,
    /// Whether even an address that the user has chosen is bound to its delay.
    binds_every_address: bool,
    spools: Arc<Spools>,
    secrets: Secrets,
    pub cookies: Cookies<'a>,
    pub facts: &'a SiteFacts<'a>,
    allows_private: bool,
}

impl<'a> Fetcher<'a> {
    pub fn new(
        store: &'a Store,
        crawl: &Crawl,
        Setup { client, cookie_file, budget }: Setup,
        secrets: Secrets,
        facts: &'a SiteFacts<'a>,
    ) -> Result<Self, WorkError> {
        // The temporary folder is often in memory.
        let folder = crawl.warc.clone().or(store.path().is_dir().then(|| store.path().into()));
        Ok(Self {
            network: Network::start(client)?,
            servers: Arc::new(Servers::new(budget.hosts)),
            binds_every_address: crawl.address_delay.is_some(),
            spools: Spools::new(folder.unwrap_or_else(std::env::temp_dir), budget.body_bytes),
            secrets,
            cookies: Cookies::open(store, cookie_file)?,
            facts,
            allows_private: crawl.allow_private,
        })
    }

    /// Whether the user has logged in at this URL's site.
    pub fn has_session(&self, url: &Url) -> bool {
        self.secrets.has_session(url) || self.cookies.has_session(url)
    }

    /// `found` is what [`Self::resolve`] gave. Without a pace, the request goes out at once.
    pub async fn get(
        &self,
        request: Request<'_>,
        found: Vec<IpAddr>,
        pace: Option<Pace>,
    ) -> Result<Response, PageError> {
        let Request { url, limit, .. } = request;
        let allowed_private = self.allowed_private_addresses(url, found.clone())?;
        let shared = found.first().copied().filter(|&address| self.is_bound(address));
        let (headers, body) = (self.headers_for(&request), self.spools.open());
        let get = Get { url: url.clone(), headers, found, allowed_private, max_size: limit, body };
        let (client, servers) = (self.network.client.clone(), self.servers.clone());
        let exchange = async move {
            if let Some(pace) = pace {
                servers.wait_for_turn(shared, pace).await.map_err(PageError::Later)?;
            }
            client.get(get).await.map_err(blame)
        };
        let mut response = self.network.run(exchange).await?;
        // What this response leads to may need its cookie, even after a kill.
        if request.has_cookies
            && self.cookies.jar.accept(url, &response.headers)
            && (self.has_session(url) || !response.is_success())
        {
            self.cookies.save_for(url)?;
        }
        self.secrets.leave_out(&mut response.request_head);
        self.secrets.leave_out(&mut response.response_head);
        Ok(response)
    }

    pub async fn resolve(&self, url: &Url) -> Result<Vec<IpAddr>, PageError> {
        if let Some(known) = self.network.client.known(url) {
            return known.map_err(blame);
        }
        let (client, url) = (self.network.client.clone(), url.clone());
        self.network.run(async move { client.resolve(&url).await.map_err(blame) }).await
    }

    /// Whether the hosts at this address share its patience.
    fn is_bound(&self, address: IpAddr) -> bool {
        self.binds_every_address || !self.network.client.is_chosen(address)
    }

    fn headers_for(&self, request: &Request) -> HeaderMap {
        let mut headers = self.secrets.headers_for(request.url, request.has_secrets);
        let cookies = || self.cookies.header(request.url, headers.get_all(COOKIE));
        if let Some(cookies) = request.has_cookies.then(cookies).flatten() {
            headers.insert(COOKIE, cookies);
        }
        if let Some(Capture { etag, modified, .. }) = request.last {
            for (name, value) in [("if-none-match", etag), ("if-modified-since", modified)] {
                if let Some(Ok(value)) = value.as_deref().map(HeaderValue::from_str) {
                    headers.insert(name, value);
                }
            }
        }
        headers
    }

    /// The client connects to no private address but these.
    fn allowed_private_addresses(&self, url: &Url, found: Vec<IpAddr>) -> Result<Vec<IpAddr>> {
        if self.allows_private || found.is_empty() {
            return Ok(found);
        }
        if self.facts.has(SiteFact::Seed(site_of(url)))? {
            self.note_seed_addresses(site_of(url), &found)?;
        }
        let mut allowed = Vec::new();
        for address in found.into_iter().filter(|&address| is_private(address)) {
            allowed.extend(self.facts.has(SiteFact::SeedAddress(address))?.then_some(address));
        }
        Ok(allowed)
    }

    /// A site that was once public cannot open a private address by changing its DNS records.
    fn note_seed_addresses(&self, site: &str, addresses: &[IpAddr]) -> Result<()> {
        if !addresses.iter().copied().all(is_private) {
            self.facts.set([SiteFact::PublicSeed(site)])
        } else if self.facts.has(SiteFact::PublicSeed(site))? {
            Ok(())
        } else {
            self.facts.set(addresses.iter().copied().map(SiteFact::SeedAddress))
        }
    }
}
