//! Redirects and refreshes, those that come back to where they were included.

use super::support::*;

#[test]
fn a_target_with_the_same_key_is_fetched_in_its_pages_place() {
    for (from, to, flags) in [("/%7Ejoe", "/~joe", ""), ("/", "/;jsessionid=1", "--strip-sessions")]
    {
        let site = Site::start(move |request| match &*request.path {
            path if path == from => redirect(to),
            path if path == to => links("/next"),
            _ => missing(),
        });
        let args = format!("{} --max-pages 2 {flags}", site.url(from));
        let lines = parse(&crawl(&Sandbox::new(), &args).exits(0, &["2 done, 0 failed"]));
        assert_eq!((&lines[0]["url"], lines.len()), (&site.url(to).into(), 2));
        assert_eq!(site.paths(), format!("/robots.txt {from} {to} /next"));
    }
}

#[test]
fn a_page_that_sets_a_cookie_and_leads_back_to_itself_is_saved() {
    let site = web(|page, head| match page {
        "a.test/" | "b.test/" if head.contains("cookie: id=1") => (200, HTML, ""),
        "a.test/" | "b.test/door" => (302, "Set-Cookie: id=1\nLocation: /", ""),
        "b.test/" => (302, "Location: /door", ""),
        _ => MISSING,
    });
    let lines =
        crawl_web(&Sandbox::new(), &site, "http://a.test:~/ http://b.test:~/").exits(0, &[]);
    assert_eq!(parse(&lines).iter().filter(|line| line["status"] == 200).count(), 2);
    assert_eq!(pages(&site, |_| true), "a.test/ a.test/ b.test/ b.test/ b.test/door");
}

#[test]
fn a_true_loop_is_parked() {
    let site = web(|page, _| match page {
        "a.test/" => (200, HTML, "<a href=self><a href=ping><a href=crumb>"),
        "a.test/self" => (302, "Location: /self", ""),
        "a.test/ping" => (302, "Location: /pong", ""),
        "a.test/pong" => (302, "Location: /ping", ""),
        "a.test/crumb" => (302, "Set-Cookie: id=1\nLocation: /crumb", ""),
        _ => MISSING,
    });
    let sandbox = Sandbox::new();
    crawl_web(&sandbox, &site, "http://a.test:~/").exits(1, &["3 entries are parked"]);
    let reasons = reasons(&sandbox);
    assert_eq!(Vec::from_iter(reasons.keys()), ["/crumb", "/pong", "/self"]);
    assert!(reasons.values().all(|reason| reason.contains("loop")));
}

#[test]
fn the_scope_moves_with_a_seed_and_neither_way_costs_depth() {
    for seed in ["redirect", "refresh"] {
        for (scope, beyond_docs) in [
            ("http://a.test:~/docs/", ""),
            ("a.test", " www.a.test/other"),
            ("seeds", " www.a.test/other"),
        ] {
            let site = web(|page, _| match page {
                "a.test/docs/redirect" => (301, "Location: //www.a.test:~/docs/", ""),
                "a.test/docs/refresh" => {
                    (200, HTML, "<meta http-equiv=refresh content='0; url=//www.a.test:~/docs/'>")
                }
                "www.a.test/docs/" => {
                    (200, HTML, "<a href=1><a href=/other><a href=//b.test:~/docs/>")
                }
                _ => MISSING,
            });
            let sandbox = Sandbox::new();
            let args = format!("http://a.test:~/docs/{seed} --scope {scope} --max-depth 1");
            crawl_web(&sandbox, &site, &format!("{args} --max-pages 1")).exits(0, &[]);
            crawl(&sandbox, "").exits(0, &[]);
            let expected =
                format!("a.test/docs/{seed} www.a.test/docs/ www.a.test/docs/1{beyond_docs}");
            assert_eq!(pages(&site, |_| true), expected, "{scope}");
        }
    }
}

#[test]
fn a_page_that_refreshes_itself_is_fetched_once() {
    let site = Site::start(|_| reply(200, &["Refresh: 5; url=/"], ""));
    crawl(&Sandbox::new(), &site.url("/")).exits(0, &["1 done"]);
    assert_eq!(site.paths(), "/robots.txt /");
}

#[test]
fn a_location_is_asked_for_in_the_bytes_that_it_came_in() {
    let site = Site::start(|request| match &*request.path {
        "/" => raw(*b"HTTP/1.1 302 Found\r\nLocation: /caf\xE9\r\nContent-Length: 0\r\n\r\n"),
        _ => missing(),
    });
    crawl(&Sandbox::new(), &site.url("/")).exits(0, &[]);
    assert_eq!(site.paths(), "/robots.txt / /caf%E9");
}

#[test]
fn a_refresh_to_the_pages_own_key_is_followed_once() {
    let site = web(|page, head| match page {
        "a.test/" if head.contains("cookie: id=1") => (200, HTML, "<a href=in>"),
        "a.test/" | "c.test/" => (200, "Set-Cookie: id=1\nRefresh: 0; url=/", ""),
        "b.test/" => (200, "Refresh: 0; url=/;jsessionid=1", ""),
        "b.test/;jsessionid=1" => (200, "Refresh: 0; url=/;jsessionid=2", "<a href=/in>"),
        _ => MISSING,
    });
    let args = "http://a.test:~/ http://b.test:~/ http://c.test:~/ --strip-sessions";
    assert_eq!(parse(&crawl_web(&Sandbox::new(), &site, args).exits(0, &[])).len(), 5);
    let expected =
        "a.test/ a.test/ a.test/in b.test/ b.test/;jsessionid=1 b.test/in c.test/ c.test/";
    assert_eq!(pages(&site, |_| true), expected);
}

#[test]
fn the_scope_does_not_move_to_a_login_page_or_with_a_late_refresh() {
    let site = web(|page, _| match page {
        "a.test/" => (302, "Location: //sso.test:~/login", ""),
        "b.test/" => (200, "Refresh: 1800; url=//other.test:~/", ""),
        _ => (200, HTML, "<a href=/more>"),
    });
    crawl_web(&Sandbox::new(), &site, "http://a.test:~/ http://b.test:~/")
        .exits(0, &["2 links were not followed out of the scope"]);
    assert_eq!(pages(&site, |_| true), "a.test/ b.test/ sso.test/login");
}

#[test]
fn a_redirect_of_robots_txt_saves_no_page_twice_and_passes_no_block() {
    let site = web(|page, _| match page {
        "a.test/robots.txt" => (302, "Location: /", ""),
        "b.test/robots.txt" => (302, "Location: /logout", ""),
        _ => (200, HTML, ""),
    });
    let sandbox = Sandbox::new();
    crawl_web(&sandbox, &site, "http://a.test:~/ http://b.test:~/ --warc w --block *logout")
        .exits(0, &[]);
    assert_eq!(of_type(read_archive(&sandbox, "w"), "response").len(), 2);
    assert!(!site.paths().contains("logout"));
}
