//! Any bytes as a style sheet: it names only requisites, the same ones inside a page, and no others
//! if it is cut short. Any text can be escaped in it without hiding a file or making one up.

use crate::input::Input;
use crate::links::{read, spoil};

const CSS: &str = "text/css;charset=utf-8";
const SAMPLES: [&str; 3] = [
    "",
    r#"@import "a" layer(b);@namespace url(c);.d\[\'{e:url(f\(1\).png) /* url(g) */ url( 'h' )}"#,
    r#"@charset "gbk";@media (a){b{c:image-set("d" 1x type("e"),url(f) 2x);content:"url(g)"}}"#,
];

pub fn check(data: &[u8]) {
    let input = &mut Input(data);
    let cut = input.below(1 << 16);
    let content = spoil(&SAMPLES, input);
    read("text/css", &content, false, false);

    // The comment keeps it from being taken for a sitemap, or from starting with a byte-order mark.
    let text = format!(" /**/{}", String::from_utf8_lossy(&content));

    let whole = read(CSS, text.as_bytes(), false, false).unwrap();
    assert!(whole.iter().all(|(_, is_requisite)| *is_requisite));
    if !text.contains("</") {
        let page = format!("<style>{text}</style>");
        assert_eq!(read("text/html;charset=utf-8", page.as_bytes(), false, false).unwrap(), whole);
    }
    let start = read(CSS, &text.as_bytes()[..cut % (text.len() + 1)], false, true).unwrap();
    assert!(start.iter().all(|link| whole.contains(link)), "{start:?}");

    let escape = |character: char| match character {
        '\n' | '\r' | '\x0c' => format!("\\{:x} ", u32::from(character)),
        _ if character.is_ascii_hexdigit() => character.into(),
        _ => format!("\\{character}"),
    };
    let escaped: String = text.chars().map(escape).collect();
    let sheet = format!(".a{escaped}{{content:'{escaped}';src:url(/end)}}");
    let links = read(CSS, sheet.as_bytes(), false, false).unwrap();
    assert_eq!(links, [("http://site.example/end".into(), true)]);
}
