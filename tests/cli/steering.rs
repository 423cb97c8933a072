//! `host`, `hosts`, `rules` and `value`, and what they add to the other commands.

use std::time::Duration;

use seenlog::{Push, Store};
use serde_json::{Value, json};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

pub fn objects(sandbox: &Sandbox, args: &str) -> Vec<Value> {
    let lines = sandbox.run(&format!("{args} --json")).succeeds();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn with(lines: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.pipe(lines, "push s").succeeds();
    sandbox
}

#[track_caller]
fn assert_explains(sandbox: &Sandbox, url: &str, words: &[&str]) {
    let text = sandbox.run(&format!("explain s {url}")).succeeds();
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} are not in {text}");
}

#[test]
fn every_spelling_of_a_host_is_one_host() {
    let spellings = ["shop.test", "shop.test.", "%73hop%2Etest", "SHOP.Test:8080", "me@shop.test"];
    let sandbox = Sandbox::new();
    let urls = spellings.map(|host| format!("http://{host}/\n")).concat();
    sandbox.pipe(urls, "push s --no-normalize").succeeds();
    let expected = [json!({
        "host": "shop.test", "pending": 5, "leased": 0, "done": 0, "failed": 0, "state": "ready",
        "until": null, "outage_seconds": null, "delay_seconds": null, "per_host": null,
        "quota": null, "last_error": null,
    })];
    assert_eq!(objects(&sandbox, "hosts s"), expected);
    for name in spellings.into_iter().chain(["https://shop.test/cart"]) {
        assert_eq!(objects(&sandbox, &format!("host s {name}")), expected, "{name}");
    }
}

#[test]
fn a_store_may_group_by_domain_for_life() {
    let sandbox = Sandbox::new();
    sandbox.pipe("http://a.shop.co.uk/\n", "push s --group-by domain").succeeds();
    sandbox.pipe("http://b.shop.co.uk/\nhttp://news.co.uk/\n", "push s").succeeds();
    let table = "\
host        pending  leased  done  failed  state
shop.co.uk        2       0     0       0  ready
news.co.uk        1       0     0       0  ready
";
    assert_eq!(sandbox.run("hosts s").succeeds(), table);
    assert_eq!(objects(&sandbox, "hosts s NEWS.*").len(), 1);
    let stats = sandbox.stats("s");
    assert_eq!((&stats["group_by"], &stats["hosts"]), (&json!("domain"), &json!(2)));
    sandbox.run("push s --group-by host").exits(1, &["leave out --group-by"]);
}

#[test]
fn a_host_keeps_each_setting_until_it_is_reset() {
    let sandbox = with("");
    sandbox.run("host s * --per-host 2").succeeds();
    sandbox.run("host s a.test --delay 1500ms --pause-for 1h").succeeds();
    let shown = sandbox.run("host s a.test --quota 10k").succeeds();
    for row in ["state     paused until 2", "1s 500ms", "2 (the default)", "10,000"] {
        assert!(shown.contains(row), "{row} is not in {shown}");
    }
    let host = &objects(&sandbox, "host s a.test --resume")[0];
    assert_eq!((&host["state"], &host["delay_seconds"]), (&json!("ready"), &json!(1.5)));
    let host = &objects(&sandbox, "host s a.test --reset --per-host 1")[0];
    assert_eq!((&host["quota"], &host["per_host"]), (&Value::Null, &json!(1)));
}

#[test]
fn a_mistake_in_steering_changes_nothing() {
    let sandbox = with("http://a.test/\n");
    sandbox.run("host s a.test --pause --resume").exits(2, &["cannot be used with"]);
    sandbox.run("host s a.test --per-host 0").exits(2, &["at least 1"]);
    sandbox.run("host s *.test --pause").exits(2, &["not the name of one host"]);
    sandbox.run("host s s --pause").exits(2, &["'*' in quotes"]);
    sandbox.run("rules s --block * --remove */none").exits(1, &["no rule */none"]);
    sandbox.run("rules s --block=").exits(2, &["glob is empty"]);
    sandbox.run("value s --set x").exits(2, &["NAME"]);
    assert_eq!(objects(&sandbox, "hosts s").len(), 1);
    assert!(objects(&sandbox, "rules s").is_empty());
    let changes = ["host t * --resume", "rules t --remove max-depth", "value t a --set b"];
    for args in ["host t *", "hosts t", "rules t"].iter().chain(&changes) {
        sandbox.run(args).exits(1, &["no store at"]);
    }
}

