//! References as a document spells them, and the links that they stand for.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::{Encoding, UTF_8};
use foldhash::HashMap;
use url::Url;

use super::directives::Directives;
use super::find::Reading;
use super::shown::Shown;

/// No longer reference is kept: HTTP libraries and servers refuse far shorter ones.
const LONGEST_REFERENCE_BYTES: usize = 32 << 10;
/// These two bound the memory and the time that one response takes.
const MOST_REFERENCES: usize = 250_000;
const MOST_URL_BYTES: usize = 64 << 20;

/// Where a page has one URL as two kinds, the later of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Page,
    /// A document that is shown inside the page.
    Frame,
    /// Where the page sends a browser by itself.
    Refresh,
    /// What a page needs in order to be shown.
    Requisite,
    Sitemap,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub url: Url,
    pub kind: Kind,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Found {
    /// In the order of the document, each URL once.
    pub links: Vec<Link>,
    pub is_sitemap: bool,
    /// The links that were left out because the page says `nofollow`.
    pub nofollow: Vec<Url>,
    pub is_noindex: bool,
    pub canonical: Option<Url>,
    /// If it is a page, and that was wanted.
    pub shown: Option<Shown>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Broken(String),
    TooLarge,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Broken(cause) => f.write_str(cause),
            Self::TooLarge => write!(
                f,
                "it has more than {MOST_REFERENCES} different links or {} MiB of them, or unpacks to \
                 more than --max-size: pass the links that you want with --seeds",
                MOST_URL_BYTES >> 20
            ),
        }
    }
}

/// Each key with its place in the document, and its strongest kind.
type Ranked<K> = HashMap<K, (usize, Kind)>;

/// Gathers a document's references, and resolves them at its end, when its base is known.
pub struct Collector<'a> {
    pub reading: &'a Reading<'a>,
    pub base: Url,
    /// A query is sent in the encoding of its document.
    pub encoding: &'static Encoding,
    pub directives: Directives,
    pub canonical: Option<Url>,
    pub shown: Option<Shown>,
    references: Ranked<String>,
    urls: Ranked<Url>,
    reference_count: usize,
    url_bytes: usize,
}

impl<'a> Collector<'a> {
    pub fn new(base: Url, reading: &'a Reading) -> Self {
        Self {
            reading,
            base,
            encoding: UTF_8,
            directives: Directives::default(),
            canonical: None,
            shown: None,
            references: Ranked::default(),
            urls: Ranked::default(),
            reference_count: 0,
            url_bytes: 0,
        }
    }

    pub fn add(&mut self, reference: &str, kind: Kind) {
        let reference = reference.trim_ascii();
        // Before the lookup, because many pages link to one other page hundreds of times. The `#`
        // stays, since a blank before it belongs to the URL.
        let reference =
            memchr::memchr(b'#', reference.as_bytes()).map_or(reference, |at| &reference[..=at]);
        let is_own_document = matches!(reference, "" | "#");
        if (kind == Kind::Requisite && !self.reading.wants_requisites)
            || (kind != Kind::Page && is_own_document)
            || reference.len() > LONGEST_REFERENCE_BYTES
        {
            return;
        }
        if let Some((_, known)) = self.references.get_mut(reference) {
            *known = kind.max(*known);
        } else if self.count_reference() {
            self.references.insert(reference.to_owned(), (self.reference_count, kind));
        }
    }

    pub fn extend<'r>(&mut self, references: impl IntoIterator<Item = &'r str>, kind: Kind) {
        references.into_iter().for_each(|reference| self.add(reference, kind));
    }

    /// Returns whether there is room for it.
    pub fn count_reference(&mut self) -> bool {
        self.reference_count += 1;
        !self.is_overfull()
    }

    fn is_overfull(&self) -> bool {
        self.reference_count > MOST_REFERENCES || self.url_bytes > MOST_URL_BYTES
    }

    /// Sets the base as `<base href>` does.
    pub fn rebase(&mut self, reference: &str) {
        if reference.len() <= LONGEST_REFERENCE_BYTES
            && let Some(base) = self.parse(reference)
            && !matches!(base.scheme(), "data" | "javascript")
        {
            self.base = base;
        }
    }

    /// Ends a document.
    pub fn resolve(&mut self) {
        for (reference, (place, kind)) in std::mem::take(&mut self.references) {
            if self.is_overfull() {
                return;
            }
            let Some(url) = self.parse(&reference).and_then(clean) else { continue };
            self.url_bytes += url.as_str().len();
            // The copy is no larger than its text. The original may have the room of a long base.
            let known = self.urls.entry(url.clone()).or_insert((place, kind));
            *known = (place.min(known.0), kind.max(known.1));
        }
    }

    pub fn parse(&self, reference: &str) -> Option<Url> {
        let encode: &dyn Fn(&str) -> Cow<[u8]> = &|query| encode_query(query, self.encoding);
        let encode = (self.encoding != UTF_8).then_some(encode);
        Url::options().base_url(Some(&self.base)).encoding_override(encode).parse(reference).ok()
    }

    pub fn finish(mut self, is_sitemap: bool) -> Result<Found, Unreadable> {
        self.resolve();
        if self.is_overfull() {
            return Err(Unreadable::TooLarge);
        }
        let Directives { is_nofollow, is_noindex } = self.directives;
        let is_nofollow = is_nofollow && self.reading.obeys_nofollow;
        let (canonical, shown) = (self.canonical.and_then(clean), self.shown);
        let mut found = Found { is_sitemap, is_noindex, canonical, shown, ..Found::default() };
        let mut urls: Vec<_> = self.urls.into_iter().collect();
        urls.sort_unstable_by_key(|(_, (place, _))| *place);
        for (url, (_, kind)) in urls {
            let is_shown =
                kind == Kind::Requisite || (kind == Kind::Frame && self.reading.wants_requisites);
            if is_nofollow && !is_shown {
                found.nofollow.push(url);
            } else {
                found.links.push(Link { url, kind });
            }
        }
        Ok(found)
    }
}

/// A character that the encoding lacks is sent as an escaped `&#1234;`.
fn encode_query<'a>(query: &'a str, encoding: &'static Encoding) -> Cow<'a, [u8]> {
    if let (bytes, _, false) = encoding.encode(query) {
        return bytes;
    }
    let spell = |character: char| match encoding.encode(character.encode_utf8(&mut [0; 4])) {
        (_, _, true) => format!("%26%23{}%3B", u32::from(character)),
        _ => character.into(),
    };
    encoding.encode(&query.chars().map(spell).collect::<String>()).0.into_owned().into()
}

/// A link as it is enqueued, if it can be fetched at all.
pub fn clean(mut url: Url) -> Option<Url> {
    if !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    url.set_fragment(None);
    if !url.username().is_empty() || url.password().is_some() {
        url.set_password(None).and(url.set_username("")).ok()?;
    }
    Some(url)
}

/// Where a `Location` header leads.
pub fn location(base: &Url, value: &[u8]) -> Option<Url> {
    clean(base.join(&header_text(value)).ok()?)
}

/// Escapes the bytes that are not UTF-8, so that a server gets back the ones that it sent.
pub fn header_text(value: &[u8]) -> String {
    let mut text = String::new();
    for chunk in value.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text
}
