mod css;
mod html;
mod media;
mod robots;
mod sitemap;
mod skim;

use http::{HeaderMap, HeaderName, HeaderValue};
use proptest::prelude::*;
use url::Url;

use super::{Found, Kind, Link, Reading, Unreadable, find};

const SITE: &str = "http://site.example";
const HTML: &str = "content-type: text/html";
const ALL: Reading = Reading {
    is_sitemap: false,
    is_cut: false,
    wants_requisites: true,
    wants_text: true,
    obeys_nofollow: true,
    limit: 1 << 20,
    product: "seenlog",
};
const PAGES: Reading = Reading { wants_requisites: false, ..ALL };
const CUT: Reading = Reading { is_cut: true, ..ALL };

fn page_url() -> Url {
    Url::parse(&format!("{SITE}/dir/page")).unwrap()
}

fn headers(head: &str) -> HeaderMap {
    let header = |line: &str| {
        let (name, value) = line.split_once(": ").unwrap();
        (name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.as_bytes()).unwrap())
    };
    head.lines().map(header).collect()
}

fn read(head: &str, content: impl AsRef<[u8]>, reading: Reading) -> Result<Found, Unreadable> {
    find(&page_url(), &headers(head), content.as_ref(), &reading)
}

/// The links, those on the page's own site as paths, and the rarer kinds by name.
fn links(head: &str, content: impl AsRef<[u8]>, reading: Reading) -> String {
    let show = |Link { url, kind }| match (url.as_str().replace(SITE, ""), kind) {
        (path, Kind::Page | Kind::Requisite) => path,
        (path, _) => format!("{path}({kind:?})"),
    };
    let links = read(head, content, reading).unwrap().links;
    links.into_iter().map(show).collect::<Vec<_>>().join(" ")
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

proptest! {
    #[test]
    fn any_text_yields_only_web_urls(
        text in r#"(<a href=|<style>|<svg>|<img srcset=|<iframe srcdoc=|<meta http-equiv=refresh content=|url\(|@import|/\*|<urlset>|<loc>|http:|[<>"'\\&#;,é0 )/]){0,30}"#
    ) {
        for essence in ["text/html", "text/css", "image/svg+xml"] {
            for is_sitemap in [false, true] {
                let head = format!("content-type: {essence}");
                for Link { url, .. } in read(&head, &text, Reading { is_sitemap, ..CUT }).unwrap().links {
                    prop_assert!(url.scheme() == "http" && url.fragment().is_none());
                }
            }
        }
    }
}
