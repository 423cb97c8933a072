//! The start tags and the text of a document, from the tokenizer that the HTML standard describes.
//!
//! Only the attributes that can bear on links are kept, so a tag with a million others costs nothing.

use std::ops::ControlFlow;

use html5gum::{Emitter, Error, State, Tokenizer};

use super::nesting::{Namespace, Nesting};
use super::skim::{Rest, skim};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Html,
    /// Any tag may close itself, and any element holds markup. Faults are passed over as in HTML.
    Xml,
}

#[derive(Clone, Copy)]
pub enum Attribute {
    Background,
    Charset,
    Content,
    Data,
    DataSrc,
    DataSrcset,
    Encoding,
    Href,
    HttpEquiv,
    ImageSrcset,
    Name,
    /// Any of those that tell HTML's `<font>` from SVG's.
    OfFont,
    Poster,
    Rel,
    ShadowRootMode,
    Src,
    Srcdoc,
    Srcset,
    Style,
    Type,
    XlinkHref,
}

const ATTRIBUTE_COUNT: usize = Attribute::XlinkHref as usize + 1;

impl Attribute {
    #[inline]
    fn named(name: &[u8], dialect: Dialect) -> Option<Self> {
        Some(match name {
            b"background" => Self::Background,
            b"charset" => Self::Charset,
            b"content" => Self::Content,
            b"data" => Self::Data,
            b"data-src" => Self::DataSrc,
            b"data-srcset" => Self::DataSrcset,
            b"encoding" => Self::Encoding,
            b"href" => Self::Href,
            b"http-equiv" => Self::HttpEquiv,
            b"imagesrcset" => Self::ImageSrcset,
            b"name" => Self::Name,
            b"color" | b"face" | b"size" => Self::OfFont,
            b"poster" => Self::Poster,
            b"rel" => Self::Rel,
            b"shadowrootmode" => Self::ShadowRootMode,
            b"src" => Self::Src,
            b"srcdoc" => Self::Srcdoc,
            b"srcset" => Self::Srcset,
            b"style" => Self::Style,
            b"type" => Self::Type,
            b"xlink:href" => Self::XlinkHref,
            // XML lets a document choose its prefixes.
            _ if dialect == Dialect::Xml && name.ends_with(b":href") => Self::XlinkHref,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct Tag {
    /// In lower case.
    pub name: Vec<u8>,
    pub is_self_closing: bool,
    /// `None` in XML, where the name alone is gone by.
    namespace: Option<Namespace>,
    values: [Vec<u8>; ATTRIBUTE_COUNT],
    /// A bit for each attribute that it has.
    present: u32,
}

impl Tag {
    pub fn is_in(&self, namespace: Namespace) -> bool {
        self.namespace.is_none_or(|own| own == namespace)
    }

    pub fn has(&self, attribute: Attribute) -> bool {
        self.present >> attribute as u32 & 1 == 1
    }

    pub fn get(&self, attribute: Attribute) -> Option<&str> {
        self.has(attribute).then(|| str::from_utf8(&self.values[attribute as usize]).ok())?
    }

    pub fn says(&self, attribute: Attribute, keyword: &str) -> bool {
        self.get(attribute).is_some_and(|own| own.trim().eq_ignore_ascii_case(keyword))
    }

    /// The `content` of a `<meta>` of this sort.
    pub fn content_for(&self, attribute: Attribute, keyword: &str) -> Option<&str> {
        self.get(Attribute::Content).filter(|_| self.says(attribute, keyword))
    }
}

pub enum Piece<'a> {
    /// One that has any of the attributes.
    Start(&'a Tag),
    /// The text of a `<style>` element.
    Style(&'a str),
    /// Some of the text that is shown, or the line feed that stands for a tag after it.
    Text(&'a [u8]),
    Script(&'a [u8]),
}

type Visit<'a> = &'a mut dyn FnMut(Piece) -> ControlFlow<()>;

/// Leaves out what is inside a `<template>`, which only a script can bring into the page.
pub fn scan(document: &[u8], dialect: Dialect, visit: Visit) {
    scan_with(skim, document, dialect, visit);
}

pub fn scan_with(
    skim: impl for<'a> Fn(&'a [u8], &mut Scanner) -> &'a [u8],
    mut rest: &[u8],
    dialect: Dialect,
    visit: Visit,
) {
    let mut scanner = Scanner {
        visit,
        dialect,
        is_stopped: false,
        is_after_tag: false,
        nesting: Nesting::default(),
        open_templates: 0,
        tag: Tag::default(),
        is_end_tag: false,
        attribute: Vec::new(),
        slot: None,
        raw_element: Vec::new(),
        style: None,
        is_in_script: false,
        has_text: false,
    };
    loop {
        rest = skim(rest, &mut scanner);
        // The only token is the one that says to pause.
        scanner.is_after_tag = false;
        let has_more = Tokenizer::new_with_emitter(Rest(&mut rest), &mut scanner).next().is_some();
        if !has_more || scanner.is_stopped {
            return;
        }
    }
}

/// How the text of an HTML element is read, if it holds no markup. As in a browser without scripts,
/// `<noscript>` holds some. So does `<noframes>`.
#[inline]
pub fn raw_state(name: &[u8]) -> Option<State> {
    match name {
        b"script" => Some(State::ScriptData),
        b"textarea" | b"title" => Some(State::RcData),
        b"style" | b"iframe" | b"xmp" | b"noembed" => Some(State::RawText),
        b"plaintext" => Some(State::PlainText),
        _ => None,
    }
}

pub struct Scanner<'a> {
    visit: Visit<'a>,
    dialect: Dialect,
    pub is_stopped: bool,
    /// Whether a tag has just ended, and markup may follow.
    is_after_tag: bool,
    nesting: Nesting,
    open_templates: usize,
    tag: Tag,
    is_end_tag: bool,
    /// The name of an attribute, until it is known to be whole.
    attribute: Vec<u8>,
    /// Where the present attribute's value goes.
    slot: Option<usize>,
    /// The element whose text is being read, if that text holds no markup.
    raw_element: Vec<u8>,
    /// The text so far, inside a `<style>`.
    style: Option<Vec<u8>>,
    is_in_script: bool,
    /// Whether any has been shown since the last tag.
    has_text: bool,
}

impl Scanner<'_> {
    #[inline]
    pub fn begin_tag(&mut self, is_end_tag: bool) {
        self.tag.name.clear();
        self.tag.present = 0;
        self.attribute.clear();
        (self.is_end_tag, self.tag.is_self_closing, self.slot) = (is_end_tag, false, None);
    }

    #[inline]
    fn end_attribute_name(&mut self) {
        if !self.attribute.is_empty() {
            self.keep(Attribute::named(&self.attribute, self.dialect));
            self.attribute.clear();
        }
    }

    /// For a name that is whole. Returns whether its value is kept.
    #[inline]
    pub fn begin_attribute(&mut self, name: &[u8]) -> bool {
        self.keep(Attribute::named(name, self.dialect));
        self.slot.is_some()
    }

    #[inline]
    fn keep(&mut self, attribute: Option<Attribute>) {
        // Of two attributes of one name, the first counts.
        self.slot = attribute.filter(|&known| !self.tag.has(known)).map(|new| new as usize);
        if let Some(slot) = self.slot {
            self.tag.present |= 1 << slot;
            self.tag.values[slot].clear();
        }
    }

    #[inline(always)]
    fn end_style(&mut self) {
        if let Some(style) = self.style.take() {
            self.is_stopped |=
                (self.visit)(Piece::Style(&String::from_utf8_lossy(&style))).is_break();
        }
    }

    fn start_element(&mut self) {
        let tag = &mut self.tag;
        tag.namespace = (self.dialect == Dialect::Html).then(|| self.nesting.open(tag));
        let is_empty = tag.is_self_closing && tag.namespace != Some(Namespace::Html);
        if tag.name == b"template" && tag.is_in(Namespace::Html) && !is_empty {
            // The parser itself attaches a shadow root.
            let is_shown = self.open_templates == 0 && tag.has(Attribute::ShadowRootMode);
            self.open_templates += usize::from(!is_shown);
        }
        if self.open_templates == 0 {
            self.is_stopped |= tag.present != 0 && (self.visit)(Piece::Start(tag)).is_break();
            let is_style = tag.name == b"style" && tag.namespace != Some(Namespace::Math);
            self.is_in_script = tag.name == b"script" && !is_empty;
            if is_style && !is_empty {
                self.style = Some(Vec::new());
            }
        }
    }
}

impl Emitter for &mut Scanner<'_> {
    type Token = ();

    fn init_start_tag(&mut self) {
        self.begin_tag(false);
    }

    fn init_end_tag(&mut self) {
        self.begin_tag(true);
    }

    #[inline]
    fn push_tag_name(&mut self, piece: &[u8]) {
        self.tag.name.extend_from_slice(piece);
    }

    fn set_self_closing(&mut self) {
        self.tag.is_self_closing = true;
    }

    fn init_attribute(&mut self) {
        self.end_attribute_name();
    }

    fn push_attribute_name(&mut self, piece: &[u8]) {
        self.attribute.extend_from_slice(piece);
    }

    fn push_attribute_value(&mut self, piece: &[u8]) {
        self.end_attribute_name();
        if let Some(slot) = self.slot {
            self.tag.values[slot].extend_from_slice(piece);
        }
    }

    #[inline]
    fn emit_current_tag(&mut self) -> Option<State> {
        self.end_attribute_name();
        self.end_style();
        self.raw_element.clear();
        (self.is_in_script, self.is_after_tag) = (false, true);
        if std::mem::take(&mut self.has_text) {
            _ = (self.visit)(Piece::Text(b"\n"));
        }
        if self.dialect == Dialect::Xml
            && let Some(colon) = memchr::memchr(b':', &self.tag.name)
        {
            self.tag.name.drain(..=colon);
        }
        if self.is_end_tag {
            self.nesting.close(&self.tag.name);
            if self.tag.name == b"template" {
                self.open_templates = self.open_templates.saturating_sub(1);
            }
            return None;
        }
        self.start_element();
        let is_html = self.tag.namespace == Some(Namespace::Html);
        let state = raw_state(&self.tag.name).filter(|_| is_html)?;
        self.raw_element.clone_from(&self.tag.name);
        self.is_after_tag = false;
        Some(state)
    }

    fn current_is_appropriate_end_tag_token(&mut self) -> bool {
        self.is_end_tag && self.tag.name == self.raw_element
    }

    /// Whether `<![CDATA[` starts text.
    fn adjusted_current_node_present_but_not_in_html_namespace(&mut self) -> bool {
        self.dialect == Dialect::Xml || self.nesting.is_foreign()
    }

    #[inline]
    fn emit_string(&mut self, text: &[u8]) {
        if let Some(style) = &mut self.style {
            style.extend_from_slice(text);
        } else if self.is_in_script {
            _ = (self.visit)(Piece::Script(text));
        } else if self.open_templates == 0
            && !matches!(&self.raw_element[..], b"iframe" | b"noembed")
        {
            self.has_text = true;
            _ = (self.visit)(Piece::Text(text));
        }
    }

    fn emit_eof(&mut self) {
        self.end_style();
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }

    fn pop_token(&mut self) -> Option<()> {
        (self.is_stopped || self.is_after_tag).then_some(())
    }

    fn set_last_start_tag(&mut self, _: Option<&[u8]>) {}
    fn emit_error(&mut self, _: Error) {}
    fn init_comment(&mut self) {}
    fn push_comment(&mut self, _: &[u8]) {}
    fn emit_current_comment(&mut self) {}
    fn init_doctype(&mut self) {}
    fn set_force_quirks(&mut self) {}
    fn push_doctype_name(&mut self, _: &[u8]) {}
    fn set_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn set_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn emit_current_doctype(&mut self) {}
    fn init_processing_instruction(&mut self) {}
    fn push_processing_instruction_target(&mut self, _: &[u8]) {}
    fn push_processing_instruction_data(&mut self, _: &[u8]) {}
    fn emit_current_processing_instruction(&mut self) {}
}
