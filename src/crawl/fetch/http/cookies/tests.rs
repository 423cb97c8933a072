use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};

use super::Jar;
use super::cookie::{Cookie, Target};
use super::file::BadCookieFile;

/// Each line of `cookies` is a header.
fn set(jar: &Jar, url: &str, cookies: &str) -> bool {
    let values = cookies.lines().map(|line| HeaderValue::from_bytes(line.as_bytes()).unwrap());
    let headers: HeaderMap = values.map(|value| (SET_COOKIE, value)).collect();
    jar.accept(&url.parse().unwrap(), &headers)
}

fn sent(jar: &Jar, url: &str) -> String {
    let header = jar.header(&url.parse().unwrap());
    header.map_or(String::new(), |header| String::from_utf8_lossy(header.as_bytes()).into())
}

fn changed(jar: &Jar) -> Vec<(usize, Vec<u8>)> {
    (0..Jar::PARTS).filter_map(|number| Some((number, jar.take_changed(number)?))).collect()
}

#[test]
fn a_cookie_goes_where_a_browser_sends_it() {
    let jar = Jar::default();
    let cookies = "host=\"é\"; Path=/\nwide=1; domain=.A.co.uk; path=/\nfolder=1\n\
                   safe=1; Path=/; Secure; HttpOnly\nnameless; Path=/x/";
    assert!(set(&jar, "https://www.a.co.uk/docs/page", cookies));
    for (url, expected) in [
        ("https://www.a.co.uk:8443/docs", "folder=1; host=\"é\"; wide=1; safe=1"),
        ("http://www.a.co.uk./docs2", "host=\"é\"; wide=1"),
        ("http://www.a.co.uk/x/y", "nameless; host=\"é\"; wide=1"),
        ("https://sub.www.a.co.uk/docs/", "wide=1"),
        ("https://a.co.uk/", "wide=1"),
        ("https://aa.co.uk/", ""),
    ] {
        assert_eq!(sent(&jar, url), expected, "{url}");
    }
    assert!(!set(&jar, "http://www.a.co.uk/", "safe=2"));
    assert!(set(&jar, "http://[::1]/", "a=1; Secure") && sent(&jar, "http://[::1]:81/") == "a=1");
}

#[test]
fn what_a_browser_refuses_is_refused() {
    for (url, cookie) in [
        ("https://a.co.uk/", "a=1; Domain=co.uk"),
        ("https://a.github.io/", "a=1; Domain=github.io"),
        ("https://a.test/", "a=1; Domain=b.test"),
        ("https://a.test/", "a=1; Domain=www.a.test"),
        ("https://127.0.0.1/", "a=1; Domain=0.1"),
        ("http://a.test/", "a=1; Secure"),
        ("https://a.test/", "__Secure-a=1"),
        ("https://a.test/", "__Host-a=1; Secure; Path=/; Domain=a.test"),
        ("https://a.test/", "="),
        ("https://a.test/", &format!("a={}", "x".repeat(4096))),
    ] {
        let jar = Jar::default();
        assert!(!set(&jar, url, cookie) && changed(&jar).is_empty(), "{cookie}");
    }
}

#[test]
fn only_another_value_is_a_change() {
    let jar = Jar::default();
    for (cookies, is_change, expected) in [
        ("a=1", true, "a=1"),
        ("a=1; Max-Age=1000", false, "a=1"),
        ("a=; Max-Age=0\na=1", false, "a=1"),
        ("b=; Max-Age=-1", false, "a=1"),
        ("a=2; Max-Age=99999999999999999999; Expires=1 Jan 1999 0:0:0", true, "a=2"),
        ("a=gone; Expires=Thu, 01-Jan-1970 00:00:00 GMT", true, ""),
    ] {
        assert_eq!(set(&jar, "http://a.test/", cookies), is_change, "{cookies}");
        assert_eq!(sent(&jar, "http://a.test/"), expected);
    }
}

#[test]
fn dates_are_read_in_every_form() {
    let url = "http://a.test/".parse().unwrap();
    for (date, expiry) in [
        ("Sun, 06 Nov 1994 08:49:37 GMT", Some(784_111_777)),
        ("Monday, 06-Nov-94 08:49:37 GMT", Some(784_111_777)),
        ("Sun november  6 8:49:37 1994 +0000", Some(784_111_777)),
        ("1 Jan 1900 00:00:00", Some(0)),
        ("31 Feb 2030 00:00:00", None),
        ("0", None),
    ] {
        let cookie = Cookie::parse(format!("a=1; expires={date}").as_bytes(), &Target::of(&url), 5);
        assert_eq!(cookie.unwrap().expiry, expiry, "{date}");
    }
}

