//! The seen-set through the library's interface, on the real file system.

mod awaiting;
mod batches;
mod bitmap_mode;
#[cfg(unix)]
mod intercept;
mod model;
mod opening;
mod replaced;
mod sharing;
#[cfg(unix)]
mod socket;
mod threads;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use seenlog::internals::{Environment, Tuning};
use seenlog::{Lease, Options, Push, Store};
use tempfile::TempDir;

/// A path where no store is yet, and the guard that removes it.
fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("crawl.seen");
    (folder, path)
}

fn urls(numbers: Range<u64>) -> Vec<String> {
    numbers.map(|number| format!("https://host{}.example/page/{number}", number % 97)).collect()
}

/// Polls for something that must happen, however loaded the machine is.
#[track_caller]
fn wait_until(has_happened: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !has_happened() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn share(path: &Path, options: Options) -> Store {
    options.shared(true).open(path).unwrap()
}

/// Leases what is ready.
fn ready(store: &Store, max: usize) -> Vec<Lease> {
    store.lease_within(max, Duration::ZERO).unwrap().unwrap_or_default()
}

fn push_all(store: &Store, urls: &[impl AsRef<[u8]>]) {
    store.push_many(&Vec::from_iter(urls.iter().map(Push::new))).unwrap();
}

/// Options under which a few hundred keys meet checkpoints and merges.
fn tiny() -> Options {
    let tuning = Tuning {
        table_keys: Some(48),
        section_marks: 16,
        compaction_width: 3,
        ..Tuning::default()
    };
    Options::new().environment(Environment { tuning, ..Environment::default() })
}
