//! What a page shows its reader, gathered in the same pass as its links.

use std::borrow::Cow;

use encoding_rs::UTF_8;

use super::tags::Attribute::*;
use super::tags::Tag;

/// A page with no more text than this may be a shell, whose scripts hold what it has to say.
const SHELL_BYTES: usize = 256;
const MOST_MEDIA: usize = 2048;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Shown {
    /// With a line feed at each tag.
    text: Vec<u8>,
    pub scripts: Vec<u8>,
    /// The addresses of its pictures, recordings and frames, as it spells them.
    pub media: Vec<String>,
}

impl Shown {
    pub(super) fn add_script(&mut self, text: &[u8]) {
        self.scripts.extend_from_slice(text);
    }

    pub(super) fn add_text(&mut self, text: &[u8]) {
        let is_at_start = self.text.last().is_none_or(|&last| last == b'\n');
        self.text.extend_from_slice(if is_at_start { text.trim_ascii_start() } else { text });
    }

    pub(super) fn add_tag(&mut self, tag: &Tag) {
        let address = match &tag.name[..] {
            b"img" | b"image" | b"source" | b"video" | b"audio" | b"embed" | b"object"
            | b"iframe" | b"frame" => {
                // Where a script loads it lazily, `src` is the same blank on every page.
                let attributes = [DataSrc, DataSrcset, Src, Srcset, Data, Href, XlinkHref];
                attributes.into_iter().find_map(|attribute| tag.get(attribute))
            }
            _ => tag.get(Style).filter(|style| style.contains("url(")),
        };
        self.media.extend(address.filter(|_| self.media.len() < MOST_MEDIA).map(String::from));
    }

    pub fn text(&self) -> Cow<'_, str> {
        // It checks much faster than `str::from_utf8` does.
        let text = |bytes| UTF_8.decode_without_bom_handling(bytes).0;
        match self.text.len() {
            ..=SHELL_BYTES => [text(&self.text), text(&self.scripts)].join("\n").into(),
            _ => text(&self.text),
        }
    }
}
