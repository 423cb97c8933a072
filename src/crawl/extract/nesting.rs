//! Which elements are open. Inside `<svg>` and `<math>`, the same bytes make other tags.
//!
//! These are the HTML standard's rules for foreign content. The rest of its tree building can take
//! quadratic time, and is left out. It bears on links only where an unclosed `<svg>` or `<math>` meets
//! an end tag that is misplaced too. `lol_html` would not do, as it takes `<noscript>` for text.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::tags::{Attribute, Tag};

/// Elements further out are forgotten, which bounds the search that an end tag starts.
const MOST_OPEN: usize = 128;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Namespace {
    #[default]
    Html,
    Svg,
    Math,
}

#[derive(Clone, Copy, Default)]
struct Element {
    /// A hash of it.
    name: u64,
    namespace: Namespace,
    /// An HTML element, or one such as `<foreignObject>`.
    holds_html: bool,
}

#[derive(Default)]
pub struct Nesting(VecDeque<Element>);

impl Nesting {
    pub fn is_foreign(&self) -> bool {
        self.0.back().is_some_and(|element| element.namespace != Namespace::Html)
    }

    /// Returns the namespace of the element that a start tag makes.
    #[inline]
    pub fn open(&mut self, tag: &Tag) -> Namespace {
        let name = &tag.name[..];
        if self.is_foreign() && is_only_html(tag) {
            self.leave_foreign();
        }
        let parent = self.0.back().filter(|parent| !parent.holds_html);
        let namespace = match (parent, name) {
            (Some(parent), b"svg") if parent.name == hash(b"annotation-xml") => Namespace::Svg,
            (Some(parent), _) => parent.namespace,
            (None, b"svg") => Namespace::Svg,
            (None, b"math") => Namespace::Math,
            (None, _) => Namespace::Html,
        };
        let holds_html = match (namespace, name) {
            (Namespace::Html, _)
            | (Namespace::Svg, b"foreignobject" | b"desc" | b"title")
            | (Namespace::Math, b"mi" | b"mo" | b"mn" | b"ms" | b"mtext") => true,
            (Namespace::Math, b"annotation-xml") => ["text/html", "application/xhtml+xml"]
                .iter()
                .any(|essence| tag.says(Attribute::Encoding, essence)),
            _ => false,
        };
        let stays_open =
            if namespace == Namespace::Html { can_be_closed(name) } else { !tag.is_self_closing };
        if stays_open {
            if self.0.len() == MOST_OPEN {
                self.0.pop_front();
            }
            self.0.push_back(Element { name: hash(name), namespace, holds_html });
        }
        namespace
    }

    #[inline]
    pub fn close(&mut self, name: &[u8]) {
        let is_closed =
            |last: &Element| last.namespace == Namespace::Html && last.name == hash(name);
        if self.0.back().is_some_and(is_closed) {
            self.0.pop_back();
        } else {
            self.close_out_of_turn(name);
        }
    }

    fn close_out_of_turn(&mut self, name: &[u8]) {
        if matches!(name, b"p" | b"br") {
            self.leave_foreign();
        }
        let reaches_far = matches!(
            name,
            b"template"
                | b"table"
                | b"caption"
                | b"thead"
                | b"tbody"
                | b"tfoot"
                | b"tr"
                | b"td"
                | b"th"
        );
        // An end tag closes no foreign element beyond an HTML one, nor the other way round.
        let (name, mut is_past_html, mut is_past_island) = (hash(name), false, false);
        for (at, element) in self.0.iter().enumerate().rev() {
            let is_html = element.namespace == Namespace::Html;
            let is_in_reach = if is_html { reaches_far || !is_past_island } else { !is_past_html };
            if element.name == name && is_in_reach {
                return self.0.truncate(at);
            }
            is_past_html |= is_html;
            is_past_island |= !is_html && element.holds_html;
        }
    }

    fn leave_foreign(&mut self) {
        while self.0.back().is_some_and(|element| !element.holds_html) {
            self.0.pop_back();
        }
    }
}

#[inline]
fn hash(name: &[u8]) -> u64 {
    FixedState::default().hash_one(name)
}

/// False for the HTML elements that are empty, and for those that outlast their end tags.
#[rustfmt::skip]
fn can_be_closed(name: &[u8]) -> bool {
    !matches!(
        name,
        b"area" | b"base" | b"basefont" | b"bgsound" | b"br" | b"col" | b"embed" | b"frame" | b"hr"
            | b"image" | b"img" | b"input" | b"keygen" | b"link" | b"meta" | b"param" | b"source"
            | b"track" | b"wbr" | b"html" | b"head" | b"body" | b"form"
    )
}

/// Whether a tag ends the foreign elements that were left open before it.
#[rustfmt::skip]
fn is_only_html(tag: &Tag) -> bool {
    matches!(
        &tag.name[..],
        b"b" | b"big" | b"blockquote" | b"body" | b"br" | b"center" | b"code" | b"dd" | b"div"
            | b"dl" | b"dt" | b"em" | b"embed" | [b'h', b'1'..=b'6'] | b"head" | b"hr" | b"i"
            | b"img" | b"li" | b"listing" | b"menu" | b"meta" | b"nobr" | b"ol" | b"p" | b"pre"
            | b"ruby" | b"s" | b"small" | b"span" | b"strong" | b"strike" | b"sub" | b"sup"
            | b"table" | b"tt" | b"u" | b"ul" | b"var"
    ) || (tag.name == b"font" && tag.has(Attribute::OfFont))
}
