use std::borrow::Cow;

/// The host of `url` in lower case, without user, password or port; empty if it has none.
///
/// This runs for every entry pushed, so it finds the host's ends and checks nothing else.
pub(crate) fn host_of(url: &[u8]) -> Cow<'_, [u8]> {
    let host = without_port(host_and_port(url).unwrap_or_default());
    if !host.iter().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) {
        return Cow::Borrowed(host);
    }
    // An international name and its `xn--` spelling are one site, and must share its limits.
    let international = str::from_utf8(host).ok().filter(|name| !name.is_ascii());
    Cow::Owned(match international.map(url::Host::parse) {
        Some(Ok(name)) => name.to_string().into_bytes(),
        _ => host.to_ascii_lowercase(),
    })
}

fn host_and_port(url: &[u8]) -> Option<&[u8]> {
    let in_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
    let rest = match url.split_at(url.iter().position(|byte| !in_scheme(byte))?) {
        ([], [b'/', b'/', rest @ ..]) | ([_, ..], [b':', b'/', b'/', rest @ ..]) => rest,
        _ => return None,
    };
    // Browsers and HTTP clients read a backslash as a slash.
    let authority = rest.split(|byte| matches!(byte, b'/' | b'?' | b'#' | b'\\')).next()?;
    Some(memchr::memrchr(b'@', authority).map_or(authority, |at| &authority[at + 1..]))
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
            ("git+ssh://git@example.com/a", "example.com"),
        ] {
            assert_eq!(host_of(url.as_bytes()), host.as_bytes(), "{url}");
        }
        assert_eq!(*host_of(b"http://A\xff/"), *b"a\xff");
    }

    #[test]
    fn text_without_a_host_has_an_empty_one() {
        for url in ["", "job-17", "/go?to=http://a.example/", "mailto:a@b", "file:///a", "://a"] {
            assert!(host_of(url.as_bytes()).is_empty(), "{url}");
        }
    }
}
