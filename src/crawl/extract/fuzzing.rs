//! The readers, with plain types for a fuzzer.

use http::{HeaderMap, HeaderValue};
use url::Url;

use super::{Kind, Reading, RobotRules, find};

/// The links of a response from `url`, each with whether it is a requisite. `None` if it is unreadable.
pub fn links(
    url: &str,
    content_type: &[u8],
    content: &[u8],
    is_sitemap: bool,
    is_cut: bool,
) -> Option<Vec<(String, bool)>> {
    let mut headers = HeaderMap::new();
    headers.insert("content-type", HeaderValue::from_bytes(content_type).ok()?);
    let reading = Reading {
        is_sitemap,
        is_cut,
        wants_requisites: true,
        wants_text: true,
        obeys_nofollow: false,
        limit: 1 << 20,
        product: "seenlog",
    };
    let links = find(&url.parse().ok()?, &headers, content, &reading).ok()?.links;
    Some(links.into_iter().map(|link| (link.url.into(), link.kind == Kind::Requisite)).collect())
}

/// Whether a robots.txt allows `url`, and the memory that its rules take. `None` if that is no URL.
pub fn robots(content: &[u8], product: &str, url: &str) -> Option<(bool, usize)> {
    let rules = RobotRules::parse(content, product);
    Some((rules.allows(&Url::parse(url).ok()?), rules.bytes()))
}
