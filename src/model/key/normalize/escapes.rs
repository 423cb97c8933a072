//! Percent escapes.

/// Puts escapes in upper case and decodes those of unreserved characters. A `%` that starts no
/// escape stays.
pub(super) fn normalize(mut text: &[u8]) -> Vec<u8> {
    let mut normal = Vec::with_capacity(text.len());
    while let Some(percent) = memchr::memchr(b'%', text) {
        normal.extend_from_slice(&text[..percent]);
        text = &text[percent..];
        let Some(byte) = leading_escape(text) else {
            normal.push(b'%');
            text = &text[1..];
            continue;
        };
        if is_unreserved(byte) && !extends_stray_percent(&normal, byte) {
            normal.push(byte);
        } else {
            normal.extend(text[..3].iter().map(u8::to_ascii_uppercase));
        }
        text = &text[3..];
    }
    normal.extend_from_slice(text);
    normal
}

/// Whether `text` starts with an escape that [`normalize`] leaves as it is.
pub(super) fn starts_with_normal_escape(text: &[u8]) -> bool {
    leading_escape(text).is_some_and(|byte| !is_unreserved(byte))
        && !text[1..3].iter().any(u8::is_ascii_lowercase)
}

fn leading_escape(text: &[u8]) -> Option<u8> {
    let [b'%', high, low, ..] = *text else { return None };
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b'~')
}

/// Decoding `%%34%31` would make `%41`: an escape that the URL never had, and another page's key.
fn extends_stray_percent(before: &[u8], byte: u8) -> bool {
    byte.is_ascii_hexdigit()
        && match before {
            [.., b'%'] => true,
            [.., b'%', digit] => digit.is_ascii_hexdigit(),
            _ => false,
        }
}
