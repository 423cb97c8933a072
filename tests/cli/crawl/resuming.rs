//! What a store keeps of its crawl, however the next run is started and however the store was made.

use std::time::Duration;
use std::{fs, thread};

use super::support::*;

fn site_with_an_image() -> Site {
    Site::start(|request| match &*request.path {
        "/" => links("/a /b"),
        "/b" => html("<img src=/i>"),
        _ => missing(),
    })
}

#[test]
fn a_shorter_line_saves_what_the_first_did_even_after_a_move() {
    let (sandbox, site) = (Sandbox::new(), site_with_an_image());
    let flags = "--warc w --output out --requisites --revisit 1d --user-agent mybot --max-pages 1";
    crawl(&sandbox, &format!("{} {flags}", site.url("/"))).exits(0, &[]);
    fs::create_dir(sandbox.path("new")).unwrap();
    for name in ["s", "w", "out"] {
        fs::rename(sandbox.path(name), sandbox.path("new").join(name)).unwrap();
    }
    let mut resume = on_loopback(sandbox.command("crawl new/s --delay 0"));
    assert_eq!(Ran(resume.output().unwrap()).exits(0, &["4 to revisit"]), "");
    assert_eq!(parse(&sandbox.read("new/out")).len(), 4);
    assert_eq!(of_type(read_archive(&sandbox, "new/w"), "response").len(), 4);
    assert!(site.requests().iter().all(|request| request.head.contains("user-agent: mybot")));
}

#[test]
fn settings_can_be_forgotten() {
    let (sandbox, site) = (Sandbox::new(), site_with_an_image());
    let flags = "--output out --requisites --header Cookie:a --max-pages 1";
    crawl(&sandbox, &format!("{} {flags}", site.url("/"))).exits(0, &[]);
    assert_eq!(parse(&crawl(&sandbox, "--forget-settings --max-pages 2").exits(0, &[])).len(), 1);
    assert_eq!(parse(&crawl(&sandbox, "").exits(0, &[])).len(), 1);
}

#[test]
fn a_store_that_remembers_no_settings_refuses_a_line_that_lacks_what_it_shows() {
    let (sandbox, site) = (Sandbox::new(), site_with_an_image());
    crawl(&sandbox, &format!("{} --output out --revisit 1d --max-pages 1", site.url("/")))
        .exits(0, &[]);
    sandbox.run("value s crawl:settings --remove").exits(0, &[]);
    crawl(&sandbox, "").exits(2, &["has run with --output"]);
    crawl(&sandbox, "--output out").exits(2, &["has run with --revisit"]);
}

#[test]
fn the_scope_and_the_guards_outlive_the_keys() {
    let (sandbox, site) = (
        Sandbox::new(),
        Site::start(|request| match request.path.len() {
            ..4 => links(&format!("{}x", request.path)),
            _ => missing(),
        }),
    );
    crawl(&sandbox, &format!("{} --expire-after 1s --max-pages 1", site.url("/"))).exits(0, &[]);
    thread::sleep(Duration::from_millis(1100));
    sandbox.run("compact s").exits(0, &[]);
    sandbox.run("verify s").exits(0, &[]);
    assert_eq!(parse(&crawl(&sandbox, "").exits(0, &["nothing is left"])).len(), 3);
}

#[test]
fn a_page_is_fetched_once_in_a_store_that_takes_keys_as_they_are_spelled() {
    let (sandbox, site) = (Sandbox::new(), Site::start(|_| links("/b /%62 /b? /a /./a")));
    let store = seenlog::Store::open(sandbox.path("s")).unwrap();
    for path in ["/%61", "/a?", "/a#top"] {
        store.push(site.url(path).as_str()).unwrap();
    }
    store.close().unwrap();
    assert_eq!(parse(&crawl(&sandbox, "").exits(0, &[])).len(), 2);
    assert_eq!(site.count(), 3, "{}", site.paths());
}
