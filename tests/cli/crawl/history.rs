//! `explain` and `list`, after a crawl and beside one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::support::*;

#[test]
fn the_store_says_what_became_of_each_link() {
    let site = Site::start(|request| match &*request.path {
        "/robots.txt" => reply(200, &[], "User-agent: *\nDisallow: /private"),
        "/" => links("/shy /private /cal/1 http://other.test/ /a"),
        "/shy" => html("<meta name=robots content=nofollow><a href=/hidden>"),
        "/a" => links("/gone"),
        _ => missing(),
    });
    let sandbox = Sandbox::new();
    let line = format!("{} --block */cal/* --output out --follow", site.url("/"));
    let running = Running::start(&mut command(&sandbox, &line));
    wait_for(|| (site.count() == 5 && sandbox.stats("s")["done"] == 5).then_some(()));
    let check = || {
        let explain =
            |path, flag| sandbox.run(&format!("explain s {} {flag}", site.url(path))).succeeds();
        let gone = parse(&explain("/gone", "--json")).remove(0);
        assert_eq!(
            json!([gone["state"], gone["depth"], gone["via"], gone["result"]["status"]]),
            json!(["done", 2, site.url("/a"), 404])
        );
        assert_eq!(parse(&explain("/private", "--json"))[0]["result"]["skipped"], "robots.txt");
        assert_eq!(parse(&explain("/never", "--json"))[0]["state"], "new");
        let plain = explain("/gone", "");
        let chain: Vec<_> =
            plain.lines().filter_map(|row| row.strip_prefix("via")).map(str::trim).collect();
        assert_eq!(chain, [site.url("/a"), site.url("/")]);

        let list = |args| sandbox.run(&format!("list s {args}")).succeeds();
        let refused = parse(&list("--state refused --json"));
        let reasons: Vec<_> = refused.iter().map(|link| &link["reason"]).collect();
        assert_eq!(reasons, ["block */cal/*", "scope", "nofollow"]);
        assert_eq!(list("*/g* --state done --since 1h"), site.url("/gone\n"));
        assert_eq!([list("").lines().count(), list("--since 2999-01-01").len()], [8, 0]);
    };
    check();
    drop(running);
    check();
    sandbox.run("list s --state seen").exits(2, &["expected pending"]);
}

#[test]
fn a_store_without_a_history_says_so_and_no_password_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.pipe("http://me:hunter2@a.test/", "push s").succeeds();
    let shown = sandbox.run("list s").succeeds() + &sandbox.run("list s --json").succeeds();
    assert!(shown.contains("me:***@") && !shown.contains("hunter2"), "{shown}");
    sandbox.pipe("http://a.test/", "push t --no-history").succeeds();
    sandbox.run("list t").exits(1, &["created without one"]);
}

#[test]
fn the_shortest_path_counts_whichever_comes_first() {
    for slow in ["/l", "/r2"] {
        let last = Arc::new(AtomicBool::new(false));
        let (may_answer, sandbox) = (last.clone(), Sandbox::new());
        let site = Site::start(move |request| {
            wait_for(|| (request.path != slow || may_answer.load(SeqCst)).then_some(()));
            match &*request.path {
                "/" => links("/r /l"),
                "/r" => redirect("/r2"),
                "/r2" => redirect("/hub"),
                "/l" => links("/hub"),
                "/hub" => links("/leaf"),
                _ => missing(),
            }
        });
        let line = format!("{} --max-depth 2 --per-host 4 --output out", site.url("/"));
        let running = Running::start(&mut command(&sandbox, &line));
        wait_for(|| site.paths().contains("/hub").then_some(()));
        wait_for(|| (status(&sandbox, &site.url("/hub"))["state"] == "done").then_some(()));
        last.store(true, SeqCst);
        running.ended().exits(0, &["6 done"]);
        assert_eq!(site.count(), 7);
        let lines = parse(&sandbox.read("out"));
        let leaf = lines.iter().find(|line| line["url"] == site.url("/leaf")).unwrap();
        assert_eq!(json!([leaf["depth"], leaf["via"]]), json!([2, site.url("/hub")]));
        let hub = status(&sandbox, &site.url("/hub"));
        assert_eq!(json!([hub["depth"], hub["via"]]), json!([1, site.url("/r2")]));
    }
}

#[test]
fn a_plain_link_has_no_payload_unless_the_store_has_no_history() {
    for flag in ["", "--no-history"] {
        let (sandbox, site) = (Sandbox::new(), Site::start(|_| links("/a")));
        crawl(&sandbox, &format!("{} --max-pages 1 {flag}", site.url("/"))).exits(0, &[]);
        let store = seenlog::Store::open_read_only(sandbox.path("s")).unwrap();
        let link = store.pending().unwrap().next().unwrap().unwrap();
        assert_eq!(link.payload().is_empty(), flag.is_empty());
        assert_eq!(parse(&crawl(&sandbox, "").exits(0, &[]))[0]["via"], site.url("/"));
    }
}

#[test]
fn pages_that_are_retried_are_asked_for_afresh_and_as_what_they_were() {
    static IS_LATER: AtomicBool = AtomicBool::new(false);
    let site = web(|page, head| match (page, IS_LATER.load(SeqCst)) {
        _ if head.contains("if-none-match") => (304, "", ""),
        ("a.test/", _) => (200, "ETag: 1", "<a href=old><iframe src=//b.test:~/frame></iframe>"),
        ("a.test/old", false) => (302, "Location: /new", ""),
        ("a.test/new", true) => (302, "Location: /old", ""),
        ("b.test/frame", _) => (200, "Set-Cookie: id=1", "<a href=/out><a href=//a.test:~/in>"),
        _ => MISSING,
    });
    for flag in ["", "--revisit 1d"] {
        let (sandbox, before) = (Sandbox::new(), site.count());
        IS_LATER.store(false, SeqCst);
        crawl_web(&sandbox, &site, &format!("http://a.test:~/ --warc w {flag}"))
            .exits(0, &["4 done"]);
        IS_LATER.store(true, SeqCst);
        sandbox.contents("w").keys().for_each(|file| std::fs::remove_file(file).unwrap());
        sandbox.run("retry s --state done").exits(0, &[]);
        crawl(&sandbox, "").exits(0, &["4 done, 0 failed"]);
        assert_eq!(site.count() - before, 2 + 4 + 4);
        assert_eq!(of_type(read_archive(&sandbox, "w"), "response").len(), 4);
    }
    assert_eq!(pages(&site, |asked| asked.head.contains("cookie")), "");
}
