//! Fifty healthy hosts beside one that answers 429 for a minute, with a kill halfway.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use seenlog::{Options, Result};

use crate::{new_store, push_all, url};

pub const WORKER: &str = "throttled-worker";
const HEALTHY_HOSTS: usize = 50;
const BUSY_HOST: &str = "www.site50.example";
const DELAY: Duration = Duration::from_millis(100);
const REST: Duration = Duration::from_secs(60);

/// Prints the host of each request, until it is killed.
pub fn work(store: &str) -> Result<()> {
    let store = Options::new().host_delay(DELAY).open(store)?;
    while let Some(mut leases) = store.lease_within(100, Duration::MAX)? {
        leases.iter().for_each(|lease| println!("{}", lease.group().escape_ascii()));
        for busy in leases.extract_if(.., |lease| *lease.group() == *BUSY_HOST.as_bytes()) {
            store.throttle(busy, REST)?;
        }
        store.complete_all(leases)?;
    }
    Ok(())
}

pub fn run() -> Result<()> {
    let (store, folder) = new_store(1 << 20)?;
    push_all(&store, 100_000, |page| url(page % (HEALTHY_HOSTS + 1), page), |_| Duration::ZERO)?;
    store.close()?;

    let (start, mut healthy, mut busy) = (Instant::now(), 0, Vec::new());
    for kill_at in [REST / 2, REST + Duration::from_secs(2)] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let mut worker =
            command.arg(WORKER).arg(folder.path()).stdout(Stdio::piped()).spawn().unwrap();
        for host in BufReader::new(worker.stdout.take().unwrap()).lines() {
            match host.unwrap() == BUSY_HOST {
                true => busy.push(start.elapsed()),
                false => healthy += 1,
            }
            if start.elapsed() >= kill_at {
                worker.kill().unwrap();
            }
        }
        worker.wait().unwrap();
    }
    let allowed = HEALTHY_HOSTS as f64 * start.elapsed().div_duration_f64(DELAY);
    println!(
        "the healthy hosts' share of the rate that their delay allows: {:.3}",
        f64::from(healthy) / allowed
    );
    println!("requests to the host that answers 429, at: {busy:.2?}");
    Ok(())
}
