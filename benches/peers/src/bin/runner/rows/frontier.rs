//! The queue: its speed beside SQLite, and its memory when long.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use seenlog::{Completion, Options, Push, Store};

use super::{BATCH_KEYS, batches};
use crate::bench::{BUDGET_BYTES, BYTES_A_HOST, Bench, child};
use crate::databases::{SqliteHistory, SqliteQueue};
use crate::inputs::{self, scatter};
use crate::measure::{self, Running, seconds};
use crate::report::{self, mib};

const PAYLOAD: [u8; 200] = [b'p'; 200];
/// After each reopening, one entry in this many is leased and completed.
const DRAINED_SHARE: u64 = 10;

/// A queue that pushes, and drains, a batch at a time.
trait Queue {
    fn push_batch(&self, urls: &[Vec<u8>]) -> Result<()>;

    /// Leases up to `most` entries and completes them. Returns how many there were.
    fn drain_batch(&self, most: u64) -> Result<u64>;
}

impl Queue for Store {
    fn push_batch(&self, urls: &[Vec<u8>]) -> Result<()> {
        self.push_many(&urls.iter().map(Push::new).collect::<Vec<_>>())?;
        Ok(())
    }

    fn drain_batch(&self, most: u64) -> Result<u64> {
        let leases = black_box(self.lease_many(most.try_into()?)?);
        let count = leases.len() as u64;
        let results: Vec<_> = leases.iter().map(|lease| inputs::result(lease.id())).collect();
        let completions = results.iter().map(|result| Completion::new().result(result));
        self.complete_all(leases.into_iter().zip(completions).collect())?;
        Ok(count)
    }
}

macro_rules! queue_of_sqlite {
    ($($database:ty),*) => {$(
        impl Queue for $database {
            fn push_batch(&self, urls: &[Vec<u8>]) -> Result<()> {
                self.push(urls)
            }

            fn drain_batch(&self, most: u64) -> Result<u64> {
                let leases = black_box(self.lease(most.try_into()?)?);
                self.complete(&leases)?;
                Ok(leases.len() as u64)
            }
        }
    )*};
}

queue_of_sqlite!(SqliteQueue, SqliteHistory);

pub fn queue(bench: &Bench) -> Result<()> {
    let settings = &bench.settings;
    let urls = inputs::urls(0..settings.queue_entries);
    report::heading(&format!(
        "Push {} entries, then lease and complete them, {} a call",
        urls.len(),
        settings.queue_batch
    ));
    let mut runs: [Vec<_>; 4] = Default::default();
    for round in 0..settings.rounds {
        runs[0].push(cycle(bench, &urls, |folder| Ok(Store::open(folder)?))?);
        runs[1]
            .push(cycle(bench, &urls, |folder| Ok(Options::new().history(false).open(folder)?))?);
        if round < settings.database_rounds {
            runs[2].push(cycle(bench, &urls, SqliteHistory::create)?);
            runs[3].push(cycle(bench, &urls, SqliteQueue::create)?);
        }
    }
    let rate = |name: &str, runs: &[[f64; 2]]| {
        let [push, drain] = [0, 1].map(|phase| measure::median(runs.iter().map(|run| run[phase])));
        let rate = urls.len() as f64 / (push + drain);
        report::figure(&format!("{name}: push"), push, "s");
        report::figure(&format!("{name}: lease, complete, close"), drain, "s");
        report::figure(&format!("{name}: all three"), rate, "a second");
        (rate, drain)
    };
    let (with, (without, drain)) = (rate("seenlog", &runs[0]).0, rate("without history", &runs[1]));
    report::at_least(0.8, "rate against that without history", with / without, "times");
    if settings.database_rounds > 0 {
        let (theirs, bare) = (rate("SQLite", &runs[2]).0, rate("SQLite without", &runs[3]));
        report::at_least(5.0, "rate against SQLite", with / theirs, "times");
        report::at_least(5.0, "the same, both without history", without / bare.0, "times");
        report::at_least(4.0, "their lease and complete alone", bare.1 / drain, "times");
    }
    Ok(())
}

