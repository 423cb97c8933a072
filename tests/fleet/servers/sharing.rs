//! Several handles on one fleet, and how a fleet lies on its servers.

use std::time::Duration;

use seenlog::{Error, HostChange, Mode, Options, Store};

use super::assert_says;
use super::proxy::Proxy;
use super::server::{Cluster, Server, wait_until};
use crate::place::*;

fn open(address: &str) -> Store {
    Options::new().open(address).unwrap()
}

/// Leases from a worker that then falls silent, and waits until the leases have run out.
fn lease_and_vanish(server: &Server, max: usize) -> Vec<String> {
    let proxy = Proxy::start(server);
    // The shortest time-out at which the worker cannot fail its leases before it is cut off.
    let options = Options::new().lease_timeout(Duration::from_secs(2));
    let worker = options.open(proxy.address(0)).unwrap();
    let leases = lease_ready(&worker, max);
    proxy.cut();
    let observer = open(&server.address());
    wait_until("the leases run out", || observer.stats().unwrap().leased == 0);
    leases.iter().map(|lease| text(lease.url())).collect()
}

#[test]
fn a_silent_workers_pages_go_to_the_others_at_no_cost() {
    let server = Server::start(&[]);
    let store = open(&server.address());
    push(&store, &["a"]);
    assert_eq!(lease_and_vanish(&server, 1), ["a"]);
    assert_eq!(lease_ready(&store, 1)[0].attempts(), 0);
}

#[test]
fn a_live_workers_lease_outlasts_its_term_on_the_server() {
    let place = Place::single();
    let (worker, other) = (place.open(Options::new()), place.open(Options::new()));
    push(&worker, &["slow"]);
    let slow = lease(&worker);
    assert!(other.lease_within(1, Duration::from_secs(12)).unwrap().unwrap().is_empty());
    worker.complete(slow, &[]).unwrap();
    assert!(is_drained(&other));
}

#[test]
fn a_page_that_kills_its_workers_is_the_one_suspect_out_and_then_parked() {
    let server = Server::start(&[]);
    let store = open(&server.address());
    push(&store, &["poison", "bystander"]);
    let rounds = [(); 5].map(|()| lease_and_vanish(&server, 2).join(" "));
    assert_eq!(rounds[..3], ["poison bystander"; 3]);
    assert_eq!(rounds[3..], ["poison"; 2]);
    store.complete(lease(&store), &[]).unwrap();
    assert!(is_drained(&store));
    assert_eq!(listed(store.failed()), ["poison"]);
    assert_says(store.failed().unwrap().next().unwrap().unwrap().reason().unwrap(), "worker died");
}

#[test]
fn the_suspects_of_a_paused_host_hide_no_others() {
    let server = Server::start(&[]);
    let store = open(&server.address());
    push(&store, &Vec::from_iter((0..250).map(|n| format!("https://paused.example/{n}"))));
    push(&store, &Vec::from_iter((0..30).map(|n| format!("https://{n}.example/"))));
    for _ in 0..3 {
        let worker = open(&server.address());
        let leases = lease_ready(&worker, 280);
        worker.abort().unwrap();
        assert_eq!(leases.len(), 280);
    }
    store.set_host(b"paused.example", HostChange::new().pause()).unwrap();
    (0..30).for_each(|_| _ = store.complete(lease(&store), &[]).unwrap());
    assert!(is_drained(&store));
}

#[test]
fn handles_that_create_a_fleet_at_once_share_it() {
    let (place, keys) = (Place::cluster(), urls(0..500));
    let create_and_insert = || insert(&place.open(Options::new()), &keys);
    let answers = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(create_and_insert)).map(|thread| thread.join().unwrap())
    });
    assert_eq!(answers.concat().into_iter().filter(|&is_new| is_new).count(), keys.len());
}

