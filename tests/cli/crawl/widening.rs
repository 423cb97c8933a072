//! Links that were refused are taken up once they are allowed, and no page is fetched again.

use super::support::*;

fn site() -> Site {
    web(|page, _| match page {
        "a.test/" => (200, HTML, "<a href=//b.test:~/1><a href=away><a href=shy>"),
        "a.test/away" => (302, "Location: //b.test:~/moved", ""),
        "a.test/shy" => (200, "X-Robots-Tag: nofollow", "<a href=hid><a href=//b.test:~/both>"),
        "b.test/1" => (200, HTML, "<a href=2>"),
        "c.test/" => (301, "Location: //b.test:~/", ""),
        _ => MISSING,
    })
}

const FIRST: &str = "a.test/ a.test/away a.test/shy";

#[test]
fn each_way_of_widening_takes_up_its_own_links() {
    for (flags, more) in [
        ("", ""),
        ("--scope any", " b.test/1 b.test/2 b.test/moved"),
        ("http://b.test:~/", " b.test/ b.test/1 b.test/2 b.test/moved"),
        ("--seeds list", " b.test/ b.test/1 b.test/2 b.test/moved"),
        ("http://c.test:~/", " b.test/ b.test/1 b.test/2 b.test/moved c.test/"),
    ] {
        let (sandbox, site) = (Sandbox::new(), site());
        std::fs::write(sandbox.path("list"), format!("http://b.test:{}/", site.address.port()))
            .unwrap();
        crawl_web(&sandbox, &site, "http://a.test:~/").exits(0, &["2 links were not followed out"]);
        let ran = crawl_web(&sandbox, &site, flags);
        assert_eq!(ran.stderr().contains("out of the scope"), more.is_empty(), "{flags}");
        assert_eq!(pages(&site, |_| true), format!("{FIRST}{more}"), "{flags}");
    }
}

#[test]
fn a_link_with_two_reasons_needs_both_lifted_and_keeps_its_depth() {
    for flags in [["--ignore-nofollow", "--scope any"], ["--scope any", "--ignore-nofollow"]] {
        let (sandbox, site) = (Sandbox::new(), site());
        crawl_web(&sandbox, &site, "http://a.test:~/ --output out").exits(0, &[]);
        crawl(&sandbox, flags[0]).exits(0, &[]);
        assert!(!site.paths().contains("both"));
        crawl(&sandbox, flags[1]).exits(0, &[]);
        let line = |it: &serde_json::Value| format!("{} {} {}", it["url"], it["depth"], it["via"]);
        let lines: String = parse(&sandbox.read("out")).iter().map(line).collect();
        let lines =
            lines.replace(&format!(".test:{}", site.address.port()), "").replace("http://", "");
        for expected in [r#""b/both" 2 "a/shy""#, r#""b/moved" 1 "a/away""#, r#""a/hid" 2"#] {
            assert_eq!(lines.matches(expected).count(), 1, "{lines}");
        }
    }
}

#[test]
fn a_run_that_ends_before_it_has_taken_links_up_leaves_that_to_the_next() {
    let (sandbox, site) = (Sandbox::new(), site());
    crawl_web(&sandbox, &site, "http://a.test:~/").exits(0, &[]);
    crawl_web(&sandbox, &site, "http://c.test:~/ --max-pages 4").exits(0, &[]);
    assert!(!site.paths().contains("/1"));
    crawl(&sandbox, "").exits(0, &["4 done,"]);
}

#[test]
fn a_run_that_is_no_wider_does_not_go_through_the_history() {
    let (sandbox, site) = (Sandbox::new(), site());
    crawl_web(&sandbox, &site, "http://a.test:~/ --scope seeds --scope d.test").exits(0, &[]);
    // Only a pass would find it.
    let store = seenlog::Store::open(sandbox.path("s")).unwrap();
    store.push("bait").unwrap();
    let bait = [format!("http://a.test:{}/bait", site.address.port())];
    let completion = seenlog::Completion::new().refused(&bait, "scope");
    store.complete_with(store.lease().unwrap().unwrap(), completion).unwrap();
    store.close().unwrap();
    for flags in ["http://a.test:~/", "--scope seeds", "--scope seeds --scope d.test"] {
        crawl_web(&sandbox, &site, flags).exits(0, &[]);
        assert_eq!(site.paths().contains("bait"), flags.contains("d.test"));
    }
}
