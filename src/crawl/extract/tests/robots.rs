use std::time::Duration;

use super::super::RobotRules;
use super::*;

fn parse(file: &str) -> RobotRules {
    RobotRules::parse(file.as_bytes(), "seenlog")
}

/// Those of the paths that the file allows.
fn allowed(file: &str, paths: &str) -> String {
    let rules = parse(file);
    let allows = |path: &&str| rules.allows(&format!("{SITE}{path}").parse().unwrap());
    paths.split(' ').filter(allows).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_groups_for_this_crawler_count_or_else_those_for_all() {
    for (file, expected) in [
        ("User-agent: seenlog/0.1\nDisallow: /a\nUser-agent: *\nDisallow: /", "/b"),
        ("\u{feff}user-agent: SeenLog\rUser-agent: x\r\n\r\nDISALLOW : /a # /b", "/b"),
        (
            "User-agent: seenlog\nDisallow: /a\nUser-agent: x\nAllow: /\nUser-agent: seenlog\nDisallow: /b",
            "",
        ),
        ("User-agent: *\nDisallow: /\nUser-agent: seenlog", "/a /b"),
        ("User-agent: seenlog\nDisallow:\nUser-agent: *\nDisallow: /", "/a /b"),
        ("User-agent: seen\nUser-agent: seenlog-news\nUser-agent:\nDisallow: /", "/a /b"),
        ("User-agent: *\nDisallow: /\nUser-agent: *\nDisallow:", ""),
        ("Disallow: /\nUser-agent: *\nDisallow: /a", "/b"),
        ("Disallow: /", "/a /b"),
        ("User-agent: *\nSitemap: /s\nCrawl-delay: 1\nUser-agent: x\nDisallow: /a", "/b"),
        ("User agent: *\nDisalow /a\nDisallow /b:c", "/b"),
    ] {
        assert_eq!(allowed(file, "/a /b"), expected, "{file}");
    }
    assert!(RobotRules::default().allows(&page_url()));
}

#[test]
fn a_rule_matches_however_it_and_the_url_are_escaped() {
    for (rule, forbidden, free) in [
        ("/%7Ejoe", "/~joe /%7ejoe/a", "/joe"),
        ("/~joe", "/%7Ejoe /~%6Aoe", "/~Joe"),
        ("/caf%c3%a9", "/café /caf%C3%A9", "/cafe"),
        ("/café", "/caf%c3%a9", "/caf%E9"),
        ("/a^b", "/a^b /a%5Eb", "/ab"),
        ("/*?a='b c", "/?a='b%20c", "/?a=b"),
        ("/*?$filter=", "/a?$filter=1 /a?%24filter=1", "/a?"),
        ("/a%2A%24", "/a*$ /a%2a%24b", "/ab"),
        ("/a/b", "/a/b", "/a%2Fb"),
        ("/*?", "/a?", "/what%3F"),
        ("/?u=https://a", "/?u=https%3A%2F%2Fa /?u=https://a", "/?u=a"),
        ("/*%2F", "/?u=%2f /a%2F", "/a/"),
        ("/*.pdf$", "/a.pdf /a.pdf.pdf", "/a.pdf?b"),
        ("/a$", "/a", "/a/ /a$"),
        ("/a*ab*b$", "/aabb /a-ab-ab", "/ab /aab"),
        ("*", "/ /robots.txt?a", "/robots.txt"),
    ] {
        let file = format!("User-agent: *\nDisallow: {rule}");
        assert_eq!(allowed(&file, &format!("{forbidden} {free}")), free, "{rule}");
    }
}

#[test]
fn the_longest_rule_wins_and_a_tie_allows() {
    let file = "User-agent: *\nAllow: /\nDisallow: /a\nAllow: /a/open\nDisallow: /%62\nAllow: /b";
    assert_eq!(allowed(file, "/ /a /a/open /b"), "/ /a/open /b");
}

#[test]
fn delays_and_sitemaps_are_read() {
    for (file, expected) in [
        (
            "User-agent: x\nCrawl-delay: 9\nUser-agent: *\nCrawl-delay: 0.5",
            Some(Duration::from_millis(500)),
        ),
        ("Crawl-delay: 2\nUser-agent: *\nDisallow:", Some(Duration::from_secs(2))),
        ("User-agent: *\nCrawl-delay: 1e99", Some(Duration::MAX)),
        ("User-agent: *\nCrawl-delay: -1\nCrawl-delay: NaN\nCrawl-delay: soon", None),
    ] {
        assert_eq!(parse(file).delay(), expected, "{file}");
    }
    let rules = parse("Sitemap: /a\nUser-agent: x\nsitemap http://b/c\nSitemap:");
    assert_eq!(rules.sitemaps(), ["/a", "http://b/c"]);
}

#[test]
fn a_line_that_crosses_the_limit_is_left_out() {
    let start = "User-agent: *\nDisallow: /a\n";
    let filler = "#".repeat(RobotRules::MOST_BYTES - start.len() - "\nDisallow: /".len());
    assert_eq!(allowed(&format!("{start}{filler}\nDisallow: /b"), "/a /b"), "/b");
}

#[test]
fn hostile_rules_take_little_memory_and_no_backtracking() {
    let anchored: String = (0..22_000).map(|n| format!("Disallow: /*a{n}*b$\n")).collect();
    let file = format!("User-agent: *\nDisallow: /{}c\n{anchored}", "*a".repeat(500));
    assert!(parse(&file).bytes() < 4 * file.len());
    let long = format!("/{}", "a".repeat(2000));
    assert_eq!(allowed(&file, &format!("{long} {long}c /a21999b")), long);
}
