//! The cookies of a crawl, in parts that are each small enough to be one value of the store.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use url::Url;

use super::cookie::{Cookie, Target};
use super::file::{self, BadCookieFile};

/// As in browsers.
const SITE_COOKIES: usize = 180;
/// So that one site cannot crowd out the others of its part.
const SITE_BYTES: usize = 64_000;
const PART_BYTES: usize = 200_000;

pub struct Jar {
    parts: [Mutex<Part>; Self::PARTS],
}

#[derive(Default)]
struct Part {
    /// In the order in which they were last changed.
    cookies: Vec<Cookie>,
    is_changed: bool,
}

impl Default for Jar {
    fn default() -> Self {
        Self { parts: std::array::from_fn(|_| Mutex::default()) }
    }
}

impl Jar {
    pub const PARTS: usize = 64;

    /// The value of `Cookie` for a request.
    pub fn header(&self, url: &Url) -> Option<HeaderValue> {
        let (target, now) = (Target::of(url), now());
        let part = self.part_for(target.site).lock();
        let mut cookies: Vec<_> =
            part.cookies.iter().filter(|one| one.goes_to(&target) && one.is_live(now)).collect();
        cookies.sort_by_key(|cookie| Reverse(cookie.path.len()));
        let pairs = cookies.iter().map(|Cookie { name, value, .. }| match &name[..] {
            [] => value.clone(),
            name => [name, b"=", value].concat(),
        });
        let text = pairs.collect::<Vec<_>>().join(&b"; "[..]);
        let mut header = HeaderValue::from_bytes(&text).ok().filter(|text| !text.is_empty())?;
        header.set_sensitive(true);
        Some(header)
    }

    /// Takes what a response sets. Tells whether a cookie came, went or got another value.
    pub fn accept(&self, url: &Url, headers: &HeaderMap) -> bool {
        if !headers.contains_key(SET_COOKIE) {
            return false;
        }
        let (from, now) = (Target::of(url), now());
        let mut part = self.part_for(from.site).lock();
        let before: Vec<_> = part.of_site(from.site, now).cloned().collect();
        for header in headers.get_all(SET_COOKIE) {
            let Some(cookie) = Cookie::parse(header.as_bytes(), &from, now) else { continue };
            let is_protected = |old: &Cookie| old.is_secure && old.key() == cookie.key();
            if from.is_secure || !before.iter().any(is_protected) {
                part.is_changed |= part.insert(cookie, now);
            }
        }
        let before: BTreeSet<_> = before.iter().map(|one| (one.key(), &one.value)).collect();
        before != part.of_site(from.site, now).map(|one| (one.key(), &one.value)).collect()
    }

    /// Takes all of a file in the Netscape format, or none of it. Returns its domains, sorted.
    /// One that stands for the hosts under it too starts with a dot.
    pub fn import(&self, netscape_file: &[u8]) -> Result<Vec<String>, BadCookieFile> {
        let (mut domains, now) = (BTreeSet::new(), now());
        for cookie in file::read(netscape_file, now)? {
            domains.insert([if cookie.has_subdomains { "." } else { "" }, &cookie.domain].concat());
            let mut part = self.part_for(&cookie.site).lock();
            part.is_changed |= part.insert(cookie, now);
        }
        Ok(domains.into_iter().collect())
    }

    /// The part of this number, for `load`, if it has changed since the last call.
    pub fn take_changed(&self, number: usize) -> Option<Vec<u8>> {
        let mut part = self.parts[number].lock();
        std::mem::take(&mut part.is_changed).then(|| file::encode(&part.cookies))
    }

    /// Adds the cookies of an encoded part, which does not count as a change.
    pub fn load(&self, encoded: &[u8]) {
        let now = now();
        for cookie in file::decode(encoded) {
            self.part_for(&cookie.site).lock().insert(cookie, now);
        }
    }

    /// The number of the part that holds all the cookies for a URL.
    pub fn part_of(url: &Url) -> usize {
        number_for(Target::of(url).site)
    }

    fn part_for(&self, site: &str) -> &Mutex<Part> {
        &self.parts[number_for(site)]
    }
}

/// Stores keep parts under these numbers, so the hash must never change.
fn number_for(site: &str) -> usize {
    crc32fast::hash(site.as_bytes()) as usize % Jar::PARTS
}

impl Part {
    fn of_site(&self, site: &str, now: u64) -> impl Iterator<Item = &Cookie> {
        self.cookies.iter().filter(move |cookie| cookie.site == site && cookie.is_live(now))
    }

    /// Tells whether that made a difference.
    fn insert(&mut self, mut cookie: Cookie, now: u64) -> bool {
        let old = self.cookies.iter().position(|old| old.key() == cookie.key());
        if let Some(at) = old {
            cookie.is_imported |= self.cookies[at].is_imported;
            if self.cookies[at] == cookie {
                return false;
            }
            self.cookies.remove(at);
        }
        if !cookie.is_live(now) {
            return old.is_some();
        }
        let site = cookie.site.clone();
        self.cookies.retain(|cookie| cookie.is_live(now));
        self.cookies.push(cookie);
        self.trim(|cookie| cookie.site == site, SITE_COOKIES, SITE_BYTES);
        self.trim(|_| true, usize::MAX, PART_BYTES);
        true
    }

    /// Evicts the oldest of a group until it is within bounds, and imported ones last.
    fn trim(&mut self, is_in_group: impl Fn(&Cookie) -> bool, count: usize, bytes: usize) {
        loop {
            let group = self.cookies.iter().enumerate().filter(|(_, cookie)| is_in_group(cookie));
            let sizes = group.clone().map(|(_, cookie)| file::size_of(cookie));
            if sizes.clone().count() <= count && sizes.sum::<usize>() <= bytes {
                return;
            }
            let oldest = group.min_by_key(|(_, cookie)| cookie.is_imported);
            self.cookies.remove(oldest.expect("an empty group is within bounds").0);
        }
    }
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
