//! Any bytes as a URL: normalising twice changes nothing, and a fragment never matters.

use seenlog::Normalization;

use crate::input::Input;

const STARTS: [&str; 4] = ["", "http://", "https://example.com/", "HTTP://example.com/?"];

pub fn check(data: &[u8]) {
    let input = &mut Input(data);
    let choice = usize::from(input.byte());
    let mut rules = Normalization::new().sort_query(choice & 4 != 0);
    if choice & 8 != 0 {
        rules = rules.strip_param(String::from_utf8_lossy(input.bytes()));
    }
    let url = [STARTS[choice % STARTS.len()].as_bytes(), input.0].concat();
    let key = rules.apply(&url);
    assert_eq!(rules.apply(&key).escape_ascii().to_string(), key.escape_ascii().to_string());
    // A key that differs from its URL shows that this was parsed.
    if *key != *url {
        assert_eq!(rules.apply(&[&key, &b"#top"[..]].concat()), key);
    }
}
