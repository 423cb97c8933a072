//! What listening, steering and sharing cost. It needs `redis-server`, and 3 GB of disk in `TMPDIR`.
//!
//! ```text
//! cargo bench --features server-tests --bench sharing [-- listening|steering|four|take-over]
//! ```

#[allow(dead_code)]
#[path = "../tests/place/server.rs"]
mod server;

use std::env;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use seenlog::{Durability, Options, Push, Store};
use tempfile::tempdir;

const ROWS: [(&str, fn()); 4] =
    [("listening", listening), ("steering", steering), ("four", four), ("take-over", take_over)];

fn main() {
    let args = Vec::from_iter(env::args().skip(1).filter(|arg| arg != "--bench"));
    match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["drain", location, durability, batch] => {
            drain(&share(location, durability.parse().unwrap()), batch.parse().unwrap());
        }
        ["hold", location] => hold(location),
        [] => ROWS.iter().for_each(|(_, run)| run()),
        [row] => ROWS.iter().find(|(name, _)| *name == row).expect("no such row").1(),
        _ => panic!("name one row, or none"),
    }
}

fn url(page: usize) -> String {
    format!("https://www.site{}.example/blog/archive/the-quick-brown-fox/{page}.html", page % 1000)
}

fn share(location: impl AsRef<std::path::Path>, durability: Durability) -> Store {
    Options::new().shared(true).durability(durability).open(location).unwrap()
}

fn push(store: &Store, pages: Range<usize>) {
    for start in pages.clone().step_by(10_000) {
        let urls = Vec::from_iter((start..pages.end.min(start + 10_000)).map(url));
        assert!(
            !store.push_many(&Vec::from_iter(urls.iter().map(Push::new))).unwrap().contains(&false)
        );
    }
}

fn drain(store: &Store, batch: usize) {
    while let Some(leases) = store.lease_within(batch, Duration::MAX).unwrap() {
        store.complete_all(leases).unwrap();
    }
}

fn myself(args: &[&str]) -> Child {
    Command::new(env::current_exe().unwrap()).args(args).stdout(Stdio::piped()).spawn().unwrap()
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// Takes turns, and prints the median rate of the first and the median ratio of the two rates.
fn compare(
    what: &str,
    rounds: usize,
    pages: usize,
    ours: impl Fn() -> f64,
    base: impl Fn() -> f64,
) {
    let (mut rates, mut ratios) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        let (ours, base) = (ours(), base());
        rates.push(pages as f64 / ours);
        ratios.push(base / ours);
    }
    let [rate, ratio] = [rates, ratios].map(|mut figures| {
        figures.sort_by(f64::total_cmp);
        figures[rounds / 2]
    });
    println!("{what}: {rate:.0} a second, {ratio:.2} times");
}

fn listening() {
    const PAGES: usize = 200_000;
    let cost = |listens| {
        let folder = tempdir().unwrap();
        let options = Options::new().durability(Durability::Process).listen(listens);
        seconds(|| {
            let store = options.open(&folder).unwrap();
            push(&store, 0..PAGES);
            drain(&store, 10);
        })
    };
    compare(
        "a writer that listens, against one that does not",
        21,
        PAGES,
        || cost(true),
        || cost(false),
    );
}

fn steering() {
    const PAGES: usize = 1_000_000;
    let list = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&list, Vec::from_iter((0..PAGES).map(url)).join("\n")).unwrap();
    let cost = |has_writer: bool| {
        let folder = tempdir().unwrap();
        let _writer = Some(Store::open(&folder).unwrap()).filter(|_| has_writer);
        let mut push = Command::new(env!("CARGO_BIN_EXE_seenlog"));
        push.arg("push").args([folder.path(), list.path()]);
        let cost = seconds(|| assert!(push.status().unwrap().success()));
        assert_eq!(Store::open_read_only(&folder).unwrap().stats().unwrap().pending, PAGES as u64);
        cost
    };
    compare(
        "`push` through a live writer, against directly",
        5,
        PAGES,
        || cost(true),
        || cost(false),
    );
}

/// Each side gives the same promise: to survive a power cut, or only the end of a process.
fn four() {
    for (durability, fsync) in [("sync", "always"), ("process", "everysec")] {
        for (batch, pages) in [("1", 8000), ("100", 100_000)] {
            let cost = |location: &str| {
                let store = share(location, Durability::Process);
                push(&store, 0..pages);
                store.close().unwrap();
                let cost = seconds(|| {
                    let workers = [(); 4].map(|()| myself(&["drain", location, durability, batch]));
                    workers.into_iter().for_each(|mut it| assert!(it.wait().unwrap().success()));
                });
                assert_eq!(
                    share(location, Durability::Process).stats().unwrap().done,
                    pages as u64
                );
                cost
            };
            let folder = || cost(tempdir().unwrap().path().to_str().unwrap());
            let fleet = || {
                let settings = ["--appendonly", "yes", "--appendfsync", fsync];
                cost(&server::Server::start(&settings).address())
            };
            let what = format!("4 processes, {durability}, {batch} a call, against a fleet");
            compare(&what, 3, pages, folder, fleet);
        }
    }
}

/// A writer that says when it has pushed 10M entries, and then goes on pushing.
fn hold(location: &str) {
    const PAGES: usize = 10_000_000;
    let store = share(location, Durability::Sync);
    let pushed = store.stats().unwrap().keys as usize;
    push(&store, pushed..PAGES.max(pushed));
    println!("ready");
    push(&store, PAGES.max(pushed)..usize::MAX);
}

fn take_over() {
    let folder = tempdir().unwrap();
    let times = (0..7).map(|round| {
        let mut writer = myself(&["hold", folder.path().to_str().unwrap()]);
        BufReader::new(writer.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let client = share(folder.path(), Durability::Sync);
        let lease = || client.lease_within(100, Duration::MAX).unwrap().unwrap();
        let held = lease();
        // So that the journal is found at different lengths.
        std::thread::sleep(Duration::from_millis(100 + 70 * round));
        let time = seconds(|| {
            writer.kill().unwrap();
            client.complete_all(held).unwrap();
            assert_eq!(lease().len(), 100);
        });
        writer.wait().unwrap();
        time
    });
    let mut times = Vec::from_iter(times);
    times.sort_by(f64::total_cmp);
    println!(
        "from the kill to a new lease at 10M entries: {:.2} s; at most {:.2} s",
        times[3], times[6]
    );
}
