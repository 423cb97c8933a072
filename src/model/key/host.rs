use std::borrow::Cow;
use std::net::Ipv4Addr;

use public_suffix::{DEFAULT_PROVIDER, EffectiveTLDProvider};

/// The host of `url` in its one spelling: lower case, unescaped, and without user, password, port
/// or trailing dot. Empty if it has none.
///
/// This runs for every entry pushed, so a name that is plain already is not parsed.
pub(crate) fn host_of(url: &[u8]) -> Cow<'_, [u8]> {
    let host = without_port(split_authority(url).unwrap_or_default().0);
    let is_odd = |&byte: &u8| byte.is_ascii_uppercase() | !byte.is_ascii() | (byte == b'%');
    if !host.iter().fold(false, |any, byte| any | is_odd(byte))
        && !host.ends_with(b".")
        && (!is_address(host) || is_plain_address(host))
    {
        return Cow::Borrowed(host);
    }
    let mut name = match str::from_utf8(host).map(url::Host::parse) {
        Ok(Ok(name)) => name.to_string().into_bytes(),
        _ => host.to_ascii_lowercase(),
    };
    while name.pop_if(|last| *last == b'.').is_some() {}
    Cow::Owned(name)
}

/// The part of a host that someone registered, by the public suffix list. An address, or a name
/// that is itself a suffix, is its own domain.
pub(crate) fn domain_of(host: &[u8]) -> &[u8] {
    let name = str::from_utf8(host).ok().filter(|name| name.is_ascii() && !is_address(host));
    name.and_then(|name| DEFAULT_PROVIDER.effective_tld_plus_one(name).ok())
        .map_or(host, str::as_bytes)
}

/// The path of `url`, without its query and fragment.
pub(crate) fn path_of(url: &[u8]) -> &[u8] {
    let rest = split_authority(url).map_or(url, |(_, rest)| rest);
    &rest[..memchr::memchr2(b'?', b'#', rest).unwrap_or(rest.len())]
}

/// No top-level domain starts with a digit.
fn is_address(host: &[u8]) -> bool {
    let last_label = host.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
    host.starts_with(b"[") || last_label.first().is_some_and(u8::is_ascii_digit)
}

/// Whether it is an IPv4 address in its usual spelling, the only one that the standard library takes.
pub(super) fn is_plain_address(host: &[u8]) -> bool {
    str::from_utf8(host).is_ok_and(|host| host.parse::<Ipv4Addr>().is_ok())
}

/// The host with its port, and all that follows them.
fn split_authority(url: &[u8]) -> Option<(&[u8], &[u8])> {
    let in_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
    let rest = match url.split_at(url.iter().position(|byte| !in_scheme(byte))?) {
        ([], [b'/', b'/', rest @ ..]) | ([_, ..], [b':', b'/', b'/', rest @ ..]) => rest,
        _ => return None,
    };
    // Browsers and HTTP clients read a backslash as a slash.
    let end = memchr::memchr3(b'/', b'?', b'#', rest).unwrap_or(rest.len());
    let (authority, rest) = rest.split_at(memchr::memchr(b'\\', &rest[..end]).unwrap_or(end));
    Some((memchr::memrchr(b'@', authority).map_or(authority, |at| &authority[at + 1..]), rest))
}

fn without_port(host: &[u8]) -> &[u8] {
    let end = match host {
        [b'[', ..] => memchr::memchr(b']', host).map(|bracket| bracket + 1),
        _ => memchr::memchr(b':', host),
    };
    &host[..end.unwrap_or(host.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_lower_case_and_bare() {
        for (url, host) in [
            ("http://example.com", "example.com"),
            ("HTTPS://Example.COM:8443/A", "example.com"),
            ("http://user:p@ss@example.com:80/", "example.com"),
            ("http://example.com?to=a@b.example", "example.com"),
            ("http://example.com#a@b", "example.com"),
            (r"http://example.com\@b.example/", "example.com"),
            ("http://[::1]:8080/", "[::1]"),
            ("http://BÜCHER.example/", "xn--bcher-kva.example"),
            ("//example.com/a", "example.com"),
            ("http://example.com.:80/", "example.com"),
            ("http://%65xample%2Ecom%2e/", "example.com"),
            ("http://example。com。/", "example.com"),
            ("http://0x7f.1/", "127.0.0.1"),
            ("http://127.0.0.010/", "127.0.0.8"),
            ("http://127.0.0.10/", "127.0.0.10"),
            ("http://[0:0::1]/", "[::1]"),
            ("git+ssh://git@example.com/a", "example.com"),
        ] {
            assert_eq!(host_of(url.as_bytes()), host.as_bytes(), "{url}");
        }
        assert_eq!(*host_of(b"http://A\xff/"), *b"a\xff");
    }

    #[test]
    fn a_domain_is_what_was_registered() {
        for (host, domain) in [
            ("www.example.com", "example.com"),
            ("a.b.example.co.uk", "example.co.uk"),
            ("me.github.io", "me.github.io"),
            ("co.uk", "co.uk"),
            ("localhost", "localhost"),
            ("192.0.2.1", "192.0.2.1"),
            ("", ""),
        ] {
            assert_eq!(domain_of(host.as_bytes()), domain.as_bytes(), "{host}");
        }
    }

    #[test]
    fn text_without_a_host_has_an_empty_one() {
        for url in ["", "job-17", "/go?to=http://a.example/", "mailto:a@b", "file:///a", "://a"] {
            assert!(host_of(url.as_bytes()).is_empty(), "{url}");
        }
    }
}
