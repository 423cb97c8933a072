//! Ten million hosts: first each with pages that wait for their turn, and then each idle.

use std::process::{Command, Stdio};
use std::time::Instant;

use seenlog::{Completion, Durability, Lease, Options, Push, Result, Store};

use crate::measure::{peak_anonymous_bytes, report, seconds};
use crate::{BATCH, BUDGET_BYTES, url};

pub const STAGE: &str = "millions-stage";
const STAGES: [&str; 5] = ["push", "crawl a tenth", "list", "drain", "push to a tenth"];

/// Each stage has a process of its own, so that it is charged with no other's memory.
pub fn run(hosts: usize, pages: usize) -> Result<()> {
    let folder = tempfile::tempdir().expect("no temporary folder");
    for stage in STAGES {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([STAGE, stage, &hosts.to_string(), &pages.to_string()]).arg(folder.path());
        assert!(command.status().unwrap().success());
    }
    Ok(())
}

pub fn run_stage(stage: &str, hosts: usize, pages: usize, path: &str) -> Result<()> {
    println!("{hosts} hosts, {pages} pages each: {stage}");
    let (mut calls, started) = (Calls::default(), Instant::now());
    let (items, peak) = peak_anonymous_bytes(|| {
        let store =
            Options::new().memory(BUDGET_BYTES).durability(Durability::Process).open(path)?;
        drop(store.lease()?);
        report("  seconds to open, and to ask for a lease", started.elapsed().as_secs_f64(), 1.0);
        let items = match stage {
            "push" => push(&store, &mut calls, hosts * pages, |n| url(n % hosts, n / hosts))?,
            "crawl a tenth" => complete(&store, &mut calls, hosts / 10, true)?,
            "list" => store.hosts()?.try_fold(0, |count, host| host.map(|_| count + 1))?,
            "drain" => complete(&store, &mut calls, hosts * pages - hosts / 10, false)?,
            _ => push(&store, &mut calls, hosts / 10, |n| url(n * 10, pages))?,
        };
        assert_eq!(calls.time(|| store.stats())?.hosts, hosts as u64);
        store.close().map(|()| items)
    })?;
    let (rate, above) =
        (items as f64 / started.elapsed().as_secs_f64(), peak.saturating_sub(BUDGET_BYTES));
    println!("  {rate:.0} a second, in at most {} MiB", peak >> 20);
    report("  bytes a host above the budget", above as f64 / hosts as f64, 32.0);
    calls.report();
    Ok(())
}

fn push(
    store: &Store,
    calls: &mut Calls,
    count: usize,
    url: impl Fn(usize) -> String,
) -> Result<usize> {
    for start in (0..count).step_by(BATCH) {
        let urls: Vec<_> = (start..count.min(start + BATCH)).map(&url).collect();
        let pushes: Vec<_> = urls.iter().map(Push::new).collect();
        assert!(calls.time(|| store.push_many(&pushes))?.into_iter().all(|is_in| is_in));
    }
    Ok(count)
}

fn complete(store: &Store, calls: &mut Calls, count: usize, gives_text: bool) -> Result<usize> {
    let text = |lease: &Lease| format!("Page {0} has a few words, and {0} is one", lease.id());
    let mut left = count;
    while left > 0 {
        let leases = calls.time(|| store.lease_many(left.min(BATCH)))?;
        assert!(!leases.is_empty());
        left -= leases.len();
        let texts: Vec<_> = leases.iter().map(|lease| gives_text.then(|| text(lease))).collect();
        let endings =
            texts.iter().map(|text| text.iter().fold(Completion::new(), |it, text| it.text(text)));
        let pages = leases.into_iter().zip(endings).collect();
        calls.time(|| store.complete_all(pages))?;
    }
    Ok(count)
}

/// How many milliseconds each call took.
#[derive(Default)]
struct Calls(Vec<f64>);

impl Calls {
    fn time<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let (started, outcome) = (Instant::now(), call());
        self.0.push(started.elapsed().as_secs_f64() * 1000.0);
        outcome
    }

    fn report(mut self) {
        self.0.sort_by(f64::total_cmp);
        let slow = self.0.iter().filter(|&&ms| ms > 100.0).count();
        println!("  {slow} of {} calls took over 100 ms", self.0.len());
        report("  milliseconds for the longest", self.0[self.0.len() - 1], 100.0);
    }
}

/// The command's rate of pushing over a million hosts, against that of another build.
pub fn push_beside(other: &str) -> Result<()> {
    let folder = tempfile::tempdir().expect("no temporary folder");
    let list = folder.path().join("urls.txt");
    let lines: String = (0..4 * crate::HOSTS).map(|n| url(n % crate::HOSTS, n) + "\n").collect();
    std::fs::write(&list, lines).expect("the list could not be written");
    let cost = |program: &str, flags: &[&str]| {
        let store = tempfile::tempdir().expect("no temporary folder");
        let mut command = Command::new(program);
        command.arg("push").args([store.path(), &list]).args(flags).stderr(Stdio::null());
        seconds(|| {
            assert!(command.status().expect("the command did not start").success());
            Ok(())
        })
    };
    for flags in [&["--no-history"][..], &[]] {
        let own = |_| cost(env!("CARGO_BIN_EXE_seenlog"), flags);
        let ratio = crate::measure::median_of_turns(own, |_| cost(other, &[]))?;
        report(
            &format!("the time of `push` {flags:?} over 1M hosts, against the other's"),
            ratio,
            1.0,
        );
    }
    Ok(())
}
