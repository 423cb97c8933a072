//! All that is recorded when a page is done.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::lease::Lease;
use super::pattern::Fingerprint;
use super::push::{Links, Push};
use super::values::ValueChange;
use crate::clock::whole_ms;

/// What a page led to: its links, when to fetch it again, and the crawler's own values. All of it
/// is recorded in one atomic step with the page being done.
///
/// ```
/// use std::time::Duration;
///
/// use seenlog::{Completion, Push, Revisit};
///
/// let links = [Push::new("https://example.com/about")];
/// let completion = Completion::new()
///     .links(&links)
///     .revisit(Revisit::after(Duration::from_secs(86_400)))
///     .payload("an ETag")
///     .value("pages", "7");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Completion<'a> {
    pub(super) links: Cow<'a, [Push<'a>]>,
    pub(super) refused: Vec<(Cow<'a, [Push<'a>]>, &'a str)>,
    pub(super) result: &'a [u8],
    pub(super) revisit: Option<Revisit>,
    pub(super) payload: Option<&'a [u8]>,
    pub(super) is_replaced: bool,
    pub(super) is_unasked: bool,
    pub(super) keeps_links: bool,
    pub(super) values: Vec<ValueChange<'a>>,
    pub(super) text: Option<&'a str>,
    pub(super) fingerprint: Option<&'a Fingerprint>,
}

/// What came of [completing a page](crate::Store::complete_page).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completed {
    /// For each link, whether it was enqueued.
    pub enqueued: Vec<bool>,
    /// Whether the page has text that the crawl had not met, beyond dates and the words of its URL.
    /// `None` if no text was given, if the lease had timed out, and on a fleet.
    pub has_new_text: Option<bool>,
}

impl<'a> Completion<'a> {
    /// A page that led to nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The links to push, each one deeper than the page.
    pub fn links(self, links: &'a (impl Links + ?Sized)) -> Self {
        Self { links: links.to_pushes(), ..self }
    }

    /// Links that are not followed, for the [history](crate::Store::status) to say why. They are not
    /// marked seen, and [can be pushed later](crate::Store::push_again). Call it once for each reason.
    ///
    /// A link keeps its first reason, except that `nofollow` gives way to any other, and any to a rule.
    pub fn refused(mut self, links: &'a (impl Links + ?Sized), reason: &'a str) -> Self {
        self.refused.push((links.to_pushes(), reason));
        self
    }

    /// What the [history](crate::Store::status) is to keep of the page, in at most 4 KiB.
    pub fn result(self, result: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { result: result.as_ref(), ..self }
    }

    /// Has the history keep the keys of [all the page's links](crate::Status::links), at 17 bytes
    /// each. A store with a limit on depth does so for every page.
    pub fn keep_links(self) -> Self {
        Self { keeps_links: true, ..self }
    }

    /// The text that a reader sees on the page, as [`Fingerprint::of_text`] takes it. From it the
    /// store learns which [patterns](crate::Store::patterns) bring something new. A fleet ignores it.
    pub fn text(self, text: &'a str) -> Self {
        Self { text: Some(text), fingerprint: None, ..self }
    }

    /// As [`text`](Self::text), for a page that is not text alone, or that was read elsewhere.
    pub fn fingerprint(self, fingerprint: &'a Fingerprint) -> Self {
        Self { text: None, fingerprint: Some(fingerprint), ..self }
    }

    /// Has the entry come back later, with all its attempts before it.
    pub fn revisit(self, revisit: Revisit) -> Self {
        Self { revisit: Some(revisit), ..self }
    }

    /// The payload that the entry comes back with, in place of its old one. Without a revisit, the
    /// history keeps it for when the page is [pushed again](crate::Store::push_again).
    pub fn payload(self, payload: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { payload: Some(payload.as_ref()), ..self }
    }

    /// The links take the page's place, as after a redirect, so it counts neither as done nor
    /// against a quota. It has no effect beside a revisit.
    pub fn replaced(self) -> Self {
        Self { is_replaced: true, ..self }
    }

    /// The host was not asked for the page, as when robots.txt forbids it. So its next entry need
    /// not wait for its delay.
    pub fn unasked(self) -> Self {
        Self { is_unasked: true, ..self }
    }

    /// Also sets a value, as [`Store::set_value`](crate::Store::set_value) does.
    pub fn value(mut self, name: &'a str, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.values.push((name, Some(bytes.as_ref())));
        self
    }
}

impl From<Lease> for (Lease, Completion<'_>) {
    fn from(lease: Lease) -> Self {
        (lease, Completion::new())
    }
}

/// When a page is to be fetched again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revisit {
    has_changed: bool,
    least: Duration,
    most: Duration,
}

impl Revisit {
    /// After this long.
    pub fn after(interval: Duration) -> Self {
        Self::adaptive(false, interval, interval)
    }

    /// Sooner for a page that changes, and later for one that does not. The first interval is
    /// `least`. After that it is halved if the page has changed, and grows by half if it has not,
    /// within `least` and `most`. If `most` is below `least`, `least` holds.
    pub fn adaptive(has_changed: bool, least: Duration, most: Duration) -> Self {
        Self { has_changed, least, most }
    }

    /// The interval that follows `last_ms`, which is 0 after a first visit.
    pub(crate) fn interval_ms(self, last_ms: u64) -> u64 {
        let next = if self.has_changed {
            last_ms / 2
        } else {
            last_ms.saturating_add(last_ms.div_ceil(2))
        };
        next.min(whole_ms(self.most)).max(whole_ms(self.least))
    }
}
