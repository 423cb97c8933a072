//! A page is known by its parsed URL, even in a store that takes its keys as they are spelled.

use url::Url;

use crate::worker::Link;
use crate::{Digest, Entry, Normalization, Store};

/// The link that queues a page once, however it is spelled.
pub fn link_to(store: &Store, url: Url, payload: Vec<u8>) -> Link {
    let key = store.normalization().is_none().then(|| key_of(store, url.as_str()));
    Link { url: String::from(url).into(), key, payload, ..Link::default() }
}

/// If an entry was queued under another spelling than its page's key, the link that queues the page
/// in its place. A key that some program chose for it stands.
pub fn respelled(store: &Store, entry: &Entry, url: &Url) -> Option<Link> {
    let is_respelled = entry.digest() != Digest::of(key_of(store, url.as_str()))
        && entry.digest() == Digest::of(store.key(entry.url()));
    is_respelled.then(|| Link {
        priority: entry.priority(),
        depth: Some(entry.depth()),
        is_exempt: entry.is_exempt(),
        ..link_to(store, url.clone(), entry.payload().to_vec())
    })
}

pub fn key_of(store: &Store, url: &str) -> Vec<u8> {
    store.normalization().unwrap_or(&Normalization::new()).apply(url.as_bytes()).into_owned()
}
