//! What patterns add to the cost of a lease: `cargo bench --bench lanes [ENTRIES]`.

use std::time::{Duration, Instant};

use seenlog::{Completion, Durability, Options, Result, Store};

const PATTERNS: usize = 40;
const ROUNDS: usize = 5;

fn main() -> Result<()> {
    let entries = std::env::args().find_map(|text| text.parse().ok()).unwrap_or(200_000);
    println!("hosts  at a time  no text  with {PATTERNS} patterns a host");
    for (hosts, together) in [(1, 1), (1, 100), (100, 1), (100, 100)] {
        let mut best = [Duration::MAX; 2];
        for round in 0..2 * ROUNDS {
            let has_text = round % 2 == 1;
            let time = lease_time(entries, hosts, together, has_text)?;
            best[round % 2] = best[round % 2].min(time);
        }
        let [plain, weighed] = best.map(|time| time.as_nanos() as f64 / entries as f64);
        let ratio = weighed / plain;
        println!("{hosts:5} {together:10} {plain:5.0} ns {weighed:5.0} ns, {ratio:.2} times");
    }
    Ok(())
}

/// The time that is spent in leasing, while a whole queue is leased and completed.
fn lease_time(entries: usize, hosts: usize, together: usize, has_text: bool) -> Result<Duration> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let store = Options::new().durability(Durability::Process).open(folder.path())?;
    fill(&store, entries, hosts, has_text)?;
    let mut time = Duration::ZERO;
    loop {
        let started = Instant::now();
        let leases = store.lease_many(together)?;
        time += started.elapsed();
        if leases.is_empty() {
            return Ok(time);
        }
        let texts: Vec<_> = leases.iter().map(|lease| text_of(lease.id())).collect();
        let pages =
            leases.into_iter().zip(&texts).map(|(lease, text)| (lease, page(text, has_text)));
        store.complete_all(pages.collect())?;
    }
}

fn fill(store: &Store, entries: usize, hosts: usize, has_text: bool) -> Result<()> {
    store.push_many(&Vec::from_iter((0..hosts).map(|host| format!("https://{host}.example/"))))?;
    for seed in store.lease_many(hosts)? {
        let link = |number: usize| {
            let [first, second] =
                [number % PATTERNS / 8, number % 8].map(|it| char::from(b'a' + it as u8));
            format!("{}{first}{second}/{number}", seed.url_text())
        };
        let (links, text) = (Vec::from_iter((0..entries / hosts).map(link)), text_of(seed.id()));
        store.complete_with(seed, page(&text, has_text).links(&links))?;
    }
    Ok(())
}

fn text_of(id: u64) -> String {
    format!("an article with the code x{id:x}")
}

fn page(text: &str, has_text: bool) -> Completion<'_> {
    if has_text { Completion::new().text(text) } else { Completion::new() }
}
