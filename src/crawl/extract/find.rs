//! Picks the reader for a response.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs::UTF_8;
use flate2::read::MultiGzDecoder;
use http::HeaderMap;
use url::Url;

use super::found::{Collector, Found, Kind, Unreadable, header_text};
use super::media::{Media, Syntax};
use super::sitemap::{self, Root};
use super::tags::Dialect;
use super::{css, directives, encoding, html};

/// How far into a document its root element is looked for.
const PROLOG_BYTES: usize = 8 << 10;
/// Spoils a CSS string or `url(` that was cut, which the end of the text would otherwise close.
const AFTER_CUT: &str = "\n\n(";

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// It was named as a sitemap, so it may be a plain list, and must not be anything else.
    pub is_sitemap: bool,
    /// The content is only the start of the body.
    pub is_cut: bool,
    pub wants_requisites: bool,
    /// Whether to gather what a page shows.
    pub wants_text: bool,
    pub obeys_nofollow: bool,
    /// The most bytes that a gzipped sitemap may grow to.
    pub limit: usize,
    /// The name by which a page may address this crawler.
    pub product: &'a str,
}

/// The links of a response, whose `content` is free of any `Content-Encoding`.
pub fn find(
    url: &Url,
    headers: &HeaderMap,
    content: &[u8],
    reading: &Reading,
) -> Result<Found, Unreadable> {
    let mut links = Collector::new(url.clone(), reading);
    let media = Media::of(headers, content);
    // Servers give sitemaps and feeds every type there is, so the root element decides.
    let root = root_of(content);
    let is_sitemap = reading.is_sitemap || matches!(root, Some(Root::UrlSet | Root::Index));
    if is_sitemap || (!is_gzip(content) && root.is_some_and(Root::is_feed)) {
        let content = unpack(content, reading)?;
        let text = encoding::of_sitemap(&content, media.charset).decode(&content).0;
        let outcome = sitemap::read(&text, reading.is_cut, &mut links);
        if is_sitemap {
            outcome.map_err(Unreadable::Broken)?;
        }
    } else {
        read_document(&media, root, content, reading, &mut links);
    }
    links.resolve();

    // A header knows nothing of the document's base and encoding.
    (links.base, links.encoding) = (url.clone(), UTF_8);
    let values = |name| headers.get_all(name).iter().map(|value| header_text(value.as_bytes()));
    for refresh in values("refresh") {
        directives::read_refresh(&refresh, &mut links);
    }
    values("x-robots-tag").for_each(|tag| links.directives.add_header(&tag, reading.product));
    links.finish(is_sitemap)
}

fn read_document(
    media: &Media,
    root: Option<Root>,
    content: &[u8],
    reading: &Reading,
    links: &mut Collector,
) {
    let dialect = match media.syntax() {
        Syntax::Html => Some(Dialect::Html),
        Syntax::Xml if root == Some(Root::Page) || media.is_xml_page() => Some(Dialect::Xml),
        Syntax::Css => None,
        // Browsers take a style sheet that has no type.
        Syntax::Plain if media.is_sniffed && links.base.path().ends_with(".css") => None,
        _ => return,
    };
    let (mut text, encoding, _) = media.encoding(content).decode(content);
    if reading.is_cut {
        text += AFTER_CUT;
    }
    let Some(dialect) = dialect else { return css::read(&text, links) };
    if dialect == Dialect::Xml {
        sitemap::root(&text, |sheet| links.add(sheet, Kind::Requisite));
    }
    links.encoding = encoding;
    html::read(&text, dialect, links);
}

fn root_of(content: &[u8]) -> Option<Root> {
    let mut unpacked = Vec::new();
    let mut start = &content[..content.len().min(PROLOG_BYTES)];
    if is_gzip(content) {
        // What comes before a fault is enough to go by.
        _ = gunzip(content, PROLOG_BYTES, &mut unpacked);
        start = &unpacked;
    }
    sitemap::root(&UTF_8.decode(start).0, |_| {})
}

fn unpack<'a>(content: &'a [u8], reading: &Reading) -> Result<Cow<'a, [u8]>, Unreadable> {
    if !is_gzip(content) {
        return Ok(content.into());
    }
    let mut unpacked = Vec::new();
    match gunzip(content, reading.limit.saturating_add(1), &mut unpacked) {
        _ if reading.is_cut => Ok(unpacked.into()),
        Ok(length) if length > reading.limit => Err(Unreadable::TooLarge),
        Ok(_) => Ok(unpacked.into()),
        Err(error) => Err(Unreadable::Broken(format!("its compression is broken: {error}"))),
    }
}

fn is_gzip(content: &[u8]) -> bool {
    content.starts_with(b"\x1f\x8b")
}

fn gunzip(content: &[u8], most_bytes: usize, into: &mut Vec<u8>) -> io::Result<usize> {
    MultiGzDecoder::new(content).take(most_bytes as u64).read_to_end(into)
}