#[test]
fn a_creation_cut_short_is_finished_by_the_next_writer() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server);
    proxy.cut_after(0);
    assert!(Options::new().capacity(777).open(proxy.address(0)).is_err());
    assert_eq!(open(&server.address()).stats().unwrap().capacity, Some(777));
}

#[test]
fn batches_that_are_open_at_once_both_call_a_key_new() {
    let place = Place::single();
    let stores = [(); 2].map(|()| place.open(Options::new()));
    let batches = stores.each_ref().map(|s| s.batch_digests(&digests(s, &["a"])).unwrap());
    for batch in batches {
        assert_eq!(batch.is_new(), [true]);
        batch.submit(1).unwrap().wait().unwrap();
    }
    assert_eq!(stores[0].stats().unwrap().keys, 1);
}

#[test]
fn names_and_databases_keep_fleets_apart() {
    let server = Server::start(&[]);
    for tail in ["/0#a", "/1#a", "/0#a:0", "/0#{x}%20'*", ""] {
        let store = open(&format!("redis://127.0.0.1:{}{tail}", server.port));
        assert_eq!(push(&store, &["page"]), [true], "{tail}");
    }
}

#[test]
fn a_fleet_at_capacity_is_all_intsets_and_under_twelve_bytes_a_key() {
    let (server, count) = (Server::start(&["--appendonly", "no"]), 400_000);
    let address = super::server::volatile(&server.address());
    let store = Options::new().capacity(count as u64).open(address).unwrap();
    let before = server.used_memory_bytes();
    insert(&store, &urls(0..count));
    store.close().unwrap();
    server.ask::<()>(&["SCRIPT", "FLUSH"]);
    assert!(server.used_memory_bytes() - before < 12 * count as u64);

    let buckets: Vec<String> = server.ask(&["KEYS", "*[0-9]"]);
    let mut encodings = redis::pipe();
    for key in &buckets {
        encodings.cmd("OBJECT").arg("ENCODING").arg(key);
    }
    assert_eq!(encodings.query::<Vec<String>>(&mut server.connect()).unwrap(), ["intset"; 1042]);
}

#[test]
fn a_cluster_shares_the_keys_evenly_and_is_not_taken_for_a_server() {
    let cluster = Cluster::start(&[]);
    let one_seed = format!("redis+cluster://127.0.0.1:{}#test", cluster.nodes[1].port);
    insert(&open(&one_seed), &urls(0..3_000));
    for node in &cluster.nodes {
        assert!((750..1_250).contains(&node.ask::<u64>(&["DBSIZE"])));
        assert_says(Options::new().open(node.address()).err().unwrap(), "redis+cluster");
    }
}

#[test]
fn what_a_fleet_lacks_is_refused_by_name_and_creates_nothing() {
    let server = Server::start(&[]);
    for (options, name) in [
        (Options::new().mode(Mode::Bitmap).capacity(1_000), "bitmap mode"),
        (Options::new().error_rate(0.01), "error rate"),
        (Options::new().expire_after(Duration::from_secs(60)), "expiry"),
        (Options::new().capacity(0), "capacity"),
        (Options::new().capacity(u64::MAX), "capacity"),
    ] {
        assert_says(options.open(server.address()).err().unwrap(), name);
    }
    let as_cluster = format!("redis+cluster://127.0.0.1:{}", server.port);
    assert_says(Options::new().open(as_cluster).err().unwrap(), "cluster support disabled");
    assert_eq!(server.ask::<u64>(&["DBSIZE"]), 0);
}

#[test]
fn settings_that_are_newer_or_damaged_are_refused() {
    let server = Server::start(&[]);
    open(&server.address());
    let refusal_after = |field, value| {
        server.ask::<()>(&["HSET", "seenlog:{fleet}:test:settings", field, value]);
        Options::new().open(server.address()).err().unwrap()
    };
    assert_says(refusal_after("shards", "0"), "damaged");
    assert!(matches!(refusal_after("format", "4"), Error::NewerFormat { .. }));
}
