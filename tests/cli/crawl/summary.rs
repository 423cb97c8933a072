//! What a crawl says of the links that it did not follow.

use super::support::*;

fn site() -> Site {
    web(|page, _| match page {
        "a.test/robots.txt" => (200, "", "User-agent: *\nDisallow: /private"),
        "a.test/" => (
            200,
            HTML,
            "<a href=shy><a href=private><a href=//b.test:~/><a href=cal/1><a href=deep>",
        ),
        "a.test/shy" => (200, HTML, "<meta name=robots content=nofollow><a href=1><a href=2>"),
        "a.test/deep" => (200, HTML, "<a href=3><a href=4><a href=5>"),
        _ => MISSING,
    })
}

#[test]
fn every_cause_is_named_with_its_count_and_its_remedy_by_later_runs_too() {
    let (sandbox, site) = (Sandbox::new(), site());
    let words = [
        "2 links were not followed because of nofollow, such as http://a.test",
        "--ignore-nofollow",
        "1 link was not followed out of the scope, such as http://b.test",
        "widen --scope",
        "1 page was forbidden by robots.txt",
        "1 link was not followed because of the rule block */cal/*",
        "3 links were not followed because of the rule max-depth 1: raise --max-depth",
    ];
    crawl_web(&sandbox, &site, "http://a.test:~/ --block */cal/* --max-depth 1").exits(0, &words);
    crawl(&sandbox, "").exits(0, &words);
}

#[test]
fn nofollow_can_be_ignored_and_that_is_remembered() {
    let (sandbox, site) = (Sandbox::new(), site());
    crawl_web(&sandbox, &site, "http://a.test:~/ --ignore-nofollow --max-pages 1").exits(0, &[]);
    let ran = crawl(&sandbox, "");
    assert!(pages(&site, |_| true).contains("a.test/1 a.test/2"));
    assert!(!ran.stderr().contains("nofollow"));
}
