//! What hosts, rules and revisits cost. It runs on Linux, and needs 8 GB of disk in `TMPDIR`.
//!
//! `cargo bench --bench hosts` runs every row, and `cargo bench --bench hosts -- rules` one.
//! `millions HOSTS PAGES` has other sizes, and `pushing PROGRAM` needs another build of seenlog.

mod measure;
mod millions;
mod throttled;

use std::env;
use std::process::{Command, Stdio};
use std::time::Duration;

use seenlog::{Durability, HostChange, Options, Push, Result, Rule, Store};
use tempfile::TempDir;

use self::measure::{median_of_turns, peak_anonymous_bytes, report, seconds};

const ROWS: [&str; 6] = ["millions", "resting", "rules", "revisits", "listing", "throttled"];
const HOSTS: usize = 1_000_000;
const ENTRIES: usize = 20_000_000;
const BUDGET_BYTES: u64 = 256 << 20;
/// Small, so that memory left over from it cannot hide what hosts take.
const SMALL_BUDGET_BYTES: u64 = 32 << 20;
const BATCH: usize = 1000;
const TIMED_ENTRIES: usize = 200_000;
const HOUR: Duration = Duration::from_secs(3600);

fn main() -> Result<()> {
    let args = Vec::from_iter(env::args().skip(1).filter(|arg| arg != "--bench"));
    let number = |text: &str| text.parse().expect("that is no number");
    match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["millions"] => millions::run(10 * HOSTS, 1),
        ["millions", hosts, pages] => millions::run(number(hosts), number(pages)),
        [millions::STAGE, stage, hosts, pages, store] => {
            millions::run_stage(stage, number(hosts), number(pages), store)
        }
        ["pushing", other] => millions::push_beside(other),
        ["resting"] => resting(),
        ["rules"] => rules(),
        ["revisits"] => revisits(),
        ["listing"] => listing(),
        ["throttled"] => throttled::run(),
        [throttled::WORKER, store] => throttled::work(store),
        // A process each, so that no row is charged with the memory of another.
        [] => {
            let run = |row| Command::new(env::current_exe().unwrap()).arg(row).status().unwrap();
            assert!(ROWS.into_iter().all(|row| run(row).success()));
            Ok(())
        }
        _ => panic!("the rows are {ROWS:?}"),
    }
}

fn new_store(budget_bytes: u64) -> Result<(Store, TempDir)> {
    let folder = tempfile::tempdir().expect("no temporary folder");
    Ok((Options::new().memory(budget_bytes).durability(Durability::Process).open(&folder)?, folder))
}

fn url(host: usize, page: usize) -> String {
    format!("https://www.site{host}.example/blog/archive/the-quick-brown-fox/{page}.html")
}

fn push_all(
    store: &Store,
    count: usize,
    url: impl Fn(usize) -> String,
    after: impl Fn(usize) -> Duration,
) -> Result<()> {
    (0..count).step_by(BATCH).try_for_each(|start| {
        let urls = Vec::from_iter((start..count.min(start + BATCH)).map(&url));
        let pushes =
            urls.iter().zip(start..).map(|(url, number)| Push::new(url).after(after(number)));
        assert!(store.push_many(&Vec::from_iter(pushes))?.into_iter().all(|is_in| is_in));
        Ok(())
    })
}

/// The seconds to lease and complete entries of a hundred hosts that are ready, ten at a time.
fn lease_cost(store: &Store, round: usize) -> Result<f64> {
    let url = |page| url(HOSTS + page % 100, round * TIMED_ENTRIES + page);
    push_all(store, TIMED_ENTRIES, url, |_| Duration::ZERO)?;
    seconds(|| {
        (0..TIMED_ENTRIES / 10).try_for_each(|_| {
            let leases = store.lease_many(10)?;
            assert_eq!(leases.len(), 10);
            store.complete_all(leases).map(drop)
        })
    })
}