#[test]
fn rules_and_host_prepare_the_store_that_push_would_create() {
    let list = "http://a.test/a\nhttp://a.test/%61\nhttp://a.test/cal/1\n";
    for (flags, pending) in [("", 1), ("--no-normalize", 2)] {
        let steps = ["rules s --block */cal/*", "host s a.test --quota 7"];
        for [first, second] in [steps, [steps[1], steps[0]]] {
            let sandbox = Sandbox::new();
            sandbox.run(&format!("{first} {flags}")).exits(0, &["created a new store at s"]);
            sandbox.run(second).succeeds();
            sandbox.pipe(list, "push s").exits(0, &["1 URL was refused"]);
            assert_eq!(sandbox.stats("s")["pending"], pending);
            assert_eq!(objects(&sandbox, "hosts s")[0]["quota"], 7);
        }
    }
}

#[test]
fn a_refused_url_is_counted_and_comes_in_once_the_rule_is_gone() {
    let sandbox = with("http://a.test/\n");
    sandbox.run("rules s --block */cal/* --max-segments 2 --max-depth 3").succeeds();
    let lines = "http://a.test/\nhttp://a.test/cal/1\nhttp://a.test/x/y/z\nhttp://a.test/new\n";
    let pushed = sandbox.pipe(lines, "push s");
    pushed.exits(0, &["2 URLs were refused", "block */cal/*"]);
    assert_eq!(pushed.stderr().lines().count(), 1);
    let expected = [
        json!({ "rule": "block", "glob": "*/cal/*", "limit": null, "refused": 1 }),
        json!({ "rule": "max-depth", "glob": null, "limit": 3, "refused": 0 }),
        json!({ "rule": "max-segments", "glob": null, "limit": 2, "refused": 1 }),
    ];
    assert_eq!(objects(&sandbox, "rules s"), expected);
    assert_explains(&sandbox, "http://a.test/cal/1", &["new", "refused by the rule block */cal/*"]);
    assert_explains(&sandbox, "http://a.test/other", &["as a link", "max-depth 3"]);

    sandbox.run("rules s --remove */cal/* --remove max-segments").succeeds();
    sandbox.pipe(lines, "push s").succeeds();
    assert_eq!(sandbox.stats("s")["pending"], 4);
    sandbox.run("rules s --allow a.test/*").exits(0, &["whole URL"]);
    assert_explains(&sandbox, "http://a.test/other", &["the allow rules"]);
}

#[test]
fn explain_gives_each_reason_to_wait() {
    let sandbox = Sandbox::new();
    let store = seenlog::Options::new().backoff(HOUR).open(sandbox.path("s")).unwrap();
    store.push("http://e.test/").unwrap();
    let later = seenlog::Completion::new().revisit(seenlog::Revisit::after(HOUR));
    store.complete_with(store.lease().unwrap().unwrap(), later).unwrap();
    store
        .push_many(&["http://a.test/", "http://b.test/", "http://c.test/"].map(Push::new))
        .unwrap();
    store.fail(store.lease().unwrap().unwrap(), "HTTP 500").unwrap();
    store.throttle(store.lease().unwrap().unwrap(), HOUR).unwrap();
    store.close().unwrap();
    sandbox.pipe("http://d.test/\n", "push s --after 2h").succeeds();

    assert_explains(&sandbox, "http://a.test/", &["backs off until", "1 failed attempt: HTTP 500"]);
    assert_explains(&sandbox, "http://b.test/", &["its host b.test rests until"]);
    assert_explains(&sandbox, "http://d.test/", &["it was put off until"]);
    assert_explains(&sandbox, "http://e.test/", &["next visit is due at"]);
    sandbox.run("drop s http://e.test/").succeeds();
    assert!(!sandbox.run("explain s http://e.test/").succeeds().contains("waits"));
    assert!(!sandbox.run("explain s http://c.test/").succeeds().contains("waits"));
    for (change, reason) in [
        ("rules s --block *c.test*", "the rule block *c.test*"),
        ("host s c.test --quota 0", "c.test is at its quota"),
        ("host s c.test --pause", "c.test is paused"),
        ("host s * --pause", "the whole crawl is paused"),
    ] {
        sandbox.run(change).succeeds();
        assert_explains(&sandbox, "http://c.test/", &[reason]);
    }
}

