//! Acting on the history: `retry` of pages that are done, `priority`, and a lifted rule.

use seenlog::{Completion, Store};
use serde_json::json;

use crate::support::*;

#[test]
fn retry_brings_done_pages_back_by_glob_status_or_age() {
    let sandbox = Sandbox::new();
    let finish = || {
        let store = Store::open(sandbox.path("s")).unwrap();
        let mut done = Vec::new();
        while let Some(lease) = store.lease().unwrap() {
            done.push(lease.url_text().into_owned());
            let result = match lease.url() {
                b"a" => "{\n\"status\": 200}",
                b"b" => "{\"status\":404}",
                b"c" => "410",
                _ => "no JSON",
            };
            store.complete_with(lease, Completion::new().result(result)).unwrap();
        }
        done.concat()
    };
    sandbox.pipe("a\nb\nc\nd\n", "push s").succeeds();
    assert_eq!(finish(), "abcd");
    let listed = sandbox.run("list s --json").succeeds();
    let result =
        |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["result"].to_string();
    let results: Vec<_> = listed.lines().map(result).collect();
    assert_eq!(results, ["{\"status\":200}", "{\"status\":404}", "410", "\"no JSON\""]);
    for (args, expected) in [
        ("", ""),
        ("--older-than 1h", ""),
        ("--older-than 2999-01-01", "abcd"),
        ("--status 4xx", "bc"),
        ("--status 200,410", "ac"),
        ("--state done d", "d"),
    ] {
        sandbox.run(&format!("retry s {args}")).succeeds();
        assert_eq!(finish(), expected, "{args}");
    }
    sandbox.run("retry s --status 4x4").exits(2, &["such as 404"]);
    sandbox.run("retry s --state failed --older-than 1d").exits(2, &["--older-than cannot"]);
}

#[test]
fn a_listing_is_json_whatever_its_urls_hold_and_each_line_has_only_its_own_fields() {
    let sandbox = Sandbox::new();
    let urls: [&[u8]; 8] = [
        b"a\"b",
        b"a\\b",
        b"a\nb\x1f",
        "é\u{7f}".as_bytes(),
        b"\xff",
        b"plain",
        b"\"with a long rest of text",
        b"with a long start of text\"",
    ];
    let store = Store::open(sandbox.path("s")).unwrap();
    store.push("seed").unwrap();
    let page = Completion::new().refused(&urls, "\"why\"").result("200");
    store.complete_with(store.lease().unwrap().unwrap(), page).unwrap();
    store.push("last").unwrap();
    let mut times = store.history().unwrap().map(|status| status.unwrap().time);
    store.close().unwrap();
    let fields = |line| {
        let object: serde_json::Value = serde_json::from_str(line).unwrap();
        assert_eq!(
            Some(humantime::parse_rfc3339(object["time"].as_str().unwrap()).ok()),
            times.next()
        );
        let names = ["url", "state", "depth", "attempts", "via", "reason", "result"];
        serde_json::Value::from_iter(names.map(|name| object[name].clone()))
    };
    let link =
        |url| json!([String::from_utf8_lossy(url), "refused", 1, 0, "seed", "\"why\"", null]);
    let mut expected = vec![json!(["seed", "done", 0, 0, null, null, 200])];
    expected.extend(urls.map(link));
    expected.push(json!(["last", "pending", 0, 0, null, null, null]));
    let listed = sandbox.run("list s --json").succeeds();
    assert_eq!(listed.lines().map(fields).collect::<Vec<_>>(), expected);
}

#[test]
fn a_priority_moves_entries_and_a_lifted_rule_takes_links_up() {
    let sandbox = Sandbox::new();
    sandbox.pipe("a\nb\n", "push s").succeeds();
    sandbox.run("rules s --block *c").succeeds();
    sandbox.pipe("c\n", "push s").exits(0, &["1 URL was refused"]);
    assert_eq!(sandbox.run("priority s a -1").succeeds(), "gave 1 entry the priority -1\n");
    assert_eq!(sandbox.run("pending s").succeeds(), "b\na\n");
    Store::open(sandbox.path("s"))
        .unwrap()
        .change_rules(&[], &[seenlog::Rule::Block("*c".into())])
        .unwrap();
    assert_eq!(sandbox.run("pending s").succeeds(), "b\nc\na\n");
}
