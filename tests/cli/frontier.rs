//! `push`, `pending`, `failed`, `retry` and `drop`.

use std::time::Duration;

use seenlog::{Options, Push, Store};
use serde_json::{Value, json};

use crate::support::*;

fn objects(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn push_enqueues_what_is_new_or_forced_by_priority() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.pipe("\u{feff}a\r\n b\n", "push s").succeeds(), "");
    sandbox.pipe("low\n", "push s --priority -5").succeeds();
    sandbox.write("more", "a\nb\nc");
    sandbox.run("push s more").succeeds();
    sandbox.pipe("b\n", "push s --force --priority 1").succeeds();
    assert_eq!(sandbox.run("pending s").succeeds(), "b\na\nb\nc\nlow\n");
    let stats = sandbox.stats("s");
    assert_eq!(["keys", "pending", "leased", "failed"].map(|name| &stats[name]), [4, 5, 0, 0]);
}

#[test]
fn a_short_queue_of_many_hosts_is_listed_as_pushed_and_a_long_one_whole() {
    let sandbox = Sandbox::new();
    let hosts: String = (0..50).map(|host| format!("http://host{host}/\n")).collect();
    sandbox.pipe(&hosts, "push s").succeeds();
    sandbox.pipe("http://urgent/\n", "push s --priority 1").succeeds();
    assert_eq!(sandbox.run("pending s").succeeds(), format!("http://urgent/\n{hosts}"));

    sandbox.pipe(urls(0..100_000), "push s").succeeds();
    assert_eq!(sandbox.run("pending s").succeeds().lines().count(), 100_051);
}

#[test]
fn push_records_the_lines_of_a_slow_pipe_as_they_come() {
    let sandbox = Sandbox::new();
    let mut push = sandbox.start("push s");
    push.send("a\n");
    wait_for(|| (sandbox.run("pending s").stdout() == "a\n").then_some(()));
}

#[test]
fn failed_lists_the_reasons_and_retry_requeues() {
    let sandbox = Sandbox::new();
    let store = Store::open(sandbox.path("s")).unwrap();
    store.push(Push::new("http://a.example/").priority(2).payload("abc")).unwrap();
    store.push("next").unwrap();
    store.park(store.lease().unwrap().unwrap(), "HTTP \"503\"").unwrap();

    assert_eq!(sandbox.run("failed s").succeeds(), "http://a.example/\n");
    let expected = json!({
        "id": 0, "url": "http://a.example/", "group": "a.example", "priority": 2, "attempts": 1,
        "reason": "HTTP \"503\"", "not_before": null, "payload_bytes": 3, "depth": 0,
    });
    assert_eq!(objects(&sandbox.run("failed s --json").succeeds()), [expected]);
    sandbox.run("compact s").exits(3, &["locked"]);
    store.close().unwrap();

    assert_eq!(sandbox.run("retry s").succeeds(), "requeued 1 entry\n");
    assert_eq!(sandbox.run("failed s").succeeds(), "");
    assert_eq!(sandbox.stats("s")["pending"], 2);
}

#[test]
fn any_entry_is_listed_on_one_line() {
    let sandbox = Sandbox::new();
    let store = Store::open(sandbox.path("s")).unwrap();
    store.push(b"a\n\xff").unwrap();
    store.defer(store.lease().unwrap().unwrap(), Duration::from_secs(1 << 50)).unwrap();
    assert_eq!(sandbox.run("pending s").0.stdout, b"a%0A\xff\n");
    let listed = &objects(&sandbox.run("pending s --json").succeeds())[0];
    assert_eq!([&listed["url"], &listed["url_hex"]], ["a\n\u{fffd}", "610aff"]);
    assert_eq!(listed["not_before"], "9999-12-31T23:59:59.000Z");
}

#[test]
fn drop_retires_what_matches_and_leaves_it_seen() {
    let sandbox = Sandbox::new();
    let lines = "http://a/cal/2030/01\nhttp://a/page\nhttp://a/cal/?day=1\n";
    sandbox.pipe(lines, "push s").succeeds();
    assert_eq!(sandbox.run("drop s cal").succeeds(), "dropped 0 entries\n");
    assert_eq!(sandbox.run("drop s */cal/*").succeeds(), "dropped 2 entries\n");
    sandbox.pipe(lines, "push s").succeeds();
    assert_eq!(sandbox.run("pending s").succeeds(), "http://a/page\n");
}

