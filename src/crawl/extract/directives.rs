//! What a page tells its reader to do, in a header or in a `<meta>`.

use super::found::{Collector, Kind};

/// A refresh that waits longer does not say that the page has moved. It may end a session.
const LONGEST_MOVE_SECONDS: f64 = 60.0;

/// What a page forbids a crawler.
#[derive(Clone, Copy, Default)]
pub struct Directives {
    pub is_nofollow: bool,
    pub is_noindex: bool,
}

impl Directives {
    /// A header may name the crawler that it is for, as in `otherbot: nofollow`.
    pub fn add_header(&mut self, tag: &str, product: &str) {
        let is_directive = |word: &str| {
            word.contains(',') || word.starts_with("max-") || word == "unavailable_after"
        };
        match tag.split_once(':').filter(|(name, _)| !is_directive(name.trim())) {
            Some((name, rest)) if name.trim().eq_ignore_ascii_case(product) => self.add(rest),
            Some(_) => {}
            None => self.add(tag),
        }
    }

    pub fn add(&mut self, directives: &str) {
        // `max-image-preview: none` is one directive, and forbids nothing.
        let plain = directives.split(',').filter(|directive| !directive.contains(':'));
        for word in plain.flat_map(str::split_ascii_whitespace) {
            let says = |no| word.eq_ignore_ascii_case(no) || word.eq_ignore_ascii_case("none");
            self.is_nofollow |= says("nofollow");
            self.is_noindex |= says("noindex");
        }
    }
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
