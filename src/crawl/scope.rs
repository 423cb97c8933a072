//! Which links a crawl follows.

use std::fmt;
use std::str::FromStr;

use url::Url;

use super::facts::{SiteFact, SiteFacts, site_of};
use crate::Result;

/// A URL that can be fetched, without its fragment.
pub fn web_url(text: &str) -> Result<Url, String> {
    let not_web =
        || "it is not a web address: write a URL that starts with http:// or https://".to_owned();
    let mut url = Url::parse(text).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => not_web(),
        error => format!("it is not a valid URL ({error}): check its spelling"),
    })?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(not_web());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it holds a user name or a password: send those with --header".into());
    }
    url.set_fragment(None);
    Ok(url)
}

/// One part of a scope.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    Seeds,
    Any,
    /// On any port.
    Host(String),
    /// A domain and all the hosts under it.
    Domain(String),
    Prefix(String),
}

impl Reach {
    pub(super) fn includes(&self, url: &Url, facts: &SiteFacts) -> Result<bool> {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        Ok(match self {
            Self::Seeds => facts.has(SiteFact::InScope(site_of(url)))?,
            Self::Any => true,
            Self::Host(name) => host == name,
            Self::Domain(name) => {
                host.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
            Self::Prefix(prefix) => url.as_str().starts_with(prefix),
        })
    }
}

impl FromStr for Reach {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || {
            "expected seeds, any, a host, '*.' and a domain, or the start of a URL such as \
             https://example.com/docs/"
                .to_owned()
        };
        let host = |name: &str| match url::Host::parse(name.trim_end_matches('.')) {
            Ok(host) if !name.contains(['*', ',']) => Ok(host.to_string()),
            _ => Err(expected()),
        };
        match text.trim() {
            "seeds" => Ok(Self::Seeds),
            "any" => Ok(Self::Any),
            text if text.contains("://") => match text.trim_end_matches('*') {
                prefix if prefix.contains('*') => Err(expected()),
                prefix => Ok(Self::Prefix(web_url(prefix)?.into())),
            },
            // Most likely a guess at a keyword, and as a host it would end the crawl in silence.
            text if !text.contains(['.', '[']) && text != "localhost" => Err(expected()),
            text => match text.strip_prefix("*.") {
                Some(domain) => host(domain).map(Self::Domain),
                None => host(text).map(Self::Host),
            },
        }
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seeds => f.write_str("seeds"),
            Self::Any => f.write_str("any"),
            Self::Domain(name) => write!(f, "*.{name}"),
            Self::Host(text) | Self::Prefix(text) => f.write_str(text),
        }
    }
}
