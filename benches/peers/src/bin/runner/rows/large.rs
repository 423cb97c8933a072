//! The rows that share one large store.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use seenlog::Store;
use tempfile::TempDir;

use super::speed::time_dedup;
use super::{BATCH_KEYS, batches};
use crate::bench::{BUDGET_BYTES, Bench};
use crate::inputs::{self, scatter};
use crate::measure::{self, Running, median, medians, seconds};
use crate::report::{self, mib};

const PAGE_BYTES: u64 = 4096;

/// A store made by one run of `seenlog dedup` on the large input, and what that run cost.
pub struct LargeStore<'a> {
    bench: &'a Bench,
    path: PathBuf,
    /// It holds URLs 0 to `keys - 1`. Later rows add more.
    keys: u64,
    next_unused_id: u64,
    seconds: f64,
    anonymous_bytes: u64,
    bitmap_bytes: u64,
    written_bytes: u64,
    _folder: TempDir,
}

impl<'a> LargeStore<'a> {
    pub fn shared<'s>(slot: &'s mut Option<Self>, bench: &'a Bench) -> Result<&'s mut Self> {
        let store = slot.take().map_or_else(|| Self::build(bench), Ok)?;
        Ok(slot.insert(store))
    }

    fn build(bench: &'a Bench) -> Result<Self> {
        let lines = bench.settings.large_lines;
        bench.require_free_disk(110 * lines)?;
        let (folder, input_folder) = (bench.scratch()?, bench.scratch()?);
        let input = inputs::generated(input_folder.path(), lines)?;
        let path = folder.path().join("store");
        let (mut anonymous_bytes, mut elapsed) = (0, Duration::ZERO);
        let written_bytes = measure::bytes_written(|| {
            let start = Instant::now();
            anonymous_bytes =
                Running::start(bench.dedup(&path).arg(&input))?.peak_anonymous_bytes()?;
            elapsed = start.elapsed();
            Ok(())
        })?;
        let stats = Store::open_read_only(&path)?.stats()?;
        ensure!(stats.keys == lines / 2, "{} keys from {lines} lines", stats.keys);
        Ok(Self {
            bench,
            path,
            keys: stats.keys,
            next_unused_id: stats.keys,
            seconds: elapsed.as_secs_f64(),
            anonymous_bytes,
            bitmap_bytes: stats.bitmap_bytes,
            written_bytes,
            _folder: folder,
        })
    }

    pub fn scale(&self) -> Result<()> {
        let Bench { settings, data, .. } = self.bench;
        let input = inputs::generated(data, settings.lines)?;
        let [small] = medians(settings.rounds, [&|| Ok(time_dedup(self.bench, &input, &[])?.0)])?;
        let small = small * 1e9 / settings.lines as f64;
        let large = self.seconds * 1e9 / settings.large_lines as f64;
        report::heading(&format!("{} lines, {} new", settings.large_lines, self.keys));
        report::figure("whole process, one run", self.seconds, "s");
        report::figure("a line", large, "ns");
        report::figure("a line of A", small, "ns");
        report::at_most(2.0, "cost against A's", large / small, "times");
        Ok(())
    }

    pub fn memory(&self) -> Result<()> {
        report::heading(&format!("Memory on the way to {} keys", self.keys));
        report::figure("peak anonymous memory", mib(self.anonymous_bytes), "MiB");
        report::figure("mapped bitmaps, at the end", mib(self.bitmap_bytes), "MiB");
        let allowed = mib(BUDGET_BYTES + self.keys * 5 / 2);
        report::at_most(allowed, "both", mib(self.anonymous_bytes + self.bitmap_bytes), "MiB");

        let folder = self.bench.scratch()?;
        let small = folder.path().join("store");
        let dedup = answer(self.bench, &small, 0..1000)?;
        // Lines are printed before they are committed.
        thread::sleep(Duration::from_millis(200));
        report::at_most(
            16.0,
            "1,000 keys: peak resident memory",
            mib(dedup.memory_bytes("VmHWM")?),
            "MiB",
        );
        report::at_most(
            1.0,
            "1,000 keys: disk, while open",
            mib(measure::folder_bytes(&small)?),
            "MiB",
        );
        Ok(())
    }

    pub fn cold(&mut self) -> Result<()> {
        let store_bytes = measure::folder_bytes(&self.path)?;
        measure::evict(&self.path)?;
        let mut store = None;
        let loaded_bytes = measure::bytes_read(|| {
            self.load_bitmaps(store.insert(Store::open_read_only(&self.path)?))
        })?;
        let store = store.context("the store is open")?;
        let cost = |urls: &[Vec<u8>], batch_keys, is_seen| -> Result<[f64; 2]> {
            let start = Instant::now();
            let bytes = measure::bytes_read(|| look_up(&store, urls, batch_keys, is_seen))?;
            let totals = [bytes as f64 / PAGE_BYTES as f64, start.elapsed().as_secs_f64() * 1e6];
            Ok(totals.map(|total| total / urls.len() as f64))
        };
        // Few enough that they seldom share a page.
        let sample = (self.keys / 20_000).max(100);
        let stored = inputs::urls((0..2 * sample).map(|draw| scatter(draw) % self.keys));
        let (stored, more_stored) = stored.split_at(sample as usize);
        let [seen_reads, batched_micros] = cost(stored, 1000, true)?;
        let [_, single_micros] = cost(more_stored, 1, true)?;
        let [new_reads, _] = cost(&inputs::urls(self.unused_ids(10 * sample)), 1000, false)?;
        report::heading(&format!("Cold page cache at {} keys; a read is 4 KiB", self.keys));
        report::figure("the store", mib(store_bytes), "MiB");
        report::figure("its bitmaps", mib(self.bitmap_bytes), "MiB");
        report::figure("read to open it and load them", mib(loaded_bytes), "MiB");
        // Read-ahead and false positives loaded some keys too, which would flatter the counts.
        let cold_share = (store_bytes.saturating_sub(loaded_bytes) as f64
            / (store_bytes - self.bitmap_bytes) as f64)
            .min(1.0);
        report::figure("share of the keys then still cold", 100.0 * cold_share, "%");
        report::at_most(0.05, "a new key, scaled to all cold", new_reads / cold_share, "reads");
        report::at_most(1.3, "a seen key, scaled to all cold", seen_reads / cold_share, "reads");
        report::figure("a seen key, alone", single_micros, "us");
        report::figure("a seen key, in a batch of 1,000", batched_micros, "us");
        report::at_least(
            1.0,
            "overlap of a batch's reads",
            single_micros / batched_micros,
            "times",
        );
        Ok(())
    }

