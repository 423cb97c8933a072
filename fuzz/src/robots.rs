//! Any bytes as a robots.txt: its rules take memory in proportion, and bind a URL however that is
//! escaped. A rule with wildcards matches what a search of every possibility finds.

use seenlog::internals::extract;

use crate::input::Input;
use crate::links::spoil;

const SITE: &str = "http://site.example";
const SAMPLES: [&str; 3] = [
    "",
    "User-agent: *\nDisallow: /\nAllow: /*a$\nAllow: /%7e\nCrawl-delay: 1.5\nSitemap: /s\n",
    "Disallow: /\r\nUser-agent: SeenLog/1 # us\r\nUser-agent: b\r\nDisallow: /*?$a=\r\nDisallow:\r\n",
];

fn allows(file: &[u8], path: &str) -> bool {
    let (allows, bytes) = extract::robots(file, "seenlog", &format!("{SITE}{path}")).unwrap();
    assert!(bytes <= 256 + 8 * file.len(), "{bytes}");
    allows
}

fn matches(pattern: &[u8], path: &[u8]) -> bool {
    match pattern {
        [] => true,
        [b'$'] => path.is_empty(),
        [b'*', rest @ ..] => (0..=path.len()).any(|at| matches(rest, &path[at..])),
        [byte, rest @ ..] => path.first() == Some(byte) && matches(rest, &path[1..]),
    }
}

/// A short path of these letters.
fn word(letters: &[u8], input: &mut Input) -> String {
    let rest = (0..input.byte() % 10).map(|_| char::from(letters[input.below(letters.len())]));
    "/".chars().chain(rest).collect()
}

pub fn check(data: &[u8]) {
    let input = &mut Input(data);
    let (pattern, path) = (word(b"ab/?*$", input), word(b"ab/?$", input));
    let file = format!("User-agent: *\nDisallow: {pattern}");
    assert_eq!(allows(file.as_bytes(), &path), !matches(pattern.as_bytes(), path.as_bytes()));

    let path = word(b"ab/~^*$' ", input) + "a";
    let escape = |byte| if byte == b'/' { "/".into() } else { format!("%{byte:02x}") };
    let escaped: String = path.bytes().map(escape).collect();
    let file = spoil(&SAMPLES, input);
    let is_allowed = allows(&file, &path);
    assert_eq!(allows(&file, &escaped), is_allowed);
    assert!(allows(&file, "/robots.txt"));
    // Rules for another crawler change nothing, once the file's last group has been ended.
    let other = b"\nDisallow:\nUser-agent: other\nDisallow: /\nAllow: /*a$";
    assert_eq!(allows(&[&file, &other[..]].concat(), &path), is_allowed);
}
