//! The rules of a robots.txt, by RFC 9309.

use std::cmp::Reverse;
use std::time::Duration;

use memchr::memmem;
use url::{Position, Url};

use super::found::header_text;

/// The rules that one site has for this crawler. The default allows everything.
#[derive(Debug, Default)]
pub struct RobotRules {
    /// The first that matches decides.
    rules: Box<[Rule]>,
    delay: Option<Duration>,
    sitemaps: Box<[String]>,
}

#[derive(Debug)]
struct Rule {
    /// In the spelling of [`respell`], in which `*` and `$` are never literal.
    pattern: Box<[u8]>,
    allows: bool,
    has_query: bool,
}

/// All that a file says to one user agent.
#[derive(Default)]
struct Group {
    /// Whether the lines that are being read are for this agent.
    is_open: bool,
    is_named: bool,
    rules: Vec<Rule>,
    delay: Option<Duration>,
}

impl RobotRules {
    /// How much of a file counts. Give `parse` a byte more, so that it can tell a line that was cut.
    pub const MOST_BYTES: usize = 512 << 10;

    pub fn parse(content: &[u8], product: &str) -> Self {
        let (mut own, mut anyone) = (Group::default(), Group::default());
        let (mut sitemaps, mut delay_for_all) = (Vec::new(), None);
        let (mut has_groups, mut is_after_rule) = (false, false);
        for (field, value) in lines(content).filter_map(record) {
            let groups = [&mut own, &mut anyone];
            match &field[..] {
                b"useragent" => {
                    // Only a rule ends a run of user agents. No other record may.
                    let is_new_group = std::mem::take(&mut is_after_rule);
                    let name = token(value);
                    let is_own =
                        !name.is_empty() && name.eq_ignore_ascii_case(token(product.as_bytes()));
                    let is_anyone = value.split(u8::is_ascii_whitespace).next() == Some(b"*");
                    for (group, is_named) in groups.into_iter().zip([is_own, is_anyone]) {
                        group.is_open = is_named || (group.is_open && !is_new_group);
                        group.is_named |= is_named;
                    }
                    has_groups = true;
                }
                // A misspelt ban is still meant as one.
                b"allow" | b"disallow" | b"dissallow" | b"dissalow" | b"disalow" | b"diasllow"
                | b"disallaw" => {
                    is_after_rule = true;
                    for group in groups.into_iter().filter(|group| group.is_open) {
                        group.rules.extend(Rule::new(value, field == b"allow"));
                    }
                }
                b"crawldelay" if !has_groups => delay_for_all = seconds(value),
                b"crawldelay" => {
                    for group in groups.into_iter().filter(|group| group.is_open) {
                        group.delay = group.delay.or(seconds(value));
                    }
                }
                b"sitemap" if !value.is_empty() => sitemaps.push(header_text(value)),
                _ => {}
            }
        }
        let Group { mut rules, delay, .. } = if own.is_named { own } else { anyone };
        rules.sort_unstable_by_key(|rule| Reverse((rule.pattern.len(), rule.allows)));
        Self { rules: rules.into(), delay: delay.or(delay_for_all), sitemaps: sitemaps.into() }
    }

    pub fn allows(&self, url: &Url) -> bool {
        let target = &url[Position::BeforePath..Position::AfterQuery];
        if self.rules.is_empty() || target == "/robots.txt" {
            return true;
        }
        let [plain, for_queries] =
            [false, true].map(|has_query| respell(target.as_bytes(), false, has_query));
        let applies =
            |rule: &&Rule| rule.matches(if rule.has_query { &for_queries } else { &plain });
        self.rules.iter().find(applies).is_none_or(|rule| rule.allows)
    }

    /// `Crawl-delay`, however long.
    pub fn delay(&self) -> Option<Duration> {
        self.delay
    }

    /// As the file spells them, so they may be relative.
    pub fn sitemaps(&self) -> &[String] {
        &self.sitemaps
    }

    /// About how much memory this takes.
    pub fn bytes(&self) -> usize {
        /// A pointer to a text, and what the allocator adds to it.
        const OVERHEAD: usize = 48;
        let patterns = self.rules.iter().map(|rule| rule.pattern.len());
        let texts = patterns.chain(self.sitemaps.iter().map(String::len));
        size_of::<Self>() + texts.map(|length| length + OVERHEAD).sum::<usize>()
    }
}

