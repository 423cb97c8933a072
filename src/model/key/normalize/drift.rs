//! Finds out whether this build's `url` crate and Unicode data give the keys that stores hold.
//!
//! Cargo.toml bounds their versions. This catches what a bound cannot: a patch release, a fork, or
//! data that was swapped at build time.

use std::path::Path;
use std::sync::LazyLock;

use xxhash_rust::xxh3::Xxh3;

use super::Normalization;
use crate::error::{Error, Result};

/// Stores hold keys of the rules that gave these sums. Never edit one to suit a new dependency.
const SYNTAX_SUM: u64 = 0x0fa1_57a7_c03d_a657;
const HOSTS_SUM: u64 = 0xa191_9ccf_cdd0_7aba;

/// A version of Unicode adds characters in runs, of which the longest are far longer than this.
const CHARACTER_STRIDE: usize = 61;

const OTHER_SYNTAX: &str = "its `url` crate parses URLs otherwise than version 2.5.9, so seen \
    pages would look new; build it with that version (`cargo update url --precise 2.5.9`)";
const OTHER_HOSTS: &str = "it reads international hosts otherwise than Unicode 18, so seen pages \
    would look new; build it with url 2.5.9, idna 1.1.0, idna_adapter 1.2.2 and ICU4X 2.4";

/// In each, every ASCII character takes the place of the `$`.
const TEMPLATES: [&str; 9] = [
    "$http://a.example/",
    "http:$/a.example/",
    "http://u$v:p$q@a.example/",
    "http://a$z.example/",
    "http://a.example:8$/",
    "http://a.example/a$z/$",
    "http://a.example/c$/../.$/x",
    "http://a.example/?a$z",
    "http://1.2.3.$/",
];

const AWKWARD_URLS: [&str; 14] = [
    "HTTPS://A.example:443",
    "http://:@a.example:080/a/%2E%2e/./b//../é?é",
    "http://a..example./",
    "http://0x7f.010.1/",
    "http://4294967296/",
    "http://[2001:DB8:0:0:1:0:0:1]/",
    "http://[::ffff:1.2.3.4]/",
    "http://ＥＸ%41mple。com/",
    "http://faß.ẞ.ς.example/",
    "http://u\u{308}\u{ad}.example/",
    "http://XN--BCHER-KVA.example/",
    "http://xn--pokxncvks.example/",
    "http://1.\u{5d0}.example/",
    "http://\u{628}\u{200c}\u{628}.example/",
];

impl Normalization {
    /// Refuses the normalising store at `path` if this build would give its URLs other keys.
    pub(crate) fn check_build(path: &Path) -> Result<()> {
        static DRIFT: LazyLock<Option<&str>> = LazyLock::new(|| find_drift(parse));
        let drift = *DRIFT;
        #[cfg(test)]
        let drift = drift.or(tests::PRETENDED_DRIFT.get());
        let Some(cause) = drift else { return Ok(()) };
        let operation = "normalised keys to this build of seenlog";
        Err(Error::Unsupported { path: path.to_owned(), operation, cause })
    }
}

fn parse(url: &str) -> Option<Vec<u8>> {
    Normalization::new().parse(url.as_bytes())
}

fn find_drift(parse: impl Fn(&str) -> Option<Vec<u8>>) -> Option<&'static str> {
    // Hosts first: other Unicode data may change some of the awkward URLs too.
    if sum_of_keys(host_probes(CHARACTER_STRIDE), &parse) != HOSTS_SUM {
        return Some(OTHER_HOSTS);
    }
    (sum_of_keys(syntax_probes(), &parse) != SYNTAX_SUM).then_some(OTHER_SYNTAX)
}

fn syntax_probes() -> impl Iterator<Item = String> {
    let filled = ('\0'..='\x7f')
        .flat_map(|ascii| TEMPLATES.map(|template| template.replace('$', &ascii.to_string())));
    filled.chain(AWKWARD_URLS.map(str::to_owned))
}

