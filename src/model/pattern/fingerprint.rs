//! What a store needs of a page's text, to tell whether it is new.

use foldhash::HashSet;
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::words::{Sense, Word, chain, is_token, mix, split};

/// Of a page that has more runs, those with the least hashes are kept.
pub const MOST_RUNS: usize = 2048;
/// A long line is cut after this many words at the least, and on average after twice as many.
const SHORTEST_RUN: usize = 4;
const LONGEST_RUN: usize = 32;
/// A page shows the numbers of the pages around it, as a calendar shows the next year.
const NEAR: u32 = 10;
/// A page with more words of timestamps or ages may be a table of them.
const FOOTER_CLOCK_WORDS: usize = 8;
/// A page with no more different words than these is known by its links.
const BARE_WORDS: usize = 4;

/// A summary of a page's content, from which the store tells whether the page is new. It takes at
/// most 32 KiB, however long the page is.
///
/// ```
/// use seenlog::Fingerprint;
///
/// let url = "https://example.com/";
/// let first = Fingerprint::of_text(url, "Welcome\nmade at 2031-03-04 10:15:00");
/// let later = Fingerprint::of_text(url, "Welcome\nmade at 2031-03-05 08:00:41");
/// assert_eq!(first.digest(), later.digest());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Fingerprint {
    digest: u64,
    /// Of what else tells it from a copy: its media, its data, and a table of times.
    extras: u64,
    /// Of the whole page, without the words that are dates or repeat its URL.
    pub(super) gist: u64,
    pub(super) runs: Vec<Run>,
    /// Only of a page that is bare.
    pub(super) links: Vec<u64>,
    pub(super) is_sampled: bool,
    pub(super) is_unwanted: bool,
    is_bare: bool,
}

/// A few words in a row. It is new only if both of its hashes are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Run {
    /// Without the words that are dates or repeat the page's URL. It is 0 if that leaves none.
    pub gist: u64,
    pub whole: u64,
}

impl Fingerprint {
    /// Of the text that a reader sees on the page at this URL. Put each heading, link, item and cell
    /// on a line of its own, so that a list in another order does not count as new.
    pub fn of_text(url: impl AsRef<[u8]>, text: &str) -> Self {
        let mut cutter = Cutter { url: UrlWords::of(url.as_ref()), ..Cutter::default() };
        let (mut words, mut rest) = (Vec::new(), text.as_bytes().trim_ascii_start());
        cutter.kept.reserve((rest.len() / 32).min(MOST_RUNS));
        while !rest.is_empty() {
            let (length, is_plain) = split(rest, &mut words);
            let (line, after) = rest.split_at(length);
            cutter.add_line(line.trim_ascii_end(), &words, is_plain);
            rest = after.get(1..).unwrap_or_default().trim_ascii_start();
        }
        cutter.end_run();
        cutter.print.sample();
        cutter.print.extras =
            if cutter.clock_words > FOOTER_CLOCK_WORDS { cutter.clock } else { 0 };
        Self { is_bare: cutter.vocabulary.len() <= BARE_WORDS, ..cutter.print }
    }

    /// Of a file that is not text. It is new unless the crawl has met the very same bytes.
    pub fn of_bytes(bytes: impl AsRef<[u8]>) -> Self {
        let digest = xxh3_64(bytes.as_ref());
        Self { digest, ..Self::default() }.with_run(digest)
    }

    /// Adds a picture or a video that the page shows, by its address as the page spells it. That is
    /// all that tells the pages of a gallery apart.
    pub fn with_media(self, address: impl AsRef<[u8]>) -> Self {
        let hash = xxh3_64(address.as_ref());
        Self { extras: mix(self.extras, hash), ..self }.with_run(hash)
    }

    /// Adds what a reader does not see, but a script may show, such as a page's inline scripts. It
    /// never makes a page new, but pages that differ in it are no exact repeats.
    pub fn with_data(self, data: impl AsRef<[u8]>) -> Self {
        Self { extras: mix(self.extras, xxh3_64(data.as_ref())), ..self }
    }

    /// Marks a page that its site does not count as one: it has an error status, `noindex`, or a
    /// canonical link to elsewhere. It adds nothing to its pattern's yield. While such pages have new
    /// text, they are still not held.
    pub fn unwanted(self) -> Self {
        Self { is_unwanted: true, ..self }
    }

