//! Which links a crawl follows.

use std::fmt;
use std::str::FromStr;

use foldhash::HashMap;
use url::{Position, Url};

use crate::crawl::facts::{SiteFact, SiteFacts};
use crate::crawl::urls::{host_of, is_within, site_of, web_url};
use crate::{Error, Result, Store};

pub const SCOPE_VALUE: &str = "crawl:scope";

pub struct Scope<'a> {
    /// Each part with its text, by which the facts know it.
    reaches: Vec<(Reach, String)>,
    facts: &'a SiteFacts<'a>,
}

impl<'a> Scope<'a> {
    /// The scope that is given, which the store then remembers, or else the one that it remembers.
    pub fn open(store: &Store, given: &[String], facts: &'a SiteFacts<'a>) -> Result<Self> {
        let stored = store.value(SCOPE_VALUE)?.unwrap_or_else(|| b"seeds".into());
        let stored = String::from_utf8_lossy(&stored);
        let texts: Vec<&str> = match given {
            [] => stored.split(' ').collect(),
            _ => given.iter().map(String::as_str).collect(),
        };
        let parse = |text: &str| {
            let misused = |cause| Error::invalid("scope", format!("{cause}: name it with --scope"));
            text.parse::<Reach>().map(|reach| (reach.clone(), reach.to_string())).map_err(misused)
        };
        let reaches: Vec<_> = texts.into_iter().map(parse).collect::<Result<_>>()?;
        let texts: Vec<_> = reaches.iter().map(|(_, text)| &**text).collect();
        store.set_value(SCOPE_VALUE, texts.join(" "))?;
        Ok(Self { reaches, facts })
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.reaches.iter().map(|(_, text)| &**text)
    }

    pub fn includes(&self, url: &Url) -> Result<bool> {
        Ok(self.include([url])?[0])
    }

    /// Whether it includes each of a page's links. It asks the store once at most.
    pub fn include<'u>(&'u self, urls: impl IntoIterator<Item = &'u Url>) -> Result<Vec<bool>> {
        let (mut answers, mut facts, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
        let mut numbers = HashMap::default();
        for url in urls {
            let first = conditions.len();
            let is_reached =
                self.reaches.iter().any(|(reach, text)| match reach.meets(text, url) {
                    Reached::Surely(is_reached) => is_reached,
                    Reached::If(fact) => {
                        conditions.push((answers.len(), fact));
                        false
                    }
                });
            conditions.truncate(if is_reached { first } else { usize::MAX });
            answers.push(is_reached);
        }
        for &(_, fact) in &conditions {
            numbers.entry(fact).or_insert_with(|| {
                facts.push(fact);
                facts.len() - 1
            });
        }
        let holds = self.facts.have(&facts)?;
        conditions.iter().for_each(|(url, fact)| answers[*url] |= holds[numbers[fact]]);
        Ok(answers)
    }

    fn reaches(&self, reach: &Reach, text: &str, url: &Url) -> Result<bool> {
        match reach.meets(text, url) {
            Reached::Surely(is_reached) => Ok(is_reached),
            Reached::If(fact) => self.facts.has(fact),
        }
    }

    /// A seed has moved, as to `www.`. Each part of the scope that held it holds there too.
    pub fn follow_seed(&self, from: &Url, to: &Url) -> Result<()> {
        let site = site_of(to);
        let mut facts = vec![SiteFact::InScope(site)];
        for (reach, text) in &self.reaches {
            let can_move = matches!(reach, Reach::Host { .. } | Reach::Prefix(_));
            if can_move && self.reaches(reach, text, from)? && !self.reaches(reach, text, to)? {
                facts.push(SiteFact::Moved { reach: text, site });
            }
        }
        self.facts.set(facts)
    }
}

/// One part of a scope.
#[derive(Clone)]
pub enum Reach {
    Seeds,
    Any,
    /// Without a port, on any.
    Host {
        name: String,
        has_subdomains: bool,
        port: Option<u16>,
    },
    Prefix(Url),
}

impl FromStr for Reach {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || {
            "expected seeds, any, a host, a host and a port, '*.' and a domain, or the start of a \
             URL such as https://example.com/docs/"
                .to_owned()
        };
        match text.trim() {
            "seeds" => Ok(Self::Seeds),
            "any" => Ok(Self::Any),
            text if text.contains("://") => match text.trim_end_matches('*') {
                prefix if prefix.contains('*') => Err(expected()),
                prefix => Ok(Self::Prefix(web_url(prefix)?)),
            },
            // Most likely a guess at a keyword, and as a host it would end the crawl in silence.
            text if !text.contains(['.', '[', ':']) && text != "localhost" => Err(expected()),
            text => Self::host(text).ok_or_else(expected),
        }
    }
}

enum Reached<'a> {
    Surely(bool),
    If(SiteFact<'a>),
}

impl Reach {
    /// `text` is its own.
    fn meets<'a>(&self, text: &'a str, url: &'a Url) -> Reached<'a> {
        let site = site_of(url);
        let is_named = match self {
            Self::Seeds => return Reached::If(SiteFact::InScope(site)),
            Self::Any => true,
            Self::Host { name, has_subdomains, port } => {
                let host = host_of(url);
                let is_named = if *has_subdomains { is_within(host, name) } else { host == name };
                is_named && (port.is_none() || *port == url.port_or_known_default())
            }
            Self::Prefix(prefix) => {
                if !url[Position::BeforePath..].starts_with(&prefix[Position::BeforePath..]) {
                    return Reached::Surely(false);
                }
                url.as_str().starts_with(prefix.as_str())
            }
        };
        if is_named {
            Reached::Surely(true)
        } else {
            Reached::If(SiteFact::Moved { reach: text, site })
        }
    }

    fn host(text: &str) -> Option<Self> {
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().ok()?)),
            None => (text, None),
        };
        let domain = name.strip_prefix("*.");
        let name = Some(domain.unwrap_or(name)).filter(|name| !name.contains(['*', ',']))?;
        let name = url::Host::parse(name.trim_end_matches('.')).ok()?.to_string();
        Some(Self::Host { name, has_subdomains: domain.is_some(), port })
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seeds => f.write_str("seeds"),
            Self::Any => f.write_str("any"),
            Self::Prefix(prefix) => f.write_str(prefix.as_str()),
            Self::Host { name, has_subdomains, port } => {
                write!(f, "{}{name}", if *has_subdomains { "*." } else { "" })?;
                port.map_or(Ok(()), |port| write!(f, ":{port}"))
            }
        }
    }
}
