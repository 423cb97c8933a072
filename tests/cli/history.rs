//! Acting on the history: `retry` of pages that are done, `priority`, and a lifted rule.

use seenlog::{Completion, Store};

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