    /// A hash of the whole text, but for timestamps and for ages such as "5 minutes ago". If it
    /// differs between two visits, the page has changed.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The same only for an exact repeat.
    pub(super) fn content(&self) -> u64 {
        self.digest ^ self.extras
    }

    /// Whether it only leads elsewhere, as a redirect does.
    pub(crate) fn is_passage(&self) -> bool {
        self.is_unwanted && self.digest == 0
    }

    pub(crate) fn hashes(&self) -> usize {
        self.runs.len().max(self.links.len())
    }

    /// If the page has hardly any words, lets those of its links stand for them.
    pub(crate) fn with_links<'a>(self, url: &[u8], links: impl Iterator<Item = &'a [u8]>) -> Self {
        if !self.is_bare {
            return self;
        }
        let (own, mut extras) = (UrlWords::of(url), self.extras);
        let gist_of = |link| {
            let mut words = words_of_url(link);
            words.retain(|word| word.sense != Sense::Token);
            // Even a link that is no news keeps the page from being an exact repeat.
            extras = extras.wrapping_add(words.iter().fold(1, |hash, word| mix(hash, word.hash)));
            words.iter().filter(|word| own.keeps(word)).fold(1, |hash, word| mix(hash, word.hash))
        };
        let links = links.take(MOST_RUNS).map(gist_of).collect();
        Self { links, extras, ..self }
    }

    fn with_run(mut self, hash: u64) -> Self {
        self.gist = mix(self.gist, hash);
        match self.runs.len() {
            ..MOST_RUNS => self.runs.push(Run { gist: hash, whole: hash }),
            _ => self.is_sampled = true,
        }
        self
    }

    fn sample(&mut self) {
        if self.runs.len() > MOST_RUNS {
            self.runs.select_nth_unstable(MOST_RUNS);
            self.runs.truncate(MOST_RUNS);
            self.is_sampled = true;
        }
    }
}

/// Cuts a text into runs. Where a run ends depends on its last words alone, so a passage is cut in
/// the same way wherever it is met.
#[derive(Default)]
struct Cutter {
    url: UrlWords,
    print: Fingerprint,
    /// The gists of its runs.
    kept: HashSet<u64>,
    run: Run,
    run_words: usize,
    last: u64,
    last_number: u32,
    clock: u64,
    clock_words: usize,
    /// The page's first few different words.
    vocabulary: Vec<u64>,
}

impl Cutter {
    #[inline]
    fn add_line(&mut self, line: &[u8], words: &[Word], is_plain: bool) {
        let is_passing =
            |word: &Word| word.sense == Sense::Clock || self.url.sessions.contains(&word.hash);
        let may_pass = !(is_plain && self.url.sessions.is_empty());
        let has_passing = may_pass && words.iter().any(is_passing);
        let has_plain = words.iter().any(|word| word.sense == Sense::Plain);
        self.print.digest = match has_passing {
            true => (words.iter().filter(|word| !is_passing(word)))
                .fold(self.print.digest, |digest, word| mix(digest, word.hash)),
            false => mix(self.print.digest, xxh3_64(line)),
        };
        // One number is never new. In a table, it is the numbers together that are.
        if has_plain {
            self.end_run();
        }
        words.iter().for_each(|word| self.add_word(word));
    }

    #[inline(always)]
    fn add_word(&mut self, word: &Word) {
        let is_kept = match word.sense {
            Sense::Plain if self.vocabulary.len() > BARE_WORDS => !self.url.has(word.hash),
            _ => self.note(word),
        };
        if is_kept {
            self.run.gist = chain(self.run.gist, word.hash);
            self.print.gist = chain(self.print.gist, word.hash);
        }
        self.run.whole = chain(self.run.whole, word.hash);
        self.run_words += 1;
        let last_two = std::mem::replace(&mut self.last, word.hash).rotate_left(23) ^ word.hash;
        // One branch, since each would often be guessed wrong.
        let is_cut = (self.run_words > SHORTEST_RUN) & last_two.is_multiple_of(4);
        if is_cut | (self.run_words >= LONGEST_RUN) {
            self.end_run();
        }
    }

