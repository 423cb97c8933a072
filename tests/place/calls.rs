//! Short forms of the calls that every test makes.

use std::time::Duration;

use seenlog::{Digest, Entries, Lease, Push, Status, Store};

/// Long enough for what must happen to have happened on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn urls(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|n| format!("https://host{}.example/{n:06}", n % 7)).collect()
}

pub fn digests(store: &Store, keys: &[impl AsRef<[u8]>]) -> Vec<Digest> {
    store.digests(&keys.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

pub fn insert(store: &Store, keys: &[impl AsRef<[u8]>]) -> Vec<bool> {
    store.insert_digests(&digests(store, keys)).unwrap()
}

pub fn contains(store: &Store, keys: &[impl AsRef<[u8]>]) -> Vec<bool> {
    store.contains_digests(&digests(store, keys)).unwrap()
}

pub fn push(store: &Store, urls: &[impl AsRef<[u8]>]) -> Vec<bool> {
    store.push_many(&urls.iter().map(Push::new).collect::<Vec<_>>()).unwrap()
}

/// Leases what is ready now.
pub fn lease_ready(store: &Store, max: usize) -> Vec<Lease> {
    store.lease_within(max, Duration::ZERO).unwrap().expect("nothing is pending")
}

/// Waits for one lease.
pub fn lease(store: &Store) -> Lease {
    let mut leases = store.lease_within(1, PATIENCE).unwrap().expect("nothing is pending");
    leases.pop().expect("nothing became ready")
}

pub fn is_drained(store: &Store) -> bool {
    store.lease_within(1, Duration::ZERO).unwrap().is_none()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

pub fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}

pub fn listed(listing: seenlog::Result<Entries>) -> Vec<String> {
    sorted(listing.unwrap().map(|entry| text(entry.unwrap().url())).collect())
}

pub fn urls_of(leases: &[Lease]) -> Vec<String> {
    leases.iter().map(|lease| text(lease.url())).collect()
}

/// Completes what is ready, one at a time, and returns the URLs.
pub fn drain(store: &Store) -> Vec<String> {
    let mut urls = Vec::new();
    while let Some(leases) = store.lease_within(1, Duration::ZERO).unwrap()
        && !leases.is_empty()
    {
        urls.extend(urls_of(&leases));
        store.complete_all(leases).unwrap();
    }
    urls
}

/// Pending, leased and failed.
pub fn counts(store: &Store) -> [u64; 3] {
    let stats = store.stats().unwrap();
    [stats.pending, stats.leased, stats.failed]
}

/// Moves a folder's keys and entries out of its journal. A fleet has no such step.
pub fn compact(store: &Store) {
    match store.compact() {
        Err(seenlog::Error::Unsupported { .. }) if seenlog::is_fleet(store.path()) => {}
        compacted => compacted.unwrap(),
    }
}

/// A status but for its time: the URL, state, depth, attempts, referrer, reason and result.
pub fn show(status: Status) -> String {
    let Status { url, state, depth, attempts, via, reason, result, .. } = status;
    let depth = depth.map(|depth| depth.to_string().into());
    let [depth, via, reason, result] = [depth, via, reason.map(Into::into), result]
        .map(|bytes| bytes.map_or("-".into(), |bytes| text(&bytes)));
    format!("{} {state} {depth} {attempts} {via} {reason} {result}", text(&url))
}

pub fn status(store: &Store, url: &str) -> String {
    show(store.status(url).unwrap())
}

/// Sorted, since a fleet's has no order.
pub fn history(store: &Store) -> Vec<String> {
    sorted(store.history().unwrap().map(|status| show(status.unwrap())).collect())
}

/// Leases this URL, and hands back the others that are ready.
pub fn lease_of(store: &Store, url: &str) -> Lease {
    lease_ready(store, 100).into_iter().find(|lease| lease.url() == url.as_bytes()).expect(url)
}
