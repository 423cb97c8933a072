use encoding_rs::{Encoding, SHIFT_JIS};
use proptest::prelude::*;
use url::Url;

use super::found::{Found, Kind};
use super::{css, html, sitemap};

const SITE: &str = "http://site.example";

/// The links that `read` finds, those on the page's own site as paths.
fn links(wants_requisites: bool, read: impl FnOnce(&mut Found)) -> String {
    let mut found = Found::new(Url::parse(&format!("{SITE}/dir/page")).unwrap(), wants_requisites);
    read(&mut found);
    let show = |(url, kind): (Url, Kind)| {
        url.as_str().replace(SITE, "") + if kind == Kind::Sitemap { "(sitemap)" } else { "" }
    };
    found.resolve().map(show).collect::<Vec<_>>().join(" ")
}

fn pages(page: impl AsRef<[u8]>) -> String {
    pages_in(None, page)
}

fn pages_in(charset: Option<&'static Encoding>, page: impl AsRef<[u8]>) -> String {
    links(false, |found| html::read(page.as_ref(), charset, "seenlog", found))
}

#[test]
fn broken_markup_is_read_as_a_browser_reads_it() {
    let page = "<A HREF=one><p><a title='>' href = ' t\nwo#x ' href=no><a href=\"3?a=1&amp;b&copy=2\"
        <!-- --><!-- <a href=no> --><script>'<a href=no>'</script><textarea><a href=no></textarea>
        <noscript><a href=../four></noscript><a href=mailto:a@b><a href='javascript:go()'>
        <a href=//u:p@other.example\\five><iframe src=six></iframe><img src=no><a href=one><a href='no";
    let expected = "/dir/one /dir/two /dir/3?a=1&b&copy=2 /four http://other.example/five /dir/six";
    assert_eq!(pages(page), expected);
}

#[test]
fn the_first_base_holds_for_the_whole_page() {
    assert_eq!(
        pages("<a href=a><base target=x><base href=/b/><base href=/c/><a href=d>"),
        "/b/a /b/d"
    );
}

#[test]
fn a_path_is_sent_as_utf8_and_a_query_in_the_character_set_of_the_page() {
    let latin = "/dir/%C3%A9?%E9";
    assert_eq!(pages(b"<a href='\xe9?\xe9'>"), latin);
    assert_eq!(pages("<a href='é?é'>"), "/dir/%C3%A9?%C3%A9");
    assert_eq!(pages(b"<meta charset=koi8-r><a href='\xc1'>"), "/dir/%D0%B0");
    let meta =
        b"<meta content='text/html; CHARSET=\"koi8-r\"' http-equiv=Content-Type><a href='\xc1'>";
    assert_eq!(pages(meta), "/dir/%D0%B0");
    assert_eq!(
        pages_in(Some(SHIFT_JIS), b"<meta charset=koi8-r><a href='\x83\x5c'>"),
        "/dir/%E3%82%BD"
    );
    let utf16: Vec<_> = "\u{feff}<a href=é>".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(pages_in(Some(SHIFT_JIS), utf16), "/dir/%C3%A9");
}

#[test]
fn a_refresh_is_a_link_however_it_is_written() {
    for content in ["0;url=/a", "5 , URL = '/a' x", "0.5; /a", " 1 url=/a"] {
        assert_eq!(
            pages(format!("<meta http-equiv=REFRESH content=\"{content}\">")),
            "/a",
            "{content}"
        );
    }
    assert_eq!(
        pages("<meta http-equiv=refresh content=30><meta http-equiv=refresh content=/a>"),
        ""
    );
}

#[test]
fn nofollow_holds_if_it_is_meant_for_this_crawler() {
    for (name, content, expected) in [
        ("ROBOTS", "noindex,NoFollow", ""),
        ("seenlog", "none", ""),
        ("otherbot", "nofollow", "/a"),
        ("robots", "noindex, max-image-preview: none", "/a"),
    ] {
        assert_eq!(pages(format!("<a href=/a><meta name={name} content='{content}'>")), expected);
    }
}

#[test]
fn requisites_come_from_tags_and_styles() {
    let page = br#"<link rel="Shortcut Icon" href=/1><link rel=preconnect href=/no><script src=/2></script>
        <img src=/3 srcset="/4,a 1x,/5, /6 2x"><p style="background:URL( '/7' )">
        <style>@import "/8"; /* url(/no) */ a { content: "url(/no)"; src: url(/9) url(data:,x) }</style>"#;
    let found = links(true, |found| html::read(page, None, "seenlog", found));
    assert_eq!(found, "/1 /2 /3 /4,a /5 /6 /7 /8 /9");
    assert_eq!(pages(page), "");
}

#[test]
fn a_sitemap_may_be_a_set_an_index_or_a_list() {
    let read = |text: &str| links(false, |found| sitemap::read(&text.replace('~', SITE), found));
    let set =
        "<?xml version='1.0'?><urlset><url><loc> ~/a?b&amp;c&d </loc><i:image><i:loc>~/no</i:loc>
        </i:image></url><url><loc><![CDATA[~/e]]></loc></url><url><loc>~/torn";
    assert_eq!(read(set), "/a?b&c&d /e");
    assert_eq!(
        read("<sitemapindex><sitemap><loc>~/s.xml</loc></sitemap></sitemapindex>"),
        "/s.xml(sitemap)"
    );
    assert_eq!(read("~/a\r\n\r\nnot found\n~/b"), "/a /b");
}

proptest! {
    #[test]
    fn any_text_yields_only_web_urls(
        text in r#"(<a href=|<style>|<img srcset=|<meta http-equiv=refresh content=|url\(|@import|/\*|<loc>|http:|[<>"'\\&#;,é0 )/]){0,30}"#
    ) {
        let found = links(true, |found| {
            html::read(text.as_bytes(), None, "seenlog", found);
            css::read(&text, found);
            sitemap::read(&text, found);
        });
        prop_assert!(found.split_whitespace().all(|url| url.starts_with('/') || url.starts_with("http")));
    }
}
