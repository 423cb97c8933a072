use super::super::{location, media_type, text};
use super::*;

#[test]
fn a_path_is_sent_as_utf8_and_a_query_in_the_encoding_of_the_page() {
    assert_eq!(links(HTML, b"<a href='\xe9?\xe9'>", ALL), "/dir/%C3%A9?%E9");
    assert_eq!(links(HTML, "<a href='é?é'>", ALL), "/dir/%C3%A9?%C3%A9");
    assert_eq!(links(HTML, b"<a href='/?\xe9&#x430;'>", ALL), "/?%E9%26%231072%3B");
    assert_eq!(links(HTML, b"<a href='/\xc3\xa9'>\xc3", CUT), "/%C3%A9");
}

#[test]
fn a_page_may_name_its_encoding_in_many_ways() {
    let late = format!("<!--{}--><meta charset=none><meta charset=koi8-r>", " ".repeat(99_000));
    for (head, start) in [
        (HTML, "<meta charset=koi8-r>"),
        (HTML, "<meta content='text/html; CHARSET=\"koi8-r\"' http-equiv=Content-Type>"),
        (HTML, "<script>'<meta charset=gbk>'</script><meta charset=koi8-r><meta charset=gbk>"),
        (HTML, &late),
        (HTML, "<?xml version='1.0' encoding='koi8-r'?>"),
        ("content-type: application/xhtml+xml", "<?xml version='1.0' encoding='koi8-r'?>"),
        ("content-type: text/html; a=\",\"; Charset=\"koi8-r\"", "<meta charset=gbk>"),
        ("content-type: text/html;charset=koi8-r\ncontent-type: text/html", ""),
        ("content-type: text/plain;charset=gbk\ncontent-type: text/html", "<meta charset=koi8-r>"),
    ] {
        let page = [start.as_bytes(), b"<a href='/\xc1'>"].concat();
        assert_eq!(links(head, &page, ALL), "/%D0%B0", "{head} {start:.80}");
        assert!(text(&headers(head), &page).unwrap().ends_with("/а'>"));
    }
}

#[test]
fn a_byte_order_mark_wins_over_the_header_and_the_header_over_the_page() {
    let head = "content-type: text/html; charset=shift_jis";
    assert_eq!(links(head, b"<meta charset=koi8-r><a href='\x83\x5c'>", ALL), "/dir/%E3%82%BD");
    for head in [head, ""] {
        assert_eq!(links(head, utf16("<a href=/é?é>"), ALL), "/%C3%A9?%C3%A9");
        assert_eq!(links(head, "\u{feff}\n<a href=/é>", ALL), "/%C3%A9");
    }
    assert_eq!(links(HTML, "<meta charset=utf-16><a href=/é>", ALL), "/%C3%A9");
}

#[test]
fn the_last_type_counts_and_a_missing_one_is_sniffed() {
    for (head, content, essence, is_text) in [
        ("content-type: Text/HTML ; x=y", "", "text/html", true),
        ("content-type: image/png\ncontent-type: text/html, */*, junk", "", "text/html", true),
        ("content-type: text/plain", "<html>", "text/plain", true),
        ("content-type: application/ld+json", "", "application/ld+json", true),
        ("content-type: image/png", "<html>", "image/png", false),
        ("content-type: unknown/unknown", " <p>", "text/html", true),
        ("", "<?xml ?>", "text/xml", true),
        ("", "words", "text/plain", true),
        ("", "%PDF-1.7", "application/pdf", false),
        ("", "a\0", "application/octet-stream", false),
    ] {
        let (headers, content) = (headers(head), content.as_bytes());
        assert_eq!(media_type(&headers, content).unwrap(), essence);
        assert_eq!(text(&headers, content).is_some(), is_text, "{essence}");
    }
    assert_eq!(media_type(&headers(""), b""), None);
    assert_eq!(links("content-type: text/plain", "<a href=/no>", ALL), "");
}

#[test]
fn a_location_keeps_its_bytes() {
    let target =
        |value: &[u8]| location(&page_url(), value).map(|url| url.as_str().replace(SITE, ""));
    assert_eq!(target(b"/caf\xE9?\xE9").unwrap(), "/caf%E9?%E9");
    assert_eq!(target("café#top".as_bytes()).unwrap(), "/dir/caf%C3%A9");
    assert_eq!(target("//u:p@é.example".as_bytes()).unwrap(), "http://xn--9ca.example/");
    assert_eq!(target(b"ftp://site.example/"), None);
}