    /// Returns whether the word belongs to the gist.
    fn note(&mut self, word: &Word) -> bool {
        let mut is_next_day = false;
        if let Sense::Number(number) = word.sense {
            let last = std::mem::replace(&mut self.last_number, number);
            is_next_day = number <= 31 && (number == last + 1 || (number == 1 && last >= 28));
        } else if word.sense == Sense::Clock {
            (self.clock, self.clock_words) = (mix(self.clock, word.hash), self.clock_words + 1);
        } else if word.sense == Sense::Plain && !self.vocabulary.contains(&word.hash) {
            self.vocabulary.push(word.hash);
        }
        !is_next_day && self.url.keeps(word)
    }

    #[inline]
    fn end_run(&mut self) {
        let run = std::mem::take(&mut self.run);
        self.run_words = 0;
        if run.gist != 0 && self.kept.insert(run.gist) {
            self.print.runs.push(run);
            if self.print.runs.len() >= 8 * MOST_RUNS {
                self.print.sample();
                self.kept = self.print.runs.iter().map(|run| run.gist).collect();
            }
        }
    }
}

#[derive(Default)]
struct UrlWords {
    hashes: HashSet<u64>,
    /// The bits that their top bytes name, which rule most other words out.
    sieve: [u64; 4],
    numbers: Vec<u32>,
    /// The words of the values that may be sessions.
    sessions: Vec<u64>,
}

impl UrlWords {
    fn of(url: &[u8]) -> Self {
        // A port or an address is the same on every page.
        let path = url.splitn(4, |&byte| byte == b'/').last().unwrap_or_default();
        let decoded: Vec<_> = percent_decode(path).collect();
        let parts = decoded.split(|byte| !byte.is_ascii_alphanumeric());
        let numbers = parts.filter(|part| part.iter().all(u8::is_ascii_digit)).flat_map(|digits| {
            // The year of 203103 or 20310304.
            [digits, if matches!(digits.len(), 6 | 8) { &digits[..4] } else { &[] }]
        });
        let numbers = numbers.filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let query = path.iter().position(|&byte| byte == b'?').unwrap_or(path.len());
        let sessions = [(&path[..query], false), (&path[query..], true)].into_iter().flat_map(
            |(text, is_query)| {
                text.split(|byte| b"/&;=".contains(byte))
                    .filter(move |part| is_random(part, is_query))
            },
        );
        let (hashes, mut sieve): (HashSet<_>, _) =
            (words_of_url(path).iter().map(|word| word.hash).collect(), [0; 4]);
        hashes.iter().for_each(|&hash| sieve[(hash >> 62) as usize] |= 1 << (hash >> 56 & 63));
        Self {
            sessions: sessions.take(4).flat_map(words_of_url).map(|word| word.hash).collect(),
            hashes,
            sieve,
            numbers: numbers.take(16).collect(),
        }
    }

    /// Whether a word is neither a date nor one of the URL's.
    #[inline]
    fn keeps(&self, word: &Word) -> bool {
        match word.sense {
            Sense::Date | Sense::Clock => false,
            Sense::Number(number) => self.numbers.iter().all(|own| own.abs_diff(number) > NEAR),
            Sense::Plain | Sense::Token | Sense::Time => !self.has(word.hash),
        }
    }

    #[inline]
    fn has(&self, hash: u64) -> bool {
        self.sieve[(hash >> 62) as usize] >> (hash >> 56 & 63) & 1 == 1
            && self.hashes.contains(&hash)
    }
}

/// In doubt it is a product's number, which must tell its page from the others.
fn is_random(part: &[u8], is_query: bool) -> bool {
    let is_hex = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let has_shape = match part.len() {
        36 if part.iter().all(|byte| is_hex(byte) || *byte == b'-') => true,
        16.. => part.iter().all(u8::is_ascii_alphanumeric),
        _ => is_query && part.iter().all(is_hex),
    };
    has_shape && is_token(part) && part.iter().any(u8::is_ascii_alphabetic)
}

fn words_of_url(url: &[u8]) -> Vec<Word> {
    let mut words = Vec::new();
    let line = percent_decode(url).map(|byte| if byte == b'\n' { b' ' } else { byte });
    split(&line.collect::<Vec<_>>(), &mut words);
    words
}
