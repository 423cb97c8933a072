use std::borrow::Cow;
use std::time::Duration;

use super::row::Fields;
use crate::error::{Error, Result};
use crate::model::key::Digest;

pub const PAYLOAD_LIMIT_BYTES: usize = 64 << 20;
/// The most that one call may record.
pub const RECORD_LIMIT_BYTES: usize = 128 << 20;

/// A URL to put in the frontier, and how.
///
/// ```
/// let push = seenlog::Push::new("https://example.com/").priority(10).payload(b"from the sitemap");
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Push<'a> {
    pub(crate) url: &'a [u8],
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) priority: i32,
    pub(crate) payload: &'a [u8],
    pub(crate) group: Option<&'a [u8]>,
    pub(crate) force: bool,
    pub(crate) is_exempt: bool,
    pub(crate) is_pinned: bool,
    /// The URL of the page whose link it is, or nothing.
    pub(crate) via: &'a [u8],
    pub(crate) hop: Option<Hop>,
    /// For a URL that comes back from the history, which has only the digest of its key.
    pub(crate) digest: Option<Digest>,
    pub(crate) depth: Option<u32>,
    pub(crate) after: Duration,
}

/// How a link follows from a page of its batch.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Hop {
    /// Its place among the batch's endings.
    pub page: u32,
    /// How much deeper the link is. `None` if its depth does not follow the page's.
    pub step: Option<u8>,
}

impl<'a> Push<'a> {
    /// A push of this URL, at priority 0, with no payload.
    pub fn new(url: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            url: url.as_ref(),
            key: None,
            priority: 0,
            payload: &[],
            group: None,
            force: false,
            is_exempt: false,
            is_pinned: false,
            via: &[],
            hop: None,
            digest: None,
            depth: None,
            after: Duration::ZERO,
        }
    }

    /// What is marked seen, in place of the URL: a request's fingerprint, say. It is hashed as it
    /// stands. Name such keys with [`Options::key_scheme`](crate::Options::key_scheme).
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: Some(key.as_ref()), ..self }
    }

    /// Higher is leased first.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Bytes to get back with the lease: at most 64 MiB.
    pub fn payload(self, payload: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { payload: payload.as_ref(), ..self }
    }

    /// What limits and delays apply to, in place of the URL's host.
    pub fn group(self, group: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { group: Some(group.as_ref()), ..self }
    }

    /// Enqueues the URL even if its key is seen, and starts the key's time to expiry afresh.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Lets it past the allow rules and the limit on depth, as befits an image that a page needs.
    /// The other [rules](crate::Rule) hold for it.
    pub fn exempt(self, is_exempt: bool) -> Self {
        Self { is_exempt, ..self }
    }

    /// The URL of the page that links to it, for a link that is pushed apart from that page's
    /// completion. It then is no seed: the history names that page, and it takes its turn by its
    /// [pattern](crate::Store::patterns).
    pub fn via(self, page: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { via: page.as_ref(), ..self }
    }

    /// Keeps a link from being put back or held for its [pattern](crate::Store::patterns), as befits
    /// the entries of a sitemap. Seeds, and pushes that are forced or exempt, are pinned anyway.
    pub fn pinned(self, is_pinned: bool) -> Self {
        Self { is_pinned, ..self }
    }

    /// Its depth, in place of 0 for a seed and one more than its page's for a link.
    pub fn depth(self, depth: u32) -> Self {
        Self { depth: Some(depth), ..self }
    }

    /// Puts the first visit off by this long. Meanwhile the entry counts among the revisits, and
    /// keeps no run alive.
    pub fn after(self, delay: Duration) -> Self {
        Self { after: delay, ..self }
    }

    pub(crate) fn fields(&self, digest: Digest) -> Fields<'a> {
        let Self { url, via, priority, payload, is_exempt, .. } = *self;
        let (depth, is_keyed_by_url) =
            (self.depth.unwrap_or(0), self.key.is_none() && self.digest.is_none());
        let fields = Fields { digest, is_keyed_by_url, url, via, depth, ..Fields::default() };
        Fields { priority, payload, is_exempt, ..fields }
    }
}

/// What can be pushed: a [`Push`], or a URL as any kind of text or bytes.
pub trait AsPush {
    /// The push that it stands for.
    fn as_push(&self) -> Push<'_>;
}

impl AsPush for Push<'_> {
    fn as_push(&self) -> Push<'_> {
        *self
    }
}

impl<Url: AsRef<[u8]>> AsPush for Url {
    fn as_push(&self) -> Push<'_> {
        Push::new(self)
    }
}

/// Many things to push: a slice, a `Vec` or an array of [`Push`]es, or of URLs.
pub trait Links {
    /// The pushes that they stand for.
    fn to_pushes(&self) -> Cow<'_, [Push<'_>]>;
}

impl Links for [Push<'_>] {
    fn to_pushes(&self) -> Cow<'_, [Push<'_>]> {
        self.into()
    }
}

impl<Url: AsRef<[u8]>> Links for [Url] {
    fn to_pushes(&self) -> Cow<'_, [Push<'_>]> {
        self.iter().map(Push::new).collect()
    }
}

macro_rules! links_of_slice {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        #[doc(hidden)]
        impl<$($generics)*> Links for $list {
            fn to_pushes(&self) -> Cow<'_, [Push<'_>]> {
                self[..].to_pushes()
            }
        }
    )*};
}

/// An empty array can only be one of pushes, or the type of `&[]` could not be inferred.
macro_rules! links_of_arrays {
    ($($length:literal)*) => { links_of_slice!($([Url: AsRef<[u8]>] [Url; $length];)*); };
}

links_of_slice! {
    [const N: usize] [Push<'_>; N];
    [] Vec<Push<'_>>;
    [Url: AsRef<[u8]>] Vec<Url>;
}
links_of_arrays!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);

impl<List: Links + ?Sized> Links for &List {
    fn to_pushes(&self) -> Cow<'_, [Push<'_>]> {
        List::to_pushes(self)
    }
}

/// Refuses more keys than one call may record.
pub fn check_key_count(keys: usize) -> Result<()> {
    let bytes = keys.saturating_mul(size_of::<Digest>());
    within("a record (16 bytes a key)", bytes, RECORD_LIMIT_BYTES)
}

pub fn within(what: &'static str, bytes: usize, limit_bytes: usize) -> Result<()> {
    if bytes <= limit_bytes {
        return Ok(());
    }
    Err(Error::TooLarge { what, bytes: bytes as u64, limit_bytes: limit_bytes as u64 })
}