impl Rule {
    /// An empty rule says nothing.
    fn new(pattern: &[u8], allows: bool) -> Option<Self> {
        let has_query = pattern.contains(&b'?');
        let pattern = respell(pattern, true, has_query);
        (!pattern.is_empty()).then(|| Self { pattern: pattern.into(), allows, has_query })
    }

    /// Each piece between stars takes its first place, which leaves the most room for the others.
    fn matches(&self, target: &[u8]) -> bool {
        let anchored = self.pattern.strip_suffix(b"$");
        let mut pieces = anchored.unwrap_or(&self.pattern).split(|&byte| byte == b'*');
        let Some(mut rest) = target.strip_prefix(pieces.next().unwrap_or_default()) else {
            return false;
        };
        if anchored.is_some() {
            let Some(last) = pieces.next_back() else { return rest.is_empty() };
            let Some(before) = rest.strip_suffix(last) else { return false };
            rest = before;
        }
        pieces.all(|piece| {
            memmem::find(rest, piece).map(|at| rest = &rest[at + piece.len()..]).is_some()
        })
    }
}

/// One spelling for all the ways to escape a path and its query.
///
/// A delimiter differs from its escape. The RFC makes an exception of a slash in a query, which can
/// hold only for a rule that shows where its query starts: that is `has_query`.
fn respell(mut text: &[u8], is_pattern: bool, has_query: bool) -> Vec<u8> {
    let (mut spelled, mut is_in_query) = (Vec::with_capacity(text.len()), false);
    while let Some(&first) = text.split_off_first() {
        let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
        let escaped = if first == b'%' { digit(0).zip(digit(1)) } else { None };
        let byte = escaped.map_or(first, |(high, low)| (high << 4 | low) as u8);
        let is_bare = escaped.is_none();
        text = &text[if is_bare { 0 } else { 2 }..];
        is_in_query |= first == b'?' && has_query;
        let stays_bare = match byte {
            b'*' => is_bare && is_pattern,
            b'$' => is_bare && is_pattern && text.is_empty(),
            b'/' => is_bare || is_in_query,
            b'?' | b'&' | b'=' | b';' | b'+' | b'%' => is_bare,
            _ => byte.is_ascii_alphanumeric() || b"-._~!'(),:@[]".contains(&byte),
        };
        if stays_bare {
            spelled.push(byte);
        } else {
            let hex = |digit: u8| b"0123456789ABCDEF"[usize::from(digit)];
            spelled.extend([b'%', hex(byte >> 4), hex(byte & 15)]);
        }
    }
    spelled
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    // Half a rule would say something else than the whole.
    let content = match content.get(..=RobotRules::MOST_BYTES) {
        Some(start) => &start[..memchr::memrchr2(b'\n', b'\r', start).unwrap_or(0)],
        None => content,
    };
    let content = content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(content);
    content.split(|byte| b"\n\r\0".contains(byte))
}

/// A line's field, as lower-case letters alone, and its value. The colon may be missing.
fn record(line: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let line = line.split(|&byte| byte == b'#').next()?.trim_ascii();
    let is_of_field = |byte: &u8| byte.is_ascii_alphabetic() || b"- \t".contains(byte);
    let colon = line.iter().position(|byte| !is_of_field(byte)).filter(|&at| line[at] == b':');
    let colon =
        colon.filter(|&at| !line[..at].ends_with(b"http") && !line[..at].ends_with(b"https"));
    let (field, value) = line.split_at(colon.or(line.iter().position(u8::is_ascii_whitespace))?);
    let letters = field.iter().filter(|byte| !b"- \t".contains(byte));
    Some((letters.map(u8::to_ascii_lowercase).collect(), value[1..].trim_ascii()))
}

/// The `seenlog` of `seenlog/0.1`.
fn token(agent: &[u8]) -> &[u8] {
    let ends = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-_.".contains(byte);
    agent.split(ends).next().unwrap_or_default()
}

fn seconds(value: &[u8]) -> Option<Duration> {
    let seconds = str::from_utf8(value).ok()?.parse().ok().filter(|&seconds| seconds >= 0.0)?;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
