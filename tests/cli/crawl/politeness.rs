//! robots.txt, delays and rests.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::support::*;

fn with_robots(robots: impl Fn() -> Reply + Send + Sync + 'static) -> Site {
    Site::start(move |request| match &*request.path {
        "/robots.txt" => robots(),
        "/moved.txt" => reply(200, &[], "User-agent: *\nDisallow: /a"),
        "/" => links("/a /a/open /b.pdf"),
        _ => links(""),
    })
}

#[test]
fn the_rules_for_this_user_agent_are_obeyed() {
    let rules = "\u{feff}User-agent: SeenLog\r\nDisallow: /a\r\nAllow: /a/open\r\nDisallow: /*.pdf$\r\n\r\n\
                 User-agent: *\r\nDisallow: /\r\n";
    let site = with_robots(move || reply(200, &[], rules));
    let lines = parse(&crawl(&Sandbox::new(), &site.url("/")).exits(0, &[]));
    assert_eq!(site.paths(), "/robots.txt / /a/open");
    assert_eq!(lines.iter().filter(|line| line["skipped"] == "robots.txt").count(), 2);
    assert!(site.requests().iter().all(|request| request.head.contains("user-agent: seenlog/")));

    let other = format!("{} --user-agent other/1.0", site.url("/"));
    crawl(&Sandbox::new(), &other).exits(0, &["robots.txt forbids the seed"]);
    assert_eq!(site.paths(), "/robots.txt / /a/open /robots.txt");
}

#[test]
fn the_status_of_robots_txt_decides_as_rfc_9309_says() {
    type Case = (fn() -> Reply, i32, &'static str);
    let cases: [Case; 5] = [
        (|| reply(403, &[], "User-agent: *\nDisallow: /"), 0, "/ /a /a/open /b.pdf"),
        (|| reply(500, &[], ""), 1, ""),
        (|| redirect("/moved.txt"), 0, "/moved.txt / /b.pdf"),
        (|| redirect("/robots.txt"), 0, "/ /a /a/open /b.pdf"),
        (
            || {
                let filler = "# filler\n".repeat(56_000);
                reply(
                    200,
                    &[],
                    format!("User-agent: *\n{filler}Disallow: /a\n{filler}Disallow: /b"),
                )
            },
            0,
            "/ /b.pdf",
        ),
    ];
    for (robots, code, paths) in cases {
        let site = with_robots(robots);
        crawl(&Sandbox::new(), &site.url("/")).exits(code, &[]);
        assert_eq!(site.paths().replace("/robots.txt", "").trim(), paths);
    }
}

#[test]
fn requests_are_a_second_apart_or_as_far_as_crawl_delay_says() {
    for (flags, rules, least_ms) in
        [("", "", 1000), ("--delay 0 --per-host 8", "User-agent: *\nCrawl-delay: 0.6", 600)]
    {
        let site = with_robots(move || reply(200, &[], rules));
        let sandbox = Sandbox::new();
        let command = sandbox.command(&format!("crawl s {} --max-pages 3 {flags}", site.url("/")));
        let started = Instant::now();
        Ran(on_loopback(command).output().unwrap()).exits(0, &["1 pending: raise --max-pages"]);
        assert_eq!(site.count(), 4);
        // A busy machine can delay a request, and so shorten a gap, but can bring none forward.
        for (turn, request) in (0..).zip(site.requests()) {
            assert!(
                request.time - started >= Duration::from_millis(turn * (least_ms - 5)),
                "{flags}"
            );
        }
    }
}

#[test]
fn a_429_or_503_rests_the_host_for_either_form_of_retry_after() {
    let by_date =
        ["Date: Sun, 06 Nov 1994 08:49:37 GMT", "Retry-After: Sun, 06 Nov 1994 08:49:39 GMT"];
    for (status, headers) in [(429, vec!["Retry-After: 2"]), (503, by_date.to_vec())] {
        let is_busy = AtomicBool::new(true);
        let site = Site::start(move |request| match &*request.path {
            "/" => links("/a /b"),
            "/a" if is_busy.swap(false, SeqCst) => reply(status, &headers, ""),
            _ => missing(),
        });
        let args = format!("{} --attempts 1", site.url("/"));
        crawl(&Sandbox::new(), &args).exits(0, &["rests for 2s", "3 done, 0 failed"]);
        let requests = site.requests();
        assert!(requests[3].time - requests[2].time >= Duration::from_millis(1990));
    }
}

#[test]
fn a_forbidden_page_costs_no_delay() {
    let site = Site::start(|request| match &*request.path {
        "/robots.txt" => reply(200, &[], "User-agent: seenlog/0.1\nDisallow: /~"),
        _ => links(&(0..200).map(|page| format!("/%7E{page} ")).collect::<String>()),
    });
    // With a delay for each, the time would be up long before the end.
    let args = format!("{} --delay 1s --max-time 100s", site.url("/"));
    crawl(&Sandbox::new(), &args).exits(0, &["200 pages were forbidden", "nothing is left"]);
    assert_eq!(site.paths(), "/robots.txt /");
}

#[test]
fn a_header_can_forbid_following_a_page() {
    let site = Site::start(|request| match &*request.path {
        "/" => reply(200, &["X-Robots-Tag: otherbot: nofollow"], "<a href=a>"),
        "/a" => reply(200, &["X-Robots-Tag: noindex, nofollow"], "<a href=b>"),
        _ => missing(),
    });
    crawl(&Sandbox::new(), &site.url("/")).exits(0, &[]);
    assert_eq!(site.paths(), "/robots.txt / /a");
}

#[test]
fn a_second_signal_breaks_off_a_request_at_no_cost() {
    let site = Site::start(|request| {
        if request.path == "/" { raw("HTTP/1.1 200 OK\r\n\r\nhalf") } else { missing() }
    });
    let sandbox = Sandbox::new();
    let mut running =
        Running::start(&mut command(&sandbox, &format!("{} --timeout 1h", site.url("/"))));
    wait_for(|| (site.count() == 2).then_some(()));
    wait_for(|| {
        running.signal(Signal::INT);
        std::thread::sleep(Duration::from_millis(100));
        running.child.try_wait().unwrap()
    });
    assert_eq!(running.ended().exits(130, &["1 pending"]), "");
    assert_eq!(parse(&sandbox.run("pending s --json").succeeds())[0]["attempts"], 0);
}

#[test]
fn a_request_that_went_out_long_after_its_lease_is_not_followed_too_soon_by_the_next_run() {
    let (site, sandbox) = (Site::start(|_| missing()), Sandbox::new());
    let run = |path: &str, delay: &str| {
        let command = sandbox.command(&format!("crawl s {} --delay {delay}", site.url(path)));
        Ran(on_loopback(command).output().unwrap()).exits(0, &[]);
    };
    run("/first", "0");
    // Neither run can know when the one before it asked, so each waits for a whole delay.
    let started = Instant::now();
    run("/second", "2s");
    run("/third", "2s");
    assert_eq!(site.paths(), "/robots.txt /first /second /third");
    assert!(site.requests()[3].time - started >= Duration::from_secs(4));
}
