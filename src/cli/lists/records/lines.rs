//! A key a line, among comments and notes.

use bstr::ByteSlice;

use super::format::{Cut, Format, Manner};
use crate::cli::lists::address::{after_scheme, web_address, without_padding};
use crate::cli::lists::clean::{BYTE_ORDER_MARK, is_comment, starts_with_seam, trim};
use crate::cli::lists::guess::is_row;

pub(super) struct Lines {
    /// Whether comments, notes and padding are left out.
    pub is_tidied: bool,
    pub has_addresses: bool,
}

impl Lines {
    /// The key of a trimmed line, which is empty for a comment. `None` for a row of a table.
    fn key_in<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let is_remark = match self.has_addresses {
            true => is_comment(line) || line.iter().all(|&byte| byte == b','),
            // `#17` may be a key.
            false => is_comment(line) && (line == b"#" || line.find_byteset(b" \t`:").is_some()),
        };
        if is_remark {
            return Some(b"");
        } else if is_one_word(line) {
            return Some(line);
        }
        let line = without_padding(line);
        match web_address(line) {
            Ok(Some(address)) if after_scheme(line).is_some() => Some(&line[..address.len()]),
            Err(_) if line.contains_str("://") && is_row(line) => None,
            _ => Some(line),
        }
    }
}

/// It looks at every byte, which lets the compiler take many at a time.
fn is_one_word(line: &[u8]) -> bool {
    let is_apart = |byte: u8| (byte == b',') | (byte == b';') | (byte == b'|') | (byte == b'"');
    line.iter().fold(true, |is_word, &byte| is_word & byte.is_ascii_graphic() & !is_apart(byte))
}

impl Format for Lines {
    fn cut<'a>(&'a mut self, text: &'a [u8], _: bool) -> Cut<'a> {
        let mark = BYTE_ORDER_MARK[0];
        let is_end = |&at: &usize| text[at] != mark || (at > 0 && starts_with_seam(&text[at..]));
        let Some(used) = memchr::memchr3_iter(b'\n', b'\r', mark, text).find(is_end) else {
            return Cut::Partial;
        };
        let record = &text[..used];
        match if self.is_tidied { self.key_in(trim(record)) } else { Some(record) } {
            Some(key) => Cut::Record { used, key, record },
            None => Cut::Invalid { used, cause: "looks like a row of a table: use --field".into() },
        }
    }

    fn manner(&self) -> Manner {
        let unclosed = "the line never ends";
        Manner { can_skip_lines: true, holds_addresses: false, separator: None, unclosed }
    }
}
