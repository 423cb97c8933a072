//! A page is known by its parsed URL, even in a store that takes its keys as they are spelled.

use url::Url;

use crate::crawl::note::Note;
use crate::crawl::urls::key_of;
use crate::worker::Link;
use crate::{Digest, Entry, Store};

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
    // The link comes from a page, and would no longer pass for a seed.
    let payload = || match Note::of(entry) {
        note if note.is_of_seed(entry) => Note { is_moved_seed: true, ..note }.encode(),
        _ => entry.payload().to_vec(),
    };
    is_respelled.then(|| Link {
        priority: entry.priority(),
        depth: Some(entry.depth()),
        is_exempt: entry.is_exempt(),
        ..link_to(store, url.clone(), payload())
    })
}
