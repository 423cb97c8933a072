//! The key by which replay tools look a URL up. It must be the very one that they work out.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};
use url::Url;

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%');
/// No real URL is escaped more often, and each round reads all of it.
const MOST_ROUNDS: usize = 16;

/// `com,example)/a?x=1&y=2` for `https://www.example.com/A/?y=2&x=1`.
pub fn surt(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_matches(['.', '[', ']']);
    let after_www =
        host.strip_prefix("www").map(|it| it.trim_start_matches(|c: char| c.is_ascii_digit()));
    let host = after_www.and_then(|rest| rest.strip_prefix('.')).unwrap_or(host);
    let mut key = host.rsplit('.').collect::<Vec<_>>().join(",");
    key.extend(url.port().map(|port| format!(":{port}")));
    key += ")/";
    key += &path_of(&plain(url.path()));

    let query = without_session(plain(url.query().unwrap_or_default()));
    if !query.is_empty() {
        let mut parameters: Vec<_> = query.split('&').collect();
        parameters.sort_by(|one, other| one.splitn(2, '=').cmp(other.splitn(2, '=')));
        key.extend(["?", &parameters.join("&")]);
    }
    key
}

/// In lower case, and with no more escapes than it needs.
fn plain(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..MOST_ROUNDS {
        let std::borrow::Cow::Owned(decoded) = percent_decode(&bytes).into() else { break };
        bytes = decoded;
    }
    percent_encode(&bytes, ESCAPED).to_string().to_ascii_lowercase()
}

fn path_of(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/').skip(1).filter(|&segment| segment != ".") {
        if segment != ".." || segments.pop().is_none() {
            segments.push(segment);
        }
    }
    segments.retain(|segment| !segment.is_empty());
    let has_page_after = |at: &usize| segments[at + 1..].iter().any(|it| it.contains(".aspx"));
    if let Some(at) = segments.iter().rposition(|it| is_asp_session(it)).filter(has_page_after) {
        segments.remove(at);
    }
    segments.join("/")
}

/// `(id)` or `(s(id)f(id))`.
fn is_asp_session(segment: &str) -> bool {
    let is_id_in_brackets = |text: &[u8]| match text {
        [b'(', id @ .., b')'] => id.len() == 24 && id.iter().all(u8::is_ascii_alphanumeric),
        _ => false,
    };
    let is_labelled = |part: &[u8]| part[0].is_ascii_alphabetic() && is_id_in_brackets(&part[1..]);
    is_id_in_brackets(segment.as_bytes())
        || matches!(segment.as_bytes(), [b'(', parts @ .., b')'] if !parts.is_empty() && parts.chunks(27).all(is_labelled))
}

/// The last session id of each kind goes, with the `&` after it.
fn without_session(mut query: String) -> String {
    fn is_id(text: &str, length: usize) -> bool {
        text.len() == length && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
    }
    for name in ["jsessionid=", "phpsessid=", "sid=", "aspsessionid", "cfid="] {
        let found = query.rmatch_indices(name).find_map(|(start, _)| {
            let mut parameters = query[start + name.len()..].split('&');
            let value = parameters.next()?;
            let length = match name {
                "cfid=" => {
                    let token = parameters.next()?.strip_prefix("cftoken=")?;
                    let is_whole = !value.is_empty() && !token.is_empty();
                    is_whole.then_some(value.len() + "&cftoken=".len() + token.len())?
                }
                "aspsessionid" => {
                    let (label, id) = value.split_once('=')?;
                    let is_plain = !value.contains(|c: char| c.is_ascii_digit());
                    (is_plain && is_id(label, 8) && is_id(id, 24)).then_some(value.len())?
                }
                _ => is_id(value, 32).then_some(value.len())?,
            };
            Some(start..query.len().min(start + name.len() + length + 1))
        });
        query.replace_range(found.unwrap_or_default(), "");
    }
    query
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_those_of_pywb() {
        let (id, short_id) = ("0a".repeat(16), "ab".repeat(12));
        for (url, key) in [
            ("https://www2.Example.com/A//b/?y=2&x=1&x-y&x", "com,example)/a/b?x&x=1&x-y&y=2"),
            ("http://127.0.0.1:8080/?", "1,0,0,127:8080)/"),
            ("http://[::1]:443/a%2Fb%2541%20é%23%", "::1:443)/a/ba%20%c3%a9%23%25"),
            (&format!("http://a.test./?b=1&PHPSESSID={id}"), "test,a)/?&b=1"),
            (&format!("http://a.test/?sid={id}&cfid=1&cftoken=2&c=%26"), "test,a)/?&c="),
            (&format!("http://a.test/?ASPSESSIONIDabcdefgh={short_id}"), "test,a)/"),
            (&format!("http://a.test/x/(S({short_id}))/p.aspx"), "test,a)/x/p.aspx"),
        ] {
            assert_eq!(surt(&url.parse().unwrap()), key);
        }
    }
}
