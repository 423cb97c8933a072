//! Processes that share a folder, when one of them is stopped.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::process::Signal;
use seenlog::{Push, Store};

use crate::support::{Running, Sandbox, wait_for};

#[path = "../store/intercept.rs"]
mod intercept;

const PAGE: &str = "http://a.example/1";

/// A JSON worker that saves its own name for each page, once it is let go.
const WORKER: &str = r#"while read -r entry; do
    touch "$1.fetching"
    while [ -e "$1.held" ]; do sleep 0.01; done
    echo "{\"output\": \"$1\"}"
    touch "$1.fetched"
done"#;

fn start(sandbox: &Sandbox, name: &str) -> Running {
    sandbox.write(&format!("{name}.sh"), WORKER);
    let flags = format!("--shared --json -j 1 --per-host 1 --output {name}");
    sandbox.start(&format!("work s {flags} -- sh {name}.sh {name}"))
}

fn wait_for_file(sandbox: &Sandbox, name: &str) {
    wait_for(|| sandbox.path(name).exists().then_some(()));
}

/// Returns once it is in the middle of a page.
fn start_held(sandbox: &Sandbox, name: &str) -> Running {
    sandbox.write(&format!("{name}.held"), "");
    let running = start(sandbox, name);
    wait_for_file(sandbox, &format!("{name}.fetching"));
    running
}

fn let_go(sandbox: &Sandbox, name: &str) {
    std::fs::remove_file(sandbox.path(&format!("{name}.held"))).unwrap();
    wait_for_file(sandbox, &format!("{name}.fetched"));
}

/// A writer that fetches nothing itself.
fn start_writer(sandbox: &Sandbox) -> Running {
    let mut writer = sandbox.start("dedup s");
    writer.send("key\n");
    writer.next_line();
    writer
}

/// Leaves the page one crash short of being parked.
fn push_suspect(sandbox: &Sandbox) {
    for _ in 0..4 {
        let store = Store::open(sandbox.path("s")).unwrap();
        store.push(PAGE).unwrap();
        let _out = store.lease().unwrap().unwrap();
        store.abort().unwrap();
    }
}

fn next_message(running: &mut Running) -> String {
    let mut message = String::new();
    BufReader::new(running.child.stderr.as_mut().unwrap()).read_line(&mut message).unwrap();
    message
}

#[test]
fn a_client_that_was_stopped_during_a_take_over_does_not_save_its_page_again() {
    let sandbox = Sandbox::new();
    let writer = start_writer(&sandbox);
    sandbox.pipe(PAGE, "push s").succeeds();
    let stopped = start_held(&sandbox, "stopped");
    stopped.signal(Signal::STOP);
    drop(writer);
    start(&sandbox, "heir").ended().exits(0, &[]);
    let_go(&sandbox, "stopped");
    stopped.signal(Signal::CONT);
    stopped.ended().exits(0, &[]);
    assert_eq!([sandbox.read("heir"), sandbox.read("stopped")], ["\"heir\"\n", ""]);
}

#[test]
fn a_page_whose_lease_is_lost_while_it_is_saved_is_saved_once() {
    let (sandbox, is_armed) = (Sandbox::new(), Arc::new(AtomicBool::new(true)));
    let (writer, once) = (Store::open(sandbox.path("s")).unwrap(), is_armed.clone());
    writer.push(PAGE).unwrap();
    intercept::intercept(&sandbox.path("s"), move |reply| {
        if *reply == intercept::YES && once.swap(false, SeqCst) {
            writer.push(Push::new(PAGE).force(true).priority(1)).unwrap();
            writer.drop_matching(|entry| entry.priority() == 0).unwrap();
        }
        true
    });
    start(&sandbox, "client").ended().exits(0, &[]);
    assert_eq!((sandbox.read("client").as_str(), is_armed.load(SeqCst)), ("\"client\"\n", false));
}

#[test]
fn a_take_over_parks_no_page_that_a_client_is_fetching() {
    let sandbox = Sandbox::new();
    push_suspect(&sandbox);
    let writer = start_writer(&sandbox);
    let client = start_held(&sandbox, "client");
    drop(writer);
    wait_for(|| (sandbox.read("s/LOCK").trim() == client.child.id().to_string()).then_some(()));
    let_go(&sandbox, "client");
    client.ended().exits(0, &[]);
    let stats = sandbox.stats("s");
    assert_eq!([&stats["done"], &stats["failed"]], [1, 0]);
    assert_eq!(sandbox.read("client"), "\"client\"\n");
}

#[test]
fn a_stopped_client_gives_up_its_host_and_a_slow_one_does_not() {
    let sandbox = Sandbox::new();
    push_suspect(&sandbox);
    let _writer = start_writer(&sandbox);
    sandbox.pipe("http://slow.example/", "push s").succeeds();
    let (stopped, slow) = (start_held(&sandbox, "stopped"), start_held(&sandbox, "slow"));
    sandbox.pipe("http://a.example/2", "push s").succeeds();
    stopped.signal(Signal::STOP);
    let heir = start(&sandbox, "heir");
    wait_for(|| (sandbox.stats("s")["done"] == 2).then_some(()));

    ["stopped", "slow"].into_iter().for_each(|name| let_go(&sandbox, name));
    stopped.signal(Signal::CONT);
    for client in [stopped, slow, heir] {
        client.ended().exits(0, &[]);
    }
    assert_eq!(
        ["stopped", "slow", "heir"].map(|name| sandbox.read(name).lines().count()),
        [0, 1, 2]
    );
}

#[test]
fn the_clients_of_a_stopped_writer_name_it_and_go_on_when_it_does() {
    let sandbox = Sandbox::new();
    let writer = start_writer(&sandbox);
    sandbox.pipe(PAGE, "push s").succeeds();
    let mut client = start_held(&sandbox, "client");
    writer.signal(Signal::STOP);
    let_go(&sandbox, "client");
    let message = next_message(&mut client);
    assert!(message.contains(&format!("(process {})", writer.child.id())), "{message}");
    writer.signal(Signal::CONT);
    client.ended().succeeds();
    assert_eq!(sandbox.read("client"), "\"client\"\n");
}

#[test]
fn sigterm_ends_the_clients_of_a_stopped_writer_and_counts_no_crash() {
    let sandbox = Sandbox::new();
    push_suspect(&sandbox);
    let writer = start_writer(&sandbox);
    let client = start_held(&sandbox, "client");
    writer.signal(Signal::STOP);
    let_go(&sandbox, "client");
    for mut waiting in [client, sandbox.start("push s")] {
        assert!(next_message(&mut waiting).contains("waiting for the writer"));
        waiting.signal(Signal::TERM);
        waiting.ended().exits(143, &[]);
    }
    writer.signal(Signal::CONT);
    start(&sandbox, "client").ended().exits(0, &[]);
    assert_eq!(sandbox.read("client"), "\"client\"\n");
}
