//! Calls of the library, timed within the runner.

use std::fs;
use std::hint::black_box;
use std::thread;

use anyhow::{Result, ensure};
use seenlog::{Digest, Durability, Options, Store};
use seenlog_peers::SeenSet;

use super::BATCH_KEYS;
use crate::bench::Bench;
use crate::databases::{Batched, Fjall, SqliteSet, Synchronous};
use crate::inputs::{self, scatter};
use crate::measure::{medians, seconds};
use crate::report;

const SYNCED_ROUNDS_FACTOR: u64 = 5;

pub fn md5(bench: &Bench) -> Result<()> {
    let text = fs::read(inputs::docs_links(&bench.data)?)?;
    let keys = inputs::lines(&text);
    let one_by_one = |keys: &[&[u8]]| -> Vec<_> {
        keys.iter().map(|key| Digest::from_bytes(seenlog_peers::md5(key))).collect()
    };
    ensure!(Digest::of_many(&keys) == one_by_one(&keys), "the digests differ");
    let nanoseconds_a_key = |hash: &dyn Fn(&[&[u8]]) -> Vec<Digest>| {
        let seconds = seconds(|| {
            keys.chunks(BATCH_KEYS as usize).for_each(|batch| drop(black_box(hash(batch))));
            Ok(())
        })?;
        Ok(seconds * 1e9 / keys.len() as f64)
    };
    let [scalar, batch] = medians(
        bench.settings.rounds,
        [&|| nanoseconds_a_key(&one_by_one), &|| nanoseconds_a_key(&|keys| Digest::of_many(keys))],
    )?;
    report::heading("MD5 of B's keys");
    report::figure("the md-5 crate", scalar, "ns a key");
    report::figure("Digest::of_many", batch, "ns a key");
    report::at_least(5.0, "speed", scalar / batch, "times");
    Ok(())
}

pub fn single(bench: &Bench) -> Result<()> {
    let unsynced = inputs::urls(0..50 * bench.settings.single_keys);
    let synced = &unsynced[..bench.settings.single_keys as usize];
    let [process, sqlite_normal] = medians(
        bench.settings.rounds,
        [&|| seenlog_rate(bench, &unsynced, Durability::Process, 1), &|| {
            sqlite_rate(bench, &unsynced, Synchronous::Normal)
        }],
    )?;
    // These lie close together, at the pace of a disk that changes by the second.
    let [sync, sqlite_full, fjall, threads] = medians(
        SYNCED_ROUNDS_FACTOR * bench.settings.rounds,
        [
            &|| seenlog_rate(bench, synced, Durability::Sync, 1),
            &|| sqlite_rate(bench, synced, Synchronous::Full),
            &|| fjall_rate(bench, synced),
            &|| seenlog_rate(bench, synced, Durability::Sync, 8),
        ],
    )?;
    report::heading("Single inserts");
    report::figure("seenlog, process", process, "a second");
    report::figure("SQLite, synchronous=NORMAL", sqlite_normal, "a second");
    report::figure("seenlog, sync", sync, "a second");
    report::figure("SQLite, synchronous=FULL", sqlite_full, "a second");
    report::figure("fjall, synced", fjall, "a second");
    report::figure("seenlog, sync, 8 threads", threads, "a second");
    report::at_least(3.0, "process against SQLite", process / sqlite_normal, "times");
    report::at_least(1.0, "sync against SQLite", sync / sqlite_full, "times");
    report::at_least(1.0, "sync against fjall", sync / fjall, "times");
    report::at_least(3.0, "8 threads against one", threads / sync, "times");
    Ok(())
}

fn seenlog_rate(
    bench: &Bench,
    urls: &[Vec<u8>],
    durability: Durability,
    threads: usize,
) -> Result<f64> {
    let folder = bench.scratch()?;
    let store = &Options::new().durability(durability).open(folder.path().join("store"))?;
    rate(urls, || {
        thread::scope(|scope| {
            let shares = urls.chunks(urls.len().div_ceil(threads));
            let start =
                |share| scope.spawn(move || insert_each(share, |url| Ok(store.insert(url)?)));
            let workers: Vec<_> = shares.map(start).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("no insert panics"))
        })
    })
}

fn sqlite_rate(bench: &Bench, urls: &[Vec<u8>], synchronous: Synchronous) -> Result<f64> {
    let folder = bench.scratch()?;
    let set = SqliteSet::create(folder.path(), synchronous)?;
    rate(urls, || insert_each(urls, |url| set.insert_now(url)))
}

fn fjall_rate(bench: &Bench, urls: &[Vec<u8>]) -> Result<f64> {
    let folder = bench.scratch()?;
    let mut set = Batched::new(Fjall::create(folder.path())?);
    rate(urls, || {
        insert_each(urls, |url| {
            let is_new = set.insert(url)?;
            set.commit()?;
            Ok(is_new)
        })
    })
}

fn insert_each(urls: &[Vec<u8>], mut insert: impl FnMut(&[u8]) -> Result<bool>) -> Result<()> {
    for url in urls {
        ensure!(insert(url)?, "a new URL was called seen");
    }
    Ok(())
}

fn rate(urls: &[Vec<u8>], work: impl FnOnce() -> Result<()>) -> Result<f64> {
    Ok(urls.len() as f64 / seconds(work)?)
}

pub fn skew(bench: &Bench) -> Result<()> {
    const SHARED: u64 = 0x5eed_5eed_5eed_5eed;
    let [uniform, first, last, first_counting, last_counting] = medians(
        bench.settings.rounds,
        [
            &|| digest_seconds(bench, |id| [scatter(id), scatter(!id)]),
            &|| digest_seconds(bench, |id| [SHARED, scatter(id)]),
            &|| digest_seconds(bench, |id| [scatter(id), SHARED]),
            &|| digest_seconds(bench, |id| [SHARED, id]),
            &|| digest_seconds(bench, |id| [id, SHARED]),
        ],
    )?;
    report::heading("Skewed digests: insert, compact, look up as many stored and absent");
    report::figure("uniform", uniform, "s");
    for (label, seconds) in [
        ("first 8 bytes shared, the rest random", first),
        ("last 8 bytes shared, the rest random", last),
        ("first 8 bytes shared, the rest counting", first_counting),
        ("last 8 bytes shared, the rest counting", last_counting),
    ] {
        report::at_most(10.0, label, seconds / uniform, "times");
    }
    Ok(())
}

fn digest_seconds(bench: &Bench, halves: fn(u64) -> [u64; 2]) -> Result<f64> {
    let digest = |id| {
        let [first, last] = halves(id).map(u128::from);
        Digest::from_bytes((first << 64 | last).to_be_bytes())
    };
    let digests: Vec<_> = (0..2 * bench.settings.skew_keys).map(digest).collect();
    let (stored, absent) = digests.split_at(digests.len() / 2);
    let folder = bench.scratch()?;
    seconds(|| {
        let store = Store::open(folder.path().join("store"))?;
        for batch in stored.chunks(BATCH_KEYS as usize) {
            ensure!(!store.insert_digests(batch)?.contains(&false), "a new digest was called seen");
        }
        store.compact()?;
        for (digests, is_seen) in [(stored, true), (absent, false)] {
            for batch in digests.chunks(BATCH_KEYS as usize) {
                ensure!(!store.contains_digests(batch)?.contains(&!is_seen), "a wrong answer");
            }
        }
        Ok(store.close()?)
    })
}
