//! The queue's memory, and its speed beside the commands that scrapy-redis sends.

use std::time::Instant;

use seenlog::{Digest, Options, Push};

use crate::server::{Cluster, Server};
use crate::{IN_MEMORY, lease, median, open, push, url};

const ROUNDS: u64 = 5;

/// All that the servers hold for pending URLs: their entries, their hosts and their seen marks.
pub fn memory(urls: u64) {
    println!(
        "server memory for each of {urls} pending URLs of {} bytes, with no history",
        url(0, 0).len()
    );
    let weigh = |name: &str, servers: &[Server], address: &str, pages_a_host: u64| {
        let fleet =
            open(&format!("{address}{pages_a_host}"), Options::new().capacity(urls).history(false));
        let used_bytes = || servers.iter().map(Server::used_memory_bytes).sum::<u64>();
        let before = used_bytes();
        push(&fleet, (0..urls).map(|page| url(page / pages_a_host, page)));
        fleet.close().unwrap();
        let bytes = (used_bytes() - before) as f64 / urls as f64;
        println!("  {name:<20} {pages_a_host:>5} URLs a host {bytes:>6.1} B");
    };
    for pages_a_host in [1_000, 20, 1] {
        let single = [Server::start(&IN_MEMORY)];
        weigh("one server", &single, &single[0].address(), pages_a_host);
    }
    let cluster = Cluster::start(&IN_MEMORY);
    weigh("three-node Cluster", &cluster.nodes, &cluster.address(), 20);
}

/// For each page, scrapy-redis adds a fingerprint to a set and the request to a sorted set, and
/// later pops it in a transaction. It has no lease, and nothing to complete.
fn scrapy_redis(server: &Server, urls: &[String]) {
    let mut connection = server.connect();
    for url in urls {
        let mut mark = redis::Cmd::sadd("dupefilter", Digest::of(url).to_string());
        assert_eq!(mark.query(&mut connection), Ok(1));
        mark = redis::Cmd::zadd("requests", url, 0);
        mark.exec(&mut connection).unwrap();
    }
    let mut pop = redis::pipe();
    pop.atomic().zrange("requests", 0, 0).zremrangebyrank("requests", 0, 0);
    for _ in urls {
        assert_eq!(pop.query::<(Vec<String>, u64)>(&mut connection).unwrap().1, 1);
    }
}

fn seenlog(address: &str, urls: &[String], batch: usize, keeps_history: bool) {
    let options = Options::new().capacity(1_000_000).history(keeps_history);
    let (fleet, mut done) = (open(&format!("{address}-{keeps_history}"), options), 0);
    for urls in urls.chunks(batch) {
        fleet.push_many(&Vec::from_iter(urls.iter().map(Push::new))).unwrap();
    }
    while let leases = lease(&fleet, batch)
        && !leases.is_empty()
    {
        done += leases.len();
        fleet.complete_all(leases).unwrap();
    }
    assert_eq!(done, urls.len());
}

/// The sides take turns, and each ratio is the median of the rounds.
pub fn speed(pages: u64) {
    println!(
        "push, lease and complete of {pages} pages; a page's links are on few hosts or on many"
    );
    let (server, cluster) = (Server::start(&IN_MEMORY), Cluster::start(&IN_MEMORY));
    let (single, sharded) = (server.address(), cluster.address());
    let cases = [
        ("one server", &single, 1, 50, pages / 10),
        ("one server", &single, 50, 50, pages),
        ("one server", &single, 500, 50, pages),
        ("one server", &single, 500, 1, pages),
        ("three-node Cluster", &sharded, 500, 50, pages),
    ];
    let (mut baselines, mut ratios) = (Vec::new(), vec![[Vec::new(), Vec::new()]; cases.len()]);
    let mut next_page = 0;
    let mut rate = |pages: u64, run_of_a_host: u64, work: &dyn Fn(&[String])| {
        next_page += pages;
        let urls = Vec::from_iter(
            (next_page - pages..next_page).map(|n| url(n / run_of_a_host % 1_000, n)),
        );
        let started = Instant::now();
        work(&urls);
        pages as f64 / started.elapsed().as_secs_f64()
    };
    for _ in 0..ROUNDS {
        let baseline = rate(pages, 1, &|urls| scrapy_redis(&server, urls));
        for (&(_, address, batch, run, pages), ratios) in cases.iter().zip(&mut ratios) {
            for (ratios, keeps_history) in ratios.iter_mut().zip([true, false]) {
                let work = |urls: &[String]| seenlog(address, urls, batch, keeps_history);
                ratios.push(rate(pages, run, &work) / baseline);
            }
        }
        baselines.push(baseline);
    }
    println!("  scrapy-redis's commands: {:.0} pages/s", median(baselines));
    for ((name, _, batch, run, _), ratios) in cases.into_iter().zip(ratios) {
        let [with, without] = ratios.map(median);
        println!(
            "  {name:<20} batches of {batch:>3}, {run:>2} of a host in a row {with:>5.2}x, and \
             {without:>5.2}x without a history"
        );
    }
}
