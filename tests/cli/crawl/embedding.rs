//! The crawler in a program of its own.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use seenlog::crawl::{Cause, Crawl, Error};
use seenlog::{Options, Store};

use super::support::*;

fn scene() -> (Sandbox, Store, Crawl) {
    let site = Site::start(|request| match &*request.path {
        "/" => links("/a /b http://other.test/"),
        "/a" => reply(200, &["Content-Type: text/plain; charset=latin1", "X-Own: 1"], b"caf\xE9"),
        _ => missing(),
    });
    let sandbox = Sandbox::new();
    let store = Options::new().host_delay(Duration::ZERO).open(sandbox.path("s")).unwrap();
    let mut crawl = Crawl::new([site.url("/")]);
    crawl.resolve = vec![("*".into(), site.address.ip())];
    (sandbox, store, crawl)
}

#[test]
fn a_callback_is_shown_each_page() {
    let (sandbox, store, mut crawl) = scene();
    crawl.warc = Some(sandbox.path("w"));
    let shown = Mutex::new(Vec::new());
    let summary = crawl.run(&store, |page| {
        let text = page.header("x-own").and(page.text()).unwrap_or_default();
        shown.lock().unwrap().push(format!("{} {} {text}", page.status, page.depth));
        Ok(())
    });
    let summary = summary.unwrap();
    assert_eq!(shown.into_inner().unwrap(), ["200 0 ", "200 1 café", "404 1 "]);
    assert_eq!((summary.done, &summary.omissions[0].cause), (3, &Cause::Scope));
    assert_eq!(of_type(read_archive(&sandbox, "w"), "response").len(), 3);
}

#[test]
fn its_error_ends_the_run_and_the_page_comes_again_as_the_same_visit() {
    let (_sandbox, store, crawl) = scene();
    let visits = Mutex::new(Vec::new());
    let run = |is_well: bool| {
        crawl.run(&store, |page| {
            visits.lock().unwrap().push(page.visit_id);
            if is_well { Ok(()) } else { Err("the database is away".into()) }
        })
    };
    assert!(
        matches!(run(false), Err(Error::Callback(error)) if error.to_string().contains("away"))
    );
    assert_eq!(run(true).unwrap().done, 3);
    let visits = visits.into_inner().unwrap();
    assert_eq!((visits.len(), visits[0]), (4, visits[1]));
}

#[test]
fn it_can_be_stopped_and_bad_settings_are_errors() {
    let (_sandbox, store, mut crawl) = scene();
    let stop = |_: &seenlog::crawl::Page| {
        crawl.stop.store(true, SeqCst);
        Ok(())
    };
    assert_eq!((crawl.run(&store, stop).unwrap().done, store.stats().unwrap().pending), (1, 2));
    crawl.scope = vec!["everything".into()];
    assert!(crawl.run(&store, |_| Ok(())).unwrap_err().to_string().contains("expected seeds"));
}
