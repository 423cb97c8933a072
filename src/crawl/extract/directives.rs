//! What a page tells its reader to do, in a header or in a `<meta>`.

use super::found::{Collector, Kind};

/// A refresh that waits longer does not say that the page has moved. It may end a session.
const LONGEST_MOVE_SECONDS: f64 = 60.0;

/// A header may name the crawler that it is for, as in `otherbot: nofollow`.
pub fn header_forbids_following(tag: &str, product: &str) -> bool {
    let is_directive =
        |word: &str| word.contains(',') || word.starts_with("max-") || word == "unavailable_after";
    match tag.split_once(':') {
        Some((name, rest)) if !is_directive(name.trim()) => {
            name.trim().eq_ignore_ascii_case(product) && forbids_following(rest)
        }
        _ => forbids_following(tag),
    }
}

pub fn forbids_following(directives: &str) -> bool {
    let forbids = |word: &str| ["nofollow", "none"].iter().any(|no| word.eq_ignore_ascii_case(no));
    // `max-image-preview: none` is one directive, and forbids nothing.
    let plain = directives.split(',').filter(|directive| !directive.contains(':'));
    plain.flat_map(str::split_ascii_whitespace).any(forbids)
}

pub fn read_refresh(refresh: &str, links: &mut Collector) {
    let seconds = refresh.trim_ascii().split(|c: char| !c.is_ascii_digit()).next();
    let is_late = seconds.and_then(|it| it.parse().ok()) > Some(LONGEST_MOVE_SECONDS);
    links.extend(refresh_target(refresh), if is_late { Kind::Page } else { Kind::Refresh });
}

/// The URL in `5; url=/next`, however loosely that is written.
fn refresh_target(refresh: &str) -> Option<&str> {
    let refresh = refresh.trim_ascii();
    let rest = refresh.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    if rest.len() == refresh.len() || !rest.starts_with([';', ',', ' ', '\t', '\n']) {
        return None;
    }
    let rest = rest.trim_ascii_start();
    let rest = rest.strip_prefix([';', ',']).unwrap_or(rest).trim_ascii_start();
    let labelled = rest.split_at_checked(3).filter(|(label, _)| label.eq_ignore_ascii_case("url"));
    let target = labelled.and_then(|(_, rest)| rest.trim_ascii_start().strip_prefix('='));
    let target = target.unwrap_or(rest).trim_ascii_start();
    match target.chars().next()? {
        quote @ ('"' | '\'') => target[1..].split(quote).next(),
        _ => Some(target),
    }
}
