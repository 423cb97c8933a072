use std::borrow::Cow;

/// With `***` for the password of each URL in a text.
pub fn hide_url_passwords(text: &[u8]) -> Cow<'_, [u8]> {
    let mut hidden = Cow::Borrowed(text);
    if memchr::memchr(b'@', text).is_none() {
        return hidden;
    }
    for start in memchr::memmem::rfind_iter(text, "://").map(|scheme_end| scheme_end + 3) {
        let mut parts = text[start..].split(|byte| b"/?#\" \t\n".contains(byte));
        let authority = parts.next().unwrap_or_default();
        let login = &authority[..memchr::memrchr(b'@', authority).unwrap_or(0)];
        if let Some(colon) = memchr::memchr(b':', login) {
            hidden.to_mut().splice(start + colon + 1..start + login.len(), *b"***");
        }
    }
    hidden
}
