//! What is saved.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::support::*;

#[test]
fn killed_ten_times_each_of_3000_pages_is_saved_once() {
    const PAGES: usize = 3000;
    // The site stalls past this many requests, so that the crawl cannot run away from its kills.
    let allowance = Arc::new(AtomicUsize::new(0));
    let (allowed, served) = (allowance.clone(), AtomicUsize::new(0));
    let site = Site::start(move |request| {
        let number = served.fetch_add(1, SeqCst);
        wait_for(|| (number < allowed.load(SeqCst)).then_some(()));
        let Ok(page) = request.path[1..].parse::<usize>() else { return missing() };
        // One path alone leads to each page.
        let children = (page * 5 + 1..=page * 5 + 5).filter(|&child| child < PAGES);
        let links = String::from_iter(children.map(|it| format!("<a href=/{it}><a href=/0>")));
        html(format!("<h1>Page {page}</h1>{links}"))
    });
    let sandbox = Sandbox::new();
    let args =
        format!("{} -j 4 --per-host 32 --warc w --warc-size 400k --output out", site.url("/0"));
    for kill in 1..=10 {
        allowance.store(kill * 270 + 20, SeqCst);
        let running = Running::start(&mut command(&sandbox, &args));
        wait_for(|| (site.count() >= kill * 270).then_some(()));
        drop(running);
    }
    allowance.store(usize::MAX, SeqCst);
    crawl(&sandbox, &args).exits(0, &["3,000 done in all, nothing is left: see w and out"]);

    assert_eq!(sandbox.contents("").into_keys().collect::<Vec<_>>(), [sandbox.path("out")]);

    let sorted = |mut urls: Vec<String>| {
        urls.sort();
        urls.join("\n")
    };
    let expected = sorted((0..PAGES).map(|page| site.url(&format!("/{page}"))).collect());
    let files = read_archive(&sandbox, "w");
    assert!(files.len() > 3);
    assert_eq!(assert_indexed(&sandbox, "w"), files.len());
    let saved = of_type(files, "response")
        .into_iter()
        .map(|record| record.fields["WARC-Target-URI"].clone());
    assert_same_lines(&sorted(saved.collect()), &expected);
    let listed =
        parse(&sandbox.read("out")).into_iter().map(|line| line["url"].as_str().unwrap().into());
    assert_same_lines(&sorted(listed.collect()), &expected);
}

#[test]
fn a_record_has_the_messages_as_they_were_sent_but_for_chunks() {
    let site = Site::start(|request| match &*request.path {
        "/" => raw("HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 200 Fine\r\nX-MiXed:  a\r\n\
                    Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n"),
        _ => missing(),
    });
    let sandbox = Sandbox::new();
    assert_eq!(crawl(&sandbox, &format!("{} --warc w", site.url("/"))).exits(0, &[]), "");
    let [_, robots, _, response, request] = &read_archive(&sandbox, "w").remove(0)[..] else {
        panic!()
    };
    assert_eq!(robots.fields["WARC-Target-URI"], site.url("/robots.txt"));
    assert_eq!(response.fields["WARC-IP-Address"], "127.0.0.1");
    let expected =
        "HTTP/1.1 200 Fine\r\nX-MiXed:  a\r\nX-Crawler-Transfer-Encoding: chunked\r\n\r\nabc";
    assert_eq!(String::from_utf8_lossy(&response.block), expected);
    assert_eq!(response.fields["WARC-Payload-Digest"], "sha1:VGMT4NSHA2AWVOR6EVYXQUGCNSONBWE5");
    assert_eq!(request.fields["WARC-Concurrent-To"], response.fields["WARC-Record-ID"]);
    assert_eq!(String::from_utf8_lossy(&request.block).to_lowercase(), site.requests()[1].head);
}

