//! The seen-set's calls.

use std::borrow::Cow;

use super::batch::Batch;
use super::handle::Store;
use crate::error::Result;
use crate::model::key::{Digest, Normalization};
use crate::model::{Keying, Marking, WriteBatch, check_key_count};

/// # The seen-set
///
/// Keys are bytes, and are never trimmed. A call that takes many is far faster than a loop, and is
/// atomic: after a crash, all its keys are marked or none. So it takes at most 8,388,608 of them.
impl Store {
    /// The rules by which keys are normalised, if they are.
    pub fn normalization(&self) -> Option<&Normalization> {
        self.driver().normalization()
    }

    /// The bytes that are hashed for a key: the key itself, unless the store normalises URLs.
    pub fn key<'a>(&self, key: &'a [u8]) -> Cow<'a, [u8]> {
        Keying(self.normalization()).key(key)
    }

    /// The digests that this store keeps for keys. It takes no lock, so one thread can hash while
    /// another inserts.
    pub fn digests<K: AsRef<[u8]>>(&self, keys: &[K]) -> Vec<Digest> {
        Keying(self.normalization()).digests(keys)
    }

    /// Marks a key seen, and returns whether it was new. Of threads that insert one key, exactly
    /// one is told so.
    pub fn insert(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.mark(Marking::Seen, vec![self.digest(key.as_ref())])?[0])
    }

    /// Marks keys seen, and returns whether each was new. Of repeats, the first is.
    ///
    /// If the sync fails, the keys may be marked all the same: see
    /// [`Error::answers`](crate::Error::answers).
    pub fn insert_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<bool>> {
        check_key_count(keys.len())?;
        self.mark(Marking::Seen, self.digests(keys))
    }

    /// As [`insert_many`](Self::insert_many), for ready-made digests.
    pub fn insert_digests(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        self.mark(Marking::Seen, digests.into())
    }

    /// Marks keys seen for good, even in a store whose keys expire: for a crawler's own facts, of
    /// which there may be more than [values](Self::set_value) can hold.
    pub fn pin<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<()> {
        check_key_count(keys.len())?;
        self.mark(Marking::SeenForGood, self.digests(keys)).map(drop)
    }

    /// Whether a key is seen.
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.contains_digests(&[self.digest(key.as_ref())])?[0])
    }

    /// Whether each key is seen.
    pub fn contains_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<bool>> {
        self.contains_digests(&self.digests(keys))
    }

    /// As [`contains_many`](Self::contains_many), for ready-made digests.
    pub fn contains_digests(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        self.driver().contains(digests)
    }

    /// Makes a key new again, and returns whether it was seen. Its entries in the frontier stay.
    /// Bitmap mode cannot forget.
    pub fn forget(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.forget_many(&[key])?[0])
    }

    /// Makes keys new again, and returns whether each was seen.
    pub fn forget_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<bool>> {
        check_key_count(keys.len())?;
        self.mark(Marking::Forgotten, self.digests(keys))
    }

    /// As [`forget_many`](Self::forget_many), for ready-made digests.
    pub fn forget_digests(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        self.mark(Marking::Forgotten, digests.into())
    }

    /// Asks which keys are new, without marking them yet. See [`Batch`].
    pub fn batch<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Batch<'_>> {
        check_key_count(keys.len())?;
        self.batch_digests(&self.digests(keys))
    }

    /// As [`batch`](Self::batch), for ready-made digests.
    pub fn batch_digests(&self, digests: &[Digest]) -> Result<Batch<'_>> {
        check_key_count(digests.len())?;
        self.driver().ask(digests).map(|(is_new, marker)| Batch { marker, is_new })
    }

    pub(crate) fn mark(&self, marking: Marking, digests: Vec<Digest>) -> Result<Vec<bool>> {
        Ok(self.write(Vec::new(), &WriteBatch::of_marks(marking, digests))?.answers)
    }

    fn digest(&self, key: &[u8]) -> Digest {
        Digest::of(self.key(key))
    }
}