    /// Each round kills a writer after more lines, to meet journals of different lengths.
    pub fn recovery(&mut self) -> Result<()> {
        let rounds = self.bench.settings.rounds;
        let mut waits = Vec::new();
        for round in 1..=rounds {
            let mut writer = Running::start(self.bench.dedup(&self.path).stdin(Stdio::piped()))?;
            let ids = self.unused_ids(self.keys / 16 * round / rounds);
            inputs::write_urls(ids, writer.0.stdin.as_mut().context("a pipe")?)?;
            drop(writer);
            let (id, start) = (self.unused_ids(1), Instant::now());
            let _next_writer = answer(self.bench, &self.path, id)?;
            waits.push(start.elapsed().as_secs_f64());
        }
        report::heading(&format!(
            "From the start of dedup to its first answer, after kill -9 at {} keys",
            self.keys
        ));
        report::figure("median", median(waits.iter().copied()), "s");
        report::at_most(1.0, "longest", waits.into_iter().fold(0.0, f64::max), "s");
        Ok(())
    }

    /// A batch's wait runs from when it was due, so a stall also counts against those behind it.
    pub fn wait(&mut self) -> Result<()> {
        let store = Store::open(&self.path)?;
        self.load_bitmaps(&store)?;
        let ids = self.unused_ids(self.bench.settings.wait_seconds * 1_000_000);
        let (mut calls, mut waits) = (Vec::new(), Vec::new());
        let mut due = Instant::now();
        let written_bytes = measure::bytes_written(|| {
            for batch in batches(ids, BATCH_KEYS) {
                let urls = inputs::urls(batch);
                due += Duration::from_micros(BATCH_KEYS);
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let start = Instant::now();
                ensure!(!store.insert_many(&urls)?.contains(&false), "a new URL was called seen");
                calls.push(start.elapsed().as_secs_f64() * 1e3);
                waits.push(due.elapsed().as_secs_f64() * 1e3);
            }
            Ok(())
        })?;
        store.close()?;
        calls.sort_by(f64::total_cmp);
        report::heading(&format!(
            "{} batches of {BATCH_KEYS} new keys, at 1M keys a second",
            calls.len()
        ));
        report::figure("written meanwhile, with checkpoints and merges", mib(written_bytes), "MiB");
        report::figure("a call, median", calls[calls.len() / 2], "ms");
        report::figure("a call, 99th percentile", calls[calls.len() * 99 / 100], "ms");
        report::at_most(50.0, "a call, longest", calls[calls.len() - 1], "ms");
        report::at_most(
            50.0,
            "longest wait from when a batch was due",
            waits.into_iter().fold(0.0, f64::max),
            "ms",
        );
        Ok(())
    }

    pub fn disk(&self) -> Result<()> {
        let store = Store::open(&self.path)?;
        let compact_seconds = seconds(|| Ok(store.compact()?))?;
        let keys = store.stats()?.keys;
        store.close()?;
        let bytes_a_key = measure::folder_bytes(&self.path)? as f64 / keys as f64;
        report::heading("Disk");
        let written = self.written_bytes as f64 / self.keys as f64;
        report::figure(&format!("written on the way to {} keys", self.keys), written, "B a key");
        report::figure(&format!("compacting {keys} keys"), compact_seconds, "s");
        report::at_most(20.0, "size after compacting", bytes_a_key, "B a key");
        Ok(())
    }

    /// Ten probes a page leave almost no page of the bitmaps unread.
    fn load_bitmaps(&mut self, store: &Store) -> Result<()> {
        let ids = self.unused_ids(10 * store.stats()?.bitmap_bytes / PAGE_BYTES);
        look_up(store, &inputs::urls(ids), BATCH_KEYS, false)
    }

    fn unused_ids(&mut self, count: u64) -> Range<u64> {
        self.next_unused_id += count;
        self.next_unused_id - count..self.next_unused_id
    }
}

/// Starts `seenlog dedup`, and returns it, still running, once it has printed these new URLs.
fn answer(bench: &Bench, store: &Path, ids: Range<u64>) -> Result<Running> {
    let mut dedup =
        Running::start(bench.dedup(store).stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let input = dedup.0.stdin.as_mut().context("a pipe")?;
    let mut output = BufReader::new(dedup.0.stdout.as_mut().context("a pipe")?);
    for mut line in inputs::urls(ids) {
        line.push(b'\n');
        input.write_all(&line)?;
        let mut printed = Vec::new();
        output.read_until(b'\n', &mut printed)?;
        ensure!(printed == line, "dedup did not print a new URL");
    }
    Ok(dedup)
}

fn look_up(store: &Store, urls: &[Vec<u8>], batch_keys: u64, is_seen: bool) -> Result<()> {
    for batch in urls.chunks(batch_keys as usize) {
        ensure!(!store.contains_many(batch)?.contains(&!is_seen), "a wrong answer");
    }
    Ok(())
}