#[test]
fn a_line_tells_of_each_page_and_of_what_led_to_it() {
    let site = Site::start(|request| match &*request.path {
        "/" => reply(
            200,
            &["Content-Type: TEXT/html; x=y", "Content-Encoding: gzip"],
            gzip("<a href=old>"),
        ),
        "/old" => redirect("/gone#part"),
        _ => missing(),
    });
    let lines = parse(&crawl(&Sandbox::new(), &site.url("/")).exits(0, &["3 done"]));
    let row = |page: usize| {
        json!(["url", "status", "type", "size", "via"].map(|name| &lines[page][name]))
    };
    assert_eq!(row(0), json!([site.url("/"), 200, "text/html", 12, null]));
    assert_eq!(row(2), json!([site.url("/gone"), 404, null, 0, site.url("/old")]));
    assert_eq!((&lines[1]["location"], &lines[1]["depth"]), (&json!(site.url("/gone")), &json!(1)));
    assert_eq!(lines[2]["digest"], "sha1:3I42H3S6NNFQ2MSVX7XZKYAYSCX5QBYJ");
}

#[test]
fn a_page_over_the_limit_is_saved_as_truncated_and_its_links_are_followed() {
    let site = Site::start(|request| match &*request.path {
        "/" => html(format!("<a href=early>{}<a href=late>", " ".repeat(2000))),
        _ => missing(),
    });
    let sandbox = Sandbox::new();
    crawl(&sandbox, &format!("{} --warc w --max-size 1kB", site.url("/")))
        .exits(0, &["1 page was truncated"]);
    let [cut, whole] = &of_type(read_archive(&sandbox, "w"), "response")[..] else { panic!() };
    assert_eq!(cut.fields["WARC-Truncated"], "length");
    assert_eq!(whole.fields.get("WARC-Truncated"), None);
    assert_eq!(site.paths(), "/robots.txt / /early");
}

#[test]
fn a_revisit_asks_what_has_changed_and_saves_only_that() {
    let edition = AtomicUsize::new(0);
    let site = Site::start(move |request| match &*request.path {
        "/" if request.head.contains("if-none-match: \"1\"") => raw("HTTP/1.1 304 Same\r\n\r\n"),
        "/" => reply(200, &["ETag: \"1\""], "<a href=still><a href=news>"),
        "/still" => html("the same"),
        "/news" => html(edition.fetch_add(1, SeqCst).to_string()),
        _ => missing(),
    });
    let sandbox = Sandbox::new();
    let args = format!("{} --warc w --output out --revisit 200ms --follow", site.url("/"));
    let running = Running::start(&mut command(&sandbox, &args));
    let has_thrice = |path| site.paths().split(' ').filter(|asked| *asked == path).count() >= 3;
    wait_for(|| ["/", "/still", "/news"].into_iter().all(has_thrice).then_some(()));
    running.signal(rustix::process::Signal::TERM);
    running.ended().exits(143, &["run the same line again"]);

    let records = Vec::from_iter(read_archive(&sandbox, "w").into_iter().flatten());
    let saved = |path| {
        let own = records.iter().map(|record| &record.fields);
        let own = own.filter(|fields| fields.get("WARC-Target-URI") == Some(&site.url(path)));
        Vec::from_iter(own.filter(|fields| fields["WARC-Type"] != "request"))
    };
    assert!(saved("/news").iter().all(|fields| fields["WARC-Type"] == "response"));
    for (path, profile) in [("/", "server-not-modified"), ("/still", "identical-payload-digest")] {
        let saved = saved(path);
        for revisit in [saved[1], saved[2]] {
            assert!(revisit["WARC-Profile"].ends_with(profile));
            assert_eq!(revisit["Content-Length"] == "0", path == "/");
            assert_eq!(revisit.contains_key("WARC-Truncated"), path == "/still");
            assert_eq!(revisit["WARC-Refers-To"], saved[0]["WARC-Record-ID"]);
            assert_eq!(revisit["WARC-Refers-To-Date"], saved[0]["WARC-Date"]);
        }
    }
    for line in parse(&sandbox.read("out")).iter().filter(|line| !line["changed"].is_null()) {
        assert_eq!(line["changed"], line["url"] == site.url("/news"));
    }
}