/// Unassigned characters are among them, so that a later Unicode shows as well as an earlier one.
fn host_probes(stride: usize) -> impl Iterator<Item = String> {
    ('\u{80}'..'\u{40000}').step_by(stride).map(|character| format!("http://{character}/"))
}

fn sum_of_keys(urls: impl Iterator<Item = String>, parse: impl Fn(&str) -> Option<Vec<u8>>) -> u64 {
    let mut sum = Xxh3::new();
    for url in urls {
        sum.update(&parse(&url).unwrap_or_default());
        sum.update(b"\n");
    }
    sum.digest()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::{Options, Store};

    thread_local! {
        pub static PRETENDED_DRIFT: Cell<Option<&'static str>> = const { Cell::new(None) };
    }

    #[test]
    fn this_build_has_not_drifted_for_any_character() {
        let sums = [
            sum_of_keys(syntax_probes(), parse),
            sum_of_keys(host_probes(CHARACTER_STRIDE), parse),
            sum_of_keys(host_probes(1), parse),
        ];
        assert_eq!(sums, [SYNTAX_SUM, HOSTS_SUM, 0x9174_f679_3050_e565]);
    }

    #[test]
    fn a_parser_that_leaves_a_caret_unescaped_is_noticed() {
        // As url 2.5.8 does.
        let older = |url: &str| {
            let key = String::from_utf8(parse(url)?).unwrap();
            Some(key.replace("/a%5Ez", "/a^z").into_bytes())
        };
        assert_eq!(find_drift(older), Some(OTHER_SYNTAX));
    }

    #[test]
    fn an_earlier_or_a_later_unicode_is_noticed() {
        let has = |url: &str, run: std::ops::Range<char>| url.chars().any(|c| run.contains(&c));
        let without_jurchen =
            |url: &str| parse(url).filter(|_| !has(url, '\u{18e00}'..'\u{19000}'));
        assert_eq!(find_drift(without_jurchen), Some(OTHER_HOSTS));
        let with_more =
            |url: &str| parse(url).or(has(url, '\u{33480}'..'\u{33500}').then(|| url.into()));
        assert_eq!(find_drift(with_more), Some(OTHER_HOSTS));
    }

    #[test]
    fn a_build_that_has_drifted_refuses_normalising_stores_and_no_others() {
        let folder = tempfile::tempdir().unwrap();
        let [old, new, plain] = ["old", "new", "plain"].map(|name| folder.path().join(name));
        let normalizing = Options::new().normalize(Normalization::new());
        normalizing.open(&old).unwrap().insert("http://a.example/^").unwrap();

        PRETENDED_DRIFT.set(Some(OTHER_SYNTAX));
        for (opened, path) in [
            (Store::open(&old), &old),
            (Store::open_read_only(&old), &old),
            (normalizing.open(&new), &new),
        ] {
            let refusal = opened.unwrap_err().to_string();
            assert!(refusal.starts_with(path.to_str().unwrap()), "{refusal}");
            assert!(refusal.ends_with(OTHER_SYNTAX), "{refusal}");
        }
        assert!(!new.exists());
        assert!(Store::open(&plain).unwrap().insert("a").unwrap());
        assert_eq!(crate::verify(&old).unwrap().keys, 1);
        crate::backup(&old, &new).unwrap();

        PRETENDED_DRIFT.set(None);
        assert!(Store::open(&old).unwrap().contains("http://a.example/%5E").unwrap());
    }

    #[cfg(feature = "fleet")]
    #[test]
    fn a_build_that_has_drifted_creates_no_normalising_fleet() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("redis://{}/0#news", server.local_addr().unwrap());
        PRETENDED_DRIFT.set(Some(OTHER_HOSTS));
        let opened = Options::new().normalize(Normalization::new()).open(&address);
        let refusal = opened.err().unwrap().to_string();
        assert!(refusal.starts_with(&address) && refusal.ends_with(OTHER_HOSTS), "{refusal}");
    }
}
