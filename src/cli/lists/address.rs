//! From a line or a cell that a person wrote to the web address in it.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use bstr::ByteSlice;
use url::{Host, Url};

use super::clean::{is_blank, is_comment, trim};
use super::error::quoted;

/// `about.html` has the form of a host name, but none of these is a top-level domain.
const FILE_ENDINGS: [&str; 17] = [
    "asp", "aspx", "css", "csv", "gif", "htm", "html", "jpeg", "jpg", "js", "json", "jsp", "pdf",
    "php", "png", "txt", "xml",
];

/// Why a text is not a web address. It follows the words "line 7".
#[derive(Debug, thiserror::Error)]
#[error("has {text}, which is not a web address: {cause}")]
pub(super) struct NoAddress {
    text: String,
    cause: Cow<'static, str>,
}

/// The absolute http(s) URL in a trimmed text, spelled as it was. `None` for a comment.
pub(super) fn web_address(text: &[u8]) -> Result<Option<Cow<'_, [u8]>>, NoAddress> {
    if is_comment(text) {
        return Ok(None);
    }
    find(text).map(Some).map_err(|cause| NoAddress { text: quoted(text), cause })
}

/// What follows `http://` or `https://`, in any letter case.
pub(super) fn after_scheme(text: &[u8]) -> Option<&[u8]> {
    ["https://", "http://"].into_iter().find_map(|scheme| {
        let (start, rest) = text.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest)
    })
}

/// A URL without the separators of the empty cells that a spreadsheet put behind it. It would
/// have put one that holds the separator in quotes, so `?ids=1,2,` keeps its comma.
pub(super) fn without_padding(text: &[u8]) -> &[u8] {
    let Some(&mark @ (b',' | b';')) = text.last() else { return text };
    let url = text.trim_end_with(|letter| letter == char::from(mark));
    let is_own = url.len() + 1 == text.len() && url.contains(&mark);
    if is_own || after_scheme(url).is_none() { text } else { trim(url) }
}

type Verdict<T> = Result<T, Cow<'static, str>>;

fn find(text: &[u8]) -> Verdict<Cow<'_, [u8]>> {
    // A note may be in any encoding, so only what comes before the first bad byte is looked at.
    let valid = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let address = match valid.find(is_blank) {
        Some(end) => trim(&text[..end]).to_str().unwrap_or_default(),
        None if valid.len() < text.len() => return Err("it is not UTF-8: save it as such".into()),
        None => valid,
    };
    let complete = if after_scheme(address.as_bytes()).is_some() {
        check_url(address)?;
        Cow::Borrowed(address.as_bytes())
    } else {
        Cow::Owned(complete_host(address)?.into_bytes())
    };
    let rest = &valid[valid.find(is_blank).unwrap_or(valid.len())..];
    if rest.is_empty() || is_note(rest) {
        Ok(complete)
    } else {
        Err("it holds a blank: write that as %20, or put # before a note".into())
    }
}

/// One blank alone marks no note, since `https://a.example/my file.pdf` must not be cut short.
fn is_note(after_address: &str) -> bool {
    let note = after_address.trim_start_matches(is_blank);
    let gap = &after_address[..after_address.len() - note.len()];
    let is_set_apart = gap == "\t" || gap.chars().count() > 1;
    is_comment(note.as_bytes()) || (is_set_apart && !note.contains("://"))
}

/// The parser mends what a browser would. A list that needs that has a typing error.
fn check_url(address: &str) -> Verdict<Url> {
    let rest = address.split_once("://").map_or("", |(_, rest)| rest);
    if rest.is_empty() || rest.starts_with(['/', '\\']) {
        return Err("it has no host".into());
    } else if after_scheme(rest.as_bytes()).is_some() {
        return Err("it has two schemes".into());
    } else if address.contains(char::is_control) {
        return Err("it holds a control character".into());
    }
    let url = Url::parse(address).map_err(|error| error.to_string())?;
    let name = url.domain().map_or("ip", |name| name.strip_suffix('.').unwrap_or(name));
    let is_odd = |&letter: &char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter);
    match name.chars().find(is_odd) {
        Some(',' | ';') => Err("its host holds a separator: for a table, use --field".into()),
        Some(odd) => Err(format!("its host holds the character {odd}").into()),
        None if name.split('.').any(str::is_empty) => Err("its host has a dot too many".into()),
        None => Ok(url),
    }
}

