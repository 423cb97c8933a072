//! Reads the plain text and tags of which most of a page is made, several times as fast as the tokenizer.
//!
//! It only ever saves time. Whatever it is unsure of, such as a comment, a script, a rare character
//! reference or a fault, goes to the tokenizer, which hands back after the next tag.

use std::convert::Infallible;

use html5gum::{Emitter, Reader};
use memchr::{memchr, memchr3};

use super::tags::{Scanner, raw_state};

const REFERENCES: [(&[u8], &[u8]); 7] = [
    (b"&lt;", b"<"),
    (b"&gt;", b">"),
    (b"&amp;", b"&"),
    (b"&quot;", b"\""),
    (b"&#39;", b"'"),
    (b"&nbsp;", "\u{a0}".as_bytes()),
    (b"\r\n", b"\n"),
];

/// Goes as far as it can, and returns the rest.
pub fn skim<'a>(mut rest: &'a [u8], mut scanner: &mut Scanner) -> &'a [u8] {
    while !scanner.is_stopped {
        let after = match rest {
            [] => None,
            [b'<', b'/', name @ ..] => tag(name, true, scanner),
            [b'<', name @ ..] => tag(name, false, scanner),
            _ => piece(rest, b'<').map(|(text, after)| {
                scanner.emit_string(text);
                after
            }),
        };
        let Some(after) = after else { break };
        rest = after;
    }
    rest
}

/// The text up to `end` or to the next reference, or else what that reference stands for.
#[inline(always)]
fn piece(text: &[u8], end: u8) -> Option<(&[u8], &[u8])> {
    match memchr3(end, b'&', b'\r', text).unwrap_or(text.len()) {
        0 => REFERENCES.iter().find_map(|&(spelling, it)| Some((it, text.strip_prefix(spelling)?))),
        length => Some(text.split_at(length)),
    }
}

/// Nothing is lost by giving up, since a tag has no effect until it is emitted.
#[inline(always)]
fn tag<'a>(text: &'a [u8], is_end: bool, mut scanner: &mut Scanner) -> Option<&'a [u8]> {
    let (name, mut rest) = name_in(text)?;
    if raw_state(name).is_some() && !is_end {
        return None;
    }
    scanner.begin_tag(is_end);
    scanner.push_tag_name(name);
    loop {
        rest = match rest {
            [b'>', after @ ..] => {
                _ = scanner.emit_current_tag();
                return Some(after);
            }
            [b'/', b'>', ..] => {
                scanner.set_self_closing();
                &rest[1..]
            }
            [b' ' | b'\t' | b'\n' | b'\r', after @ ..] if is_letter(after) => {
                attribute(after, scanner)?
            }
            [b' ' | b'\t' | b'\n' | b'\r', after @ ..] => after,
            _ => return None,
        };
    }
}

#[inline(always)]
fn attribute<'a>(text: &'a [u8], mut scanner: &mut Scanner) -> Option<&'a [u8]> {
    let (name, mut rest) = name_in(text)?;
    let is_kept = match rest[0] {
        // As in `viewBox` and `xlink:href`.
        b'A'..=b'Z' | b':' | b'_' => {
            let is_end = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-:_".contains(byte);
            let name;
            (name, rest) = text.split_at(text.iter().position(is_end)?);
            scanner.begin_attribute(&name.to_ascii_lowercase())
        }
        _ => scanner.begin_attribute(name),
    };
    let &[b'=', quote @ (b'"' | b'\''), ref rest @ ..] = rest else { return Some(rest) };
    let end = memchr(quote, rest)?;
    let mut value = if is_kept { &rest[..end] } else { &[] };
    while !value.is_empty() {
        let (part, after) = piece(value, 0)?;
        scanner.push_attribute_value(part);
        value = after;
    }
    Some(&rest[end + 1..])
}

#[inline(always)]
fn is_letter(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_lowercase)
}

#[inline(always)]
fn name_in(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = text.iter().position(|byte| !matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))?;
    is_letter(text).then(|| text.split_at(length))
}

/// What is left of a document, for the tokenizer to take from.
pub struct Rest<'r, 'a>(pub &'r mut &'a [u8]);

impl Reader for Rest<'_, '_> {
    type Error = Infallible;

    fn read_byte(&mut self) -> Result<Option<u8>, Infallible> {
        Ok(self.0.split_off_first().copied())
    }

    fn try_read_string(&mut self, wanted: &[u8], heeds_case: bool) -> Result<bool, Infallible> {
        let is_it = |it: &[u8]| it == wanted || !heeds_case && it.eq_ignore_ascii_case(wanted);
        Ok(self.0.get(..wanted.len()).is_some_and(is_it)
            && self.0.split_off(..wanted.len()).is_some())
    }

    #[inline(always)]
    fn read_until<'b>(
        &'b mut self,
        ends: &[u8],
        _: &'b mut [u8; 4],
    ) -> Result<Option<&'b [u8]>, Infallible> {
        let end = match *ends {
            [first, second, third] => memchr3(first, second, third, self.0),
            _ => self.0.iter().position(|byte| ends.contains(byte)),
        };
        Ok(self.0.split_off(..end.unwrap_or(self.0.len()).max(1)))
    }
}
