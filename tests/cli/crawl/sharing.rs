//! Several processes on one crawl.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::support::*;

#[cfg(feature = "server-tests")]
#[allow(dead_code)]
#[path = "../../place/server.rs"]
pub(super) mod server;

const PAGES: usize = 1200;

/// A tree of pages, which stalls past `allowance` requests.
fn tree(pages: usize, allowance: Arc<AtomicUsize>) -> Site {
    let served = AtomicUsize::new(0);
    Site::start(move |request| {
        let number = served.fetch_add(1, SeqCst);
        wait_for(|| (number < allowance.load(SeqCst)).then_some(()));
        let Ok(page) = request.path[1..].parse::<usize>() else { return missing() };
        let children = (page * 5 + 1..=page * 5 + 5).filter(|&child| child < pages);
        links(&String::from_iter(children.map(|child| format!("/{child} "))))
    })
}

/// Returns once the process has opened its output.
fn join(sandbox: &Sandbox, store: &str, site: &Site, flags: &str, number: usize) -> Running {
    let args = format!(
        "crawl {store} {} --delay 0 -j 2 --per-host 64 --output out{number} {flags}",
        site.url("/0")
    );
    let running = Running::start(&mut on_loopback(sandbox.command(&args)));
    wait_for(|| sandbox.path(&format!("out{number}")).exists().then_some(()));
    running
}

fn sorted(urls: impl Iterator<Item = String>) -> String {
    let mut urls = Vec::from_iter(urls);
    urls.sort();
    urls.join("\n")
}

fn kill_in_turn(store: &str, flags: &str) {
    let (allowance, sandbox) = (Arc::new(AtomicUsize::new(0)), Sandbox::new());
    let site = tree(PAGES, allowance.clone());
    let flags = format!("{flags} --warc w --warc-size 100k");
    let start = |number| join(&sandbox, store, &site, &flags, number);
    let mut crawlers = Vec::from_iter((0..3).map(start));
    for kill in 0..4 {
        allowance.store((kill + 1) * 200 + 10, SeqCst);
        wait_for(|| (site.count() >= (kill + 1) * 200).then_some(()));
        drop(crawlers.remove(0));
        crawlers.push(start(kill % 3));
    }
    allowance.store(usize::MAX, SeqCst);
    for crawler in crawlers {
        crawler.ended().exits(0, &["1,200 done in all"]);
    }

    let expected = sorted((0..PAGES).map(|page| site.url(&format!("/{page}"))));
    let saved = of_type(read_archive(&sandbox, "w"), "response").into_iter();
    assert_same_lines(&sorted(saved.map(|it| it.fields["WARC-Target-URI"].clone())), &expected);
    let lines = (0..3).flat_map(|number| parse(&sandbox.read(&format!("out{number}"))));
    assert_same_lines(&sorted(lines.map(|line| line["url"].as_str().unwrap().into())), &expected);
}

#[test]
fn processes_that_share_a_folder_save_each_page_once_through_kills() {
    kill_in_turn("s", "--shared");
}

#[cfg(feature = "server-tests")]
#[test]
fn processes_of_a_fleet_save_each_page_once_through_kills() {
    let server = server::Server::start(&[]);
    kill_in_turn(&server.address(), "");
}

#[test]
fn max_pages_counts_the_pages_of_all_processes() {
    let (allowance, sandbox) = (Arc::new(AtomicUsize::new(0)), Sandbox::new());
    let site = tree(40, allowance.clone());
    // Only the limit can end them, and they cannot both reach it alone.
    let start = |number| join(&sandbox, "s", &site, "--shared --follow --max-pages 40", number);
    let crawlers = [0, 1].map(start);
    allowance.store(usize::MAX, SeqCst);
    for crawler in crawlers {
        crawler.ended().exits(0, &["40 done in all"]);
    }
}
