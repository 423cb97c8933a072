//! Netscape's format, which curl and browsers' extensions write: a line of seven fields for each
//! cookie. The jar is kept in the same lines, with a mark before those that were imported.

use std::borrow::Cow;
use std::net::Ipv6Addr;

use encoding_rs::Encoding;
use url::Host;

use super::cookie::{Cookie, parse_seconds, site_of};

const IMPORTED: &[u8] = b"#Imported_";
/// The mark, the two flags, the longest expiry and the separators.
const MOST_OVERHEAD: usize = IMPORTED.len() + 2 * "FALSE".len() + 20 + 7;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadCookieFile {
    #[error("it is JSON: export the cookies in the Netscape format, also known as cookies.txt")]
    Json,
    #[error("line {line} {fault}: export the cookies again, in the Netscape format (cookies.txt)")]
    Line { line: usize, fault: &'static str },
    #[error("it holds no cookie that has not expired: log in, and export the cookies again")]
    Empty,
}

/// The cookies of a user's file that have not expired.
pub fn read(file: &[u8], now: u64) -> Result<Vec<Cookie>, BadCookieFile> {
    let file = match Encoding::for_bom(file) {
        Some((encoding, _)) => Cow::from(encoding.decode(file).0.into_owned().into_bytes()),
        None => Cow::from(file),
    };
    if matches!(file.trim_ascii_start(), [b'[' | b'{', rest @ ..] if !rest.starts_with(b":")) {
        return Err(BadCookieFile::Json);
    }
    let mut cookies = Vec::new();
    for (line, text) in (1..).zip(file.split(|&byte| byte == b'\n')) {
        let text = text.strip_suffix(b"\r").unwrap_or(text).trim_ascii_start();
        let text = text.strip_prefix(b"#HttpOnly_").unwrap_or(text);
        if !matches!(text, [] | [b'#', ..]) {
            cookies.push(parse(text, true).map_err(|fault| BadCookieFile::Line { line, fault })?);
        }
    }
    cookies.retain(|cookie| cookie.is_live(now));
    if cookies.is_empty() { Err(BadCookieFile::Empty) } else { Ok(cookies) }
}

fn parse(line: &[u8], is_imported: bool) -> Result<Cookie, &'static str> {
    let mut fields: Vec<_> = line.splitn(8, |&byte| byte == b'\t').collect();
    // An editor may have trimmed the tab before an empty value.
    if fields.len() == 6 {
        fields.push(b"");
    }
    let [domain, has_subdomains, path, is_secure, expiry, name, value] = fields[..] else {
        return Err("does not have seven fields with tabs between them");
    };
    let flag = |text: &[u8]| match &text.to_ascii_uppercase()[..] {
        b"TRUE" => Ok(true),
        b"FALSE" => Ok(false),
        _ => Err("has neither TRUE nor FALSE in its second or fourth field"),
    };
    let has_subdomains = flag(has_subdomains)? || domain.starts_with(b".");
    let domain = parse_domain(domain).ok_or("does not start with a domain")?;
    let expiry = if expiry.is_empty() { Some(0) } else { parse_seconds(expiry) };
    let expiry = expiry.ok_or("has no number in its fifth field")?;
    let cookie = Cookie {
        site: site_of(&domain).into(),
        domain,
        has_subdomains,
        path: if path.starts_with(b"/") { path } else { b"/" }.into(),
        is_secure: flag(is_secure)?,
        expiry: (expiry > 0).then_some(expiry),
        name: name.into(),
        value: value.into(),
        is_imported,
    };
    (cookie.is_well_formed().then_some(cookie))
        .ok_or("has a cookie that is empty, is over 4,096 bytes or holds a control character")
}

fn parse_domain(text: &[u8]) -> Option<String> {
    let text = str::from_utf8(text).ok()?.trim_matches(['[', ']', '.']);
    if let Ok(address) = text.parse::<Ipv6Addr>() {
        return Some(Host::<&str>::Ipv6(address).to_string().replace(['[', ']'], ""));
    }
    // wget adds the port, which cookies ignore.
    Some(Host::parse(text.split(':').next()?).ok()?.to_string())
}

pub fn encode(cookies: &[Cookie]) -> Vec<u8> {
    let flag = |is_set| if is_set { &b"TRUE"[..] } else { b"FALSE" };
    let mut encoded = Vec::new();
    for cookie in cookies {
        let Cookie { domain, path, name, value, .. } = cookie;
        let (has_subdomains, is_secure) = (flag(cookie.has_subdomains), flag(cookie.is_secure));
        let expiry = cookie.expiry.unwrap_or(0).to_string();
        let fields =
            [domain.as_bytes(), has_subdomains, path, is_secure, expiry.as_bytes(), name, value];
        encoded.extend(if cookie.is_imported { IMPORTED } else { b"" });
        encoded.extend(fields.join(&b'\t'));
        encoded.push(b'\n');
    }
    encoded
}

/// Passes over damaged lines, and over a last one that is cut short.
pub fn decode(encoded: &[u8]) -> impl Iterator<Item = Cookie> {
    encoded.split_inclusive(|&byte| byte == b'\n').filter_map(|line| {
        let line = line.strip_suffix(b"\n")?;
        let unmarked = line.strip_prefix(IMPORTED);
        parse(unmarked.unwrap_or(line), unmarked.is_some()).ok()
    })
}

/// The most that a cookie takes when it is encoded.
pub fn size_of(cookie: &Cookie) -> usize {
    MOST_OVERHEAD + cookie.domain.len() + cookie.path.len() + cookie.name.len() + cookie.value.len()
}
