//! The parameters that `strip_sessions` and `strip_tracking` drop.
//!
//! Stores hold keys made with these lists, so a name can be added only with a new rule version.
//! docs/normalizing.md repeats them. A final `*` stands for any ending, and case never matters.

const SESSIONS: &[&str] = &[
    "asp.net_sessionid",
    "aspsessionid*",
    "cfid",
    "cftoken",
    "jsessionid",
    "oscsid",
    "phpsessid",
    "zenid",
];
/// These also number stories and the sessions of a conference, so their value has to look random.
const SESSIONS_IF_RANDOM: &[&str] = &["sessid", "session_id", "sessionid", "sid"];
const LEAST_RANDOM_BYTES: usize = 20;

const TRACKING: &[&str] = &[
    "__hsfp",
    "__hssc",
    "__hstc",
    "_ga",
    "_gl",
    "_hsenc",
    "_hsmi",
    "dclid",
    "fbclid",
    "gad_campaignid",
    "gad_source",
    "gbraid",
    "gclid",
    "gclsrc",
    "igshid",
    "li_fat_id",
    "mc_cid",
    "mc_eid",
    "mkt_tok",
    "msclkid",
    "mtm_*",
    "pk_campaign",
    "pk_kwd",
    "srsltid",
    "ttclid",
    "twclid",
    "utm_*",
    "wbraid",
    "yclid",
];

/// Whether a parameter, with its value, is a session's id. One that a `;` joins to further
/// parameters is not, as they would go with it.
pub(super) fn is_session(name: &[u8], value: &[u8]) -> bool {
    (is_among(SESSIONS, name) && !value.contains(&b';'))
        || (is_among(SESSIONS_IF_RANDOM, name) && looks_random(value))
}

pub(super) fn is_tracking(name: &[u8], value: &[u8]) -> bool {
    is_among(TRACKING, name) && !value.contains(&b';')
}

/// Whether a segment of a path is ASP.NET's session without a cookie: `(S(id))` or `(X(1)S(id))`.
pub(super) fn is_session_segment(segment: &[u8]) -> bool {
    let id = segment.strip_prefix(b"(S(").or_else(|| segment.strip_prefix(b"(X(1)S("));
    id.and_then(|id| id.strip_suffix(b"))")).is_some_and(looks_random)
}

fn looks_random(value: &[u8]) -> bool {
    value.len() >= LEAST_RANDOM_BYTES
        && value.iter().all(u8::is_ascii_alphanumeric)
        && value.iter().any(u8::is_ascii_alphabetic)
}

fn is_among(names: &[&str], name: &[u8]) -> bool {
    names.iter().any(|known| match known.as_bytes() {
        [start @ .., b'*'] => {
            name.get(..start.len()).is_some_and(|s| s.eq_ignore_ascii_case(start))
        }
        known => name.eq_ignore_ascii_case(known),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The manual is the promise, so a list that differs from it is a changed rule.
    #[test]
    fn the_lists_are_the_documented_ones() {
        let manual = include_str!("../../../../docs/normalizing.md");
        for (row, names) in [
            ("| session ids |", SESSIONS),
            ("| session ids, if the value looks random |", SESSIONS_IF_RANDOM),
            ("| tracking |", TRACKING),
        ] {
            let line = manual.lines().find(|line| line.starts_with(row)).unwrap();
            assert_eq!(line.split('`').skip(1).step_by(2).collect::<Vec<_>>(), names);
        }
    }
}
