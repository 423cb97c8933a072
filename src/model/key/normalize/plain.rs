//! Recognises URLs that the parser would hand back unchanged, as most that a crawler meets are.
//!
//! It only ever saves time: whatever it is unsure of goes to the parser.

use super::escapes;
use crate::model::key::host::is_plain_address;

/// A URL that is normal but for the rules on parameters.
pub(super) struct PlainUrl<'a> {
    /// Without the fragment, and without the `?` of an empty query.
    pub whole: &'a [u8],
    pub before_query: &'a [u8],
    pub query: &'a [u8],
    /// With its `#`. It is ASCII, and may not be normal.
    pub fragment: &'a [u8],
}

const IN_HOST: u8 = 1;
const IN_PATH: u8 = 2;
const IN_QUERY: u8 = 4;

/// For each byte, the parts of a URL in which it stays as it is.
static PLAIN_IN: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = match byte as u8 {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => IN_HOST | IN_PATH | IN_QUERY,
            b'A'..=b'Z' | b'.' | b'~' | b'/' | b':' | b'@' | b'[' | b']' => IN_PATH | IN_QUERY,
            b'!' | b'$' | b'&' | b'(' | b')' | b'*' | b'+' | b',' | b';' | b'=' => {
                IN_PATH | IN_QUERY
            }
            b'\'' => IN_PATH,
            b'?' | b'|' => IN_QUERY,
            _ => 0,
        };
        byte += 1;
    }
    table
};

/// Splits `url` if it is plain.
pub(super) fn split(url: &[u8]) -> Option<PlainUrl<'_>> {
    let host = url.strip_prefix(b"https://").or_else(|| url.strip_prefix(b"http://"))?;
    let mut from_path = skip_host(host).or_else(|| skip_address(host))?;
    if let [b':', port @ ..] = from_path {
        from_path = skip_port(port)?;
    }
    let after_path = skip_text(from_path, IN_PATH);
    let path = before(from_path, after_path);
    if !path.starts_with(b"/") || may_have_dot_segment(path) {
        return None;
    }
    let (query, fragment) = match after_path {
        [b'?', from_query @ ..] => {
            let after_query = skip_text(from_query, IN_QUERY);
            (before(from_query, after_query), after_query)
        }
        _ => (&[][..], after_path),
    };
    // The parser drops tabs and line breaks, which would turn `#\t/` into a route.
    let is_simple = fragment.is_ascii() && !fragment.get(1).is_some_and(u8::is_ascii_control);
    if !(fragment.is_empty() || fragment[0] == b'#' && is_simple) {
        return None;
    }
    let before_query = before(url, after_path);
    let whole = if query.is_empty() { before_query } else { before(url, fragment) };
    Some(PlainUrl { whole, before_query, query, fragment })
}

/// Skips a lower-case domain name that needs neither IDNA's checks nor reading as an address.
fn skip_host(mut label: &[u8]) -> Option<&[u8]> {
    loop {
        let length = label.iter().position(|&byte| !is_plain(byte, IN_HOST))?;
        if length == 0 || label.starts_with(b"xn--") {
            return None;
        }
        match &label[length..] {
            [b'.', next @ ..] => label = next,
            rest => return (!label[0].is_ascii_digit()).then_some(rest),
        }
    }
}

/// Skips an IPv4 address in its usual spelling.
#[inline(never)]
fn skip_address(host: &[u8]) -> Option<&[u8]> {
    let length = host.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b'.'))?;
    is_plain_address(&host[..length]).then(|| &host[length..])
}

/// Skips a port that is neither scheme's own.
#[inline(never)]
fn skip_port(text: &[u8]) -> Option<&[u8]> {
    let (digits, rest) = text.split_at(text.iter().position(|byte| !byte.is_ascii_digit())?);
    let port: u16 = str::from_utf8(digits).ok()?.parse().ok()?;
    (digits[0] != b'0' && port != 80 && port != 443).then_some(rest)
}

/// Skips plain bytes and normal escapes.
fn skip_text(mut text: &[u8], part: u8) -> &[u8] {
    loop {
        // Eight at a time: one branch instead of eight.
        while let Some((bytes, rest)) = text.split_first_chunk::<8>()
            && bytes.iter().fold(part, |all, &byte| all & PLAIN_IN[usize::from(byte)]) != 0
        {
            text = rest;
        }
        while let [byte, rest @ ..] = text
            && is_plain(*byte, part)
        {
            text = rest;
        }
        if !escapes::starts_with_normal_escape(text) {
            return text;
        }
        text = &text[3..];
    }
}

fn may_have_dot_segment(path: &[u8]) -> bool {
    // No early exit, so that the loop is vectorised.
    let pairs = path.iter().zip(&path[1..]);
    pairs.fold(false, |found, (&first, &second)| found | (first == b'/') & (second == b'.'))
}

fn is_plain(byte: u8, part: u8) -> bool {
    PLAIN_IN[usize::from(byte)] & part != 0
}

/// The start of `text`, up to its suffix `rest`.
fn before<'a>(text: &'a [u8], rest: &[u8]) -> &'a [u8] {
    &text[..text.len() - rest.len()]
}
