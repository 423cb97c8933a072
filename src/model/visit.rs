//! Telling one visit to a page from the next.
//!
//! A visit's id is its key's digest and a tag, which its entry carries. A key's first visit has a
//! tag that can be worked out again, so the page repeats that visit if it is found anew after a
//! restore. Any other visit draws a new tag: counting them would use a number twice after a restore
//! or a merge, and the user's database would turn the later visit away.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

use crate::model::key::Digest;

/// Sets the visits of one key apart. It is 0, or has [`TAGGED`] set.
pub type VisitTag = u64;

/// No entry's id has this bit, so a fleet can keep either in one field.
pub const TAGGED: VisitTag = 1 << 63;

/// A tag that follows from these numbers.
pub fn tag_of<const N: usize>(numbers: [u64; N]) -> VisitTag {
    xxh3_64(numbers.map(u64::to_le_bytes).as_flattened()) | TAGGED
}

/// The same for every repeat of one visit to a page, and different between visits. It is shown as
/// 32 hexadecimal digits. See [`Entry::visit_id`](crate::Entry::visit_id).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VisitId(u128);

impl VisitId {
    pub(super) fn new(digest: Digest, tag: VisitTag) -> Self {
        Self(u128::from_be_bytes(digest.to_bytes()) ^ u128::from(tag))
    }
}

impl From<VisitId> for u128 {
    fn from(id: VisitId) -> Self {
        id.0
    }
}

impl fmt::Display for VisitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for VisitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VisitId({self})")
    }
}
