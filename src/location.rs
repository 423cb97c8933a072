//! Tells a fleet's address from a folder's path, and shows either safely.
//!
//! What only resembles an address counts as one. It then gives an error, where as a path it would
//! give an empty store in a folder that is named with the password.

use std::ffi::OsStr;
use std::path::Path;

use crate::{Error, Result};

const SERVERS: [&str; 2] = ["redis", "valkey"];
const PAGE_SCHEMES: [&str; 4] = ["http", "https", "ftp", "file"];
const USUAL_PORTS: [&str; 2] = [":6379", ":26379"];

/// Whether `location` is meant as the address of a fleet rather than the path of a folder.
///
/// An address that a fleet refuses counts too, such as one in quotes, with one slash or with an
/// unknown scheme.
pub fn is_fleet(location: impl AsRef<OsStr>) -> bool {
    start_of_login(&location.as_ref().to_string_lossy()).is_some()
}

/// The location as a message may show it: a fleet's address loses its user, password and query.
pub fn display(location: impl AsRef<OsStr>) -> String {
    let text = location.as_ref().to_string_lossy();
    let Some((scheme, rest)) = start_of_login(&text).map(|start| text.split_at(start)) else {
        return text.into_owned();
    };
    // The last `@`, because a password may hold any character, escaped or not.
    let rest = rest.rsplit_once('@').map_or(rest, |(_, after)| after);
    if !SERVERS.iter().any(|server| scheme.to_ascii_lowercase().contains(server)) {
        // It may be a key that a message quotes, whose query tells it from others.
        return format!("{scheme}{rest}");
    }
    let (rest, name) = rest.split_at(rest.rfind('#').unwrap_or(rest.len()));
    let servers = rest.split_once('?').map_or(rest, |(before, _)| before);
    format!("{scheme}{servers}{name}")
}

/// Refuses what cannot be meant as a folder. The error quotes none of it.
pub fn require_folder(path: &Path) -> Result<()> {
    let text = path.to_string_lossy().to_ascii_lowercase();
    let cause = if text.is_empty() {
        "it is empty; name a folder"
    } else if is_page(without_opening(&text)) {
        "it is a URL, and a store is a folder; name one, such as crawl.seen"
    } else if is_fleet(path) {
        "it reads as a fleet's address, and this call takes only a folder; name one"
    } else {
        return Ok(());
    };
    Err(Error::invalid("path", cause))
}

/// If `text` is meant as an address, the offset at which its login is or would be.
fn start_of_login(text: &str) -> Option<usize> {
    let whole = text.to_ascii_lowercase();
    let text = without_opening(&whole);
    if is_page(text) {
        return None;
    }
    let rest = split_scheme(text).map(|(_, rest)| rest);
    let rest = rest.or_else(|| after_damaged_scheme(text)).or(lacks_scheme(text).then_some(text));
    rest.map(|rest| whole.len() - rest.len())
}

/// Without the quotes, blanks and invisible characters that come of pasting and of `.env` files.
fn without_opening(text: &str) -> &str {
    text.trim_start_matches(|c: char| !c.is_alphanumeric() && !":./\\".contains(c))
}

fn is_page(text: &str) -> bool {
    split_scheme(text).is_some_and(|(scheme, _)| PAGE_SCHEMES.contains(&scheme))
}

/// A single letter is no scheme, but a drive on Windows.
fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once("://")
        .filter(|(scheme, _)| scheme.len() > 1 && scheme.chars().all(is_in_scheme))
}

fn is_in_scheme(character: char) -> bool {
    character.is_ascii_alphanumeric() || "+-".contains(character)
}