#[test]
fn only_commands_that_add_keys_create_a_store() {
    let sandbox = Sandbox::new();
    for args in ["pending s", "failed s", "retry s", "drop s *", "work s -- true"] {
        sandbox.run(args).exits(1, &["no store at"]);
    }
    sandbox.run("push s missing").exits(1, &["missing"]);
    sandbox.run("work s --seeds missing -- true").exits(1, &["missing"]);
    sandbox.run("push s --mode bitmap --capacity 10").exits(2, &["no frontier"]);
    assert!(!sandbox.path("s").exists());
}

#[test]
fn a_bitmap_store_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.run("dedup s --mode bitmap --capacity 10").succeeds();
    for args in ["push s", "pending s", "failed s", "retry s", "drop s *", "work s -- true"] {
        sandbox.run(args).exits(1, &["frontier", "bitmap"]);
    }
}

#[test]
fn a_foreign_key_scheme_stops_only_the_commands_that_hash_lines() {
    let sandbox = Sandbox::new();
    let store = Options::new().key_scheme("fingerprint").open(sandbox.path("s")).unwrap();
    store.push(Push::new("a").key("print")).unwrap();
    store.close().unwrap();
    for args in ["push s", "work s -- true"] {
        sandbox.run(args).exits(1, &["key scheme", "fingerprint"]);
    }
    assert_eq!(sandbox.run("pending s").succeeds(), "a\n");
    sandbox.run("retry s").succeeds();
    assert_eq!(sandbox.run("drop s a").succeeds(), "dropped 1 entry\n");
}

#[test]
fn push_enqueues_a_line_again_once_it_has_expired() {
    let sandbox = Sandbox::new();
    sandbox.pipe("a\n", "push s --expire-after 1ms").succeeds();
    std::thread::sleep(Duration::from_millis(5));
    sandbox.pipe("a\n", "push s").succeeds();
    assert_eq!(sandbox.run("pending s").succeeds(), "a\na\n");
}

const SPELLINGS: &str =
    "http://a.test/a\nhttp://a.test/%61\nhttp://a.test/a?\nhttp://a.test/a#top\n";
const ROUTES: &str = "http://a.test/a#/inbox\nhttp://a.test/a#!sent\n";

#[test]
fn push_normalises_a_new_store_and_keeps_routes_whatever_other_rules_it_is_given() {
    for flags in ["", "--normalize", "--strip-tracking"] {
        let sandbox = Sandbox::new();
        for _ in 0..2 {
            sandbox.pipe([SPELLINGS, ROUTES].concat(), &format!("push s {flags}")).succeeds();
        }
        assert_eq!(sandbox.run("pending s").succeeds(), format!("http://a.test/a\n{ROUTES}"));
        sandbox.run(&format!("dedup s {flags}")).succeeds();
        sandbox.run("push s --no-normalize").exits(1, &["leave out --no-normalize"]);
        sandbox.run("push s --no-history").exits(1, &["leave out --no-history"]);
        sandbox.run("push s --sort-query").exits(1, &["sort-query", "new store"]);
    }
}

#[test]
fn a_store_that_does_not_normalise_stays_so() {
    for creation in ["push s --no-normalize", "dedup s"] {
        let sandbox = Sandbox::new();
        sandbox.run(creation).succeeds();
        sandbox.pipe(SPELLINGS, "push s").succeeds();
        assert_eq!(sandbox.run("pending s").succeeds(), SPELLINGS);
    }
    Sandbox::new().run("push s --no-normalize --sort-query").exits(2, &["cannot be used with"]);
}

#[cfg(unix)]
#[test]
fn work_normalises_a_new_store() {
    let sandbox = Sandbox::new();
    sandbox.pipe([SPELLINGS, ROUTES].concat(), "work s --seeds - -- true").succeeds();
    assert_eq!(sandbox.stats("s")["done"], 3);
}

#[test]
fn stores_that_differ_only_in_routes_can_be_merged() {
    let sandbox = Sandbox::new();
    sandbox.pipe("http://a.test/old\n", "dedup old --normalize").succeeds();
    sandbox.pipe(ROUTES, "push new").succeeds();
    sandbox.run("merge new old").succeeds();
    assert_eq!(sandbox.stats("new")["keys"], 3);
}
