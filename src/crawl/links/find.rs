//! Picks the reader for a response.

use encoding_rs::UTF_8;
use flate2::read::MultiGzDecoder;
use url::Url;

use super::found::{Found, Kind, MOST_REFERENCES};
use super::{css, html, sitemap};
use crate::crawl::http::{FetchError, Response, read_past};

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub is_sitemap: bool,
    pub wants_requisites: bool,
    /// The most that a compressed sitemap may grow to.
    pub limit: u64,
    /// The name by which a page may address this crawler.
    pub product: &'a str,
}

pub fn find(
    url: &Url,
    response: &Response,
    content: &[u8],
    reading: Reading,
) -> Result<Found, FetchError> {
    let mut found = Found::new(url.clone(), reading.wants_requisites);
    let charset = response.header("content-type").and_then(html::charset_in);
    let is_markup = || content.trim_ascii_start().starts_with(b"<");
    match response.media_type().as_deref() {
        _ if reading.is_sitemap => read_sitemap(content, reading.limit, &mut found)?,
        Some("text/html" | "application/xhtml+xml") => {
            html::read(content, charset, reading.product, &mut found)
        }
        None | Some("") if is_markup() => html::read(content, charset, reading.product, &mut found),
        Some("text/css") => css::read(&charset.unwrap_or(UTF_8).decode(content).0, &mut found),
        _ => {}
    }
    if let Some(target) = response.header("refresh").and_then(html::refresh_target) {
        found.add(target, Kind::Page);
    }
    if found.is_overfull() {
        return Err(FetchError::Lasting(format!(
            "it has more than {MOST_REFERENCES} different links: pass those that you want with --seeds"
        )));
    }
    let mut tags =
        response.headers.get_all("x-robots-tag").iter().filter_map(|tag| tag.to_str().ok());
    if tags.any(|tag| header_forbids_following(tag, reading.product)) {
        found.keep_only_requisites();
    }
    Ok(found)
}

fn read_sitemap(content: &[u8], limit: u64, found: &mut Found) -> Result<(), FetchError> {
    let unpacked;
    let mut text = content;
    if content.starts_with(b"\x1f\x8b") {
        let broken = |error| FetchError::Passing(format!("its compression is broken: {error}"));
        unpacked = read_past(MultiGzDecoder::new(content), limit).map_err(broken)?;
        text = &unpacked;
    }
    if text.len() as u64 > limit {
        return Err(FetchError::too_large(limit, " after decompression"));
    }
    sitemap::read(&UTF_8.decode(text).0, found);
    Ok(())
}

/// A header may name the crawler that it is for, as in `otherbot: nofollow`.
fn header_forbids_following(tag: &str, product: &str) -> bool {
    let is_directive =
        |word: &str| word.contains(',') || word.starts_with("max-") || word == "unavailable_after";
    match tag.split_once(':') {
        Some((name, rest)) if !is_directive(name.trim()) => {
            name.trim().eq_ignore_ascii_case(product) && html::forbids_following(rest)
        }
        _ => html::forbids_following(tag),
    }
}
