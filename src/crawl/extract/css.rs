//! The files that a style sheet needs: each `url()`, `image-set()` and `@import`.

use cssparser::{ParseError, Parser, Token};

use super::found::{Collector, Kind};

/// What a token that could be a URL stands for.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    /// A `url()` is a file, and a string is text.
    Rules,
    /// Inside `url()` or `image-set()`, a string is a file too.
    Files,
    /// Either is the sheet to import.
    Import,
    /// Neither is loaded, as in the head of `@namespace` or `@supports`.
    Condition,
}

pub fn read(css: &str, links: &mut Collector) {
    // Most `style` attributes end here.
    if links.reading.wants_requisites && memchr::memchr2(b'(', b'@', css.as_bytes()).is_some() {
        read_block(&mut Parser::new(css), Context::Rules, links);
    }
}

fn read_block(parser: &mut Parser, mut context: Context, links: &mut Collector) {
    use Context::{Condition, Files, Import, Rules};

    while let Ok(token) = parser.next() {
        let mut inner = None;
        match (token, context) {
            (Token::AtKeyword(name), _) => {
                context = if name.eq_ignore_ascii_case("import") { Import } else { Condition };
                continue;
            }
            (Token::Semicolon, _) => context = Rules,
            (Token::CurlyBracketBlock, _) => (context, inner) = (Rules, Some(Rules)),
            (_, Condition) => {}
            (Token::UnquotedUrl(url), _) | (Token::QuotedString(url), Files | Import) => {
                links.add(url, Kind::Requisite);
            }
            (Token::Function(name), _) if takes_files(name) => inner = Some(Files),
            (Token::Function(_) | Token::ParenthesisBlock, _) => inner = Some(Rules),
            _ => {}
        }
        if context == Import {
            context = Condition;
        }
        if let Some(inner) = inner {
            // The parser refuses a block that is nested too deeply, which bounds this recursion.
            _ = parser.parse_nested_block(|block| {
                read_block(block, inner, links);
                Ok::<_, ParseError<()>>(())
            });
        }
    }
}

fn takes_files(function: &str) -> bool {
    ["url", "image-set", "-webkit-image-set"].iter().any(|name| function.eq_ignore_ascii_case(name))
}
