//! Distinct URLs from a generator, through a pipe, with a kill on the way.

use std::ops::Range;
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use seenlog::Store;

use super::{BATCH_KEYS, batches};
use crate::bench::{BUDGET_BYTES, Bench, stored_keys};
use crate::inputs::{self, scatter};
use crate::measure::{self, Running, seconds};
use crate::report::{self, mib};

/// One URL in this many is looked up afterwards.
const SAMPLE_STRIDE: u64 = 100;

pub fn run(bench: &Bench) -> Result<()> {
    let keys = bench.settings.billion_keys;
    // The store, and a copy of it during its largest merge.
    bench.require_free_disk(40 * keys)?;
    let folder = bench.scratch()?;
    let path = folder.path().join("store");
    report::heading(&format!("{keys} distinct URLs"));

    let start = Instant::now();
    let sent = keys * 3 / 5;
    let mut dedup = start_dedup(bench, &path)?;
    inputs::write_urls(0..sent, dedup.0.stdin.as_mut().context("a pipe")?)?;
    drop(dedup);
    // A crash leaves a prefix, so the count tells where to go on from.
    let kept = stored_keys(&path)?;
    report::figure("sent before kill -9", sent as f64, "URLs");
    report::figure("kept", kept as f64, "URLs");
    let anonymous_bytes = finish(bench, &path, kept - kept / 100..keys)?;
    report::figure("in all, with 1% of those sent again", start.elapsed().as_secs_f64(), "s");

    let store = Store::open_read_only(&path)?;
    let stats = store.stats()?;
    ensure!(stats.keys == keys, "the store counts {} keys", stats.keys);
    let allowed = mib(BUDGET_BYTES + keys * 5 / 2);
    let memory = mib(anonymous_bytes + stats.bitmap_bytes);
    report::at_most(allowed, "peak anonymous memory and bitmaps", memory, "MiB");
    report::figure(
        "disk, not compacted",
        measure::folder_bytes(&path)? as f64 / keys as f64,
        "B a key",
    );
    for (label, first_id, is_seen) in [("stored", 0, true), ("absent", keys, false)] {
        let sample = keys / SAMPLE_STRIDE;
        let seconds = seconds(|| check_sample(&store, first_id, sample, is_seen))?;
        report::figure(&format!("{sample} {label} URLs, all answered rightly"), seconds, "s");
    }
    Ok(())
}

fn start_dedup(bench: &Bench, store: &Path) -> Result<Running> {
    let dedup = Running::start(bench.dedup(store).stdin(Stdio::piped()))?;
    // The default of 64 KiB would cut every batch short.
    rustix::pipe::fcntl_setpipe_size(dedup.0.stdin.as_ref().context("a pipe")?, 1 << 20)?;
    Ok(dedup)
}

/// Sends the URLs to a new process, and returns its peak anonymous memory.
fn finish(bench: &Bench, store: &Path, ids: Range<u64>) -> Result<u64> {
    let mut dedup = start_dedup(bench, store)?;
    let mut input = dedup.0.stdin.take().context("a pipe")?;
    let generator = thread::spawn(move || inputs::write_urls(ids, &mut input));
    let anonymous_bytes = dedup.peak_anonymous_bytes()?;
    generator.join().expect("the generator does not panic")?;
    Ok(anonymous_bytes)
}

fn check_sample(store: &Store, first_id: u64, sample: u64, is_seen: bool) -> Result<()> {
    for draws in batches(0..sample, BATCH_KEYS) {
        let ids = draws.map(|draw| first_id + draw * SAMPLE_STRIDE + scatter(draw) % SAMPLE_STRIDE);
        let urls = inputs::urls(ids);
        for (url, answer) in urls.iter().zip(store.contains_many(&urls)?) {
            ensure!(answer == is_seen, "a wrong answer for {}", url.escape_ascii());
        }
    }
    Ok(())
}
