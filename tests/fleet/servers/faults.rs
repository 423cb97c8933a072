//! Lost replies, and servers that are full, away or emptied.

use std::time::Duration;

use seenlog::{HostChange, Options, Push, Store};

use super::assert_says;
use super::proxy::Proxy;
use super::server::{Server, free_port, volatile, wait_until};
use crate::place::*;

fn open(address: &str) -> Store {
    Options::new().open(address).unwrap()
}

fn behind_a_proxy() -> (Server, Proxy, Store) {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server);
    let store = open(&proxy.address(30));
    (server, proxy, store)
}

#[test]
fn keys_whose_reply_was_lost_are_new() {
    let (_server, proxy, store) = behind_a_proxy();
    proxy.lose_reply(0);
    assert_eq!(insert(&store, &["a", "b", "a"]), [true, true, false]);
    assert!(proxy.has_lost_the_reply());
    assert_eq!(insert(&store, &["a", "b"]), [false, false]);
    assert_eq!(store.stats().unwrap().keys, 2);
}

#[test]
fn a_lost_reply_does_not_change_what_a_batch_says() {
    for skip in 0..2 {
        let (_server, proxy, store) = behind_a_proxy();
        insert(&store, &["old"]);
        proxy.lose_reply(skip);
        let batch = store.batch_digests(&digests(&store, &["new", "old"])).unwrap();
        assert_eq!(batch.is_new(), [true, false]);
        batch.submit(2).unwrap().wait().unwrap();
        assert!(proxy.has_lost_the_reply());
        assert_eq!(contains(&store, &["new"]), [true]);
    }
}

#[test]
fn whichever_reply_of_a_crawl_is_lost_no_page_is() {
    // Push, lease, push the links, retire, lease, fail.
    for skip in 0..6 {
        let server = Server::start(&[]);
        let proxy = Proxy::start(&server);
        let options = Options::new().max_attempts(1).lease_timeout(Duration::from_secs(3));
        let store = options.open(proxy.address(30)).unwrap();
        proxy.lose_reply(skip);
        assert_eq!(push(&store, &["root"]), [true]);
        assert_eq!(store.complete(lease(&store), &[Push::new("link")]).unwrap(), [true]);
        assert!(store.fail(lease(&store), "503").unwrap());
        assert!(proxy.has_lost_the_reply());
        assert_eq!(
            (listed(store.pending()), listed(store.failed())),
            (vec![], vec!["link".into()])
        );
    }
}

#[test]
fn links_are_pushed_before_their_parent_is_retired() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server);
    let store = open(&proxy.address(1));
    push(&store, &["root"]);
    let root = lease(&store);
    proxy.cut_after(0);
    store.complete(root, &[Push::new("link")]).unwrap_err();
    assert_says(listed(open(&server.address()).pending()).join(" "), "root");
}

#[test]
fn a_full_server_refuses_whole_pushes_and_can_still_be_drained() {
    let server = Server::start(&[]);
    let store = open(&server.address());
    push(&store, &["a", "b"]);
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);

    assert_says(store.push_many(&[Push::new("c")]).unwrap_err(), "is full");
    assert_says(store.insert_digests(&digests(&store, &["c"])).unwrap_err(), "maxmemory");
    assert_says(store.complete(lease(&store), &["c"]).unwrap_err(), "is full");
    assert_eq!(contains(&store, &["a", "c"]), [true, false]);
    assert_eq!(listed(open(&server.address()).pending()), ["a", "b"]);

    let leases = lease_ready(&store, 2);
    assert!(store.renew(&leases[1]).unwrap());
    store.complete_all(leases).unwrap();
    assert!(is_drained(&store));
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(push(&store, &["c"]), [true]);
}

#[test]
fn a_push_that_fails_halfway_leaves_no_mark_without_an_entry() {
    let server = Server::start(&[]);
    let store = open(&server.address());
    server.ask::<()>(&["SET", "seenlog:{0}:test:turns", "in the way"]);
    assert_says(store.push_many(&[Push::new("a")]).unwrap_err(), "WRONGTYPE");
    assert_eq!(contains(&store, &["a"]), [false]);
}

