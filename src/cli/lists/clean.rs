//! From a line to its key.

use std::ops::Range;

use bstr::ByteSlice;

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The key of a line: the line without the blanks and invisible marks around it.
#[inline]
pub fn trim(line: &[u8]) -> &[u8] {
    &line[key_range(line)]
}

pub(super) fn trim_start(text: &[u8]) -> &[u8] {
    text.trim_start_with(is_unseen)
}

/// Where the first line of a text ends, if it does.
pub(super) fn line_end(text: &[u8]) -> Option<usize> {
    memchr::memchr2(b'\n', b'\r', text)
}

/// Whether a line is a comment, or the fence of a list that was copied out of Markdown.
/// `//host/path` is a link that lacks its scheme, and no comment.
pub(super) fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#' | b';', ..] | b"//" | [b'/', b'/', b' ' | b'\t', ..]) || is_fence(line)
}

pub(super) fn is_fence(line: &[u8]) -> bool {
    line.starts_with(b"```")
}

/// Where in a line its key lies.
#[inline(always)]
pub(super) fn key_range(line: &[u8]) -> Range<usize> {
    if is_bare(line) { 0..line.len() } else { trimmed_range(line) }
}

/// Whether a line plainly has nothing around its key. Most have not.
#[inline(always)]
pub(super) fn is_bare(line: &[u8]) -> bool {
    matches!(line, [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic())
}

fn trimmed_range(line: &[u8]) -> Range<usize> {
    let rest = trim_start(line);
    let start = line.len() - rest.len();
    start..start + rest.trim_end_with(is_unseen).len()
}

/// What may surround a key: any blank, and the marks of no width that come with a pasted address.
/// The joiners are not among them, since words of some scripts end in one.
fn is_unseen(character: char) -> bool {
    let is_direction = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_break = matches!(character, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}');
    character.is_whitespace() || is_direction || is_break
}

/// What sets the parts of a line apart: ASCII blanks, byte-order marks and the no-break spaces.
pub(super) fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t'..='\r' | '\u{feff}' | '\u{a0}' | '\u{2007}' | '\u{202f}')
}

/// Where `cat` glued a file onto one that lacked its last newline: at each byte-order mark that
/// a URL follows.
pub(super) fn seams(line: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(BYTE_ORDER_MARK[0], line).filter(|&at| starts_with_seam(&line[at..]))
}

pub(super) fn starts_with_seam(text: &[u8]) -> bool {
    text.strip_prefix(BYTE_ORDER_MARK).is_some_and(starts_with_scheme)
}

fn starts_with_scheme(text: &[u8]) -> bool {
    let letters = text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    letters > 0 && text[letters..].starts_with(b"://")
}
