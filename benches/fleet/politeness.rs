//! What resting hosts cost, and how closely many workers keep one host's delay.

use std::time::{Duration, Instant, UNIX_EPOCH};

use seenlog::{HostChange, Options, Store};

use crate::server::{Cluster, Server};
use crate::{IN_MEMORY, lease, median, open, push, url};

const HOUR: Duration = Duration::from_secs(3600);
const LEASES: u64 = 2_000;
const WORKERS: usize = 8;
const DELAY: Duration = Duration::from_millis(100);

/// A fleet whose first hosts each have a page, and rest. One in a thousand has a delay of its own.
fn with_resting_hosts(server: &Server, hosts: u64) -> Store {
    let fleet = open(&server.address(), Options::new().host_delay(HOUR));
    push(&fleet, (0..hosts).map(|host| url(host, 0)));
    for host in (0..hosts).step_by(1_000) {
        let delay = HostChange::new().delay(HOUR + Duration::from_millis(host));
        fleet.set_host(url(host, 0).as_bytes(), delay).unwrap();
    }
    // A handle that is closed hands its leases back in a few calls.
    while let lender = open(&server.address(), Options::new().host_delay(HOUR))
        && let leases = lease(&lender, 10_000)
        && !leases.is_empty()
    {
        lender.close().unwrap();
    }
    assert_eq!(fleet.stats().unwrap().pending, hosts);
    push(&fleet, (hosts..hosts + LEASES).map(|host| url(host, 0)));
    fleet
}

/// The fleets take turns, a lease at a time.
pub fn resting(most: u64) {
    println!("one lease beside resting hosts, median of {LEASES}");
    let sizes = [10, most.min(20_000), most];
    let servers = sizes.map(|_| Server::start(&IN_MEMORY));
    let fleets = [0, 1, 2].map(|index| with_resting_hosts(&servers[index], sizes[index]));
    let mut micros = sizes.map(|_| Vec::new());
    for _ in 0..LEASES {
        for (fleet, micros) in fleets.iter().zip(&mut micros) {
            let started = Instant::now();
            let leases = lease(fleet, 1);
            micros.push(started.elapsed().as_secs_f64() * 1e6);
            assert_eq!(leases.len(), 1);
            fleet.complete_all(leases).unwrap();
        }
    }
    let micros = micros.map(median);
    for (hosts, cost) in sizes.into_iter().zip(micros) {
        println!("  {hosts:>8} hosts {cost:>6.0} µs {:>5.2}x", cost / micros[0]);
    }
}

/// For each lease, in milliseconds: when it began by the server's clock, and when its worker had it.
fn work(address: &str) -> Vec<[f64; 2]> {
    let (fleet, mut times) = (open(address, Options::new().host_delay(DELAY)), Vec::new());
    while let Some(leases) = fleet.lease_within(1, HOUR).unwrap() {
        let received = UNIX_EPOCH.elapsed().unwrap();
        let until = fleet.host(leases[0].url()).unwrap().until.expect("the host rests");
        let began = until.duration_since(UNIX_EPOCH).unwrap() - DELAY;
        times.push([began.as_millis() as f64, received.as_secs_f64() * 1e3]);
        fleet.complete_all(leases).unwrap();
    }
    times
}

pub fn delay(pages: u64) {
    println!("{WORKERS} workers, {pages} pages of one host, a delay of {DELAY:?}");
    let (server, cluster) = (Server::start(&IN_MEMORY), Cluster::start(&IN_MEMORY));
    for (name, address) in
        [("one server", server.address()), ("three-node Cluster", cluster.address())]
    {
        push(&open(&address, Options::new()), (0..pages).map(|page| url(0, page)));
        let mut times = std::thread::scope(|scope| {
            let workers = [(); WORKERS].map(|()| scope.spawn(|| work(&address)));
            workers.map(|worker| worker.join().unwrap()).concat()
        });
        assert_eq!(times.len() as u64, pages);
        times.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let least_gap = |clock: usize| {
            times.windows(2).map(|pair| pair[1][clock] - pair[0][clock]).fold(f64::MAX, f64::min)
        };
        let rate = (pages - 1) as f64 * DELAY.as_millis() as f64
            / (times[times.len() - 1][0] - times[0][0]);
        println!(
            "  {name:<20} {rate:.3} of the rate; least gap {:.0} ms on the server, {:.1} ms as received",
            least_gap(0),
            least_gap(1)
        );
    }
}
