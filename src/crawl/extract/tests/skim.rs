//! The short cut must read whatever it reads as the tokenizer does.

use std::ops::ControlFlow;

use proptest::prelude::*;

use crate::crawl::extract::nesting::Namespace;
use crate::crawl::extract::skim::skim;
use crate::crawl::extract::tags::Attribute::{Href, Src, Style};
use crate::crawl::extract::tags::{Dialect, Piece, Scanner, scan_with};

fn pieces(
    skim: for<'a> fn(&'a [u8], &mut Scanner) -> &'a [u8],
    page: &str,
    dialect: Dialect,
) -> String {
    let mut all = Vec::new();
    scan_with(skim, page.as_bytes(), dialect, &mut |piece| {
        all.extend(match piece {
            Piece::Text(text) => text.to_vec(),
            Piece::Script(text) => text.to_ascii_uppercase(),
            Piece::Style(text) => format!("[style {text}]").into(),
            Piece::Start(tag) => {
                let (values, is_svg) =
                    ([Href, Src, Style].map(|it| tag.get(it)), tag.is_in(Namespace::Svg));
                format!("[{:?} {values:?} {is_svg} {}]", tag.name, tag.is_self_closing).into()
            }
        });
        ControlFlow::Continue(())
    });
    String::from_utf8(all).unwrap()
}

const TEXT: &str =
    r#"(x|é|&amp;|&lt|&gt;|&nbsp;|&#39;|&quot;|&notit;|\r\n|\r|\n|\x00|\x0c|[&<>"'=/ ;])"#;
const NAME: &str = "(a|A|p|svg|math|title|script|style|template|iframe|x:a|h1|é|)";

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn skimming_changes_nothing(page in {
        let value = format!(r#"(|="{TEXT}{{0,3}}"|='{TEXT}{{0,3}}'| ?= ?{TEXT}{{0,2}})"#);
        let tag = format!("</?{NAME}(( |\r\n| |/|)(href|src|style|SRC|sRc|x:href|id){value}){{0,3}}( ?/| |)>");
        prop::string::string_regex(&format!(r"({tag}|{tag}|{TEXT}|<!--|-->|<!\[CDATA\[|\]\]>){{0,12}}")).unwrap()
    }) {
        for dialect in [Dialect::Html, Dialect::Xml] {
            prop_assert_eq!(pieces(skim, &page, dialect), pieces(|rest, _| rest, &page, dialect));
        }
    }
}
