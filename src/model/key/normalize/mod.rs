//! Turns the spellings of one URL into one key.

mod drift;
mod escapes;
mod names;
mod plain;
mod sessions;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;

use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::glob_matches;

/// The rules by which different spellings of a URL become one key.
///
/// An absolute http(s) URL is parsed as a browser would, and loses its fragment and an empty
/// query. Percent escapes are put in upper case, and those of unreserved characters are decoded.
/// Anything else is its own key. Normalising twice changes nothing.
///
/// ```
/// let rules = seenlog::Normalization::new().sort_query(true).strip_param("utm_*");
/// let key = rules.apply(b"HTTP://Example.COM:80/a/../%7eb?y=2&utm_source=x&x=1#top");
/// assert_eq!(*key, *b"http://example.com/~b?x=1&y=2");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Normalization {
    sort_query: bool,
    keep_routes: bool,
    strip_sessions: bool,
    strip_tracking: bool,
    /// Sorted and without repeats, so that equal rules compare equal.
    stripped_params: Vec<String>,
}

impl Normalization {
    /// Kept in the manifest. Any change to the key of any URL needs a new version.
    pub(crate) const VERSION: u32 = 1;

    /// The basic rules, which leave a query's parameters as they come.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to sort a query's parameters by name. Those of one name keep their order.
    #[must_use]
    pub fn sort_query(mut self, sort: bool) -> Self {
        self.sort_query = sort;
        self
    }

    /// Whether to keep a fragment that starts with `/` or `!`, for sites that route by fragment.
    ///
    /// ```
    /// let rules = seenlog::Normalization::new().keep_routes(true);
    /// assert_eq!(*rules.apply(b"http://a.example/#/inbox"), *b"http://a.example/#/inbox");
    /// assert_eq!(*rules.apply(b"http://a.example/#top"), *b"http://a.example/");
    /// ```
    #[must_use]
    pub fn keep_routes(mut self, keep: bool) -> Self {
        self.keep_routes = keep;
        self
    }

    /// Whether to drop session ids from the path and the query, such as `;jsessionid=…` and
    /// `PHPSESSID`. The names are fixed, and listed in `docs/normalizing.md`.
    #[must_use]
    pub fn strip_sessions(mut self, strip: bool) -> Self {
        self.strip_sessions = strip;
        self
    }

    /// Whether to drop `utm_*`, `gclid`, `fbclid` and their kind from the query. The names are
    /// fixed, and listed in `docs/normalizing.md`.
    #[must_use]
    pub fn strip_tracking(mut self, strip: bool) -> Self {
        self.strip_tracking = strip;
        self
    }

    /// The rules that are simply on or off, a bit each, as a store keeps them.
    pub(crate) fn options(&self) -> u32 {
        let options = [self.sort_query, self.keep_routes, self.strip_sessions, self.strip_tracking];
        options.into_iter().enumerate().map(|(bit, is_on)| u32::from(is_on) << bit).sum()
    }

    /// `None` if a bit stands for a rule that this version lacks.
    pub(crate) fn with_options(options: u32) -> Option<Self> {
        let [sort_query, keep_routes, strip_sessions, strip_tracking] =
            [0, 1, 2, 3].map(|bit| options >> bit & 1 == 1);
        let rules = Self { sort_query, keep_routes, strip_sessions, strip_tracking, ..Self::new() };
        (rules.options() == options).then_some(rules)
    }

    /// Also drops the parameters whose name matches `glob`, in which `*` stands for any run of
    /// characters, `?` for one, and a backslash makes the next one literal.
    #[must_use]
    pub fn strip_param(mut self, glob: impl Into<String>) -> Self {
        let glob = glob.into();
        if let Err(place) = self.stripped_params.binary_search(&glob) {
            self.stripped_params.insert(place, glob);
        }
        self
    }

