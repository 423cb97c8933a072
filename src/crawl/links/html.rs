//! The links of a page, as a browser without scripts finds them.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use super::css;
use super::found::{Found, Kind};
use super::tags::{self, Piece, Tag};

/// How far into a page a `<meta>` may name its character set. The standard promises only 1 KiB,
/// and browsers look further.
const PRESCAN_BYTES: usize = 4 << 10;

const PAGE_RELATIONS: [&str; 4] = ["alternate", "canonical", "next", "prev"];
const REQUISITE_RELATIONS: [&str; 6] =
    ["stylesheet", "icon", "apple-touch-icon", "manifest", "preload", "modulepreload"];

/// `charset` is what the response's header names.
pub fn read(page: &[u8], charset: Option<&'static Encoding>, product: &str, found: &mut Found) {
    let guess = || if str::from_utf8(page).is_ok() { UTF_8 } else { WINDOWS_1252 };
    // A byte-order fact wins over all three.
    let (text, encoding, _) = charset.or_else(|| prescan(page)).unwrap_or_else(guess).decode(page);
    found.encoding = encoding;
    let (mut has_base, mut may_follow) = (false, true);
    tags::scan(&text, |piece| match piece {
        Piece::Style(text) => css::read(text, found),
        Piece::Start(tag) => match (&tag.name[..], tag.get("href")) {
            (b"base", Some(href)) if !has_base => {
                found.rebase(href);
                has_base = true;
            }
            (b"meta", _) => may_follow &= read_meta(tag, product, found),
            _ => read_tag(tag, found),
        },
    });
    if !may_follow {
        found.keep_only_requisites();
    }
}

fn prescan(page: &[u8]) -> Option<&'static Encoding> {
    let mut named = None;
    tags::scan(&String::from_utf8_lossy(&page[..page.len().min(PRESCAN_BYTES)]), |piece| {
        if let (None, Piece::Start(tag)) = (named, piece)
            && tag.name == b"meta"
        {
            named = match tag.get("charset") {
                Some(label) => Encoding::for_label(label.as_bytes()),
                None => content_of(tag, "http-equiv", "content-type").and_then(charset_in),
            };
        }
    });
    // A page that could be read this far is not the UTF-16 that it may claim to be.
    named.map(Encoding::output_encoding)
}

/// The character set that a `Content-Type` names.
pub fn charset_in(content_type: &str) -> Option<&'static Encoding> {
    let content_type = content_type.to_ascii_lowercase();
    let label = content_type.split_once("charset")?.1.trim_start().strip_prefix('=')?;
    let label = label.trim_start_matches([' ', '"', '\'']).split([' ', '"', '\'', ';']).next()?;
    Encoding::for_label(label.as_bytes())
}

fn content_of<'a>(meta: &'a Tag, attribute: &str, value: &str) -> Option<&'a str> {
    meta.get(attribute)
        .filter(|own| own.trim().eq_ignore_ascii_case(value))
        .and(meta.get("content"))
}

/// Returns false if the tag forbids following the page's links.
fn read_meta(meta: &Tag, product: &str, found: &mut Found) -> bool {
    if let Some(target) = content_of(meta, "http-equiv", "refresh").and_then(refresh_target) {
        found.add(target, Kind::Page);
    }
    !["robots", product]
        .iter()
        .filter_map(|name| content_of(meta, "name", name))
        .any(forbids_following)
}

pub fn forbids_following(directives: &str) -> bool {
    let forbids = |word: &str| ["nofollow", "none"].iter().any(|no| word.eq_ignore_ascii_case(no));
    // `max-image-preview: none` is one directive, and forbids nothing.
    let plain = directives.split(',').filter(|directive| !directive.contains(':'));
    plain.flat_map(str::split_ascii_whitespace).any(forbids)
}

/// The URL in `5; url=/next`, however loosely that is written.
pub fn refresh_target(refresh: &str) -> Option<&str> {
    let refresh = refresh.trim_ascii();
    let rest = refresh.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    if rest.len() == refresh.len() || !rest.starts_with([';', ',', ' ', '\t', '\n']) {
        return None;
    }
    let rest = rest.trim_ascii_start();
    let rest = rest.strip_prefix([';', ',']).unwrap_or(rest).trim_ascii_start();
    let labelled = rest.split_at_checked(3).filter(|(label, _)| label.eq_ignore_ascii_case("url"));
    let target = labelled.and_then(|(_, rest)| rest.trim_ascii_start().strip_prefix('='));
    let target = target.unwrap_or(rest).trim_ascii_start();
    match target.chars().next()? {
        quote @ ('"' | '\'') => target[1..].split(quote).next(),
        _ => Some(target),
    }
}

fn read_tag(tag: &Tag, found: &mut Found) {
    let (attributes, kind): (&[&str], _) = match &tag.name[..] {
        b"a" | b"area" => (&["href"], Kind::Page),
        b"frame" | b"iframe" => (&["src"], Kind::Page),
        b"link" if has_relation(tag, &REQUISITE_RELATIONS) => (&["href"], Kind::Requisite),
        b"link" if has_relation(tag, &PAGE_RELATIONS) => (&["href"], Kind::Page),
        b"img" | b"script" | b"source" | b"track" | b"audio" | b"embed" | b"input" => {
            (&["src"], Kind::Requisite)
        }
        b"video" => (&["src", "poster"], Kind::Requisite),
        b"object" => (&["data"], Kind::Requisite),
        b"image" | b"use" => (&["href"], Kind::Requisite),
        b"body" | b"table" | b"td" | b"th" => (&["background"], Kind::Requisite),
        _ => (&[], Kind::Page),
    };
    attributes
        .iter()
        .filter_map(|name| tag.get(name))
        .for_each(|reference| found.add(reference, kind));
    if found.wants_requisites() {
        read_candidates(tag.get("srcset").unwrap_or_default(), found);
        css::read(tag.get("style").unwrap_or_default(), found);
    }
}

fn has_relation(link: &Tag, relations: &[&str]) -> bool {
    let mut own = link.get("rel").unwrap_or_default().split_ascii_whitespace();
    own.any(|own| relations.iter().any(|relation| own.eq_ignore_ascii_case(relation)))
}

/// `a.png 1x, b,c.png 2x`: a URL ends at a blank, and may hold commas.
fn read_candidates(mut srcset: &str, found: &mut Found) {
    loop {
        srcset = srcset.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        if srcset.is_empty() {
            return;
        }
        let (url, rest) =
            srcset.split_once(|c: char| c.is_ascii_whitespace()).unwrap_or((srcset, ""));
        found.add(url.trim_end_matches(','), Kind::Requisite);
        srcset = if url.ends_with(',') {
            rest
        } else {
            rest.split_once(',').map_or("", |(_, next)| next)
        };
    }
}
