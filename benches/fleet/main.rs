//! A fleet's speed, memory and politeness, against real servers on loopback.
//!
//! ```text
//! cargo bench --features server-tests --bench fleet [-- NAME [SIZE]]
//! ```

mod dedup;
mod history;
mod politeness;
mod queue;
#[allow(dead_code)]
#[path = "../../tests/place/server.rs"]
mod server;

use std::time::Duration;

use seenlog::{Lease, Options, Push, Store};

/// A name, what runs it, and its usual size.
type Benchmark = (&'static str, fn(u64), u64);

const BENCHMARKS: [Benchmark; 6] = [
    ("dedup", dedup::run, 10_000_000),
    ("memory", queue::memory, 1_000_000),
    ("history", history::memory, 100_000),
    ("queue", queue::speed, 20_000),
    ("resting", politeness::resting, 1_000_000),
    ("delay", politeness::delay, 100),
];

/// Persistence would add the same disk to both sides of every ratio.
const IN_MEMORY: [&str; 2] = ["--appendonly", "no"];

/// A URL of 75 bytes.
fn url(host: u64, page: u64) -> String {
    format!("https://host{host:07}.example/articles/{page:010}/a-title-of-some-length.html")
}

fn open(address: &str, options: Options) -> Store {
    options.open(server::volatile(address)).unwrap()
}

fn push(fleet: &Store, urls: impl Iterator<Item = String>) {
    for urls in Vec::from_iter(urls).chunks(10_000) {
        let enqueued = fleet.push_many(&Vec::from_iter(urls.iter().map(Push::new))).unwrap();
        assert!(!enqueued.contains(&false));
    }
}

fn lease(fleet: &Store, max: usize) -> Vec<Lease> {
    fleet.lease_within(max, Duration::ZERO).unwrap().unwrap_or_default()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let args = Vec::from_iter(std::env::args().skip(1).filter(|arg| !arg.starts_with('-')));
    let size = args.iter().find_map(|arg| arg.parse().ok());
    let is_named = |name: &str| args.iter().any(|arg| arg == name);
    let names_any = BENCHMARKS.iter().any(|(name, ..)| is_named(name));
    // A size alone is for `dedup`.
    let is_wanted =
        |name| if names_any { is_named(name) } else { size.is_none() || name == "dedup" };
    for (name, run, usual_size) in BENCHMARKS {
        if is_wanted(name) {
            run(size.unwrap_or(usual_size));
        }
    }
}
