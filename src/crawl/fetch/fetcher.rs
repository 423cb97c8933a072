//! Where a request may go, and what it may carry there.

use std::net::IpAddr;
use std::pin::pin;
use std::task::Poll;

use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::SetOnce;
use url::Url;

use super::answer::PageError;
use super::cookies::{CookieFile, Cookies};
use super::http::{self as client, Client, FetchError, Response, is_private};
use super::secrets::Secrets;
use crate::crawl::facts::{SiteFact, SiteFacts};
use crate::crawl::note::Capture;
use crate::crawl::settings::Crawl;
use crate::crawl::urls::site_of;
use crate::worker::WorkError;
use crate::{Result, Store};

/// What is read from files and from the environment, before there need be a store.
pub struct Setup {
    client: Client,
    cookie_file: Option<CookieFile>,
}

impl Setup {
    pub fn new(crawl: &Crawl) -> Result<Self, String> {
        let settings = client::Settings {
            timeout: crawl.timeout,
            user_agent: crawl.user_agent.clone(),
            ca_certs: crawl.ca_certs.clone(),
            resolve: crawl.resolve.clone(),
            max_idle: 2 * crawl.jobs as usize,
        };
        let client = Client::new(&settings).map_err(|error| error.to_string())?;
        Ok(Self {
            client,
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
    client: Client,
    /// It has no thread of its own: one of those that wait for a response drives it.
    runtime: Option<Runtime>,
    interruption: SetOnce<()>,
    secrets: Secrets,
    pub cookies: Cookies<'a>,
    pub facts: &'a SiteFacts<'a>,
    allows_private: bool,
}

impl<'a> Fetcher<'a> {
    pub fn new(
        store: &'a Store,
        crawl: &Crawl,
        Setup { client, cookie_file }: Setup,
        secrets: Secrets,
        facts: &'a SiteFacts<'a>,
    ) -> Result<Self, WorkError> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| {
            WorkError::System(format!("cannot watch connections: {error}: raise `ulimit -n`"))
        })?;
        Ok(Self {
            client,
            runtime: Some(runtime),
            interruption: SetOnce::new(),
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

    pub fn get(&self, request: Request) -> Result<Response, PageError> {
        let Request { url, limit, .. } = request;
        let headers = self.headers_for(&request);
        let found = self.wait_for(self.client.resolve(url))?;
        let allowed = self.allowed_private_addresses(url, found)?;
        let mut response = self.wait_for(self.client.get(url, &headers, &allowed[..], limit))?;
        // What this response leads to may need its cookie, even after a kill.
        if request.has_cookies
            && self.cookies.jar.accept(url, &response.headers)
            && (self.has_session(url) || !response.is_success())
        {
            self.cookies.save()?;
        }
        self.secrets.leave_out(&mut response.request_head);
        self.secrets.leave_out(&mut response.response_head);
        Ok(response)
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

    fn wait_for<T>(
        &self,
        call: impl Future<Output = Result<T, FetchError>>,
    ) -> Result<T, PageError> {
        let (mut call, mut interruption) = (pin!(call), pin!(self.interruption.wait()));
        let either = std::future::poll_fn(|context| match interruption.as_mut().poll(context) {
            Poll::Ready(()) => Poll::Ready(Err(PageError::Passing("it was broken off".into()))),
            Poll::Pending => call.as_mut().poll(context).map_err(blame),
        });
        self.runtime.as_ref().expect("only `drop` takes it").block_on(either)
    }

    /// Breaks off every request, and refuses new ones.
    pub fn interrupt(&self) {
        let _ = self.interruption.set(());
    }
}

impl Drop for Fetcher<'_> {
    /// A plain drop would wait for every name that the system is still looking up.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn blame(error: FetchError) -> PageError {
    let text = error.to_string();
    match error {
        FetchError::Private { .. } => PageError::Lasting(text),
        FetchError::Timeout(_) | FetchError::BadResponse(_) => PageError::Passing(text),
        _ => PageError::Unreachable(text),
    }
}
