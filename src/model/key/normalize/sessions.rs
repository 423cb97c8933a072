//! Session ids in the path of a URL.

use super::name_and_value;
use super::names::{is_session, is_session_segment};

/// Whether the path of `url` could hold a session id.
pub(super) fn may_be_in(url: &[u8]) -> bool {
    memchr::memchr2(b';', b'(', url).is_some()
}

/// A path without `;jsessionid=…` and its kind, and without a folder such as `(S(…))/`.
pub(super) fn strip(path: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(path.len());
    for with_slash in path.split_inclusive(|&byte| byte == b'/') {
        let (segment, slash) =
            with_slash.split_at(with_slash.len() - usize::from(with_slash.ends_with(b"/")));
        let start = kept.len();
        for (index, part) in segment.split(|&byte| byte == b';').enumerate() {
            let (name, value) = name_and_value(part);
            if index == 0 {
                kept.extend_from_slice(part);
            } else if !is_session(name, value) {
                kept.push(b';');
                kept.extend_from_slice(part);
            }
        }
        match &kept[start..] {
            // `..;jsessionid=1` names a folder, and `..` would lead out of one.
            b"." | b".." => {
                kept.truncate(start);
                kept.extend_from_slice(with_slash);
            }
            folder if !slash.is_empty() && is_session_segment(folder) => kept.truncate(start),
            _ => kept.extend_from_slice(slash),
        }
    }
    kept
}