#[test]
fn a_refusal_from_inside_a_script_is_waited_out_like_any_other() {
    let server = Server::start(&[]);
    let store = open(&server.address());
    let nobody = free_port().to_string();
    let demotion = [&["REPLICAOF", "127.0.0.1", &nobody][..], &["REPLICAOF", "NO", "ONE"]];
    let shortage = ["1", "0"].map(|bytes| ["CONFIG", "SET", "maxmemory", bytes]);
    for (url, [begin, end]) in [("a", demotion), ("b", [&shortage[0], &shortage[1]])] {
        server.ask::<()>(begin);
        std::thread::scope(|scope| {
            let meanwhile = scope.spawn(|| push(&store, &[url]));
            std::thread::sleep(Duration::from_millis(200));
            server.ask::<()>(end);
            assert_eq!(meanwhile.join().unwrap(), [true]);
        });
    }
}

#[test]
fn a_server_that_stays_away_is_an_error_and_the_handle_outlives_it() {
    let mut server = Server::start(&["--appendfsync", "always"]);
    let address = server.address().replace('#', "?retry_for=1#");
    let store = open(&address);
    insert(&store, &["a"]);
    server.kill();
    let unreachable = format!("cannot reach 127.0.0.1:{}", server.port);
    assert_says(store.stats().unwrap_err(), &unreachable);
    assert_says(Options::new().open(&address).err().unwrap(), &unreachable);
    server.restart();
    assert_eq!(insert(&store, &["a", "b"]), [false, true]);
}

#[test]
fn a_connection_closed_while_idle_or_a_flushed_script_makes_no_key_new() {
    let server = Server::start(&[]);
    let store = open(&server.address());
    insert(&store, &["a"]);
    server.ask::<()>(&["SCRIPT", "FLUSH"]);
    assert_eq!(insert(&store, &["a"]), [false]);
    server.ask::<()>(&["CONFIG", "SET", "timeout", "1"]);
    wait_until("the server hangs up", || {
        server.ask::<String>(&["CLIENT", "LIST"]).lines().count() == 1
    });
    assert_eq!(insert(&store, &["a"]), [false]);
}

#[test]
fn a_server_that_came_back_empty_does_not_pass_for_a_finished_crawl() {
    let mut server = Server::start(&["--appendonly", "no"]);
    let address = volatile(&server.address());
    let store = open(&address);
    push(&store, &["a"]);
    server.restart();
    assert_says(store.lease_within(1, Duration::ZERO).err().unwrap(), "lost this fleet's data");
    assert_says(store.contains_digests(&digests(&store, &["a"])).unwrap_err(), "lost this");
    // Nor does a new fleet of the same name.
    open(&address);
    assert_says(store.lease_within(1, Duration::ZERO).err().unwrap(), "lost this fleet's data");
}

#[test]
fn an_insert_that_fails_part_of_the_way_answers_for_every_key_that_it_marked() {
    let server = Server::start(&[]);
    let (proxy, keys) = (Proxy::start(&server), urls(0..9_000));
    let store = open(&proxy.address(0));
    insert(&store, &keys[..10]);
    proxy.cut_after(1);
    let error = store.insert_digests(&digests(&store, &keys)).unwrap_err();
    let (answers, seen) = (error.answers(), contains(&open(&server.address()), &keys));
    assert!(seen[10] && answers.len() < keys.len());
    assert_eq!(answers, Vec::from_iter((0..answers.len()).map(|key| key >= 10)));
    assert!(!seen[answers.len()..].contains(&true));
}

#[test]
fn overdue_leases_on_a_slow_network_hold_up_no_heartbeat() {
    let server = Server::start(&[]);
    let (proxy, other) = (Proxy::start(&server), open(&server.address()));
    let options = Options::new().lease_timeout(Duration::from_secs(3));
    let store = options.open(proxy.address(30)).unwrap();
    push(&store, &urls(0..25));
    let _overdue = lease_ready(&store, 25);
    other.set_host(b"*", HostChange::new().pause()).unwrap();
    proxy.before("pending", || std::thread::sleep(Duration::from_millis(200)));
    wait_until("no lease is out", || is_drained(&other));
    // One that ran out on the server would have no reason.
    let failures = other.pending().unwrap().filter(|e| e.as_ref().unwrap().reason().is_some());
    assert_eq!(failures.count(), 25);
}
