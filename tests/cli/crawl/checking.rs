//! `crawl --check-links`, and `broken`.

use std::net::TcpListener;

use super::support::*;

fn site() -> Site {
    web(|page, head| match page {
        _ if head.contains("if-none-match") => (304, "", ""),
        "a.test/" => (200, "Set-Cookie: id=1", "<a href=one><a href=two>"),
        "a.test/one" | "a.test/two" => (
            200,
            "ETag: 1",
            "<a href=gone><a href=hop><a href=fails><a href=//b.test:~/well><a href=//b.test:~/500>\
             <a href=//b.test:~/hop><a href=//b.test:~/private><a href=//c.test:~/mute>",
        ),
        "a.test/hop" => (301, "Location: //b.test:~/gone", ""),
        "a.test/fails" | "b.test/500" => (500, "", ""),
        "b.test/robots.txt" => (200, "", "User-agent: *\nDisallow: /private"),
        "b.test/well" => (200, "Set-Cookie: id=2", "<a href=further><img src=image>"),
        "b.test/hop" => (302, "Location: /lost", ""),
        "c.test/mute" => (0, "", ""),
        _ => MISSING,
    })
}

/// Each link with its status and its pages, without schemes and ports.
fn broken(sandbox: &Sandbox, words: &[&str]) -> Vec<String> {
    let short = |url: &serde_json::Value| {
        let url = url::Url::parse(url.as_str().unwrap()).unwrap();
        format!("{}{}", url.host_str().unwrap(), url.path())
    };
    let row = |link: &serde_json::Value| {
        let pages: Vec<_> = link["pages"].as_array().unwrap().iter().map(short).collect();
        format!("{} {} {}", short(&link["url"]), link["status"], pages.join(" "))
    };
    parse(&sandbox.run("broken s --json").exits(0, words)).iter().map(row).collect()
}

#[test]
fn each_link_out_is_asked_for_once_and_each_broken_one_has_all_its_pages() {
    let (sandbox, site) = (Sandbox::new(), site());
    let args = "http://a.test:~/ --check-links --warc w --header http://b.test:~=X-Key:secret";
    crawl_web(&sandbox, &site, args).exits(1, &["1 entry is parked", "seenlog broken"]);
    let is_out = |asked: &Request| !host_of(asked).starts_with("a.test");
    let expected = "b.test/500 b.test/gone b.test/hop b.test/lost b.test/well";
    assert_eq!(pages(&site, |asked| host_of(asked).starts_with("b.test")), expected);
    let has_secret = |head: &str| head.contains("cookie") || head.contains("secret");
    assert_eq!(pages(&site, |asked| is_out(asked) && has_secret(&asked.head)), "");

    let links = [
        "a.test/fails 500",
        "a.test/gone 404",
        "a.test/hop 404",
        "b.test/500 500",
        "b.test/hop 404",
        "c.test/mute null",
    ];
    let expected = links.map(|link| format!("{link} a.test/one a.test/two"));
    assert_eq!(broken(&sandbox, &["6 broken links"]), expected);
    let plain = sandbox.run("broken s");
    assert!(!plain.stderr().contains("note"));
    assert!(plain.exits(0, &[]).contains("/hop redirects to http://b.test"));
    let explained = sandbox.run(&format!("explain s http://b.test:{}/500", site.address.port()));
    let rows = explained.exits(0, &[]);
    assert!(rows.lines().any(|row| row.starts_with("checked") && row.contains(r#""status":500"#)));

    // A link that was checked is still new to a wider scope.
    crawl_web(&sandbox, &site, &format!("{args} --scope seeds --scope http://b.test:~/well"));
    assert_eq!(site.paths().matches("/well").count(), 2);
}

#[test]
fn a_revisit_keeps_the_pages_links() {
    let (sandbox, site) = (Sandbox::new(), site());
    let args =
        "http://a.test:~/ --check-links --revisit 100ms --follow --output out --block *fails";
    let args = args.replace('~', &site.address.port().to_string());
    let running = Running::start(&mut command(&sandbox, &args));
    wait_for(|| (site.paths().matches("/two").count() >= 3).then_some(()));
    // A page that is due at this moment has no result.
    let expected = "a.test/gone 404 a.test/one a.test/two".to_owned();
    wait_for(|| broken(&sandbox, &[]).contains(&expected).then_some(()));
    drop(running);
    assert_eq!(pages(&site, |asked| asked.head.contains("if-none-match")), "");
}

#[test]
fn dead_hosts_are_listed_and_so_is_the_first_referrer_where_no_links_were_kept() {
    let dead = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let site = Site::start(move |request| match &*request.path {
        "/" => links(&format!("/a //in.test:{dead}/1 //in.test:{dead}/2 //out.test:{dead}/3")),
        "/a" => links(&format!("//in.test:{dead}/1")),
        _ => missing(),
    });
    let sandbox = Sandbox::new();
    let args = format!("{} --scope seeds --scope in.test --max-outage 0s", site.url("/"));
    crawl(&sandbox, &args).exits(1, &["has served no page"]);
    crawl(&sandbox, &format!("{args} --check-links")).exits(1, &["1 done"]);
    let expected =
        ["in.test/1", "in.test/2", "out.test/3"].map(|it| format!("{it} null 127.0.0.1/"));
    assert_eq!(broken(&sandbox, &["only the first page"]), expected);
}

#[test]
fn a_loop_of_linked_pages_is_broken_and_no_redirect_of_robots_txt_gets_a_secret() {
    let site = web(|page, _| match page {
        "a.test/" => (200, "", "<a href=//b.test:~/1><a href=//b.test:~/2>"),
        "b.test/robots.txt" => (302, "Location: //a.test:~/logout", ""),
        "b.test/1" => (302, "Location: /2", ""),
        "b.test/2" => (302, "Location: /1", ""),
        _ => MISSING,
    });
    let sandbox = Sandbox::new();
    let args = "http://a.test:~/ --check-links --output out --header X-Key:secret";
    crawl_web(&sandbox, &site, args).exits(0, &[]);
    assert!(site.paths().contains("/logout"));
    assert_eq!(pages(&site, |asked| asked.head.contains("secret")), "a.test/");
    assert_eq!(broken(&sandbox, &["2 broken"]), ["b.test/1 302 a.test/", "b.test/2 302 a.test/"]);
}
