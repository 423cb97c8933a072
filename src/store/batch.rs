use std::fmt;

use crate::error::{Error, Result};
use crate::model::{Marker, Receipt};

/// Keys that have been asked about and not yet marked: ask, act, commit.
///
/// Acting first means that a crash can repeat work but never lose it. Dropping a batch marks
/// nothing. While it is open, `contains` does not see it, and a folder's other changes wait. A
/// client of a shared folder and a fleet lock nothing, so two of them may call one key new.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = seenlog::Store::open(folder.path())?;
/// let urls = ["https://a.example/", "https://b.example/", "https://a.example/"];
/// let batch = store.batch(&urls)?;
/// assert_eq!(batch.is_new(), [true, true, false]);
/// // Only the first was delivered.
/// batch.commit_prefix(1)?;
/// assert_eq!(store.contains_many(&urls)?, [true, false, true]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a batch marks nothing until it is committed"]
pub struct Batch<'a> {
    pub(super) marker: Marker<'a>,
    pub(super) is_new: Vec<bool>,
}

impl Batch<'_> {
    /// For each key, whether it is new: neither seen, nor earlier in this batch.
    pub fn is_new(&self) -> &[bool] {
        &self.is_new
    }

    /// Marks all the keys seen.
    pub fn commit(self) -> Result<()> {
        let keys = self.is_new.len();
        self.commit_prefix(keys)
    }

    /// Marks the first `keys` keys seen, counting the new and the seen alike.
    pub fn commit_prefix(self, keys: usize) -> Result<()> {
        self.mark(keys, false)?.wait()
    }

    /// As [`commit_prefix`](Self::commit_prefix), but returns once the keys are in the journal.
    /// Their sync goes on in the background, while the caller prepares the next batch.
    pub fn submit(self, keys: usize) -> Result<Receipt> {
        self.mark(keys, true)
    }

    fn mark(self, keys: usize, in_background: bool) -> Result<Receipt> {
        let is_new = self.is_new.get(..keys).ok_or_else(|| {
            Error::invalid("prefix", format!("{keys} keys, of a batch of {}", self.is_new.len()))
        })?;
        (self.marker)(is_new, in_background)
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("keys", &self.is_new.len()).finish_non_exhaustive()
    }
}
