//! Workers that stop or stall while they change the values and retire the pages.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use seenlog::{Completion, HostChange, Lease, Options, OutputFile, Revisit, Store};

use super::proxy::Proxy;
use super::server::{Cluster, Server, wait_until};
use super::transit::Roadblock;
use crate::place::*;

/// Its leases run out soon after it stops renewing them.
fn worker(address: &str) -> Store {
    Options::new().lease_timeout(Duration::from_secs(3)).open(address).unwrap()
}

fn counted(lease: Lease) -> (Lease, Completion<'static>) {
    (lease, Completion::new().value("length", "7"))
}

fn assert_ends_with_no_lease(fleet: &Store, done: u64) {
    assert!(fleet.lease_within(1, PATIENCE).unwrap().is_none(), "a page was leased again");
    assert_eq!((fleet.stats().unwrap().done, counts(fleet)), (done, [0; 3]));
    assert_eq!(fleet.value("length").unwrap().unwrap(), b"7");
}

#[test]
fn in_a_cluster_a_page_whose_value_has_changed_is_not_leased_again() {
    let cluster = Cluster::start(&[]);
    let (stopped, other) = (worker(&cluster.address()), worker(&cluster.address()));
    push(&stopped, &["https://a.example/once", "https://a.example/daily"]);
    let complete = |lease: Lease| match lease.url().ends_with(b"daily") {
        true => {
            let revisit = Revisit::after(Duration::from_secs(86_400));
            (lease, Completion::new().revisit(revisit).payload("etag").result("200"))
        }
        false => counted(lease),
    };
    let pages = Vec::from_iter(lease_ready(&stopped, 2).into_iter().map(complete));
    let roadblock = Roadblock::before(&cluster, "a.example");
    stopped.complete_all(pages).unwrap_err();
    drop(roadblock);

    // A page that is noted as finishing stays so at another priority.
    wait_until("the leases run out", || counts(&other) == [2, 0, 0]);
    other.set_host("*", HostChange::new().pause_for(PATIENCE)).unwrap();
    assert!(lease_ready(&other, 2).is_empty());
    assert!(other.set_priority("https://a.example/once", 1).unwrap());
    other.set_host("*", HostChange::new().resume()).unwrap();

    assert_ends_with_no_lease(&other, 2);
    let expected =
        ["https://a.example/daily done 0 0 - - 200", "https://a.example/once done 0 0 - - -"];
    assert_eq!(history(&other), expected);
    let revisits = other.revisits().unwrap().map(|entry| text(entry.unwrap().payload()));
    assert_eq!(Vec::from_iter(revisits), ["etag"]);
    let has_notes = |node: &Server| !node.ask::<Vec<String>>(&["KEYS", "*:finishing"]).is_empty();
    assert!(!cluster.nodes.iter().any(has_notes));
}

/// The pages are too many for one script. One is a suspect, so the others' loss is excused.
#[test]
fn on_one_server_no_page_of_a_large_call_is_leased_again_once_its_value_has_changed() {
    let server = Server::start(&[]);
    let other = worker(&server.address());
    push(&other, &["suspect"]);
    for _ in 0..3 {
        let crashing = worker(&server.address());
        let _held = lease(&crashing);
        crashing.abort().unwrap();
    }
    push(&other, &urls(0..500));
    let stopped = worker(&server.address());
    let pages = Vec::from_iter(lease_ready(&stopped, 501).into_iter().map(counted));
    // As a roadblock does.
    let hosts = "seenlog:{0}:test:hosts";
    server.ask::<()>(&["RENAME", hosts, "aside"]);
    server.ask::<()>(&["SET", hosts, "in the way"]);
    stopped.complete_all(pages).unwrap_err();
    server.ask::<()>(&["RENAME", "aside", hosts]);

    assert_ends_with_no_lease(&other, 501);
}

#[test]
fn a_worker_that_stalls_while_it_saves_a_page_takes_its_lines_back() {
    let (server, folder) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let (proxy, address) = (Proxy::start(&server), server.address());
    let stalled = worker(&proxy.address(30));
    let [own, others] = ["own", "others"].map(|name| folder.path().join(name));
    let output = OutputFile::open(&stalled, &own).unwrap();
    push(&stalled, &["page"]);

    let (requests, path) = (AtomicUsize::new(0), others.clone());
    proxy.before("output:own", move || {
        if requests.fetch_add(1, SeqCst) == 0 {
            let other = worker(&address);
            let output = OutputFile::open(&other, &path).unwrap();
            assert!(output.complete(&other, lease(&other), Completion::new(), b"a\n").unwrap());
        }
    });
    assert!(!output.complete(&stalled, lease(&stalled), Completion::new(), b"a\n").unwrap());
    output.close(&stalled).unwrap();
    assert_eq!([own, others].map(|path| std::fs::read_to_string(path).unwrap()), ["", "a\n"]);
    assert_eq!((stalled.stats().unwrap().done, counts(&stalled)), (1, [0; 3]));
}

#[test]
fn a_page_is_saved_once_though_the_reply_is_lost_and_the_repeat_comes_too_late() {
    let (server, folder) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let (proxy, other) = (Arc::new(Proxy::start(&server)), worker(&server.address()));
    let (stalled, path) = (worker(&proxy.address(30)), folder.path().join("own"));
    let output = OutputFile::open(&stalled, &path).unwrap();
    push(&stalled, &["page"]);

    let (requests, own_proxy) = (AtomicUsize::new(0), Arc::downgrade(&proxy));
    proxy.before("output:own", move || match requests.fetch_add(1, SeqCst) {
        0 => own_proxy.upgrade().unwrap().lose_reply(0),
        1 => assert!(other.lease_within(1, PATIENCE).unwrap().is_none()),
        _ => {}
    });
    assert!(output.complete(&stalled, lease(&stalled), Completion::new(), b"a\n").unwrap());
    assert!(proxy.has_lost_the_reply());
    assert_eq!(std::fs::read(path).unwrap(), b"a\n");
    assert_eq!((stalled.stats().unwrap().done, counts(&stalled)), (1, [0; 3]));
}

#[test]
fn a_full_server_still_records_a_saved_page() {
    let (server, folder) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let fleet = Options::new().open(server.address()).unwrap();
    let output = OutputFile::open(&fleet, folder.path().join("out")).unwrap();
    push(&fleet, &["page"]);
    let page = lease(&fleet);
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(output.complete(&fleet, page, Completion::new(), b"a\n").unwrap());
    assert_eq!((fleet.stats().unwrap().done, counts(&fleet)), (1, [0; 3]));
}