/// Puts `https://` before a bare host, with or without a port and a path.
fn complete_host(address: &str) -> Verdict<String> {
    let authority = address.split(['/', '?', '#']).next().unwrap_or_default();
    let (name, port) = authority.split_once(':').unwrap_or((authority, "0"));
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte));
    if name.is_empty() || name.starts_with('.') {
        return Err("it is a relative link, with no scheme or no host".into());
    } else if is_word && !port.starts_with(|first: char| first.is_ascii_digit()) {
        return Err(match name.to_ascii_lowercase().as_str() {
            "http" | "https" => "its scheme lacks the two slashes".into(),
            _ => format!("its scheme is {}, not http or https", quoted(name.as_bytes())).into(),
        });
    } else if authority.contains([',', ';', '"']) {
        return Err("it looks like a row of a table: use --field".into());
    } else if authority.contains('@') {
        return Err("it looks like a mail address".into());
    }
    let complete = format!("https://{address}");
    let is_host = match check_url(&complete)?.host() {
        Some(Host::Domain(domain)) => is_site_name(domain),
        // The parser takes 1.5 and 2024 for addresses too.
        Some(Host::Ipv4(_)) => name.parse::<Ipv4Addr>().is_ok(),
        host => host.is_some(),
    };
    if is_host { Ok(complete) } else { Err("it starts with neither a scheme nor a host".into()) }
}

fn is_site_name(domain: &str) -> bool {
    let domain = domain.strip_suffix('.').unwrap_or(domain);
    domain.rsplit_once('.').map_or(domain == "localhost", |(_, last)| {
        let is_letters = last.len() > 1 && last.bytes().all(|byte| byte.is_ascii_alphabetic());
        (is_letters || last.starts_with("xn--")) && !FILE_ENDINGS.contains(&last)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: impl AsRef<[u8]>) -> Result<Option<String>, String> {
        let found = web_address(text.as_ref()).map_err(|fault| fault.to_string())?;
        Ok(found.map(|url| String::from_utf8(url.into_owned()).unwrap()))
    }

    #[test]
    fn a_url_keeps_its_spelling_and_its_fragment() {
        for url in [
            "HTTP://A.example:80/a/../b#top",
            "https://a.example/#/inbox",
            "https://u:p@bücher.example./é?a=1,2;3",
            "http://intranet/",
            "http://[::1]:8080",
        ] {
            assert_eq!(address(url), Ok(Some(url.into())));
        }
    }

    #[test]
    fn comments_and_notes_are_left_out() {
        for comment in ["# a", "#https://a.example/", "; a", "// a", "//"] {
            assert_eq!(address(comment), Ok(None));
        }
        for note in
            [&b" # a"[..], b" #https://b.example/", b"\ta", b"  a b", b" // a", b" # caf\xe9"]
        {
            let line = [b"https://a.example/#b", note].concat();
            assert_eq!(address(line), Ok(Some("https://a.example/#b".into())));
        }
    }

    #[test]
    fn a_bare_host_gets_a_scheme() {
        for host in [
            "a.example",
            "WWW.a.example/news?to=http://b.example/#c",
            "a.example:8080",
            "a.example.",
            "пример.рф",
            "localhost:3000/a",
            "192.0.2.1/a",
            "[2001:db8::1]:8080",
        ] {
            assert_eq!(address(format!("{host} # a")), Ok(Some(format!("https://{host}"))));
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for (text, cause) in [
            ("htps://a.example/", "scheme is \"htps\""),
            ("mailto:me@a.example", "scheme is \"mailto\""),
            ("http:/a.example/", "two slashes"),
            ("https://https://a.example/", "two schemes"),
            ("https://", "no host"),
            ("https:///a", "no host"),
            ("/about", "relative"),
            ("../a.example", "relative"),
            ("//a.example/", "relative"),
            ("see the list below", "neither a scheme nor a host"),
            ("http//a.example", "neither a scheme nor a host"),
            ("about.html", "neither a scheme nor a host"),
            ("e.g.", "neither a scheme nor a host"),
            ("1.5", "neither a scheme nor a host"),
            ("me@a.example", "mail address"),
            ("*.a.example", "character *"),
            ("https://a..example/", "dot too many"),
            ("https://a.example:99999/", "port"),
            ("https://a.example/\x1b[2J", "control character"),
            ("https://a.example/my file.pdf", "%20"),
            ("https://a.example/\thttps://b.example/", "%20"),
            ("url,topic", "--field"),
            ("https://a.example,news", "--field"),
        ] {
            let error = address(text).unwrap_err();
            assert!(error.contains(cause) && error.contains(text), "{error}");
        }
        assert!(address(b"https://a.example/caf\xe9").unwrap_err().contains("not UTF-8"));
        assert!(address("\u{200b}} {").unwrap_err().contains("character }"));
    }
}
