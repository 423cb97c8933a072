//! The links of a page in HTML, XHTML or SVG, as a browser without scripts finds them.

use std::ops::ControlFlow;

use encoding_rs::UTF_8;

use super::found::{Collector, Kind};
use super::nesting::Namespace;
use super::tags::Attribute::{self, *};
use super::tags::{self, Dialect, Piece, Tag};
use super::{css, directives};

/// How many `srcdoc`s may lie inside each other. Each level reads the same bytes once more.
const DEEPEST_SRCDOC: usize = 4;

const PAGE_RELATIONS: [&str; 4] = ["alternate", "canonical", "next", "prev"];
const REQUISITE_RELATIONS: [&str; 8] = [
    "stylesheet",
    "icon",
    "apple-touch-icon",
    "apple-touch-icon-precomposed",
    "mask-icon",
    "manifest",
    "preload",
    "modulepreload",
];

pub fn read(page: &str, dialect: Dialect, links: &mut Collector) {
    links.shown = links.reading.wants_text.then(Default::default);
    read_at(0, page, dialect, links);
}

fn read_at(depth: usize, page: &str, dialect: Dialect, links: &mut Collector) {
    let (mut has_base, mut inner_pages) = (false, Vec::new());
    tags::scan(page.as_bytes(), dialect, &mut |piece| {
        match piece {
            Piece::Style(text) => css::read(text, links),
            Piece::Text(text) => links.shown.iter_mut().for_each(|shown| shown.add_text(text)),
            Piece::Script(text) => links.shown.iter_mut().for_each(|shown| shown.add_script(text)),
            Piece::Start(tag) => {
                links.shown.iter_mut().for_each(|shown| shown.add_tag(tag));
                if tag.is_in(Namespace::Html) {
                    match &tag.name[..] {
                        b"base" if !has_base => {
                            has_base = tag.get(Href).map(|href| links.rebase(href)).is_some();
                        }
                        b"link"
                            if depth == 0
                                && links.canonical.is_none()
                                && has_relation(tag, &["canonical"]) =>
                        {
                            links.canonical = tag.get(Href).and_then(|href| links.parse(href));
                        }
                        b"iframe" if tag.has(Srcdoc) && links.count_reference() => {
                            inner_pages.extend(tag.get(Srcdoc).map(String::from));
                        }
                        _ => {}
                    }
                    read_html_tag(tag, links);
                }
                if tag.is_in(Namespace::Svg) {
                    read_svg_tag(tag, links);
                }
                tag.get(Style).into_iter().for_each(|style| css::read(style, links));
            }
        }
        ControlFlow::Continue(())
    });
    links.resolve();

    let (base, directives) = (links.base.clone(), links.directives);
    for inner_page in inner_pages.iter().filter(|_| depth < DEEPEST_SRCDOC) {
        (links.base, links.encoding) = (base.clone(), UTF_8);
        read_at(depth + 1, inner_page, Dialect::Html, links);
    }
    // A frame does not speak for the page around it.
    links.directives = directives;
}

fn read_html_tag(tag: &Tag, links: &mut Collector) {
    let name = &tag.name[..];
    // Scripts that load lazily keep the true address in `data-src`.
    let (attributes, kind): (&[Attribute], _) = match name {
        b"a" | b"area" => (&[Href], Kind::Page),
        b"frame" | b"iframe" => (&[Src, DataSrc], Kind::Frame),
        b"link" if has_relation(tag, &REQUISITE_RELATIONS) => (&[Href], Kind::Requisite),
        b"link" if has_relation(tag, &["sitemap"]) && !is_page(tag, Href) => {
            (&[Href], Kind::Sitemap)
        }
        b"link" if has_relation(tag, &PAGE_RELATIONS) || has_relation(tag, &["sitemap"]) => {
            (&[Href], Kind::Page)
        }
        b"img" | b"image" | b"script" | b"source" | b"track" | b"audio" => {
            (&[Src, DataSrc], Kind::Requisite)
        }
        b"video" => (&[Src, DataSrc, Poster], Kind::Requisite),
        b"input" if tag.says(Type, "image") => (&[Src], Kind::Requisite),
        b"embed" => (&[Src], if is_page(tag, Src) { Kind::Frame } else { Kind::Requisite }),
        b"object" => (&[Data], if is_page(tag, Data) { Kind::Frame } else { Kind::Requisite }),
        b"body" | b"table" | b"thead" | b"tbody" | b"tfoot" | b"tr" | b"td" | b"th" => {
            (&[Background], Kind::Requisite)
        }
        b"meta" => return read_meta(tag, links),
        _ => return,
    };
    links.extend(attributes.iter().filter_map(|&attribute| tag.get(attribute)), kind);
    let sets: &[Attribute] = match name {
        b"img" | b"image" | b"source" => &[Srcset, DataSrcset],
        b"link" if kind == Kind::Requisite => &[ImageSrcset],
        _ => &[],
    };
    links.extend(sets.iter().filter_map(|&set| tag.get(set)).flat_map(candidates), Kind::Requisite);
}

fn read_svg_tag(tag: &Tag, links: &mut Collector) {
    let kind = match &tag.name[..] {
        b"a" => Kind::Page,
        b"image" | b"use" | b"feimage" | b"script" => Kind::Requisite,
        _ => return,
    };
    links.extend(tag.get(Href).or(tag.get(XlinkHref)), kind);
}

fn read_meta(meta: &Tag, links: &mut Collector) {
    let refresh = meta.content_for(HttpEquiv, "refresh");
    refresh.into_iter().for_each(|refresh| directives::read_refresh(refresh, links));
    for name in ["robots", links.reading.product] {
        links.directives.add(meta.content_for(Name, name).unwrap_or_default());
    }
}

fn has_relation(link: &Tag, relations: &[&str]) -> bool {
    let mut own = link.get(Rel).unwrap_or_default().split_ascii_whitespace();
    own.any(|own| relations.iter().any(|relation| own.eq_ignore_ascii_case(relation)))
}

/// Whether the tag's type, or the ending of its address, promises HTML.
fn is_page(tag: &Tag, address: Attribute) -> bool {
    let path = tag.get(address).and_then(|url| url.split(['?', '#']).next()).unwrap_or_default();
    ["text/html", "application/xhtml+xml"].iter().any(|essence| tag.says(Type, essence))
        || [".html", ".htm", ".xhtml"].iter().any(|ending| path.ends_with(ending))
}

/// The URLs in `a.png 1x, b,c.png 2x`. A URL ends at a blank, and its descriptors end at a comma
/// that is outside parentheses.
fn candidates(mut srcset: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        srcset = srcset.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        let url = srcset.split_ascii_whitespace().next()?;
        srcset = &srcset[url.len()..];
        if !url.ends_with(',') {
            let mut is_enclosed = false;
            srcset = srcset.trim_start_matches(|character| {
                is_enclosed = character == '(' || (is_enclosed && character != ')');
                is_enclosed || character != ','
            });
        }
        Some(url.trim_end_matches(','))
    })
}
