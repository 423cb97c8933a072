use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

fn key(rules: &Normalization, url: &str) -> String {
    String::from_utf8(rules.apply(url.as_bytes()).into_owned()).unwrap()
}

fn all_rules() -> Normalization {
    Normalization::new().sort_query(true).strip_param("utm_*").strip_param("f[?]")
}

fn newer_rules() -> Normalization {
    Normalization::new().keep_routes(true).strip_sessions(true).strip_tracking(true)
}

/// Stores hold the digests of these keys. If a new `url` changes one, keep the old `url` or raise
/// `Normalization::VERSION`: never just edit the row.
#[test]
fn keys_are_pinned() {
    for (url, expected) in [
        ("HTTP://Example.COM:80/a/../b#top", "http://example.com/b"),
        ("http://example.com", "http://example.com/"),
        ("http://example.com/?", "http://example.com/"),
        ("http://example.com/?#", "http://example.com/"),
        ("https://a.example:443/", "https://a.example/"),
        ("https://a.example:080/", "https://a.example:80/"),
        ("http://a.example./", "http://a.example./"),
        ("http://a.example/%7euser/%c3%a9", "http://a.example/~user/%C3%A9"),
        ("http://a.example/~user/é", "http://a.example/~user/%C3%A9"),
        ("http://a.example/a%2fb?%41=%3d", "http://a.example/a%2Fb?A=%3D"),
        ("http://a.example/a/%2E%2e/./b//c", "http://a.example/b//c"),
        ("http://a.example/%2541", "http://a.example/%2541"),
        ("http://a.example/100%?%zz", "http://a.example/100%?%zz"),
        ("http://a.example/%%34%31", "http://a.example/%%341"),
        ("http://a.example/%4%31", "http://a.example/%4%31"),
        ("http://a.example/?b=2&&a=1&", "http://a.example/?b=2&&a=1&"),
        ("http://bücher.example/", "http://xn--bcher-kva.example/"),
        ("http://faß.example/", "http://xn--fa-hia.example/"),
        ("http://ＥＸ%41mple。com/", "http://example.com/"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("http://[2001:DB8:0:0:0:0:0:1]/", "http://[2001:db8::1]/"),
        ("http://%55ser:p@ss@a.example/", "http://User:p%40ss@a.example/"),
        ("http://:@a.example/", "http://a.example/"),
        (" http:\\\\a.example\\a\tb ", "http://a.example/ab"),
        ("http:a.example", "http://a.example/"),
        (
            "http://a.example/ !\"$&'()*+,-.:;<=>@[]^_`{|}~\x7f/",
            "http://a.example/%20!%22$&'()*+,-.:;%3C=%3E@[]%5E_%60%7B|%7D~%7F/",
        ),
        (
            "http://a.example/? !\"$&'()*+,-./:;<=>?@[\\]^_`{|}~é",
            "http://a.example/?%20!%22$&%27()*+,-./:;%3C=%3E?@[\\]^_`{|}~%C3%A9",
        ),
    ] {
        assert_eq!(key(&Normalization::new(), url), expected);
    }
}

#[test]
fn parameters_are_sorted_and_stripped_on_request() {
    for (query, expected) in [
        ("?b=2&a=1", "?a=1&b=2"),
        ("?b&a=2&a=1&a-=0", "?a=2&a=1&a-=0&b"),
        ("?%62=2&a=1", "?a=1&b=2"),
        ("?id=7&utm_source=x", "?id=7"),
        ("?utm%5Fsource=x&utm_", ""),
        ("?utm_source=x&", ""),
        ("?UTM_source=x&q=utm_x", "?UTM_source=x&q=utm_x"),
        ("?f[1]=x&f%5b2%5d=y&f[é]=z&f[10]", "?f[10]"),
    ] {
        let url = format!("http://a.example/{query}");
        assert_eq!(key(&all_rules(), &url), format!("http://a.example/{expected}"));
    }
}

#[track_caller]
fn assert_keys(rules: &Normalization, rows: &[(&str, &str)]) {
    for (rest, expected) in rows {
        let url = format!("http://a.example{rest}");
        assert_eq!(key(rules, &url), format!("http://a.example{expected}"));
    }
}

#[test]
fn routes_are_kept_on_request() {
    let rows = [
        ("/#/inbox", "/#/inbox"),
        ("#!/a/../B?b&a#c", "/#!/a/../B?b&a#c"),
        ("/?#/%7eé %2f", "/#/~%C3%A9%20%2F"),
        ("/?b=1#!", "/?b=1#!"),
        ("/#top/a", "/"),
        ("/#%2Fa", "/"),
    ];
    assert_keys(&Normalization::new().keep_routes(true), &rows);
    assert_keys(&all_rules(), &[("/#/inbox", "/"), ("/#!a", "/")]);
}

#[test]
fn session_ids_are_stripped_on_request() {
    let stripped = [
        ("/a.do;jsessionid=1A.node2?id=7", "/a.do?id=7"),
        ("/a;v=1;JSESSIONID=1;w/b;jsessionid=2", "/a;v=1;w/b"),
        ("/;jsessionid=1", "/"),
        ("/?PHPSESSID=1&id=7", "/?id=7"),
        ("/?id=7&ASPSESSIONIDQQGGQGPG=A&CFID=1&CFTOKEN=2", "/?id=7"),
        ("/?sid=0123456789abcdef0123456789abcdef", "/"),
        ("/app/(S(lit3py55t21z5v55vlm25s55))/a.aspx", "/app/a.aspx"),
        ("/(X(1)S(lit3py55t21z5v55vlm25s55))/", "/"),
    ];
    let kept = [
        "/jsessionid=1",
        "/?sid=17&sessionid=keynote&session_id=20240501000000000000017",
        "/?q=PHPSESSID&my_jsessionid=1&utm_source=x",
        "/?PHPSESSID=1;page=2",
        "/(S(ong))/a",
        "/a/..;jsessionid=1/b",
    ];
    let rules = Normalization::new().strip_sessions(true);
    assert_keys(&rules, &stripped);
    assert_keys(&rules, &kept.map(|rest| (rest, rest)));
    assert_keys(&Normalization::new(), &stripped.map(|(rest, _)| (rest, rest)));
}

#[test]
fn tracking_parameters_are_stripped_on_request() {
    let rows = [
        ("/?utm_source=x&id=7&gclid=1", "/?id=7"),
        ("/?UTM%5FMedium=x&fbclid", "/"),
        ("/?utm=1&ref=x&q=gclid&PHPSESSID=1", "/?utm=1&ref=x&q=gclid&PHPSESSID=1"),
        ("/?utm_source=x;page=2", "/?utm_source=x;page=2"),
        ("/a;utm_source=x", "/a;utm_source=x"),
    ];
    assert_keys(&Normalization::new().strip_tracking(true), &rows);
    assert_keys(&newer_rules(), &[("/?gclid=1#/a?gclid=2", "/#/a?gclid=2")]);
}

#[test]
fn only_the_rules_that_made_a_difference_are_named() {
    let rules = newer_rules().sort_query(true).strip_param("ref").strip_param("utm_*");
    for (rest, expected) in [
        ("/?a&b", ""),
        ("/#top", "standard"),
        ("/#/a", "keep-routes"),
        ("/;jsessionid=1?utm_id=1", "strip-sessions, strip-tracking"),
        (":80/?b&ref&a", r#"standard, strip-param "ref", sort-query"#),
    ] {
        let url = format!("http://a.example{rest}");
        assert_eq!(rules.rules_applied(url.as_bytes()).join(", "), expected);
    }
}

#[test]
fn each_option_has_its_bit() {
    let none = Normalization::new;
    let options = [
        none().sort_query(true),
        none().keep_routes(true),
        none().strip_sessions(true),
        none().strip_tracking(true),
    ];
    for (bit, rules) in options.into_iter().enumerate() {
        assert_eq!(rules.options(), 1 << bit);
        assert_eq!(Normalization::with_options(1 << bit), Some(rules));
    }
    assert_eq!(Normalization::with_options(1 << 4), None);
}

#[test]
fn different_pages_keep_different_keys() {
    for rules in [Normalization::new(), all_rules()] {
        for pair in [
            ["/Page", "/page"],
            ["/a", "/a/"],
            ["/a%2Fb", "/a/b"],
            ["/a%23b", "/a%23c"],
            ["/?a=1&a=2", "/?a=2&a=1"],
            ["/?q=a%26b", "/?q=a&b"],
            ["/?q=a+b", "/?q=a%2Bb"],
            ["/?a", "/?a="],
            ["/%%34%31", "/A"],
        ] {
            let [one, other] = pair.map(|rest| key(&rules, &format!("http://a.example{rest}")));
            assert_ne!(one, other);
        }
        assert_ne!(key(&rules, "http://a.example/"), key(&rules, "https://a.example/"));
    }
}

#[test]
fn what_is_not_an_absolute_http_url_is_its_own_key() {
    for text in [
        &b""[..],
        b"Example.com/a#b",
        b"/a/../%7e",
        b"FTP://A.example/#b",
        b"http://",
        b"http://a b/#c",
        b"http://a.example:99999/#c",
        b"http://a.1/#c",
        b"http://xn--pokxncvks.example/#c",
        b"http://a.example/caf\xe9#c",
        b"http://a.example/#caf\xe9",
    ] {
        assert_eq!(all_rules().apply(text), text);
    }
}

#[test]
fn the_order_and_repeats_of_globs_do_not_matter() {
    let rules = Normalization::new().strip_param("b").strip_param("a").strip_param("b");
    assert_eq!(rules, Normalization::new().strip_param("a").strip_param("b"));
    assert_eq!(rules.to_string(), r#"standard + strip-param "a" + strip-param "b""#);
}

#[test]
fn ordinary_urls_skip_the_parser() {
    for url in [
        "https://www.a-1.example/",
        "http://10.0.0.1:8080/",
        "http://a.example/A%2Fb/c.html?x=1&y=%20#top",
    ] {
        assert!(plain::split(url.as_bytes()).is_some(), "{url}");
    }
}

#[test]
fn the_fast_path_agrees_with_the_parser_on_every_byte_in_every_place() {
    let long = b"https://ab.c-d.example/some/longer-path/%2F?b=a-longer-value&a=%26#top";
    let urls = [&long[..], b"http://10.0.25.255:8043/a", b"https://a.example:6553/"];
    for (url, place) in urls.into_iter().flat_map(|url| (0..url.len()).map(move |it| (url, it))) {
        for byte in 0..=u8::MAX {
            for rest in [&url[place..], &url[place + 1..], &[]] {
                assert_agrees_with_the_parser(&[&url[..place], &[byte], rest].concat());
            }
        }
    }
}

fn assert_agrees_with_the_parser(url: &[u8]) {
    for rules in [Normalization::new(), all_rules(), newer_rules()] {
        let expected = rules.parse(url).unwrap_or_else(|| url.to_vec());
        assert_eq!(rules.apply(url), expected, "{}", url.escape_ascii());
    }
}

/// Short URLs made of the pieces that the rules treat specially.
fn awkward_url() -> impl Strategy<Value = String> {
    let pieces = |pieces: &'static str, most| {
        vec(select(pieces.split(',').collect::<Vec<_>>()), 0..=most).prop_map(|all| all.concat())
    };
    let host = prop_oneof![
        Just("a.example".to_owned()),
        pieces("a,a,b.,.,-,_,1,0x,xn--,xn--bcher-kva,A,ü,%41,@,:,:80,:443,:8,0,1.2.3.", 4),
    ];
    let rest = "/,/,.,..,%2e,%2F,%2f,%,%25,%34,%65,2,4,e,c:,?,?,&,&,=,#,a,b,utm_,f[1],é, ,\t,\\,',|,\
                #,!,;,;jsessionid=,cfid,(S(abcdefghij0123456789))";
    let scheme = select(&["http://", "https://", "http://", "https://", "HTTP:/", "ftp://"][..]);
    (scheme, host, pieces(rest, 10))
        .prop_map(|(scheme, host, rest)| scheme.to_owned() + &host + "/" + &rest)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(50_000))]

    #[test]
    fn normalising_twice_changes_nothing(url in awkward_url()) {
        for rules in [Normalization::new(), all_rules(), newer_rules()] {
            let once = key(&rules, &url);
            prop_assert_eq!(key(&rules, &once), once);
        }
    }

    #[test]
    fn the_fast_path_agrees_with_the_parser(url in awkward_url()) {
        assert_agrees_with_the_parser(url.as_bytes());
    }
}
