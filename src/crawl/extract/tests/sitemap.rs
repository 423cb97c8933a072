use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

const NAMED: Reading = Reading { is_sitemap: true, ..ALL };
const SET: &str = "<?xml version='1.0'?>\n<!-- --><urlset><url><loc> /a?b&amp;c&d </loc><i:image>
    <i:loc>/no</i:loc></i:image></url><url><loc/></url><url><loc><![CDATA[/e]]></loc></url></urlset>";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn a_sitemap_is_known_by_its_content() {
    let index = "<s:sitemapindex><s:sitemap><s:loc>/s.xml</s:loc></s:sitemap></s:sitemapindex><br>";
    for head in ["", HTML, "content-type: application/octet-stream"] {
        for reading in [ALL, NAMED] {
            for set in [SET.into(), gzip(SET), utf16(SET)] {
                assert_eq!(links(head, &set, reading), "/a?b&c&d /e");
                assert!(read(head, &set, reading).unwrap().is_sitemap);
            }
            assert_eq!(links(head, index, reading), "/s.xml(Sitemap)");
            assert_eq!(links(head, "<urlset/>", reading), "");
        }
    }
}

#[test]
fn a_list_counts_only_if_it_was_named_as_a_sitemap() {
    let list = format!("{SITE}/a\r\n\r\nnot found\nhttpd\n{SITE}/b");
    assert_eq!(links("", &list, NAMED), "/a /b");
    assert_eq!(links("", gzip(&list), NAMED), "/a /b");
    assert_eq!(links("", &list, Reading { is_cut: true, ..NAMED }), "/a");
    assert_eq!(read("", &list, ALL), Ok(Found::default()));
    assert_eq!(read("", gzip(&list), ALL), Ok(Found::default()));
}

#[test]
fn the_items_of_a_feed_are_links() {
    for feed in [
        "<rss><channel><link>/no</link><image><link>/no</link></image><item><link>/x/a</link>
         <atom:link href='/no'/></item><item><link>/b?c&amp;d</link></item></channel></rss>",
        "<rdf:RDF><item><link>/x/a</link></item><item><link>/b?c&#38;d</link></item></rdf:RDF>",
        "<feed xml:base='/x/'><link href='/no'/><entry><link href='a'/><link rel='edit' href='/no'/>
         </entry><entry xml:base='..'><link rel='alternate' href='b?c&amp;d'/></entry></feed>",
    ] {
        for reading in [ALL, NAMED] {
            assert_eq!(links("", feed, reading), "/x/a /b?c&d");
            assert_eq!(read("", feed, reading).unwrap().is_sitemap, reading.is_sitemap);
        }
        let torn = &feed[..feed.len() - 3];
        assert_eq!(links("", torn, ALL), "/x/a /b?c&d");
        assert!(matches!(read("", torn, NAMED), Err(Unreadable::Broken(_))));
    }
}

#[test]
fn a_sitemap_that_breaks_off_or_is_none_is_a_failure() {
    let is_broken =
        |content: &[u8], reading| matches!(read("", content, reading), Err(Unreadable::Broken(_)));
    for end in 1..SET.len() {
        assert!(is_broken(&SET.as_bytes()[..end], NAMED), "{end}");
    }
    let (torn, packed) = (SET.replace("]]></loc></url></urlset>", "]]>"), gzip(SET));
    for content in
        [torn.as_bytes(), SET.replace("</i:image>", "").as_bytes(), &packed[..packed.len() - 4]]
    {
        assert!(is_broken(content, ALL));
    }
    assert_eq!(links("", torn, CUT), "/a?b&c&d");
    assert_eq!(links("", &packed[..packed.len() - 4], CUT), "/a?b&c&d /e");
    assert!(is_broken(b"<html>\nhttp://site.example/no\n</html>", NAMED));
    assert!(is_broken(b"Not found", NAMED));
}

#[test]
fn a_sitemap_unpacks_only_up_to_the_limit() {
    assert!(read("", gzip(SET), Reading { limit: SET.len(), ..ALL }).is_ok());
    assert_eq!(
        read("", gzip(SET), Reading { limit: SET.len() - 1, ..ALL }),
        Err(Unreadable::TooLarge)
    );
}
