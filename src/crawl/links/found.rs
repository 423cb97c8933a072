//! References as a document spells them, and the URLs that they stand for.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use foldhash::HashMap;
use url::Url;

/// No longer reference is kept: HTTP libraries and servers refuse far shorter ones.
const LONGEST_REFERENCE_BYTES: usize = 32 << 10;
/// Bounds the memory and the time that one document takes.
pub const MOST_REFERENCES: usize = 250_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Page,
    /// What a page needs in order to be shown.
    Requisite,
    Sitemap,
}

pub struct Found {
    pub base: Url,
    /// A query is sent in the character set of its document.
    pub encoding: &'static Encoding,
    wants_requisites: bool,
    /// Each with its place in the document.
    references: HashMap<String, (usize, Kind)>,
}

impl Found {
    pub fn new(base: Url, wants_requisites: bool) -> Self {
        Self { base, encoding: UTF_8, wants_requisites, references: HashMap::default() }
    }

    pub fn wants_requisites(&self) -> bool {
        self.wants_requisites
    }

    pub fn add(&mut self, reference: &str, kind: Kind) {
        // Before the lookup, because many pages link to one other page hundreds of times.
        let reference =
            reference.split_once('#').map_or(reference, |(before, _)| before).trim_ascii();
        if (kind == Kind::Requisite && !self.wants_requisites)
            || reference.len() > LONGEST_REFERENCE_BYTES
        {
            return;
        }
        let place = self.references.len();
        match self.references.get_mut(reference) {
            Some((_, known)) => *known = kind.max(*known),
            None if place > MOST_REFERENCES => {}
            None => _ = self.references.insert(reference.to_owned(), (place, kind)),
        }
    }

    pub fn is_overfull(&self) -> bool {
        self.references.len() > MOST_REFERENCES
    }

    /// For a page that asks robots not to follow its links.
    pub fn keep_only_requisites(&mut self) {
        self.references.retain(|_, (_, kind)| *kind == Kind::Requisite);
    }

    /// Sets the base as `<base href>` does.
    pub fn rebase(&mut self, reference: &str) {
        if reference.len() <= LONGEST_REFERENCE_BYTES
            && let Ok(base) = self.base.join(reference)
            && !matches!(base.scheme(), "data" | "javascript")
        {
            self.base = base;
        }
    }

    /// The web URLs, in the order of the document.
    pub fn resolve(self) -> impl Iterator<Item = (Url, Kind)> {
        let Self { base, encoding, references, .. } = self;
        let mut references: Vec<_> = references.into_iter().collect();
        references.sort_unstable_by_key(|(_, (place, _))| *place);
        references.into_iter().filter_map(move |(reference, (_, kind))| {
            let encode: &dyn Fn(&str) -> Cow<[u8]> = &|query| encoding.encode(query).0;
            let options = Url::options().base_url(Some(&base)).encoding_override(Some(encode));
            Some((clean(options.parse(&reference).ok()?)?, kind))
        })
    }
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
