//! `explain` and `list`, after a crawl and beside one.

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