/// Half of the hosts rest for a delay of their own, and the others were throttled.
fn with_resting_hosts(hosts: usize) -> Result<(Store, TempDir)> {
    let (store, folder) = new_store(SMALL_BUDGET_BYTES)?;
    let rest = |host: usize| HOUR + Duration::from_millis((host * 7919 % 86_400_000) as u64);
    for host in (0..hosts).step_by(2) {
        store.set_host(url(host, 0), HostChange::new().delay(rest(host)))?;
    }
    push_all(&store, 2 * hosts, |page| url(page % hosts, page), |_| Duration::ZERO)?;
    for host in 0..hosts {
        let lease = store.lease()?.expect("each host is ready once");
        match host % 2 {
            0 => drop(store.complete(lease, &[])?),
            _ => drop(store.throttle(lease, rest(host))?),
        }
    }
    assert!(store.lease()?.is_none());
    Ok((store, folder))
}

fn resting() -> Result<()> {
    let (many, peak) = peak_anonymous_bytes(|| with_resting_hosts(HOSTS))?;
    let above = peak.saturating_sub(SMALL_BUDGET_BYTES) as f64 / HOSTS as f64;
    report("bytes a host above the budget, at 1M hosts", above, 32.0);
    let few = with_resting_hosts(10)?;
    let ratio =
        median_of_turns(|round| lease_cost(&many.0, round), |round| lease_cost(&few.0, round))?;
    report("a lease beside 1M resting hosts, against beside 10", ratio, 2.0);
    Ok(())
}

fn rules() -> Result<()> {
    let rules = (0..997).map(|rule| match rule % 4 {
        0 => format!("https://www.site{rule}.example/calendar/*"),
        1 => format!("*/archive/{rule}-*"),
        2 => format!("https://www.site*.example/*\\?session{rule}=*"),
        _ => format!("*.format{rule}"),
    });
    let limits = [Rule::MaxLength(2000), Rule::MaxSegments(20), Rule::MaxRepeats(3)];
    let rules = Vec::from_iter(rules.map(Rule::Block).chain(limits));
    let urls = Vec::from_iter((0..1_000_000).map(|page| url(page % 10_000, page)));
    let push_cost = |rules: &[Rule]| {
        let (store, _folder) = new_store(BUDGET_BYTES)?;
        store.change_rules(rules, &[])?;
        let push = |urls: &[String]| {
            store.push_many(&Vec::from_iter(urls.iter().map(Push::new))).map(drop)
        };
        let cost = seconds(|| urls.chunks(BATCH).try_for_each(push))?;
        assert_eq!(store.stats()?.pending, urls.len() as u64);
        Ok(cost)
    };
    let ratio = median_of_turns(|_| push_cost(&rules), |_| push_cost(&[]))?;
    report("a push under 1,000 rules, against under none", ratio, 2.0);
    Ok(())
}

fn revisits() -> Result<()> {
    let (many, peak) = peak_anonymous_bytes(|| {
        let (store, folder) = new_store(BUDGET_BYTES)?;
        let after = |page: usize| HOUR + Duration::from_secs((page * 7919 % 2_592_000) as u64);
        push_all(&store, ENTRIES, |page| url(page % 1000, page), after)?;
        lease_cost(&store, 99)?;
        Ok((store, folder))
    })?;
    assert_eq!(many.0.stats()?.revisits, ENTRIES as u64);
    report(
        "peak memory with 20M revisits, against the budget",
        peak as f64 / BUDGET_BYTES as f64,
        1.0,
    );
    let none = new_store(BUDGET_BYTES)?;
    let ratio =
        median_of_turns(|round| lease_cost(&many.0, round), |round| lease_cost(&none.0, round))?;
    report("a lease beside 20M revisits, against beside none", ratio, 2.0);
    Ok(())
}

fn listing() -> Result<()> {
    let (store, folder) = new_store(BUDGET_BYTES)?;
    push_all(&store, ENTRIES, |page| url(page % HOSTS, page), |_| Duration::ZERO)?;
    assert_eq!(store.stats()?.hosts, HOSTS as u64);
    store.close()?;
    for flags in [&[][..], &["--json"]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_seenlog"));
        command.arg("hosts").arg(folder.path()).args(flags).stdout(Stdio::null());
        let time = seconds(|| {
            assert!(command.status().expect("the command did not start").success());
            Ok(())
        })?;
        report(&format!("seconds for `hosts` {flags:?} on 1M hosts and 20M entries"), time, 2.0);
    }
    Ok(())
}
