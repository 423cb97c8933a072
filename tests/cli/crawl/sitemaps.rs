//! Sitemaps, however a crawl comes to them.

use super::support::*;

#[test]
fn those_that_robots_txt_names_are_read() {
    for (flag, paths) in [
        ("", "/ /index.xml /lonely /pages.gz /robots.txt"),
        ("--max-depth 1", "/ /index.xml /lonely /pages.gz /robots.txt"),
        ("--max-depth 0", "/ /robots.txt"),
        ("--no-sitemaps", "/ /robots.txt"),
    ] {
        let site = Site::start(|request| match &*request.path {
            "/robots.txt" => reply(200, &[], "Sitemap: /index.xml"),
            "/index.xml" => reply(
                200,
                &[],
                "<sitemapindex><sitemap><loc>/pages.gz</loc></sitemap></sitemapindex>",
            ),
            "/pages.gz" => reply(200, &[], gzip("<urlset><url><loc>/lonely</loc></url></urlset>")),
            _ => missing(),
        });
        crawl(&Sandbox::new(), &format!("{} {flag}", site.url("/"))).exits(0, &[]);
        let mut asked = Vec::from_iter(site.requests().into_iter().map(|request| request.path));
        asked.sort();
        assert_eq!(asked.join(" "), paths);
    }
}

#[test]
fn a_seed_a_link_a_feed_and_one_that_has_moved_out_of_the_scope_are_read() {
    const URLSET: &str = "<urlset><url><loc>http://a.test:~/docs/found</loc></url></urlset>";
    for seed in ["map.xml", "list.txt", "links", "feed", "moves"] {
        let site = web(|page, head| match page {
            "a.test/robots.txt" if head.contains("moves") => (200, "", "Sitemap: /old.xml"),
            "a.test/robots.txt" => (200, "", "Sitemap: /docs/list.txt\nSitemap: /docs/feed"),
            "a.test/old.xml" => (301, "Location: //cdn.test:~/map.xml", ""),
            "a.test/docs/map.xml" | "cdn.test/map.xml" => (200, "", URLSET),
            "a.test/docs/links" => (200, HTML, "<a href=map.xml>"),
            "a.test/docs/list.txt" if head.contains("agent: list") => {
                (200, "", "http://a.test:~/docs/found\n")
            }
            "a.test/docs/feed" if head.contains("agent: feed") => {
                (200, "", "<rss><channel><item><link>/docs/found</link></item></channel></rss>")
            }
            _ => MISSING,
        });
        let args = format!(
            "http://a.test:~/docs/{seed} --scope http://a.test:~/docs/ --user-agent {seed}"
        );
        crawl_web(&Sandbox::new(), &site, &args).exits(0, &[]);
        assert!(site.paths().contains("/docs/found"), "{seed}: {}", site.paths());
    }
}

#[test]
fn one_that_breaks_off_is_a_failure_and_a_page_in_its_place_is_none() {
    let site = web(|page, _| match page {
        "a.test/robots.txt" => (200, "", "Sitemap: /half.xml\nSitemap: /gone.xml"),
        "a.test/half.xml" => (200, "", "<urlset><url><loc>/a</loc></url><url><loc>/b"),
        _ => (200, HTML, "<!doctype html><p>Welcome"),
    });
    let sandbox = Sandbox::new();
    crawl_web(&sandbox, &site, "http://a.test:~/").exits(1, &["1 entry is parked"]);
    assert_eq!(Vec::from_iter(reasons(&sandbox).keys()), ["/half.xml"]);
}