#[test]
fn a_dry_run_lists_what_drop_takes_and_retry_takes_a_glob() {
    let sandbox = with("x-failed\ny-failed\nx-pending\n");
    sandbox.pipe("x-later\n", "push s --after 1d").succeeds();
    let store = Store::open(sandbox.path("s")).unwrap();
    for lease in store.lease_many(2).unwrap() {
        store.park(lease, "gone").unwrap();
    }
    let listed = sandbox.run("drop s x-* --dry-run").exits(0, &["would drop 3 entries"]);
    assert_eq!(listed, "x-pending\nx-failed\nx-later\n");
    store.close().unwrap();

    assert_eq!(sandbox.run("pending s --revisits").succeeds(), "x-later\n");
    assert_eq!(sandbox.run("retry s y-*").succeeds(), "requeued 1 entry\n");
    assert_eq!(sandbox.run("failed s").succeeds(), "x-failed\n");
    assert_eq!(sandbox.run("drop s x-*").succeeds(), "dropped 3 entries\n");
}

#[test]
fn values_are_set_read_listed_and_removed() {
    let sandbox = with("");
    sandbox.run("value s offset --set -7").succeeds();
    let store = Store::open(sandbox.path("s")).unwrap();
    store.set_value("raw", b"a\n\xff").unwrap();
    assert_eq!(sandbox.run("value s raw").0.stdout, b"a\n\xff");
    assert_eq!(sandbox.run("value s").succeeds(), "offset  -7\nraw     a\\n\\xff\n");
    assert_eq!(objects(&sandbox, "value s")[1]["value_hex"], "610aff");
    store.close().unwrap();
    sandbox.run("value s offset --remove").succeeds();
    sandbox.run("value s offset").exits(1, &["no value named offset"]);
}

#[test]
fn no_name_glob_error_or_value_reaches_a_table_unescaped() {
    let (sandbox, evil) = (Sandbox::new(), "e\x1b[2J\nvil");
    let store = Store::open(sandbox.path("s")).unwrap();
    store.push(Push::new("url").group(evil)).unwrap();
    store.fail(store.lease().unwrap().unwrap(), evil).unwrap();
    store.set_host(evil, seenlog::HostChange::new().pause()).unwrap();
    store.change_rules(&[seenlog::Rule::Block(evil.into())], &[]).unwrap();
    store.set_value(evil, evil).unwrap();
    let host = Ran(sandbox.command("host s").arg(evil).output().unwrap());
    let others = ["hosts s", "rules s", "value s", "explain s url"].map(|args| sandbox.run(args));
    for text in others.iter().chain([&host]).map(Ran::succeeds) {
        assert!(text.contains(r"e\x1b[2J\nvil") && !text.contains('\x1b'), "{text:?}");
    }
}

#[test]
fn the_first_push_to_a_prepared_store_still_chooses_how_it_normalises() {
    let list = "http://a.test/a\nhttp://a.test/%61\nhttp://a.test/a?gclid=1\nhttp://a.test/cal/1\n";
    for (flags, pending) in [("--no-normalize", 3), ("--strip-tracking", 1)] {
        let sandbox = Sandbox::new();
        sandbox.run("rules s --block */cal/*").exits(0, &["created"]);
        sandbox.pipe(list, &format!("push s {flags}")).exits(0, &["1 URL was refused"]);
        assert_eq!(sandbox.stats("s")["pending"], pending);
        sandbox.run("verify s").succeeds();
        sandbox.run("push s --sort-query").exits(1, &["was created with normalize"]);
        sandbox.run(&format!("rules chosen --max-depth 1 {flags}")).exits(0, &["created"]);
        sandbox.run("push chosen --sort-query").exits(1, &["was created with normalize"]);

        let rules = sandbox.stats("s")["normalize"].clone();
        std::fs::remove_file(sandbox.path("s/MANIFEST")).unwrap();
        sandbox.run("repair s --into mended");
        assert_eq!(sandbox.stats("mended")["normalize"], rules);
    }
}

#[test]
fn the_first_push_settles_how_a_store_normalises_even_if_its_key_is_forgotten() {
    let sandbox = Sandbox::new();
    sandbox.pipe("http://a.test/a", "push s").succeeds();
    sandbox.run("push s --sort-query").exits(1, &["was created with normalize"]);
    sandbox.pipe("http://a.test/a", "forget s").succeeds();
    assert_eq!([&sandbox.stats("s")["keys"], &sandbox.stats("s")["pending"]], [0, 1]);
    sandbox.run("push s --sort-query").exits(1, &["was created with normalize"]);
}
