//! From what a caller gives to the digest that is marked seen.

use std::borrow::Cow;

use super::push::Push;
use crate::model::key::{Digest, Normalization};

/// A store's way of making keys: by these rules, or from the bytes as they stand.
#[derive(Clone, Copy)]
pub struct Keying<'r>(pub Option<&'r Normalization>);

impl Keying<'_> {
    pub fn key(self, key: &[u8]) -> Cow<'_, [u8]> {
        self.0.map_or(Cow::Borrowed(key), |rules| rules.apply(key))
    }

    pub fn digests<K: AsRef<[u8]>>(self, keys: &[K]) -> Vec<Digest> {
        let Some(rules) = self.0 else { return Digest::of_many(keys) };
        Digest::of_many(&keys.iter().map(|key| rules.apply(key.as_ref())).collect::<Vec<_>>())
    }

    /// A key that comes with a push is hashed as it stands.
    pub fn digests_of_pushes(self, pushes: &[Push]) -> Vec<Digest> {
        let keys =
            pushes.iter().map(|push| push.key.map_or_else(|| self.key(push.url), Into::into));
        let mut digests = Digest::of_many(&keys.collect::<Vec<_>>());
        digests.iter_mut().zip(pushes).for_each(|(own, push)| *own = push.digest.unwrap_or(*own));
        digests
    }
}
