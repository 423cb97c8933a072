//! The pages of a sitemap: the `<loc>` of each `<url>` in a `<urlset>`.

use quick_xml::errors::SyntaxError;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Error, Reader};

use super::format::{Cut, Format, Manner};
use crate::cli::lists::clean::trim_start;
use crate::cli::lists::error::quoted;

type Parser<'a> = Reader<&'a [u8]>;

/// Each child of the root gets a parser of its own, so nothing grows with the size of the file.
#[derive(Default)]
pub(super) struct Sitemap {
    has_root: bool,
    is_open: bool,
    location: String,
}

impl Sitemap {
    fn next(&mut self, parser: &mut Parser) -> Result<Cut<'_>, Error> {
        let event = parser.read_event()?;
        let used = parser.buffer_position() as usize;
        Ok(match &event {
            Event::Start(root) | Event::Empty(root) if !self.is_open => {
                self.has_root = true;
                self.is_open = matches!(event, Event::Start(_));
                refuse_root(root).map_or(Cut::Gap { used }, Cut::Unsuitable)
            }
            Event::Start(entry) => return self.entry(parser, entry),
            Event::Empty(entry) if is_page(entry) => Cut::Invalid { used, cause: miscount(0) },
            Event::End(end) if self.is_open && end.local_name().as_ref() == "urlset" => {
                self.is_open = false;
                Cut::Gap { used }
            }
            Event::End(_) | Event::CData(_) => stray(),
            Event::Eof => Cut::Partial,
            _ => Cut::Gap { used },
        })
    }

    /// Reads a child of the root to its end.
    fn entry(&mut self, parser: &mut Parser, entry: &BytesStart) -> Result<Cut<'_>, Error> {
        // Extensions have a `loc` too, such as <image:loc>.
        let is_location = |tag: &BytesStart| {
            tag.local_name().as_ref() == "loc" && tag.name().prefix() == entry.name().prefix()
        };
        let (mut depth, mut locations, mut is_inside, mut fault) = (1, 0, false, None);
        self.location.clear();
        while depth > 0 {
            match parser.read_event()? {
                Event::Start(tag) => {
                    if depth == 1 && is_location(&tag) {
                        (locations, is_inside) = (locations + 1, true);
                    }
                    depth += 1;
                }
                Event::Empty(tag) if depth == 1 && is_location(&tag) => locations += 1,
                Event::End(_) => {
                    depth -= 1;
                    is_inside &= depth > 1;
                }
                Event::Text(text) if is_inside => self.location.push_str(&text),
                Event::CData(text) if is_inside => self.location.push_str(&text),
                Event::GeneralRef(entity) if is_inside => {
                    fault = fault.or(expand(&entity, &mut self.location).err());
                }
                Event::Eof => return Ok(Cut::Partial),
                _ => {}
            }
        }
        let used = parser.buffer_position() as usize;
        let key = self.location.as_bytes();
        Ok(match fault {
            _ if !is_page(entry) => Cut::Gap { used },
            Some(cause) => Cut::Invalid { used, cause },
            None if locations != 1 => Cut::Invalid { used, cause: miscount(locations) },
            None => Cut::Record { used, key, record: key.trim_ascii() },
        })
    }
}

impl Format for Sitemap {
    fn cut<'a>(&'a mut self, text: &'a [u8], _: bool) -> Cut<'a> {
        let blanks = text.len() - trim_start(text).len();
        if blanks > 0 {
            return Cut::Gap { used: blanks };
        }
        // What ends in `>` ends in no half of a character or an entity.
        let Some(last) = memchr::memrchr(b'>', text) else { return Cut::Partial };
        // The parser would judge all the text up to the next tag, or as much as has been read.
        if text[0] != b'<' {
            return stray();
        }
        let mut parser = Reader::from_reader(&text[..=last]);
        // The root was opened under another parser.
        parser.config_mut().allow_unmatched_ends = true;
        // Many generators forget to escape the `&` of a query, and it can mean nothing else.
        parser.config_mut().allow_dangling_amp = true;
        let cause = match self.next(&mut parser) {
            Ok(cut) => return cut,
            Err(Error::Syntax(error)) if error != SyntaxError::InvalidBangMarkup => {
                return Cut::Partial;
            }
            Err(Error::Encoding(_)) => "is not UTF-8, as a sitemap must be: save it as such".into(),
            Err(error) => format!("is not valid XML: {:.200}", error.to_string()),
        };
        Cut::Broken { at: parser.error_position() as usize, cause }
    }

    fn manner(&self) -> Manner {
        let unclosed = "a tag is never closed";
        Manner { can_skip_lines: false, holds_addresses: true, separator: None, unclosed }
    }

    fn finish(&self) -> Result<(), String> {
        match (self.has_root, self.is_open) {
            (false, _) => Err("this is XML without a <urlset>, and so no sitemap".into()),
            (_, true) => {
                Err("the sitemap's <urlset> is never closed, so its end is missing".into())
            }
            _ => Ok(()),
        }
    }
}

fn stray() -> Cut<'static> {
    Cut::Broken { at: 0, cause: "has text or an end tag outside any <url>".into() }
}

fn is_page(entry: &BytesStart) -> bool {
    entry.local_name().as_ref() == "url"
}

fn refuse_root(root: &BytesStart) -> Option<String> {
    Some(match root.local_name().as_ref() {
        "urlset" => return None,
        "sitemapindex" => "this is a sitemap index, which lists sitemaps and no pages: \
                           download the sitemaps that it names, and give those"
            .into(),
        "html" | "HTML" => "this is a web page, not a sitemap or a list".into(),
        name => format!("this is no sitemap: its root is {}, not urlset", quoted(name.as_bytes())),
    })
}

fn miscount(locations: usize) -> String {
    format!("has a <url> with {locations} <loc> elements, not one")
}

/// Expands XML's own five entities and numbered characters. One that the document declares could
/// name a file, or grow without end.
fn expand(entity: &BytesRef, location: &mut String) -> Result<(), String> {
    match (entity.resolve_char_ref(), resolve_xml_entity(entity)) {
        (Ok(Some(character)), _) => location.push(character),
        (_, Some(text)) => location.push_str(text),
        _ => {
            let name = quoted(entity.as_bytes());
            return Err(format!("uses the entity {name}, and only XML's own are expanded"));
        }
    }
    Ok(())
}
