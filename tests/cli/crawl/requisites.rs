//! What a page needs in order to be shown.

use super::support::*;

fn site() -> Site {
    web(|page, _| match page {
        "a.test/docs/" => (
            200,
            HTML,
            "<link rel=stylesheet href=//cdn.test:~/a.css><img src=/moved.png><img src=/secret.png>\
             <iframe src=//b.test:~/frame></iframe><img src=//b.test:~/soft-404.png>",
        ),
        "a.test/robots.txt" => (200, "", "User-agent: *\nDisallow: /secret"),
        "a.test/moved.png" => (302, "Location: //cdn.test:~/b.png", ""),
        "cdn.test/robots.txt" => (200, "", "Sitemap: /sitemap.xml"),
        "cdn.test/a.css" => (200, "Content-Type: text/css", "a { src: url(c.woff) }"),
        "b.test/frame" => {
            (200, HTML, "<img src=framed.png><a href=page><a href=//a.test:~/docs/x>")
        }
        "b.test/soft-404.png" => (200, HTML, "<img src=unseen.png>"),
        _ => MISSING,
    })
}

#[test]
fn an_archive_gets_them_from_any_host_whatever_the_scope_the_depth_and_the_allow_rules() {
    let all = "a.test/docs/ a.test/moved.png b.test/frame b.test/framed.png b.test/soft-404.png \
               cdn.test/a.css cdn.test/b.png cdn.test/c.woff";
    for (flags, expected) in [
        ("--warc w", all),
        ("--requisites", all),
        ("--warc w --scope http://a.test:~/docs/ --max-depth 0 --allow */docs/*", all),
        (
            "--warc w --block *//b.test* --block *.css",
            "a.test/docs/ a.test/moved.png cdn.test/b.png",
        ),
        ("--warc w --no-requisites", "a.test/docs/"),
        ("", "a.test/docs/"),
    ] {
        let site = site();
        crawl_web(&Sandbox::new(), &site, &format!("http://a.test:~/docs/ {flags}")).exits(0, &[]);
        assert_eq!(pages(&site, |_| true), expected, "{flags}");
    }
}

#[test]
fn a_page_that_was_first_met_as_one_is_still_a_page() {
    let site = web(|page, _| match page {
        "a.test/" => (200, HTML, "<img src=a><a href=a><a href=gone>"),
        "a.test/a" => (200, HTML, "<meta name=robots content=index><a href=b>"),
        "a.test/b" => (200, HTML, "<meta name=robots content=nofollow><iframe src=frame>"),
        "a.test/gone" => (404, HTML, "<img src=sorry.png><a href=help>"),
        _ => MISSING,
    });
    crawl_web(&Sandbox::new(), &site, "http://a.test:~/ --warc w").exits(0, &[]);
    let expected = "a.test/ a.test/a a.test/b a.test/frame a.test/gone a.test/sorry.png";
    assert_eq!(pages(&site, |_| true), expected);
}

#[test]
fn an_endless_series_of_them_ends() {
    let site = Site::start(|request| match &*request.path {
        "/robots.txt" => missing(),
        "/" => html("<link rel=stylesheet href=x>"),
        path => reply(200, &["Content-Type: text/css"], format!("@import '{path}x';")),
    });
    crawl(&Sandbox::new(), &format!("{} --warc w --max-depth 0", site.url("/"))).exits(0, &[]);
    assert_eq!(site.count(), 2 + 10);
}

#[test]
fn one_that_another_site_forbids_is_an_answer() {
    let site = web(|page, _| match page {
        "a.test/" => (200, HTML, "<img src=//b.test:~/1><img src=//b.test:~/2>"),
        "a.test/robots.txt" => MISSING,
        _ => (403, "", ""),
    });
    crawl_web(&Sandbox::new(), &site, "http://a.test:~/ --warc w").exits(0, &["3 done, 0 failed"]);
}

#[test]
fn a_site_that_answers_everything_with_one_page_has_an_end() {
    let page = "<link rel=stylesheet href=css/a.css><img src=img/a.png><img src=img/logo>";
    let site = Site::start(move |_| html(page));
    crawl(&Sandbox::new(), &format!("{} --warc w --max-pages 99", site.url("/")))
        .exits(0, &["7 done in all, nothing is left"]);
}

#[test]
fn an_image_that_was_first_met_in_a_link_is_followed_to_its_host() {
    let site = web(|page, _| match page {
        "a.test/" => (200, HTML, "<a href=a.png><a href=away>"),
        "a.test/a.png" => (302, "Location: //cdn.test:~/1", ""),
        "a.test/away" => (302, "Location: //cdn.test:~/2", ""),
        _ => MISSING,
    });
    crawl_web(&Sandbox::new(), &site, "http://a.test:~/ --warc w").exits(0, &[]);
    assert_eq!(pages(&site, |_| true), "a.test/ a.test/a.png a.test/away cdn.test/1");
}

#[test]
fn another_sites_long_rest_does_not_hold_the_run() {
    let site = web(|page, _| match page {
        "a.test/" => (200, HTML, "<img src=//b.test:~/1>"),
        "b.test/1" => (503, "Retry-After: 86400", ""),
        _ => MISSING,
    });
    crawl_web(&Sandbox::new(), &site, "http://a.test:~/ --warc w").exits(1, &["a rest of 1day"]);
}