/// Code that handles paths drops one slash of the two, turns them round or puts a folder in front.
fn after_damaged_scheme(text: &str) -> Option<&str> {
    let starts = SERVERS.iter().flat_map(|server| text.match_indices(server));
    let rests = starts.filter_map(|(start, server)| {
        let word = &text[start + server.len()..];
        let rest = word.trim_start_matches(is_in_scheme);
        let has_a_slash = rest.starts_with(":/") || rest.starts_with(":\\");
        let has_no_slash =
            rest.starts_with(':') && word.trim_start_matches('s').starts_with([':', '+']);
        let has_no_colon =
            rest.trim_start_matches([';', ' ']).starts_with("//") && rest.contains([':', '@', '#']);
        let is_address = has_a_slash || (start == 0 && (has_no_slash || has_no_colon));
        is_address.then(|| rest.strip_prefix(':').unwrap_or(rest).trim_start_matches(['/', '\\']))
    });
    rests.max_by_key(|rest| rest.len())
}

/// As `user:password@db:6380` and `db:6379/0` do. A path escapes this by starting with `./`.
fn lacks_scheme(text: &str) -> bool {
    let has_drive = matches!(text.as_bytes(), [b'a'..=b'z', b':', b'/' | b'\\', ..]);
    if has_drive || text.starts_with(['.', '/', '\\']) {
        return false;
    }
    let (login, rest) = text.rsplit_once('@').unwrap_or(("", text));
    let server = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let has_number =
        |mark| rest.split(mark).skip(1).any(|after| after.starts_with(char::is_numeric));
    USUAL_PORTS.iter().any(|port| server.ends_with(port))
        || login.starts_with(':')
        || (login.contains(':') && (has_number(':') || has_number('/') || rest.contains('#')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_and_each_near_miss_is_a_fleet_and_is_shown_without_its_password() {
        for (text, shown) in [
            ("rediss://a", "rediss://a"),
            ("REDIS+cluster://a,b", "REDIS+cluster://a,b"),
            ("redis://:p@s#s/w?d@db/1#news", "redis://db/1#news"),
            ("redis://db/1?password=secret#news", "redis://db/1#news"),
            ("'redis://:secret@db#a'", "'redis://db#a'"),
            ("“redis://:secret@db”", "“redis://db”"),
            ("\u{feff} \tredis://:secret@db", "\u{feff} \tredis://db"),
            ("STORE=redis://:secret@db", "STORE=redis://db"),
            ("redis:/:secret@db", "redis:/db"),
            ("/srv/app/valkey:/me:secret@db", "/srv/app/valkey:/db"),
            (r"C:\app\redis:\:secret@db\0", r"C:\app\redis:\db\0"),
            ("redis::secret@db", "redis:db"),
            ("rediss+cluster:db", "rediss+cluster:db"),
            ("redis//:secret@db", "redis//db"),
            ("redis;//db:1", "redis;//db:1"),
            ("redis: //:secret@db", "redis:db"),
            ("reddis://:secret@db", "reddis://db"),
            ("job://17?page=2", "job://17?page=2"),
            (":secret@db", "db"),
            ("me:secret@db:6380", "db:6380"),
            ("me:secret@db/0", "db/0"),
            ("localhost:6379/0#news", "localhost:6379/0#news"),
        ] {
            assert!(is_fleet(text) && require_folder(text.as_ref()).is_err(), "{text}");
            assert_eq!(display(text), shown);
        }
    }

    #[test]
    fn an_unusual_name_is_still_a_folder() {
        let names = "redis redis.seen redis/x redis//x redis-7:a /data/redis:7/s me@home/crawl?.seen \
                     12:30 example.com:8080 ./db:6379 ./a:b@c:1 C:/me@corp/1 C://s mailto:a@b 'a' é";
        for name in names.split(' ') {
            assert!(!is_fleet(name) && require_folder(name.as_ref()).is_ok(), "{name}");
            assert_eq!(display(name), name);
        }
    }

    #[test]
    fn a_page_is_neither() {
        for url in ["http://a", "HTTPS://me:secret@a:1/redis://b?c"] {
            assert!(!is_fleet(url), "{url}");
            assert!(require_folder(url.as_ref()).unwrap_err().to_string().contains("it is a URL"));
        }
    }
}
