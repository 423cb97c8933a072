//! The URLs in a sitemap, an index of sitemaps, a feed, or a plain list.

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::attributes::Attributes;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use url::Url;

use super::found::{Collector, Kind};

/// The parser keeps the name of each open element.
const GREATEST_DEPTH: usize = 64;
/// Each link under an `xml:base` copies it.
const LONGEST_BASE_BYTES: usize = 2 << 10;

/// What an XML document is, by its root element.
#[derive(Clone, Copy, PartialEq)]
pub enum Root {
    UrlSet,
    Index,
    Rss,
    /// RSS 1.0.
    Rdf,
    Atom,
    /// XHTML or SVG.
    Page,
}

impl Root {
    pub fn is_feed(self) -> bool {
        matches!(self, Self::Rss | Self::Rdf | Self::Atom)
    }
}

/// Reads up to the root element, and reports each style sheet that is named before it.
pub fn root(text: &str, mut on_style_sheet: impl FnMut(&str)) -> Option<Root> {
    let mut parser = Reader::from_str(text);
    loop {
        match parser.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => {
                return match tag.local_name().as_ref() {
                    "urlset" => Some(Root::UrlSet),
                    "sitemapindex" => Some(Root::Index),
                    "rss" => Some(Root::Rss),
                    "RDF" => Some(Root::Rdf),
                    "feed" => Some(Root::Atom),
                    "html" | "svg" => Some(Root::Page),
                    _ => None,
                };
            }
            Event::PI(instruction) if instruction.target() == "xml-stylesheet" => {
                on_style_sheet(&value_of("href", instruction.attributes()).unwrap_or_default());
            }
            Event::Text(text) if text.trim_ascii().is_empty() => {}
            Event::Decl(_) | Event::PI(_) | Event::Comment(_) | Event::DocType(_) => {}
            _ => return None,
        }
    }
}

/// Adds the URLs that come before the first fault, and says what that is. Text that `is_cut` has none.
pub fn read(text: &str, is_cut: bool, links: &mut Collector) -> Result<(), String> {
    let outcome = match root(text, |sheet| links.add(sheet, Kind::Requisite)) {
        Some(root) if root != Root::Page => read_xml(text, root, links).map_err(|at| {
            format!("the sitemap breaks off, or is not XML, at byte {at}: ask the site's owner to mend it")
        }),
        _ if read_list(text, is_cut, links) => Ok(()),
        _ => Err("it is named as a sitemap, but is no sitemap, feed or list of URLs: ask the site's \
                  owner to mend it, or pass --no-sitemaps"
            .into()),
    };
    if is_cut { Ok(()) } else { outcome }
}

/// Returns whether the text is a list at all.
fn read_list(text: &str, is_cut: bool, links: &mut Collector) -> bool {
    let end = if is_cut { text.rfind(['\n', '\r']).unwrap_or(0) } else { text.len() };
    let text = text[..end].trim_ascii();
    let is_url = |line: &&str| {
        let scheme = line.split_once("://").unwrap_or_default().0;
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    };
    let mut urls = text.split(['\n', '\r']).map(str::trim).filter(is_url).peekable();
    let is_list = !text.starts_with('<') && (text.is_empty() || urls.peek().is_some());
    if is_list {
        links.extend(urls, Kind::Page);
    }
    is_list
}

struct Element {
    /// One page's entry.
    is_item: bool,
    /// Atom's `xml:base`.
    base: Option<Url>,
}

/// Fails with the place of the fault.
fn read_xml(text: &str, root: Root, links: &mut Collector) -> Result<(), u64> {
    let mut parser = Reader::from_str(text);
    // Many generators forget to escape the `&` of a query.
    parser.config_mut().allow_dangling_amp = true;
    parser.config_mut().expand_empty_elements = true;
    let kind = if root == Root::Index { Kind::Sitemap } else { Kind::Page };
    let (mut open, mut location, mut is_whole) = (Vec::<Element>::new(), None::<String>, false);
    while open.len() < GREATEST_DEPTH {
        match (parser.read_event(), &mut location) {
            (Ok(Event::Start(tag)), _) => {
                let is_in_item = open.last().is_some_and(|parent| parent.is_item);
                let name = tag.local_name();
                let is_location = match root {
                    Root::Rss | Root::Rdf => tag.name().as_ref() == "link",
                    _ => root != Root::Atom && name.as_ref() == "loc",
                };
                location = (is_in_item && is_location).then(String::new);
                let is_item = matches!(
                    (root, open.len(), name.as_ref()),
                    (Root::UrlSet | Root::Index, 1, _)
                        | (Root::Rss, 2, "item")
                        | (Root::Rdf, 1, "item")
                        | (Root::Atom, 1, "entry")
                );
                open.push(Element { is_item, base: None });
                if root == Root::Atom {
                    read_atom_tag(&tag, is_in_item, &mut open, links);
                }
            }
            (Ok(Event::End(_)), _) => {
                open.pop();
                // What a server appends after the root element does no harm.
                is_whole |= open.is_empty();
                if let Some(url) = location.take().filter(|url| !url.trim_ascii().is_empty()) {
                    links.add(&url, kind);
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
            (Ok(Event::Eof) | Err(_), _) => break,
            _ => {}
        }
    }
    if is_whole { Ok(()) } else { Err(parser.buffer_position()) }
}

/// `open` ends with the tag's own element.
fn read_atom_tag(tag: &BytesStart, is_in_item: bool, open: &mut [Element], links: &mut Collector) {
    let value = |name| value_of(name, tag.attributes());
    let resolve = |open: &[Element], reference: String| {
        let base = open.iter().rev().find_map(|element| element.base.as_ref());
        base.unwrap_or(&links.base).join(&reference).ok()
    };
    let base = value("xml:base").and_then(|base| resolve(open, base));
    open[open.len() - 1].base = base.filter(|base| base.as_str().len() <= LONGEST_BASE_BYTES);
    if is_in_item
        && tag.local_name().as_ref() == "link"
        && value("rel").is_none_or(|relation| relation == "alternate")
        && let Some(url) = value("href").and_then(|href| resolve(open, href))
    {
        links.add(url.as_str(), Kind::Page);
    }
}

fn value_of(name: &str, mut attributes: Attributes) -> Option<String> {
    let mut attributes = attributes.with_checks(false).map_while(Result::ok);
    let attribute = attributes.find(|attribute| attribute.key.as_ref() == name)?;
    // A value with a bare `&` is taken as it stands.
    let value = attribute.normalized_value(XmlVersion::Implicit1_0);
    Some(value.unwrap_or(attribute.value).into_owned())
}
