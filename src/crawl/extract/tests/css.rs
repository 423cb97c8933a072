use super::*;

const CSS: &str = "content-type: text/css";

#[test]
fn a_style_sheet_is_read_by_its_tokens() {
    for (sheet, expected) in [
        (r".a\[\'\]{}b{src:url(/f)}", "/f"),
        (r"a{b:url(/p\(1\).png) \75rl('/\61 b')}", "/p(1).png /ab"),
        (r#"a{b:image-set("/1" 1x type("image/png"), url(/2) 2x)}"#, "/1 /2"),
        ("a{b:-webkit-image-set('/1' 1x);c:myurl(/no) url(#no) url()}", "/1"),
        ("@import url('/1') supports(a:url(/no));@IMPORT/**/'/2' 'no';", "/1 /2"),
        ("@namespace s url(/no);@supports (a:url(/no)){@media x{a{b:url(/1)}}}", "/1"),
        ("@font-face{src:local('no'),url(/1) format('no')}", "/1"),
        ("a{b:'unclosed\n;c:url(no no);d:url(/1", "/1"),
    ] {
        assert_eq!(links(CSS, sheet, ALL), expected, "{sheet}");
        assert_eq!(links(CSS, sheet, PAGES), "");
    }
}

#[test]
fn deep_nesting_does_not_exhaust_the_stack() {
    assert_eq!(links(CSS, "a{b:url(/1)}".to_owned() + &"{(".repeat(500_000), ALL), "/1");
}

#[test]
fn half_a_url_is_no_link() {
    for end in ["url(/n", "url('/n", "url('/n\\"] {
        assert_eq!(links(CSS, format!("a{{b:url(/1) {end}"), CUT), "/1");
        assert_eq!(links(HTML, format!("<style>a{{b:url(/1) {end}"), CUT), "/1");
    }
    assert_eq!(links(HTML, "<a href=/1><a href=/n", CUT), "/1");
}

#[test]
fn a_style_sheet_may_name_its_encoding_and_lack_a_type() {
    assert_eq!(links(CSS, b"@charset \"koi8-r\";a{b:url(/\xc1)}", ALL), "/%D0%B0");
    let url = page_url().join("a.css").unwrap();
    assert_eq!(find(&url, &headers(""), b"a{b:url(/1)}", &ALL).unwrap().links.len(), 1);
    assert_eq!(links("", "a{b:url(/no)}", ALL), "");
}