    /// The key that stands for `key` under these rules.
    pub fn apply<'a>(&self, key: &'a [u8]) -> Cow<'a, [u8]> {
        match plain::split(key).filter(|url| !self.needs_parser(url)) {
            Some(url) if self.keeps(url.query) => Cow::Borrowed(url.whole),
            Some(url) => Cow::Owned(self.join(url.before_query, url.query)),
            None => self.parse(key).map_or(Cow::Borrowed(key), Cow::Owned),
        }
    }

    /// Whether stores with these rules can be merged. Routes aside, they must be the same. A route
    /// that only one of them kept costs a fetch at most.
    pub(crate) fn can_merge(one: Option<&Self>, other: Option<&Self>) -> bool {
        let with_routes = |rules: &Self| rules.clone().keep_routes(true);
        one.map(with_routes) == other.map(with_routes)
    }

    /// The name of each rule that makes a difference to the key of `url`.
    #[cfg(any(feature = "cli", test))]
    pub(crate) fn rules_applied(&self, url: &[u8]) -> Vec<String> {
        // The rules are turned on one after another. Routes go first, since they undo a basic rule.
        let routes = Self::new().keep_routes(self.keep_routes);
        let mut key = routes.apply(url);
        let mut applied: Vec<_> =
            (*key != *url).then(|| "standard".to_owned()).into_iter().collect();
        if key != Self::new().apply(url) {
            applied.push("keep-routes".into());
        }
        let mut so_far = routes;
        let mut turn_on = |name: &str, rule: &dyn Fn(Self) -> Self| {
            so_far = rule(so_far.clone());
            if std::mem::replace(&mut key, so_far.apply(url)) != key {
                applied.push(name.to_owned());
            }
        };
        turn_on("strip-sessions", &|rules| rules.strip_sessions(self.strip_sessions));
        turn_on("strip-tracking", &|rules| rules.strip_tracking(self.strip_tracking));
        for glob in &self.stripped_params {
            turn_on(&format!("strip-param {glob:?}"), &|rules| rules.strip_param(glob));
        }
        turn_on("sort-query", &|rules| rules.sort_query(self.sort_query));
        applied
    }

    pub(crate) fn stripped_params(&self) -> &[String] {
        &self.stripped_params
    }

    /// The rules in full. `None` if `key` is not an absolute http(s) URL.
    fn parse(&self, key: &[u8]) -> Option<Vec<u8>> {
        let url = Url::parse(str::from_utf8(key).ok()?).ok()?;
        if !matches!(url.scheme(), "http" | "https") {
            return None;
        }
        let mut before_query = escapes::normalize(url[..Position::AfterPath].as_bytes());
        if self.strip_sessions && sessions::may_be_in(&before_query) {
            // The first two slashes are the scheme's.
            let path = before_query.split_off(memchr::memchr_iter(b'/', &before_query).nth(2)?);
            before_query.extend(sessions::strip(&path));
        }
        let query = escapes::normalize(url.query().unwrap_or_default().as_bytes());
        let mut key = self.join(&before_query, &query);
        let fragment = url[Position::AfterQuery..].as_bytes();
        if self.keeps_fragment(fragment) {
            key.extend(escapes::normalize(fragment));
        }
        Some(key)
    }

    /// Whether a rule may change more of a plain URL than its query.
    fn needs_parser(&self, url: &plain::PlainUrl) -> bool {
        self.keeps_fragment(url.fragment)
            || (self.strip_sessions && sessions::may_be_in(url.before_query))
    }

    /// `fragment` includes its `#`.
    fn keeps_fragment(&self, fragment: &[u8]) -> bool {
        self.keep_routes && matches!(fragment, [b'#', b'/' | b'!', ..])
    }

    /// Whether the rules leave `query` as it is.
    fn keeps(&self, query: &[u8]) -> bool {
        query.is_empty()
            || (!self.sort_query || params(query).is_sorted_by_key(name))
                && !params(query).any(|param| self.strips(param))
    }

    fn join(&self, before_query: &[u8], query: &[u8]) -> Vec<u8> {
        let mut kept: Vec<_> = params(query).filter(|param| !self.strips(param)).collect();
        if self.sort_query {
            kept.sort_by_key(|param| name(param));
        }
        let mut key = Vec::with_capacity(before_query.len() + 1 + query.len());
        key.extend_from_slice(before_query);
        if !matches!(kept[..], [[]]) {
            for (index, param) in kept.into_iter().enumerate() {
                key.push(if index == 0 { b'?' } else { b'&' });
                key.extend_from_slice(param);
            }
        }
        key
    }

    fn strips(&self, param: &[u8]) -> bool {
        let is = |kind: fn(&[u8], &[u8]) -> bool| {
            let (name, value) = name_and_value(param);
            kind(name, value)
        };
        (self.strip_sessions && is(names::is_session))
            || (self.strip_tracking && is(names::is_tracking))
            || self.has_glob_for(param)
    }

    /// A name is tried decoded too, so that `filter[*]` finds `filter%5Bsize%5D`.
    fn has_glob_for(&self, param: &[u8]) -> bool {
        let matches = |name: &[u8]| {
            self.stripped_params.iter().any(|glob| glob_matches(glob.as_bytes(), name))
        };
        !self.stripped_params.is_empty() && {
            let name = name(param);
            matches(name) || name.contains(&b'%') && matches(&Cow::from(percent_decode(name)))
        }
    }
}

impl fmt::Display for Normalization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard")?;
        for (is_on, name) in [
            (self.sort_query, "sort-query"),
            (self.keep_routes, "keep-routes"),
            (self.strip_sessions, "strip-sessions"),
            (self.strip_tracking, "strip-tracking"),
        ] {
            if is_on {
                write!(f, " + {name}")?;
            }
        }
        self.stripped_params.iter().try_for_each(|glob| write!(f, " + strip-param {glob:?}"))
    }
}

fn params(query: &[u8]) -> impl Iterator<Item = &[u8]> {
    query.split(|&byte| byte == b'&')
}

fn name(param: &[u8]) -> &[u8] {
    param.split(|&byte| byte == b'=').next().unwrap_or(param)
}

fn name_and_value(param: &[u8]) -> (&[u8], &[u8]) {
    let name = name(param);
    (name, param.get(name.len() + 1..).unwrap_or_default())
}
