//! Failovers that an operator asks a Sentinel for, while the primary is well.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use seenlog::{Options, Store};

use super::run;
use super::server::{Server, wait_until};
use crate::place::*;

struct Watched {
    /// The first is the primary at the start.
    servers: Vec<Server>,
    sentinels: Vec<Server>,
}

impl Watched {
    fn start(replicas: usize, sentinels: usize) -> Self {
        let prompt_sync = ["--repl-diskless-sync-delay", "0"];
        let mut servers = vec![Server::start(&prompt_sync)];
        let port = servers[0].port.to_string();
        let args = [&prompt_sync[..], &["--replicaof", "127.0.0.1", &port]].concat();
        servers.extend((0..replicas).map(|_| Server::start(&args)));
        servers[1..].iter().for_each(Server::wait_until_replicating);
        // No failover but the one that is asked for, however busy the machine is.
        let patience = "sentinel down-after-milliseconds main 600000\n\
                        sentinel failover-timeout main 60000";
        let start = |_| Server::start_sentinel(&servers[0], patience);
        let watched = Self { sentinels: (0..sentinels).map(start).collect(), servers };
        for sentinel in &watched.sentinels {
            let list =
                |kind| sentinel.ask::<Vec<HashMap<String, String>>>(&["SENTINEL", kind, "main"]);
            wait_until("the Sentinel knows all the others", || {
                let linked =
                    list("REPLICAS").into_iter().filter(|r| r["master-link-status"] == "ok");
                linked.count() == replicas && list("SENTINELS").len() == sentinels - 1
            });
        }
        watched
    }

    /// It names only the first Sentinel.
    fn address(&self) -> String {
        format!("redis+sentinel://127.0.0.1:{}/main#test", self.sentinels[0].port)
    }

    fn open(&self) -> Store {
        Options::new().open(self.address()).unwrap()
    }

    /// Asks the last Sentinel, and returns the new primary once the first has heard of it.
    fn fail_over(&self) -> &Server {
        let mut leader = self.sentinels.last().unwrap().connect();
        wait_until("the Sentinel agrees", || {
            redis::cmd("SENTINEL").arg("FAILOVER").arg("main").exec(&mut leader).is_ok()
        });
        let port = || {
            let words = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"];
            self.sentinels[0].ask::<(String, u16)>(&words).1
        };
        wait_until("the Sentinel names another primary", || port() != self.servers[0].port);
        self.servers.iter().find(|server| server.port == port()).unwrap()
    }
}

fn pending_on(server: &Server) -> Vec<String> {
    listed(Options::new().read_only(true).open(server.address()).unwrap().pending())
}

/// Pushes one URL at a time, from before a failover until after it.
fn push_through_a_failover(watched: &Watched, push_one: impl Fn(&str) + Sync) {
    let (pushed, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let primary = std::thread::scope(|scope| {
        let pusher = scope.spawn(|| {
            while !is_over.load(SeqCst) {
                let number = pushed.load(SeqCst);
                push_one(&urls(number..number + 1)[0]);
                pushed.fetch_add(1, SeqCst);
            }
        });
        let push_some = || {
            let goal = pushed.load(SeqCst) + 10;
            wait_until("more is pushed", || pushed.load(SeqCst) >= goal || pusher.is_finished());
        };
        let failover = scope.spawn(|| watched.fail_over());
        let primary = failover.join();
        push_some();
        is_over.store(true, SeqCst);
        primary.unwrap()
    });
    let (pending, pushed) = (pending_on(primary), sorted(urls(0..pushed.into_inner())));
    assert!(pending == pushed, "{} of {} are pending", pending.len(), pushed.len());
}

#[test]
fn a_handle_loses_no_push_to_a_planned_failover() {
    let watched = Watched::start(1, 1);
    let fleet = watched.open();
    push_through_a_failover(&watched, |url| assert_eq!(push(&fleet, &[url]), [true]));
}

#[test]
fn no_push_is_lost_if_a_sentinel_that_the_address_leaves_out_picks_one_of_two_replicas() {
    let watched = Watched::start(2, 3);
    let fleet = watched.open();
    push_through_a_failover(&watched, |url| assert_eq!(push(&fleet, &[url]), [true]));
}

#[test]
fn commands_that_start_during_a_planned_failover_lose_no_push() {
    let watched = Watched::start(1, 2);
    run(&["push", &watched.address()], "").success();
    push_through_a_failover(&watched, |url| {
        drop(run(&["push", &watched.address()], url).success())
    });
}

#[test]
fn a_handle_that_was_idle_through_a_failover_goes_on_with_its_leases_on_the_new_primary() {
    let watched = Watched::start(1, 1);
    let fleet = watched.open();
    push(&fleet, &["a", "b"]);
    let held = lease(&fleet);
    let primary = watched.fail_over();
    assert_eq!(fleet.complete(held, &["c"]).unwrap(), [true]);
    assert_eq!(pending_on(primary), ["b", "c"]);
}

#[cfg(unix)]
#[test]
fn a_push_returns_only_once_a_replica_that_lags_has_it() {
    let watched = Watched::start(1, 1);
    let (fleet, [primary, replica]) = (watched.open(), &watched.servers[..]) else { panic!() };
    let waits = || {
        let stats: String = primary.ask(&["INFO", "commandstats"]);
        let calls = stats.split_once("cmdstat_wait:calls=").map(|(_, rest)| rest.split(',').next());
        calls.flatten().map_or(0, |calls| calls.parse::<u64>().unwrap())
    };
    let waits_before = waits();
    replica.freeze();
    std::thread::scope(|scope| {
        let pusher = scope.spawn(|| push(&fleet, &["a"]));
        wait_until("it has asked again", || waits() > waits_before + 2 || pusher.is_finished());
        assert!(!pusher.is_finished());
        replica.thaw();
    });
    assert_eq!(pending_on(replica), ["a"]);
}

#[cfg(unix)]
#[test]
fn pushes_go_on_when_replicas_and_sentinels_die_or_hang() {
    let mut watched = Watched::start(2, 2);
    let fleet = watched.open();
    watched.servers[1].kill();
    assert_eq!(push(&fleet, &["a"]), [true]);
    watched.servers[2].freeze();
    assert_eq!(push(&fleet, &["b"]), [true]);
    watched.sentinels[1].freeze();
    assert_eq!(push(&fleet, &["c"]), [true]);
    watched.sentinels[0].kill();
    assert_eq!(push(&fleet, &["d"]), [true]);
    assert_eq!(pending_on(&watched.servers[0]), ["a", "b", "c", "d"]);
}