#[test]
fn exported_files_are_read() {
    let text = "# Netscape HTTP Cookie File\r\n\r\n\
                #HttpOnly_.A.test\tTRUE\t/\tTRUE\t0\tsession\ta b\r\n\
                a.test:8000\tFALSE\t/\tFALSE\t99999999999.5\tempty\t\r\n\
                a.test\tfalse\t/\tfalse\t\ttrimmed\r\n\
                old.test\tFALSE\t/\tFALSE\t1\texpired\t1\r\n\
                ::1\tFALSE\t/\tFALSE\t-1\tsix\t6";
    let marked = format!("\u{feff}{text}");
    let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [Vec::from(text), marked.into(), wide] {
        let jar = Jar::default();
        assert_eq!(jar.import(&file).unwrap(), [".a.test", "::1", "a.test"]);
        assert_eq!(sent(&jar, "https://www.a.test/"), "session=a b");
        assert_eq!(sent(&jar, "http://a.test/"), "empty=; trimmed=");
        assert_eq!(sent(&jar, "http://[::1]/"), "six=6");
    }
}

#[test]
fn a_bad_file_is_refused_whole_and_shows_no_value() {
    let jar = Jar::default();
    assert_eq!(jar.import(b" [{\"name\": \"a\"}]"), Err(BadCookieFile::Json));
    assert_eq!(jar.import(b"a.test\tFALSE\t/\tFALSE\t1\ta\tb\n"), Err(BadCookieFile::Empty));
    for line in [
        "a=secret; b=secret",
        "a.test\tsecret\t/\tFALSE\t0\ta\tsecret",
        "a.test\tFALSE\t/\tFALSE\tsecret\ta\tsecret",
        "a test\tFALSE\t/\tFALSE\t0\ta\tsecret",
        "a.test\tFALSE\t/\tFALSE\t0\ta\tsecret\rX: y",
    ] {
        let file = format!("a.test\tFALSE\t/\tFALSE\t0\ta\tb\n{line}\n");
        let text = jar.import(file.as_bytes()).unwrap_err().to_string();
        assert!(text.starts_with("line 2 ") && !text.contains("secret"), "{text}");
    }
    assert!(changed(&jar).is_empty());
}

#[test]
fn the_changed_parts_bring_the_jar_back() {
    let jar = Jar::default();
    set(&jar, "https://www.a.test/x/", "a=1; Secure\nb=2; Domain=a.test; Max-Age=999\nc=3");
    let [(number, part)] = &changed(&jar)[..] else { panic!() };
    assert_eq!([*number, Jar::part_of(&"http://b.a.test/".parse().unwrap())], [41; 2]);
    set(&jar, "https://www.a.test/x/", "c=3");
    assert!(changed(&jar).is_empty());

    let [whole, damaged] = [(); 2].map(|()| Jar::default());
    whole.load(part);
    assert_eq!(sent(&whole, "https://www.a.test/x/"), "a=1; b=2; c=3");
    assert_eq!(sent(&whole, "http://a.test/x/"), "b=2");
    assert!(changed(&whole).is_empty());
    damaged.load(&[b"\xff\0\n", &part[..part.len() - 2]].concat());
    assert_eq!(sent(&damaged, "https://www.a.test/x/"), "a=1; b=2");
}

#[test]
fn the_oldest_cookies_make_room_but_not_the_imported_ones() {
    let (first, jar) = (Jar::default(), Jar::default());
    first.import(b"a.test\tFALSE\t/\tFALSE\t0\tlogin\t1").unwrap();
    set(&first, "http://a.test/", "login=2");
    jar.load(&changed(&first)[0].1);
    for number in 0..200 {
        set(&jar, "http://a.test/", &format!("c{number}=1"));
    }
    let header = sent(&jar, "http://a.test/");
    assert!(header.starts_with("login=2; c21=1; ") && header.ends_with("c199=1"));

    let large = "x".repeat(4000);
    for number in 0..5000 {
        set(&jar, &format!("http://site{number}.test/"), &format!("a={large}"));
    }
    let parts = changed(&jar);
    assert!(parts.len() == Jar::PARTS && parts.iter().all(|(_, part)| part.len() <= 200_000));
    assert_eq!(sent(&jar, "http://a.test/"), "login=2");
    assert!(sent(&jar, "http://site0.test/").is_empty());
    assert!(sent(&jar, "http://site4999.test/").ends_with(&large));
}
