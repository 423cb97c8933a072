//! The type of a response, by the Fetch and MIME Sniffing standards.

use std::borrow::Cow;

use data_url::mime::Mime;
use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;

use super::encoding;

/// As much as a browser looks at.
const SNIFFED_BYTES: usize = 1445;
const SIGNATURES: [(&[u8], &str); 7] = [
    (b"%PDF-", "application/pdf"),
    (b"GIF87a", "image/gif"),
    (b"GIF89a", "image/gif"),
    (b"\x89PNG\r\n\x1a\n", "image/png"),
    (b"\xff\xd8\xff", "image/jpeg"),
    (b"\x1f\x8b\x08", "application/x-gzip"),
    (b"PK\x03\x04", "application/zip"),
];

/// The type without its parameters, in lower case. `None` if there is neither a type nor content.
pub fn media_type(headers: &HeaderMap, content: &[u8]) -> Option<String> {
    let media = Media::of(headers, content);
    (!media.is_sniffed || !content.is_empty()).then_some(media.essence)
}

/// The content as a browser decodes it, markup and all. `None` if it is not text.
pub fn text<'a>(headers: &HeaderMap, content: &'a [u8]) -> Option<Cow<'a, str>> {
    let media = Media::of(headers, content);
    (media.syntax() != Syntax::Binary).then(|| media.encoding(content).decode(content).0)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Html,
    Xml,
    Css,
    Plain,
    Binary,
}

pub struct Media {
    essence: String,
    pub charset: Option<&'static Encoding>,
    pub is_sniffed: bool,
}

impl Media {
    pub fn of(headers: &HeaderMap, content: &[u8]) -> Self {
        let (mut essence, mut charset) = (String::new(), None);
        // The last type counts. It takes over the charset of one before it that is the same.
        for line in headers.get_all("content-type") {
            let line = String::from_utf8_lossy(line.as_bytes());
            for mime in split_list(&line).filter_map(|value| value.parse::<Mime>().ok()) {
                let own = format!("{}/{}", mime.type_, mime.subtype);
                if own != "*/*" {
                    let label = mime.get_parameter("charset").map(|label| label.trim_matches('\''));
                    let named = label.and_then(|label| Encoding::for_label(label.as_bytes()));
                    charset = named.or(charset.filter(|_| own == essence));
                    essence = own;
                }
            }
        }
        let is_sniffed = matches!(&*essence, "" | "unknown/unknown" | "application/unknown");
        if is_sniffed {
            essence = sniff(&content[..content.len().min(SNIFFED_BYTES)]).into();
        }
        Self { essence, charset, is_sniffed }
    }

    pub fn syntax(&self) -> Syntax {
        let (family, subtype) = self.essence.split_once('/').unwrap_or_default();
        match (family, subtype.rsplit('+').next().unwrap_or_default()) {
            ("text", "html") => Syntax::Html,
            ("text", "css") => Syntax::Css,
            (_, "xml") => Syntax::Xml,
            ("text", _) | (_, "json" | "javascript" | "x-javascript" | "ecmascript") => {
                Syntax::Plain
            }
            _ => Syntax::Binary,
        }
    }

    pub fn is_xml_page(&self) -> bool {
        matches!(&*self.essence, "application/xhtml+xml" | "image/svg+xml")
    }

    /// A byte-order mark wins over this, as the content is decoded.
    pub fn encoding(&self, content: &[u8]) -> &'static Encoding {
        self.charset.unwrap_or_else(|| match self.syntax() {
            Syntax::Html => encoding::of_html(content),
            Syntax::Xml => encoding::of_xml(content).unwrap_or(UTF_8),
            Syntax::Css => encoding::of_css(content).unwrap_or(UTF_8),
            Syntax::Plain | Syntax::Binary => encoding::guess(content),
        })
    }
}

/// Splits at the commas that are outside quotes.
fn split_list(line: &str) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    line.split(move |character| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = is_quoted && !is_escaped && character == '\\';
        character == ',' && !is_quoted
    })
}

/// Takes any tag for the start of a page, where the standard lists only the usual ones.
fn sniff(start: &[u8]) -> &'static str {
    if let Some((_, essence)) = SIGNATURES.iter().find(|(magic, _)| start.starts_with(magic)) {
        return essence;
    }
    let text = UTF_8.decode(start).0;
    let is_binary = |byte| matches!(byte, 0..=8 | 0x0b | 0x0e..=0x1a | 0x1c..=0x1f);
    match text.trim_ascii_start() {
        text if text.starts_with("<?xml") => "text/xml",
        text if text.starts_with('<') => "text/html",
        text if text.bytes().any(is_binary) => "application/octet-stream",
        _ => "text/plain",
    }
}
