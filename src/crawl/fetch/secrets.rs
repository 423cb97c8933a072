//! The headers that the user gives. Each that may hold a secret goes to one site, and into no file.

use std::collections::BTreeSet;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;

use super::http::fields;
use crate::crawl::urls::{site_of, web_url};

/// These hold no secret, and go to every site.
const HARMLESS: [&str; 4] = ["accept", "accept-encoding", "accept-language", "from"];
/// A cookie that a site sets may be as good as a password.
const ALWAYS_SECRET: [&str; 2] = ["cookie", "set-cookie"];
const LEFT_OUT: &[u8] = b" [left out]\r\n";

#[derive(Clone)]
pub struct Header {
    /// The site that it was given for, if the user said.
    pub site: Option<Url>,
    pub name: HeaderName,
    pub value: HeaderValue,
}

impl Header {
    /// `Name: value` or `https://host=Name: value`. An error quotes none of it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let has_site = text.starts_with("https://") || text.starts_with("http://");
        let (site, text) = match text.split_once('=').filter(|_| has_site) {
            Some((site, text)) => {
                (Some(web_url(site).map_err(|_| "its site is no web address")?), text)
            }
            None if has_site => return Err("write it as 'https://example.com=Name: value'".into()),
            None => (None, text),
        };
        let (name, value) =
            text.split_once(':').ok_or("it has no colon: write it as 'Name: value'")?;
        let name: HeaderName = name
            .trim()
            .parse()
            .map_err(|_| "that is no name for a header: write it as 'Name: value'")?;
        let value: HeaderValue = value
            .trim()
            .parse()
            .map_err(|_| "a header cannot hold a control character: remove it")?;
        match name.as_str() {
            "user-agent" => {
                Err("use --user-agent, so that robots.txt is read for that name".into())
            }
            "content-length" | "transfer-encoding" => {
                Err("a GET has no body: leave this header out".into())
            }
            _ if value.is_empty() => {
                Err("it has no value: put quotes round it, as in 'Name: value'".into())
            }
            _ => Ok(Self { site, name, value }),
        }
    }

    pub fn is_secret(&self) -> bool {
        self.site.is_some() || !HARMLESS.contains(&self.name.as_str())
    }

    /// Over plain `http` only if its site was named that way.
    fn goes_to(&self, url: &Url) -> bool {
        self.site.as_ref().map_or(!self.is_secret(), |site| {
            site_of(site) == site_of(url) && (url.scheme() == "https" || site.scheme() == "http")
        })
    }
}

/// That a site was sent a secret. The store keeps this much, and not the value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Login {
    /// A scheme, a host and perhaps a port.
    pub origin: String,
    pub header: String,
}

pub struct Secrets {
    headers: Vec<Header>,
    /// Those of earlier runs too.
    logins: BTreeSet<Login>,
    sites: BTreeSet<String>,
}

impl Secrets {
    /// Binds each secret to its site. `site_for` finds that of one which was given without.
    pub fn bind<E>(
        mut headers: Vec<Header>,
        mut logins: BTreeSet<Login>,
        mut site_for: impl FnMut(&str) -> Result<Url, E>,
    ) -> Result<Self, E> {
        for header in headers.iter_mut().filter(|header| header.is_secret()) {
            let site = header.site.take().map_or_else(|| site_for(header.name.as_str()), Ok)?;
            let origin = site.origin().ascii_serialization();
            logins.insert(Login { origin, header: header.name.to_string() });
            header.site = Some(site);
        }
        let origins = logins.iter().filter_map(|login| web_url(&login.origin).ok());
        let sites = origins.map(|origin| site_of(&origin).to_owned()).collect();
        Ok(Self { headers, logins, sites })
    }

    pub fn logins(&self) -> &BTreeSet<Login> {
        &self.logins
    }

    /// The logins of earlier runs for which this one has no secret, each with its site.
    pub fn lacking(&self) -> impl Iterator<Item = (&Login, Url)> {
        let logins =
            self.logins.iter().filter_map(|login| Some((login, web_url(&login.origin).ok()?)));
        logins.filter(|(login, origin)| {
            let is_for_site =
                |header: &Header| header.site.as_ref().map(site_of) == Some(site_of(origin));
            !self.headers.iter().any(|header| header.name == *login.header && is_for_site(header))
        })
    }

    pub fn has_session(&self, url: &Url) -> bool {
        self.sites.contains(site_of(url))
    }

    pub fn headers_for(&self, url: &Url, has_secrets: bool) -> HeaderMap {
        let headers = self.headers.iter().filter(|header| header.goes_to(url));
        let headers = headers.filter(|header| has_secrets || !header.is_secret());
        headers.map(|header| (header.name.clone(), header.value.clone())).collect()
    }

    /// Takes the secrets out of the head of a request or a response.
    pub fn leave_out(&self, head: &mut Vec<u8>) {
        let own = self.headers.iter().filter(|header| header.is_secret());
        let names = own.map(|header| header.name.as_str()).chain(ALWAYS_SECRET);
        let mut kept = Vec::with_capacity(head.len());
        for (name, lines) in fields(head) {
            match names.clone().any(|secret| secret.as_bytes().eq_ignore_ascii_case(name)) {
                true => kept.extend([name, b":", LEFT_OUT].concat()),
                false => kept.extend(lines),
            }
        }
        *head = kept;
    }
}
