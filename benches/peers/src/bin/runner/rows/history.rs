//! The history: its size beside SQLite, and what it costs to read as it grows.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use seenlog::{Completion, Durability, Lease, Options, Store, UrlState};

use crate::bench::{Bench, child};
use crate::databases::SqliteHistory;
use crate::inputs::{self, scatter};
use crate::measure::{self, Running, seconds};
use crate::report::{self, mib};

const PAGES_A_CALL: usize = 1000;
/// How many entries of the generated crawl are pending at a time.
const BREADTH: u64 = 100_000;
const SAMPLED_URLS: u64 = 1000;

/// Completes every entry with a result and with its links. Returns how many that was.
fn crawl(store: &Store, mut links_of: impl FnMut(&Lease) -> Vec<Vec<u8>>) -> Result<u64> {
    let mut done = 0;
    loop {
        let leases = store.lease_many(PAGES_A_CALL)?;
        if leases.is_empty() {
            return Ok(done);
        }
        done += leases.len() as u64;
        let pages: Vec<_> =
            leases.iter().map(|it| (links_of(it), inputs::result(it.id()))).collect();
        let pages =
            pages.iter().map(|(links, result)| Completion::new().links(links).result(result));
        store.complete_all(leases.into_iter().zip(pages).collect())?;
    }
}

fn open(path: &Path) -> Result<Store> {
    Ok(Options::new().durability(Durability::Process).open(path)?)
}

pub fn disk(bench: &Bench) -> Result<()> {
    let mut pages = HashMap::new();
    inputs::for_each_docs_page(|page, links| {
        let links: Vec<_> = links.into_iter().map(|link| String::from(link).into_bytes()).collect();
        pages.insert(String::from(page).into_bytes(), links);
        Ok(())
    })?;
    let (folder, seed) = (bench.scratch()?, format!("{}index.html", inputs::DOCS));
    let path = folder.path().join("store");
    let store = open(&path)?;
    store.push(&seed)?;
    let done = crawl(&store, |lease| {
        let page = lease.url().split(|&byte| byte == b'#').next().unwrap_or_default();
        pages.remove(page).unwrap_or_default()
    })?;
    report::heading(&format!(
        "The {done} links of B that a crawl reaches, each done with 40 bytes"
    ));
    store.compact()?;
    let theirs = SqliteHistory::size_of(folder.path(), store.history()?)? as f64;
    store.close()?;
    // Its reserve is room that it gives back on a full disk, and holds nothing.
    let reserve = path.join("RESERVE").metadata().map_or(0, |file| file.len());
    let ours = (measure::folder_bytes(&path)? - reserve) as f64;
    report::figure("seenlog, compacted", ours / done as f64, "B a URL");
    report::figure("SQLite, vacuumed", theirs / done as f64, "B a URL");
    report::at_most(0.5, "against SQLite", ours / theirs, "times");
    Ok(())
}

/// Each generated URL but the first few is the one link of an earlier one.
pub fn growing(bench: &Bench) -> Result<()> {
    let most = bench.settings.history_urls;
    bench.require_free_disk(500 * most)?;
    let (folder, mut next) = (bench.scratch()?, 0);
    let path = folder.path().join("store");
    for urls in [most / 100, most / 10, most] {
        let (store, seeds) = (open(&path)?, next..urls.min(next + BREADTH));
        next = seeds.end;
        store.push_many(&inputs::urls(seeds))?;
        crawl(&store, |_| inputs::urls((next..urls).take(1).inspect(|_| next += 1)))?;
        let journal_bytes = store.stats()?.journal_bytes;
        store.close()?;

        report::heading(&format!("{urls} done URLs, each with a referrer and 40 bytes"));
        report::figure("the store", measure::folder_bytes(&path)? as f64 / urls as f64, "B a URL");
        measure::evict(&path)?;
        let opening = seconds(|| Ok(Store::open_read_only(&path).map(drop)?))?;
        report::figure("opening, cache cold", opening, "s");
        report::figure("the journal that it replays", mib(journal_bytes), "MiB");
        if urls < most {
            stream(bench, folder.path(), urls)?;
        }
    }
    let status = child("ask-history")?.arg(&path).arg(most.to_string()).status()?;
    ensure!(status.success(), "a child ended with {status}");
    Ok(())
}

fn stream(bench: &Bench, folder: &Path, urls: u64) -> Result<()> {
    let [store, copy, lines] = ["store", "copy", "lines"].map(|name| folder.join(name));
    let run = |name: &str, target: f64, command: &mut Command| {
        let mut peak = 0;
        let time = seconds(|| Running::start(command)?.peak_anonymous_bytes().map(|it| peak = it))?;
        report::at_least(target, name, urls as f64 / time, "a second");
        report::figure("  its peak of anonymous memory", mib(peak), "MiB");
        anyhow::Ok(())
    };
    run("list", 1e6, &mut bench.seenlog("list", &store))?;
    run("list --json", 1e6, bench.seenlog("list", &store).arg("--json"))?;
    run("export", 2e5, bench.seenlog("export", &store).stdout(File::create(&lines)?))?;
    run("import", 2e5, bench.seenlog("import", &copy).stdin(File::open(&lines)?))?;
    ensure!(Store::open_read_only(&copy)?.history()?.count() as u64 == urls, "URLs were lost");
    Ok(std::fs::remove_dir_all(copy)?)
}

/// Runs in a process of its own, to have its memory and its reads to itself.
pub fn ask(path: &Path, urls: u64) -> Result<()> {
    measure::evict(path)?;
    let store = Store::open_read_only(path)?;
    let (before, mut asked) = (measure::resident_bytes(".history")?, 0..);
    let mut ask = |count| {
        // One at a time, or the URLs would count as the store's memory.
        for number in asked.by_ref().take(count as usize) {
            let mut url = Vec::new();
            inputs::append_url(&mut url, scatter(number) % urls);
            ensure!(store.status(url)?.state == UrlState::Done, "a URL is not done");
        }
        Ok(())
    };
    report::figure("the first status", measure::reads(|| ask(1))? as f64, "reads");
    // Until the directories of the indexes, and the checksums, are all in memory.
    ask(urls / 400)?;
    measure::evict(path)?;
    let mut time = 0.0;
    let reads = measure::reads(|| seconds(|| ask(SAMPLED_URLS)).map(|seconds| time = seconds))?;
    report::at_most(3.0, "a later status, cache cold", reads as f64 / SAMPLED_URLS as f64, "reads");
    report::figure("  its time", 1e3 * time / SAMPLED_URLS as f64, "ms");
    let memory = measure::resident_bytes(".history")?.saturating_sub(before);
    report::at_most(1.0, "the memory that those took", memory as f64 / urls as f64, "B a URL");
    Ok(())
}
