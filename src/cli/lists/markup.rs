//! Tells JSON and XML from other text, by the start of the first line.

use bstr::ByteSlice;

use super::clean::{line_end, trim_start};

/// More of the first line than this is never looked at.
const OPENING_BYTES: usize = 256;
/// A document without a declaration is known by its root. A list may hold `<https://…>`.
const XML_ROOTS: [&str; 5] = ["urlset", "sitemapindex", "html", "rss", "feed"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Markup {
    Json,
    Xml,
}

impl Markup {
    /// Whether `start` is enough of a text for [`Self::of`].
    pub fn can_tell(start: &[u8]) -> bool {
        start.len() >= OPENING_BYTES || line_end(start).is_some()
    }

    /// `start` is a text without its leading blanks.
    pub fn of(start: &[u8]) -> Option<Self> {
        let start = &start[..start.len().min(OPENING_BYTES)];
        let (first, rest) = start[..line_end(start).unwrap_or(start.len())].split_first()?;
        match (first, trim_start(rest)) {
            (b'{', [] | [b'"' | b'}', ..]) | (b'[', [] | [b'"' | b'{' | b'[' | b']', ..]) => {
                Some(Self::Json)
            }
            (b'<', [b'?' | b'!', ..]) => Some(Self::Xml),
            (b'<', tag) => {
                let name = &tag[..tag.find_byteset(b" \t/>").unwrap_or(tag.len())];
                let name = name.rsplit_str(":").next().unwrap_or(name);
                let is_root =
                    XML_ROOTS.iter().any(|root| name.eq_ignore_ascii_case(root.as_bytes()));
                is_root.then_some(Self::Xml)
            }
            _ => None,
        }
    }
}
