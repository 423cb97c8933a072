//! What the crawler tells the store of its pages' text, and what comes of that.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use super::support::*;

const PICTURES: usize = 400;

/// An endless calendar, beside a gallery whose pages differ only in their pictures.
fn site() -> Site {
    Site::start(|request| {
        let (kind, number) = request.path.split_once('=').unwrap_or((&request.path, "0"));
        let number: usize = number.parse().unwrap();
        let page = |words: &str, more: String| {
            html(format!(
                "<h1>{words} of the village</h1>{more}<a href='{kind}={}'>next</a>",
                number + 1
            ))
        };
        match kind {
            "/" => links("/calendar?day=1 /gallery?n=1"),
            "/calendar?day" => page("There are no events in the diary", format!("day {number}")),
            "/gallery?n" if number <= PICTURES => {
                page("Some of the finest old pictures", format!("<img src=/{number}.jpg>"))
            }
            _ => missing(),
        }
    })
}

#[test]
fn a_trap_ends_by_itself_is_named_and_can_be_let_go() {
    let (sandbox, site) = (Sandbox::new(), site());
    let words = ["1 URL is held back under 127.0.0.1", "/calendar?day", "--release-traps"];
    crawl(&sandbox, &format!("{} --max-pages 3000 --output out", site.url("/"))).exits(0, &words);
    assert_eq!(site.paths().matches("/gallery").count(), PICTURES + 1);
    let done = sandbox.stats("s")["done"].as_u64().unwrap();
    crawl(&sandbox, &format!("--release-traps --max-pages {}", done + 50)).exits(0, &["50 done,"]);
}

#[test]
fn without_patterns_the_store_is_given_no_text() {
    let (sandbox, site) = (Sandbox::new(), site());
    crawl(&sandbox, &format!("{} --no-patterns --max-pages 1", site.url("/"))).exits(0, &[]);
    crawl(&sandbox, "--max-pages 20").exits(0, &[]);
    let patterns = seenlog::Store::open(sandbox.path("s")).unwrap().patterns().unwrap();
    assert!(patterns.iter().all(|pattern| pattern.new == 0));
}

#[test]
fn a_page_has_changed_when_its_text_has_and_the_archive_keeps_each_body() {
    let visits = AtomicUsize::new(10);
    let site = Site::start(move |request| {
        let visit = visits.fetch_add(1, SeqCst);
        match &*request.path {
            "/" => html(format!(
                "<a id={visit} href=price>Shop</a><p>made at 2031-01-02 10:20:{visit} +0000"
            )),
            "/price" => html(format!("<p>It costs {visit} crowns")),
            _ => missing(),
        }
    });
    let sandbox = Sandbox::new();
    crawl(&sandbox, &format!("{} --warc w --output out --revisit 1d", site.url("/"))).exits(0, &[]);
    sandbox.run("retry s --state done").exits(0, &[]);
    crawl(&sandbox, "").exits(0, &["2 done,"]);
    for line in &parse(&sandbox.read("out"))[2..] {
        assert_eq!(line["changed"], line["url"] == site.url("/price"));
    }
    assert_eq!(of_type(read_archive(&sandbox, "w"), "response").len(), 4);
    let stats = seenlog::Store::open(sandbox.path("s")).unwrap().stats().unwrap();
    assert!(stats.next_revisit > Some(SystemTime::now() + Duration::from_secs(20 * 3600)));
}
