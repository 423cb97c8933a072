//! One cookie: how a server sets it, and where it goes.

use std::net::IpAddr;
use std::time::UNIX_EPOCH;

use public_suffix::{DEFAULT_PROVIDER, EffectiveTLDProvider};
use url::Url;

use super::super::head::digits;

/// Browsers' limits: for the name and the value together, and for an attribute.
const LONGEST_PAIR: usize = 4096;
const LONGEST_ATTRIBUTE: usize = 1024;

#[derive(Clone, Default, PartialEq)]
pub struct Cookie {
    /// The registered domain, beyond which it never goes.
    pub site: String,
    pub domain: String,
    pub has_subdomains: bool,
    pub path: Vec<u8>,
    pub is_secure: bool,
    /// In seconds since 1970. `None` lasts for the session, which is the crawl.
    pub expiry: Option<u64>,
    pub name: Vec<u8>,
    pub value: Vec<u8>,
    /// Whether it came from the user, or took the place of one that did.
    pub is_imported: bool,
}

/// What cookies care about in a URL.
pub struct Target<'a> {
    pub site: &'a str,
    host: &'a str,
    path: &'a str,
    pub is_secure: bool,
}

impl<'a> Target<'a> {
    pub fn of(url: &'a Url) -> Self {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_secure = url.scheme() == "https" || is_loopback;
        Self { site: site_of(host), host, path: url.path(), is_secure }
    }

    fn is_within(&self, domain: &str) -> bool {
        self.host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

/// An address, or a name that is itself a public suffix, is its own site.
pub fn site_of(host: &str) -> &str {
    let name = Some(host).filter(|host| host.is_ascii() && host.parse::<IpAddr>().is_err());
    name.and_then(|name| DEFAULT_PROVIDER.effective_tld_plus_one(name).ok()).unwrap_or(host)
}

impl Cookie {
    /// From a `Set-Cookie` header. `None` if a browser would refuse it.
    pub fn parse(header: &[u8], from: &Target, now: u64) -> Option<Self> {
        let mut parts = header.split(|&byte| byte == b';');
        let pair = parts.next()?;
        let (name, value) = split_pair(pair).unwrap_or((b"", pair.trim_ascii()));
        let (mut domain, mut path, mut is_secure) = (&b""[..], &b""[..], false);
        let (mut expires, mut max_age) = (None, None);
        for part in parts {
            let (key, value) = split_pair(part).unwrap_or((part.trim_ascii(), b""));
            match &key.to_ascii_lowercase()[..] {
                _ if value.len() > LONGEST_ATTRIBUTE => {}
                b"domain" if !value.is_empty() => domain = value,
                b"path" => path = value,
                b"secure" => is_secure = true,
                b"expires" => expires = parse_date(value).or(expires),
                b"max-age" => max_age = parse_seconds(value).or(max_age),
                _ => {}
            }
        }
        if !path.starts_with(b"/") {
            path = &from.path.as_bytes()[..from.path.rfind('/')?.max(1)];
        }
        let named = str::from_utf8(domain).ok()?.trim_matches('.').to_ascii_lowercase();
        let has_subdomains = !named.is_empty();
        let domain = if has_subdomains { named } else { from.host.into() };

        let has_prefix = |prefix: &[u8]| name.to_ascii_lowercase().starts_with(prefix);
        let is_refused = !from.is_within(&domain)
            || site_of(&domain) != from.site
            || is_secure && !from.is_secure
            || has_prefix(b"__secure-") && !is_secure
            || has_prefix(b"__host-") && (!is_secure || has_subdomains || path != b"/");
        let cookie = Self {
            site: from.site.into(),
            domain,
            has_subdomains,
            path: path.into(),
            is_secure,
            expiry: max_age.map(|age| now.saturating_add(age)).or(expires),
            name: name.into(),
            value: value.into(),
            is_imported: false,
        };
        (!is_refused && cookie.is_well_formed()).then_some(cookie)
    }

    /// Whether it fits in a header, and in a line of a file.
    pub fn is_well_formed(&self) -> bool {
        let Self { name, value, path, domain, .. } = self;
        (1..=LONGEST_PAIR).contains(&(name.len() + value.len()))
            && path.len().max(domain.len()) <= LONGEST_ATTRIBUTE
            && !name.iter().chain(value).chain(path).any(u8::is_ascii_control)
    }

    /// A cookie takes the place of the one that has the same key.
    pub fn key(&self) -> (&[u8], &str, bool, &[u8]) {
        (&self.name, &self.domain, self.has_subdomains, &self.path)
    }

    pub fn is_live(&self, now: u64) -> bool {
        self.expiry.is_none_or(|expiry| expiry > now)
    }

    pub fn goes_to(&self, target: &Target) -> bool {
        let is_on_path = |rest: &[u8]| matches!(rest, [] | [b'/', ..]) || self.path.ends_with(b"/");
        self.site == target.site
            && (self.domain == target.host || self.has_subdomains && target.is_within(&self.domain))
            && target.path.as_bytes().strip_prefix(&self.path[..]).is_some_and(is_on_path)
            && (target.is_secure || !self.is_secure)
    }
}

fn split_pair(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(b'=', text)?;
    Some((text[..at].trim_ascii(), text[at + 1..].trim_ascii()))
}

/// Less than none counts as none.
pub fn parse_seconds(text: &[u8]) -> Option<u64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let number = Some(digits(unsigned)).filter(|number| !number.is_empty())?;
    Some(if unsigned.len() < text.len() { 0 } else { number.parse().unwrap_or(u64::MAX) })
}

/// Section 5.1.1 of the RFC: the parts of a date are known by their shapes, in any order.
fn parse_date(text: &[u8]) -> Option<u64> {
    const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";
    let (mut time, mut day, mut month, mut year) = (None, None, None, None);
    for word in text.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b':') {
        let numbers = word.split(|&byte| byte == b':').map(|part| digits(part).parse().ok());
        let numbers: Vec<u32> = numbers.map_while(|number| number).collect();
        match (&numbers[..], digits(word).len()) {
            (&[hour, minute, second, ..], _) => time = time.or(Some((hour, minute, second))),
            (&[number], 1 | 2) if day.is_none() => day = Some(number),
            (&[number], 2..5) => year = year.or(Some(number)),
            _ => {
                let word = word.to_ascii_lowercase();
                let is_named = |name: &str| word.starts_with(name.as_bytes());
                month = month.or(MONTHS.split(' ').position(is_named));
            }
        }
    }
    let ((hour, minute, second), day, month) = (time?, day?, month? + 1);
    let year = match year? {
        year @ ..70 => year + 2000,
        year @ 70..100 => year + 1900,
        ..1970 => return Some(0),
        year => year,
    };
    let date = format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z");
    Some(humantime::parse_rfc3339(&date).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs())
}
