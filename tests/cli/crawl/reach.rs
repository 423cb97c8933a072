//! Where a crawl goes, and what it takes there.

use super::support::*;

#[test]
fn the_scope_bounds_links_and_redirects_and_is_remembered() {
    for (scope, expected) in [
        ("", "a.test/ a.test/away a.test/docs/1"),
        ("--scope *.a.test", "a.test/ a.test/away a.test/docs/1 www.a.test/"),
        ("--scope seeds --scope B.test", "a.test/ a.test/away a.test/docs/1 b.test/ b.test/moved"),
        ("--scope http://a.test:~/docs/", "a.test/ a.test/docs/1"),
        ("--scope b.test:~ --scope www.a.test:1", "a.test/ b.test/"),
        ("--block */docs/*", "a.test/ a.test/away"),
        ("--allow */docs/*", "a.test/ a.test/docs/1"),
    ] {
        let site = web(|page, _| match page {
            "a.test/" => (
                200,
                HTML,
                "<a href=docs/1><a href=away><a href=//www.a.test:~><a href=//b.test:~>",
            ),
            "a.test/away" => (302, "Location: //b.test:~/moved", ""),
            _ => MISSING,
        });
        let sandbox = Sandbox::new();
        crawl_web(&sandbox, &site, &format!("http://a.test:~/ {scope} --max-pages 0"))
            .exits(0, &[]);
        crawl(&sandbox, "").exits(0, &[]);
        assert_eq!(pages(&site, |_| true), expected);
    }
}

#[test]
fn a_seeds_redirect_moves_the_scope_but_not_the_credentials() {
    let site = web(|page, _| match page {
        "a.test/" => (302, "Location: //www.a.test:~/", ""),
        "www.a.test/" => (200, HTML, "<a href=next><a href=//a.test:~/back><a href=//b.test:~>"),
        _ => MISSING,
    });
    let args = "http://a.test:~/ --header X-Key:secret --header Accept-Language:fi";
    crawl_web(&Sandbox::new(), &site, args).exits(0, &[]);
    let all = "a.test/ a.test/back www.a.test/ www.a.test/next";
    assert_eq!(pages(&site, |asked| asked.head.contains("accept-language: fi")), all);
    for asked in site.requests() {
        assert_eq!(asked.head.contains("secret"), host_of(&asked).starts_with("a.test"));
    }
}

/// Only Linux has a second loopback address without being set up.
#[cfg(target_os = "linux")]
#[test]
fn no_link_or_redirect_leads_to_a_private_address_where_no_seed_is() {
    let inner = Site::start_at("127.0.0.2", |connection| connection, |_| missing());
    let port = inner.address.port();
    let site = Site::start(move |request| match &*request.path {
        "/" => links(&format!(
            "/hop //inner.test:{port}/name //127.0.0.2:{port}/plain //0x7f000002:{port}/hex \
             //[::ffff:127.0.0.2]:{port}/mapped"
        )),
        "/hop" => redirect(&format!("//inner.test:{port}/redirected")),
        "/shows" => html(format!("<img src=//inner.test:{port}/image>")),
        "/seed" => redirect(&format!("//inner.test:{port}/moved")),
        _ => missing(),
    });
    let robots = Site::start(move |_| redirect(&format!("//inner.test:{port}/robots")));
    let sandbox = Sandbox::new();
    let seeds =
        [site.url("/"), site.url("/seed"), site.url("/shows"), robots.url("/behind-robots")]
            .join(" ");
    let args = format!("{seeds} --scope any --requisites --resolve inner.test=127.0.0.2");
    crawl(&sandbox, &args).exits(1, &["8 entries are parked"]);
    assert!(reasons(&sandbox).values().all(|reason| reason.contains("--allow-private")));
    assert_eq!(inner.count(), 0);

    sandbox.run("retry s").exits(0, &[]);
    crawl(&sandbox, &format!("{args} --allow-private"));
    assert!(
        ["/name", "/plain", "/redirected", "/moved"]
            .iter()
            .all(|path| inner.paths().contains(path))
    );
}

#[test]
fn a_proxy_in_the_environment_carries_the_requests_and_stays_out_of_the_archive() {
    let (sandbox, proxy) = (Sandbox::new(), Site::start(|_| html("page")));
    let mut command = command(&sandbox, "http://a.test/ --warc w");
    let mut run = |proxy: String| Ran(command.env("http_proxy", proxy).output().unwrap());
    run(format!("socks5://{}", proxy.address)).exits(1, &["SOCKS"]);
    run("http://me:hunter2@:x".into()).exits(1, &["http_proxy"]);
    assert_eq!((proxy.count(), sandbox.path("s").exists()), (0, false));

    run(format!("me:a^b@{}", proxy.address)).exits(0, &[]);
    let head = proxy.requests().remove(1).head;
    assert!(head.starts_with("get http://") && head.contains("proxy-authorization: basic"));
    let request = of_type(read_archive(&sandbox, "w"), "request").remove(0).block;
    let request = String::from_utf8(request).unwrap().to_lowercase();
    assert!(request.starts_with("get / ") && !request.contains("proxy"), "{request}");
}
