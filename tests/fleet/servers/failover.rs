//! Primaries that die or hang, in a Cluster and under Sentinel.

use std::time::{Duration, Instant};

use seenlog::{Options, Store};

use super::server::{Cluster, Server, free_port, wait_until};
use super::{assert_says, feed, run, seenlog, stderr};
use crate::place::*;

const PROMPT_SYNC: [&str; 2] = ["--repl-diskless-sync-delay", "0"];

fn open(address: &str) -> Store {
    Options::new().open(address).unwrap()
}

#[test]
fn a_handle_follows_a_failover() {
    let mut cluster = Cluster::start(&PROMPT_SYNC);
    let store = open(&cluster.address());
    push(&store, &urls(0..500));
    let replica = cluster.start_replica(&[]);
    cluster.nodes[0].kill();
    replica.ask::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]);

    assert_eq!(push(&store, &urls(500..600)), [true; 100]);
    assert_eq!(listed(store.pending()), sorted(urls(0..600)));
}

#[test]
fn a_planned_failover_in_a_cluster_loses_no_push() {
    let cluster = Cluster::start(&PROMPT_SYNC);
    let store = open(&cluster.address());
    let replica = cluster.start_replica(&[]);
    let mut pushed = 0;
    let mut push_more = || {
        assert_eq!(push(&store, &urls(pushed..pushed + 20)), [true; 20]);
        pushed += 20;
    };
    push_more();
    let mut asked_at = None::<Instant>;
    wait_until("the old primary has become a replica", || {
        // A Cluster that has only just met the replica may let the request lapse, after 5 s.
        if asked_at.is_none_or(|when| when.elapsed() > Duration::from_secs(6)) {
            let _ = redis::cmd("CLUSTER").arg("FAILOVER").exec(&mut replica.connect());
            asked_at = Some(Instant::now());
        }
        push_more();
        cluster.nodes[0].ask::<String>(&["INFO", "replication"]).contains("role:slave")
    });
    push_more();
    assert_eq!(listed(store.pending()), sorted(urls(0..pushed)));
}

#[cfg(unix)]
fn ride_out_a_hang(args: &[&str], query: &str) {
    let args = [&PROMPT_SYNC, args].concat();
    let cluster = Cluster::start(&args);
    let store = open(&cluster.address().replace('#', &format!("{query}#")));
    push(&store, &urls(0..500));
    let held = lease_ready(&store, 500);
    let _replica = cluster.start_replica(&args);
    store.stats().unwrap();
    cluster.nodes[0].freeze();

    assert_eq!(push(&store, &urls(500..600)), [true; 100]);
    assert_eq!(sorted(urls_of(&lease_ready(&store, 600))), sorted(urls(500..600)));
    store.complete_all(held).unwrap();
    assert_eq!(listed(store.pending()), sorted(urls(500..600)));
}

/// The wait for the lost reply is longer than the retries, and must not count against them.
#[cfg(unix)]
#[test]
fn a_handle_rides_out_a_primary_that_hangs() {
    ride_out_a_hang(&["--cluster-node-timeout", "3000"], "?retry_for=8");
}

#[cfg(unix)]
#[test]
#[ignore = "takes half a minute: tests/fleet/long runs it"]
fn a_handle_rides_out_a_primary_that_hangs_in_a_cluster_that_is_slow_to_notice() {
    ride_out_a_hang(&["--cluster-node-timeout", "20000"], "");
}

#[test]
fn a_handle_follows_a_failover_by_sentinel() {
    let mut primary = Server::start(&PROMPT_SYNC);
    let replica = Server::start(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    replica.wait_until_replicating();
    let sentinel = Server::start_sentinel(&primary, "");
    let sentinels = format!("127.0.0.1:{},127.0.0.1:{}", free_port(), sentinel.port);
    let address = format!("redis+sentinel://{sentinels}/main/2#test");
    let store = open(&address);
    push(&store, &urls(0..500));
    let held = lease(&store);

    let copy = format!("redis://127.0.0.1:{}/2#test", replica.port);
    wait_until("the replica has it all, and the Sentinel knows it", || {
        let copy = Options::new().read_only(true).open(&copy);
        let known: Vec<Vec<String>> = sentinel.ask(&["SENTINEL", "REPLICAS", "main"]);
        copy.is_ok_and(|copy| counts(&copy) == [499, 1, 0]) && known.concat().contains(&"ok".into())
    });
    primary.kill();

    assert_eq!(push(&store, &urls(500..510)), [true; 10]);
    assert_eq!(push(&store, &urls(490..510)), [false; 20]);
    assert!(store.defer(held, Duration::ZERO).unwrap());
    assert_eq!(listed(open(&address).pending()), sorted(urls(0..510)));
}

#[test]
fn a_sentinel_has_a_password_of_its_own_or_the_servers() {
    let primary = Server::start(&["--requirepass", "hunter2"]);
    for own in [None, Some("hunter2"), Some("other")] {
        let guard = own.map_or(String::new(), |password| format!("requirepass {password}"));
        let settings = format!("sentinel auth-pass main hunter2\n{guard}");
        let sentinel = Server::start_sentinel(&primary, &settings);
        let address = format!("redis+sentinel://:hunter2@127.0.0.1:{}/main", sentinel.port);
        let mut command = seenlog(&["dedup", &address]);
        if own == Some("other") {
            let refusal = stderr(&run(&["dedup", &address], "").code(1));
            assert_says(refusal, "SEENLOG_SENTINEL_PASSWORD");
            command.env("SEENLOG_SENTINEL_PASSWORD", "other");
        }
        let line = format!("{own:?}\n");
        feed(command, &line).success().stdout(line);
    }
}

#[test]
fn a_sentinel_and_a_server_are_not_taken_for_each_other() {
    let primary = Server::start(&[]);
    let sentinel = Server::start_sentinel(&primary, "");
    for (address, words) in [
        (sentinel.address(), "use the scheme redis+sentinel"),
        (format!("redis+sentinel://127.0.0.1:{}/main", primary.port), "is not a Sentinel"),
        (format!("redis+sentinel://127.0.0.1:{}/mian", sentinel.port), "no service named \"mian\""),
    ] {
        assert_says(Options::new().open(address).err().unwrap(), words);
    }
}
