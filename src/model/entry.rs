use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use super::row::{Fields, Row};
use super::visit::VisitId;
use crate::clock::time_of;
use crate::model::key::{Digest, glob_matches};

/// A page to fetch: a URL in the frontier, and what was pushed with it. It is cheap to clone.
#[derive(Clone)]
pub struct Entry {
    row: Arc<[u8]>,
}

impl Entry {
    pub(crate) fn from_row(row: Row) -> Self {
        Self { row: row.bytes.into() }
    }

    /// An entry that is in no embedded store.
    #[cfg(any(feature = "cli", feature = "fleet"))]
    pub(crate) fn from_fields(fields: &Fields) -> Self {
        let mut row = Vec::new();
        fields.encode(fields.id, super::FIRST_HOST, &mut row);
        Self { row: row.into() }
    }

    #[inline]
    pub(crate) fn row(&self) -> Row<'_> {
        Row::parse(&self.row).expect("an entry is made from a whole row")
    }

    #[inline(always)]
    pub(crate) fn fields(&self) -> Fields<'_> {
        self.row().fields()
    }

    /// A number that the entry keeps through retries, and that its store gives to no other.
    pub fn id(&self) -> u64 {
        self.fields().id
    }

    /// An id that is the same for every repeat of this visit, through retries, crashes, backups and
    /// merges. Make it a unique key in your own database, and each visit is stored exactly once.
    ///
    /// A revisit, a forced push, and a push after the key expired or was forgotten are new visits.
    pub fn visit_id(&self) -> VisitId {
        let Fields { digest, visit, .. } = self.fields();
        VisitId::new(digest, visit)
    }

    /// The URL, as it was spelled when pushed.
    pub fn url(&self) -> &[u8] {
        self.fields().url
    }

    /// The URL as text, with U+FFFD in the place of any bytes that are not UTF-8.
    pub fn url_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.url())
    }

    /// Whether its whole URL matches a glob, of the kind that a [`Rule`](crate::Rule) takes.
    pub fn matches(&self, glob: impl AsRef<[u8]>) -> bool {
        glob_matches(glob.as_ref(), self.url())
    }

    /// The digest of its key.
    pub fn digest(&self) -> Digest {
        self.fields().digest
    }

    /// What limits and delays apply to: the group it was pushed with, or else its host, or its
    /// domain in a store that groups by domain.
    pub fn group(&self) -> Cow<'_, [u8]> {
        self.fields().group()
    }

    /// How many links lead from a seed to it, by the shortest path that the history knows. An entry
    /// from before depths were kept has 0.
    pub fn depth(&self) -> u32 {
        self.fields().depth
    }

    /// The URL of the page that led to it. A seed has none, and nor has an entry of a store without
    /// a [history](crate::Store::status).
    pub fn via(&self) -> Option<&[u8]> {
        Some(self.fields().via).filter(|via| !via.is_empty())
    }

    /// Whether it was pushed as [exempt](crate::Push::exempt).
    pub fn is_exempt(&self) -> bool {
        self.fields().is_exempt
    }

    /// Whether its page has been done before, and this is its [revisit](crate::Completion::revisit).
    pub fn is_revisit(&self) -> bool {
        self.fields().interval_ms > 0
    }

    /// Its priority: higher goes first.
    pub fn priority(&self) -> i32 {
        self.fields().priority
    }

    /// The bytes that were pushed with it.
    pub fn payload(&self) -> &[u8] {
        self.fields().payload
    }

    /// How many attempts at it have failed.
    pub fn attempts(&self) -> u32 {
        self.fields().attempts
    }

    /// Why the last attempt failed.
    pub fn reason(&self) -> Option<&str> {
        Some(self.fields().reason).filter(|reason| !reason.is_empty())
    }

    /// When its back-off or deferral ends, or its revisit is due, if it is waiting.
    pub fn not_before(&self) -> Option<SystemTime> {
        time_of(self.fields().not_before_ms)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("id", &self.id())
            .field("url", &String::from_utf8_lossy(self.url()))
            .field("priority", &self.priority())
            .field("attempts", &self.attempts())
            .finish_non_exhaustive()
    }
}