/// The seconds to fill a new queue, and to drain and close it.
fn cycle<Q: Queue>(
    bench: &Bench,
    urls: &[Vec<u8>],
    create: fn(&Path) -> Result<Q>,
) -> Result<[f64; 2]> {
    let batch = bench.settings.queue_batch;
    let folder = bench.scratch()?;
    let queue = create(folder.path())?;
    let push = seconds(|| urls.chunks(batch as usize).try_for_each(|urls| queue.push_batch(urls)))?;
    let drain = seconds(|| {
        let mut done = 0;
        while let count @ 1.. = queue.drain_batch(batch)? {
            done += count;
        }
        drop(queue);
        ensure!(done == urls.len() as u64, "{done} of {} entries were leased", urls.len());
        Ok(())
    })?;
    Ok([push, drain])
}

pub fn pending(bench: &Bench) -> Result<()> {
    let entries = bench.settings.pending_entries;
    bench.require_free_disk(700 * entries)?;
    for (hosts, priorities) in [(entries.div_ceil(20), 1), (100, 10_000)] {
        report::heading(&format!(
            "{entries} pending with 200-byte payloads; hosts: {hosts}, priorities: {priorities}"
        ));
        let folder = bench.scratch()?;
        let store = folder.path().join("store");
        let allowed = mib(BUDGET_BYTES + BYTES_A_HOST * hosts);

        let start = Instant::now();
        let counts = [entries, hosts, priorities].map(|count| count.to_string());
        let filling = Running::start(child("fill-queue")?.arg(&store).args(counts))?;
        let peak = filling.peak_anonymous_bytes()?;
        report::figure("pushing", start.elapsed().as_secs_f64(), "s");
        report::at_most(allowed, "peak anonymous memory while pushing", mib(peak), "MiB");
        report::figure("the store", mib(measure::folder_bytes(&store)?), "MiB");

        // The second time, the runs hold rows that are done.
        for pending in [entries, entries - entries / DRAINED_SHARE] {
            measure::evict(&store)?;
            let mut reopen = child("reopen-queue")?;
            let leasing = Running::start(reopen.arg(&store).arg(pending.to_string()))?;
            let peak = leasing.peak_anonymous_bytes()?;
            report::at_most(allowed, "peak anonymous memory after reopening", mib(peak), "MiB");
        }
    }
    Ok(())
}

/// Runs in a process of its own, whose memory the parent watches.
pub fn fill(store: &Path, entries: u64, hosts: u64, priorities: u64) -> Result<()> {
    let store = Store::open(store)?;
    let mut urls = vec![Vec::new(); BATCH_KEYS as usize];
    for ids in batches(0..entries, BATCH_KEYS) {
        let mut pushes = Vec::new();
        for (url, id) in urls.iter_mut().zip(ids) {
            url.clear();
            inputs::append_url_on_host(url, id, id % hosts);
            let priority = (scatter(!id) % priorities).try_into()?;
            pushes.push(Push::new(&*url).priority(priority).payload(&PAYLOAD));
        }
        store.push_many(&pushes)?;
    }
    Ok(store.close()?)
}

/// Runs in a process of its own, whose memory the parent watches.
pub fn reopen(path: &Path, entries: u64) -> Result<()> {
    let start = Instant::now();
    let mut opened = None;
    let read_bytes = measure::bytes_read(|| {
        let store = opened.insert(Store::open(path)?);
        ensure!(store.lease()?.is_some_and(|lease| lease.payload() == PAYLOAD), "no first entry");
        Ok(())
    })?;
    report::figure("reopening to the first lease, cache cold", start.elapsed().as_secs_f64(), "s");
    report::figure("read for that", mib(read_bytes), "MiB");

    let store = opened.expect("the closure opened it");
    ensure!(store.stats()?.pending == entries, "entries were lost");
    let wanted = entries / DRAINED_SHARE;
    let seconds = seconds(|| {
        for batch in batches(0..wanted, 1000) {
            let count = batch.end - batch.start;
            ensure!(store.drain_batch(count)? == count, "too few entries were leased");
        }
        Ok(())
    })?;
    report::figure(&format!("leasing and completing {wanted}"), seconds, "s");
    Ok(store.close()?)
}
