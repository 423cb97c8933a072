//! Fleets whose workers, of the first release, were killed. See tests/fixtures/README.md.

#[path = "../../fixtures/expected.rs"]
mod expected;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use redis::ConnectionLike;
use seenlog::backend::{self, Backend};
use seenlog::{Options, Push};

use self::expected::{Expected, fixture};
use super::assert_says;
use super::proxy::Proxy;
use super::server::{Cluster, Server};
use super::transit::Roadblock;
use crate::place::*;

const SETTINGS: &str = "seenlog:{fleet}:test:settings";

#[test]
fn a_fleet_on_one_server_goes_on_where_it_stopped() {
    let server = Server::start(&[]);
    load("fleet", std::slice::from_ref(&server));
    resume("fleet", &server.address());
}

#[test]
fn a_fleet_in_a_cluster_goes_on_where_it_stopped() {
    let cluster = Cluster::shared();
    load("fleet-cluster", &cluster.nodes);
    resume("fleet-cluster", &cluster.address());
}

fn reader(address: &str) -> Box<dyn Backend> {
    backend::open(address, &Options::new().read_only(true)).unwrap()
}

/// The URL of every entry. An upgrade parks the one that has lost its fifth worker.
fn all_entries(address: &str) -> Vec<String> {
    let fleet = reader(address);
    let entries = fleet.pending().unwrap().chain(fleet.failed().unwrap());
    sorted(entries.map(|entry| entry.unwrap().url().escape_ascii().to_string()).collect())
}

fn released_fleet() -> Server {
    let server = Server::start(&[]);
    load("fleet", std::slice::from_ref(&server));
    server
}

#[test]
fn a_reader_upgrades_nothing() {
    let server = released_fleet();
    let changes =
        || server.ask::<redis::InfoDict>(&["INFO"]).get::<u64>("rdb_changes_since_last_save");
    let before = changes().unwrap();
    Expected::of("fleet").check(&*reader(&server.address()));
    assert_eq!(changes(), Some(before));
}

#[test]
fn an_upgrade_cut_short_anywhere_hides_no_entry_and_goes_on_at_the_next_open() {
    for scripts in 0.. {
        let server = released_fleet();
        let (entries, proxy) = (all_entries(&server.address()), Proxy::start(&server));
        proxy.cut_after(scripts);
        if backend::open(proxy.address(0), &Options::new()).is_ok() {
            assert!(scripts > 7 && !proxy.has_lost_the_reply());
            break;
        }
        assert_eq!(all_entries(&server.address()), entries, "after {scripts} scripts");
        crawl_on("fleet", &server.address());
        assert_eq!(server.ask::<Vec<String>>(&["KEYS", "*:old-*"]), [""; 0]);
    }
}

#[test]
fn an_upgrade_that_stops_with_entries_between_shards_goes_on_at_the_next_open() {
    let cluster = Cluster::start(&[]);
    load("fleet-cluster", &cluster.nodes);
    let entries = all_entries(&cluster.address());
    let roadblock = Roadblock::before(&cluster, "a.example");
    assert_says(backend::open(cluster.address(), &Options::new()).err().unwrap(), "WRONGTYPE");
    drop(roadblock);
    assert_eq!(all_entries(&cluster.address()), entries);
    crawl_on("fleet-cluster", &cluster.address());
}

#[test]
fn an_upgrade_leaves_a_fleet_alone_while_a_released_worker_renews_its_leases() {
    let (server, is_stopped) = (released_fleet(), AtomicBool::new(false));
    let leased = "seenlog:{0}:test:leased";
    let place = server.ask::<Vec<String>>(&["ZRANGE", leased, "0", "0"]).remove(0);
    let renew = || {
        let (seconds, micros): (u64, u64) = server.ask(&["TIME"]);
        let end_ms = (seconds + 1) * 1000 + micros / 1000;
        server.ask::<()>(&["ZADD", leased, &end_ms.to_string(), &place]);
    };
    renew();
    let refusal = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_stopped.load(SeqCst) {
                renew();
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let refusal = backend::open(server.address(), &Options::new()).err();
        is_stopped.store(true, SeqCst);
        refusal
    });
    assert_says(refusal.unwrap(), "workers of an earlier seenlog");
    assert_eq!(server.ask::<u32>(&["HGET", SETTINGS, "format"]), 1);
    resume("fleet", &server.address());
}

/// Each released script reads or writes one of these, as a hash or a sorted set, before it changes
/// an entry or marks a key for one.
#[test]
fn an_upgraded_fleet_has_nothing_that_a_released_worker_can_use_as_a_queue() {
    let server = released_fleet();
    backend::open(server.address(), &Options::new()).unwrap();
    assert_eq!(server.ask::<u32>(&["HGET", SETTINGS, "format"]), 2);
    for part in ["bodies", "pending", "failed", "ready", "leased", "holders"] {
        assert_eq!(
            server.ask::<String>(&["TYPE", &format!("seenlog:{{0}}:test:{part}")]),
            "string"
        );
    }
}

#[test]
fn a_failure_from_before_the_upgrade_is_cleared_when_its_page_is_done() {
    let server = released_fleet();
    let fleet = backend::open(server.address(), &Options::new()).unwrap();
    let failed = listed(fleet.failed());
    fleet.push_many(&[Push::new(&failed[0]).force(true)]).unwrap();
    fleet.complete_many(lease_ready(&*fleet, 100), &[]).unwrap();
    assert_eq!(listed(fleet.failed()), failed[1..]);
}

#[test]
fn the_upgrade_counts_a_crash_only_against_entries_whose_workers_were_lost() {
    let key = |part| format!("seenlog:{{0}}:test:{part}");
    let failed_after = |change: &dyn Fn(&Server, &str)| {
        let server = released_fleet();
        let before = listed(reader(&server.address()).failed()).len();
        // The entry that has lost four workers already.
        change(&server, &server.ask::<Vec<String>>(&["HKEYS", &key("losses")])[0]);
        listed(backend::open(server.address(), &Options::new()).unwrap().failed()).len() - before
    };
    assert_eq!(failed_after(&|_, _| {}), 1);
    assert_eq!(failed_after(&|server, place| server.ask(&["HDEL", &key("holders"), place])), 0);
}

/// A server takes a line of text as a command. In a Cluster, all but one node refuse it.
fn load(name: &str, nodes: &[Server]) {
    let mut connections = Vec::from_iter(nodes.iter().map(Server::connect));
    for line in std::fs::read_to_string(fixture(name).with_extension("redis")).unwrap().lines() {
        let command = format!("{line}\r\n");
        let replies = connections.iter_mut().map(|to| to.req_packed_command(command.as_bytes()));
        let added = replies.filter(|reply| matches!(reply, Ok(redis::Value::Int(1))));
        assert_eq!(added.count(), 1, "{line}");
    }
}

fn resume(name: &str, address: &str) {
    Expected::of(name).check(&*reader(address));
    crawl_on(name, address);
}

fn crawl_on(name: &str, address: &str) {
    let expected = Expected::of(name);
    let open = |options: Options| backend::open(address, &options.create(false)).unwrap();
    let fleet = open(Options::new());
    expected.drain(&*fleet);
    expected.crawl_on(&*fleet);
    fleet.close().unwrap();
    expected.check_keys(&*open(Options::new()), expected.keys + 1);
}
