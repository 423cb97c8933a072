//! Secret headers: where they go, where they do not, and what happens when a session ends.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::support::*;

fn index(pages: usize) -> Reply {
    links(&(0..pages).map(|page| format!("/{page} ")).collect::<String>())
}

/// The cookie `old` is good for five pages, and `new` for ever. `/` and the login pages are public.
fn members_only(refusal: fn() -> Reply) -> Site {
    let served = AtomicUsize::new(0);
    Site::start(move |request| match &*request.path {
        "/" => index(60),
        "/robots.txt" => missing(),
        path if path[1..].parse::<u32>().is_err() => html("who are you?"),
        _ if request.head.contains("cookie: new") => html("hello"),
        _ if request.head.contains("cookie: old") && served.fetch_add(1, SeqCst) < 5 => {
            html("hello")
        }
        _ => refusal(),
    })
}

fn were_sent(site: &Site, secret: &str) -> usize {
    site.requests().iter().filter(|request| request.head.contains(secret)).count()
}

#[test]
fn a_session_that_ends_stops_its_host_and_calls_no_page_done() {
    let refusals: [fn() -> Reply; 4] = [
        || reply(401, &[], ""),
        || reply(403, &[], ""),
        || redirect("/login?next=/"),
        || redirect("/anmelden"),
    ];
    for refusal in refusals {
        let (sandbox, site) = (Sandbox::new(), members_only(refusal));
        let line = format!("{} --output out --header", site.url("/"));
        crawl(&sandbox, &format!("{line} Cookie:old"))
            .exits(1, &["55 entries stay pending", "log in again"]);
        assert!(site.count() < 15, "{}", site.paths());
        crawl(&sandbox, &format!("{line} Cookie:new")).exits(0, &["nothing is left"]);
        let lines = parse(&sandbox.read("out"));
        assert_eq!((lines.len(), lines.iter().all(|line| line["status"] == 200)), (61, true));
    }
}

#[test]
fn a_session_that_was_never_good_stops_its_host_though_public_pages_are_served() {
    let (sandbox, site) = (Sandbox::new(), members_only(|| redirect("/login")));
    let line = format!("{} --header Cookie:wrong", site.url("/"));
    assert_eq!(parse(&crawl(&sandbox, &line).exits(1, &["60 entries stay pending"])).len(), 1);
}

#[test]
fn a_forbidden_page_of_a_public_site_is_an_answer_and_a_ban_is_not() {
    for (good_requests, code, lines) in [(usize::MAX, 0, 21), (6, 1, 4)] {
        let (sandbox, asked) = (Sandbox::new(), AtomicUsize::new(0));
        let site = Site::start(move |request| match &*request.path {
            _ if asked.fetch_add(1, SeqCst) >= good_requests => reply(403, &[], ""),
            "/" => index(20),
            "/robots.txt" => missing(),
            "/1" => reply(403, &[], ""),
            _ => html(""),
        });
        assert_eq!(parse(&crawl(&sandbox, &site.url("/")).exits(code, &[])).len(), lines);
    }
}

#[test]
fn the_archive_and_the_store_hold_no_secret_header() {
    let sandbox = Sandbox::new();
    let site = Site::start(|_| reply(200, &["X-Key : hunter2", " and hunter2"], ""));
    let headers =
        "--header Authorization:hunter2 --header X-Key:hunter2 --header Accept-Language:de";
    crawl(&sandbox, &format!("{} --warc w {headers}", site.url("/"))).exits(0, &[]);
    assert_eq!(were_sent(&site, "authorization: hunter2"), 2);
    let records = read_archive(&sandbox, "w").into_iter().flatten().map(|record| record.block);
    let saved = records.chain(sandbox.contents("s").into_values()).collect::<Vec<_>>().concat();
    let saved = String::from_utf8_lossy(&saved);
    assert!(!saved.contains("hunter2"));
    assert!(saved.contains("x-key: [left out]\r\n") && saved.contains("accept-language: de"));
}

#[test]
fn a_secret_goes_only_to_the_site_that_it_was_given_for() {
    let (sandbox, [a, b]) = (Sandbox::new(), [(); 2].map(|()| Site::start(|_| index(3))));
    let (a_url, b_url) = (a.url("/"), b.url("/"));
    crawl(&sandbox, &format!("{a_url} --max-pages 1")).exits(0, &[]);
    let line = format!("{a_url} {b_url} --header Authorization:for-b");
    crawl(&sandbox, &line).exits(2, &["not clear which site"]);
    crawl(&sandbox, &format!("{b_url} --header Authorization:for-b --max-pages 2")).exits(0, &[]);

    crawl(&sandbox, "").exits(2, &["sent the header authorization to", &b.url("")]);
    crawl(&sandbox, &format!("--header Authorization:for-b --header {a_url}=Cookie:for-a"))
        .exits(0, &[]);
    assert_eq!((were_sent(&a, "for-b"), were_sent(&b, "for-a")), (0, 0));
    assert_eq!((were_sent(&b, "for-b"), were_sent(&a, "for-a") > 0), (b.count(), true));
}

#[test]
fn a_secret_needs_no_site_in_a_store_of_one() {
    let (sandbox, site) = (Sandbox::new(), Site::start(|_| index(1)));
    sandbox.pipe(site.url("/"), "push s").succeeds();
    crawl(&sandbox, "--header Cookie:a").exits(0, &[]);
    assert_eq!(were_sent(&site, "cookie: a"), 3);
}

#[test]
fn a_header_that_is_refused_is_not_shown() {
    for header in ["hunter2", "Cookie: hunter2", "hunter2/x:y", "https://a.example/hunter2"] {
        let ran = crawl(&Sandbox::new(), &format!("http://127.0.0.1:1/ --header {header}"));
        ran.exits(2, &["--header", "Name: value"]);
        assert!(!ran.stderr().contains("hunter2"), "{}", ran.stderr());
    }
}

#[test]
fn a_robots_txt_that_an_ended_session_was_refused_is_asked_for_again() {
    let site = Site::start(|request| match &*request.path {
        _ if !request.head.contains("x-token: new") => reply(401, &[], ""),
        "/robots.txt" => reply(200, &[], "User-agent: *\nDisallow: /no"),
        _ => links("/no"),
    });
    let sandbox = Sandbox::new();
    crawl(&sandbox, &format!("{} --header X-Token:old", site.url("/"))).exits(1, &[]);
    crawl(&sandbox, &format!("{} --header X-Token:new", site.url("/b"))).exits(0, &["forbidden"]);
    assert!(!site.paths().contains("/no"));
}
