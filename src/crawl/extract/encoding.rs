//! The encoding that a document names for itself.

use std::ops::ControlFlow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, X_USER_DEFINED};

use super::tags::{self, Attribute, Dialect, Piece, Tag};

/// How long a declaration at the start of a file may be.
const DECLARATION_BYTES: usize = 1 << 10;

/// The first `<meta>` that names an encoding counts, however late it comes.
pub fn of_html(page: &[u8]) -> &'static Encoding {
    let mut named = None;
    // Spares most pages that name none from being cut into tags twice.
    if find_charset(page).is_some() {
        tags::scan(page, Dialect::Html, &mut |piece| {
            if let Piece::Start(tag) = piece {
                named = of_meta(tag);
            }
            if named.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }
    named.or_else(|| of_xml(page)).unwrap_or_else(|| guess(page))
}

fn of_meta(meta: &Tag) -> Option<&'static Encoding> {
    if meta.name != b"meta" {
        return None;
    }
    meta.get(Attribute::Charset).and_then(|label| for_label(label.as_bytes())).or_else(|| {
        let content = meta.content_for(Attribute::HttpEquiv, "content-type")?.as_bytes();
        assigned(find_charset(content)?)
    })
}

/// From `<?xml version="1.0" encoding="koi8-r"?>`.
pub fn of_xml(document: &[u8]) -> Option<&'static Encoding> {
    let rest = document.strip_prefix(b"<?xml")?;
    let declaration =
        &rest[..rest.iter().take(DECLARATION_BYTES).position(|&byte| byte == b'>')?];
    let at = memchr::memmem::find(declaration, b"encoding")?;
    assigned(&declaration[at + b"encoding".len()..])
}

/// From `@charset "koi8-r";`.
pub fn of_css(sheet: &[u8]) -> Option<&'static Encoding> {
    for_label(sheet.strip_prefix(b"@charset \"")?.split(|&byte| byte == b'"').next()?)
}

/// A sitemap must be UTF-8, so the server's `charset`, often a mere default, comes last.
pub fn of_sitemap(sitemap: &[u8], charset: Option<&'static Encoding>) -> &'static Encoding {
    of_xml(sitemap).or(charset.filter(|_| guess(sitemap) != UTF_8)).unwrap_or(UTF_8)
}

pub fn guess(content: &[u8]) -> &'static Encoding {
    // Content that was cut may end inside a character.
    match str::from_utf8(content) {
        Err(error) if error.error_len().is_some() => WINDOWS_1252,
        _ => UTF_8,
    }
}

/// What follows the first `charset`, in either case.
fn find_charset(text: &[u8]) -> Option<&[u8]> {
    memchr::memchr2_iter(b'c', b'C', text).find_map(|at| {
        let (word, rest) = text[at..].split_at_checked(b"charset".len())?;
        word.eq_ignore_ascii_case(b"charset").then_some(rest)
    })
}

/// From ` = "koi8-r"`, with or without the quotes.
fn assigned(text: &[u8]) -> Option<&'static Encoding> {
    let value = text.trim_ascii_start().strip_prefix(b"=")?;
    let mut words = value.split(|byte| byte.is_ascii_whitespace() || b"\"';".contains(byte));
    for_label(words.find(|word| !word.is_empty())?)
}

fn for_label(label: &[u8]) -> Option<&'static Encoding> {
    // A document whose label could be read is not the UTF-16 that it may claim to be.
    let encoding = Encoding::for_label(label)?.output_encoding();
    Some(if encoding == X_USER_DEFINED { WINDOWS_1252 } else { encoding })
}
