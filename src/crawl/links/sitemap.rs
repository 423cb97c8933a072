//! The URLs in a sitemap, an index of sitemaps, or a plain list.

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

use super::found::{Found, Kind};

/// The root is at depth 1, a `<url>` or a `<sitemap>` at 2. Extensions have a `loc` further down.
const LOCATION_DEPTH: usize = 3;
/// The parser keeps the name of each open element.
const GREATEST_DEPTH: usize = 64;

/// Takes what comes before the first fault, as search engines do.
pub fn read(text: &str, found: &mut Found) {
    if !text.trim_ascii_start().starts_with('<') {
        let urls = text.lines().map(str::trim).filter(|line| line.starts_with("http"));
        return urls.for_each(|url| found.add(url, Kind::Page));
    }
    let mut parser = Reader::from_str(text);
    // Many generators forget to escape the `&` of a query.
    parser.config_mut().allow_dangling_amp = true;
    let (mut depth, mut kind, mut location) = (0, Kind::Page, None::<String>);
    while depth < GREATEST_DEPTH {
        match (parser.read_event(), &mut location) {
            (Ok(Event::Start(tag)), _) => {
                depth += 1;
                if depth == 1 && tag.local_name().as_ref() == "sitemapindex" {
                    kind = Kind::Sitemap;
                }
                location = (depth == LOCATION_DEPTH && tag.local_name().as_ref() == "loc")
                    .then(String::new);
            }
            (Ok(Event::End(_)), _) => {
                depth = depth.saturating_sub(1);
                if let Some(url) = location.take() {
                    found.add(&url, kind);
                }
            }
            (Ok(Event::Text(text)), Some(url)) => url.push_str(&text),
            (Ok(Event::CData(text)), Some(url)) => url.push_str(&text),
            (Ok(Event::GeneralRef(entity)), Some(url)) => match entity.resolve_char_ref() {
                Ok(Some(character)) => url.push(character),
                _ => match resolve_xml_entity(&entity) {
                    Some(text) => url.push_str(text),
                    None => url.extend(["&", &*entity, ";"]),
                },
            },
            (Ok(Event::Eof) | Err(_), _) => return,
            _ => {}
        }
    }
}
