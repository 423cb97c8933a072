//! Somewhere to keep a store, and short forms of the calls that every test makes.

use std::time::Duration;

use seenlog::backend::{self, Backend, Listing};
use seenlog::{Digest, Lease, Options, Push};

/// Long enough for what must happen to have happened on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A location with no store yet, and whatever must live as long as it does.
pub struct Place {
    pub location: String,
    /// Whether entries of different keys come in one order. In a Cluster each shard has its own.
    pub has_one_order: bool,
    _owner: Box<dyn Sync>,
}

impl Place {
    pub fn new(location: String, has_one_order: bool, owner: impl Sync + 'static) -> Self {
        Self { location, has_one_order, _owner: Box::new(owner) }
    }

    pub fn embedded() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::new(folder.path().join("store").to_str().unwrap().to_owned(), true, folder)
    }

    pub fn open(&self, options: Options) -> Box<dyn Backend> {
        backend::open(&self.location, &options).unwrap()
    }

    pub fn refusal(&self, options: Options) -> seenlog::Error {
        backend::open(&self.location, &options).err().expect("the open succeeded")
    }
}

pub fn urls(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|n| format!("https://host{}.example/{n:06}", n % 7)).collect()
}

pub fn digests(store: &dyn Backend, keys: &[impl AsRef<[u8]>]) -> Vec<Digest> {
    store.digests(&keys.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

pub fn insert(store: &dyn Backend, keys: &[impl AsRef<[u8]>]) -> Vec<bool> {
    store.insert_digests(&digests(store, keys)).unwrap()
}

pub fn contains(store: &dyn Backend, keys: &[impl AsRef<[u8]>]) -> Vec<bool> {
    store.contains_digests(&digests(store, keys)).unwrap()
}

pub fn push(store: &dyn Backend, urls: &[impl AsRef<[u8]>]) -> Vec<bool> {
    store.push_many(&urls.iter().map(Push::new).collect::<Vec<_>>()).unwrap()
}

/// Leases what is ready now.
pub fn lease_ready(store: &dyn Backend, max: usize) -> Vec<Lease> {
    store.lease_within(max, Duration::ZERO).unwrap().expect("nothing is pending")
}

/// Waits for one lease.
pub fn lease(store: &dyn Backend) -> Lease {
    let mut leases = store.lease_within(1, PATIENCE).unwrap().expect("nothing is pending");
    leases.pop().expect("nothing became ready")
}

pub fn is_drained(store: &dyn Backend) -> bool {
    store.lease_within(1, Duration::ZERO).unwrap().is_none()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

pub fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}

pub fn listed(listing: seenlog::Result<Listing<'_>>) -> Vec<String> {
    sorted(listing.unwrap().map(|entry| text(entry.unwrap().url())).collect())
}
