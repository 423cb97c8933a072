//! Where a request may go, and what it may carry there.

use std::net::IpAddr;

use ureq::http::HeaderValue;
use url::Url;

use super::address::is_private;
use super::facts::{SiteFact, SiteFacts, site_of};
use super::http::{Client, FetchError, Response};
use super::note::Capture;
use super::secrets::Secrets;
use crate::Result;

pub struct Fetcher<'a> {
    pub client: Client,
    pub secrets: Secrets,
    pub facts: SiteFacts<'a>,
    pub allows_private: bool,
}

impl Fetcher<'_> {
    /// With `last`, the server may answer that nothing has changed since.
    pub fn get(
        &self,
        url: &Url,
        last: Option<&Capture>,
        limit: u64,
    ) -> Result<Response, FetchError> {
        let addresses =
            self.allowed_addresses(url, self.facts.has(SiteFact::Seed(site_of(url)))?)?;
        let mut headers = self.secrets.headers_for(url);
        if let Some(Capture { etag, modified, .. }) = last {
            for (name, value) in [("if-none-match", etag), ("if-modified-since", modified)] {
                if let Some(Ok(value)) = value.as_deref().map(HeaderValue::from_str) {
                    headers.insert(name, value);
                }
            }
        }
        let mut response = self.client.get(url, &addresses, headers, limit)?;
        self.secrets.leave_out(url, &mut response.heads.request);
        self.secrets.leave_out(url, &mut response.heads.response);
        Ok(response)
    }

    /// The name is resolved once, here, so what is checked is what is connected to.
    fn allowed_addresses(&self, url: &Url, is_seed: bool) -> Result<Vec<IpAddr>, FetchError> {
        let found = self.client.resolve(url)?;
        if self.allows_private || found.is_empty() {
            return Ok(found);
        }
        if is_seed {
            self.note_seed_addresses(site_of(url), &found)?;
        }
        let mut allowed = Vec::new();
        for &address in &found {
            if !is_private(address) || self.facts.has(SiteFact::SeedAddress(address))? {
                allowed.push(address);
            }
        }
        if allowed.is_empty() {
            return Err(FetchError::Lasting(format!(
                "{} is at the private address {}, where no seed is: to fetch it all the same, add --allow-private",
                site_of(url),
                found[0]
            )));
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
