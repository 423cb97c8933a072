//! Cutting text into words, and telling which of them are dates and times.

/// As bytes of UTF-8 start: from Thai on, a script may have no spaces, so each character is a word.
const FIRST_UNSPACED: [u8; 2] = [0xE0, 0xB8];
/// A number with more digits is an id or a timestamp, and no count.
const MOST_DIGITS: usize = 7;
const TOKEN_BYTES: usize = 8;

/// `#` is a digit, and `?` one that may be left out. Longer shapes come first.
const SHAPES: [(&[u8], Sense); 12] = [
    (b"####-##-##T##:##:##", Sense::Clock),
    (b"########T######", Sense::Clock),
    (b"#?:##:##", Sense::Clock),
    (b"#?:##", Sense::Time),
    (b"####-#?-#?", Sense::Date),
    (b"####/#?/#?", Sense::Date),
    (b"#?/#?/####", Sense::Date),
    (b"#?.#?.####", Sense::Date),
    (b"#?-#?-####", Sense::Date),
    (b"#.#???s", Sense::Clock),
    (b"#???ms", Sense::Clock),
    (b"#.#??? sec", Sense::Clock),
];

const MONTHS: Vocabulary<24> = Vocabulary::new(
    "january february march april may june july august september october november december \
     jan feb mar apr jun jul aug sep sept oct nov dec",
);
const WEEKDAYS: Vocabulary<14> = Vocabulary::new(
    "monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun",
);
const UNITS: Vocabulary<17> = Vocabulary::new(
    "sec second seconds min mins minute minutes hour hours day days week weeks month months year \
     years",
);
const AGO: u64 = hash_of(b"ago");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sense {
    Plain,
    Number(u32),
    /// Long, and with digits: a session, a hash or a timestamp.
    Token,
    Date,
    /// Hours and minutes, as in a timetable.
    Time,
    /// What changes with each fetch: the moment of it, an age, or how long the page took to make.
    Clock,
}

#[derive(Clone, Copy, Debug)]
pub struct Word {
    /// The same in either case, for ASCII.
    pub hash: u64,
    pub sense: Sense,
}

/// Replaces `words` with those of a text's first line. Returns the length of that, and whether all
/// its words are plain.
#[inline(always)]
pub fn split(text: &[u8], words: &mut Vec<Word>) -> (usize, bool) {
    words.clear();
    let (mut rest, mut has_digits) = (text, false);
    while let [first, after @ ..] = rest {
        if !is_letter(*first) {
            if *first == b'\n' {
                break;
            }
            rest = after;
        } else if let Some((length, hash)) = short_word(rest) {
            words.push(Word { hash, sense: Sense::Plain });
            // A space follows most words, and a branch would often guess that wrong.
            rest = &rest[length + usize::from(rest[length] == b' ')..];
        } else {
            let (length, sense) = first_word(rest);
            if sense != Sense::Plain || !is_punctuation(rest) {
                words.push(Word { hash: hash_of(&rest[..length]), sense });
            }
            has_digits |= sense != Sense::Plain;
            rest = &rest[length..];
        }
    }
    if has_digits {
        mark_dates(words);
    }
    (text.len() - rest.len(), !has_digits)
}

/// The length and the hash of a word of fewer than 16 ASCII letters, with no branch for each.
#[inline(always)]
fn short_word(text: &[u8]) -> Option<(usize, u64)> {
    const EACH: u64 = u64::MAX / 0xFF;
    // Eight bytes in lower case up to the first that is no letter, and how many those are.
    let letters = |bytes: [u8; 8]| {
        let bytes = u64::from_le_bytes(bytes);
        let lower = (bytes | (0x20 * EACH)) & (0x7F * EACH);
        let from = |least: u8| lower + u64::from(0x80 - least) * EACH;
        let others = (!from(b'a') | from(b'z' + 1) | bytes) & (0x80 * EACH);
        let mask = ((others & others.wrapping_neg()) >> 7).wrapping_sub(1);
        (lower & mask, others.trailing_zeros() as usize / 8)
    };
    let [first, second] = text.first_chunk::<16>()?.as_chunks().0 else { return None };
    let (low, start) = letters(*first);
    let (high, rest) = if start < 8 { (0, 0) } else { letters(*second) };
    let (length, chunk) = (start + rest, u128::from(high) << 64 | u128::from(low));
    (length < 16 && !is_letter(text[length])).then(|| (length, hash_of_chunk(0, chunk)))
}

/// Whether a part of a URL is a session, a hash or the like.
pub fn is_token(part: &[u8]) -> bool {
    part.len() >= TOKEN_BYTES && part.iter().any(u8::is_ascii_digit)
}

#[inline]
fn is_letter(byte: u8) -> bool {
    const IS_LETTER: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0u8);
        while byte.is_ascii() {
            (table[byte as usize], byte) = (byte.is_ascii_alphanumeric(), byte + 1);
        }
        table
    };
    IS_LETTER[usize::from(byte)]
}

/// Spaces, quotation marks, dashes and arrows that are not ASCII.
#[inline]
fn is_punctuation(text: &[u8]) -> bool {
    matches!(text, [0xC2, ..] | [0xE2, 0x80 | 0x86, ..])
}

#[inline]
fn stands_alone(text: &[u8]) -> bool {
    text[0] == 0xC2 || (text[0] >= FIRST_UNSPACED[0] && text >= &FIRST_UNSPACED[..])
}

fn first_word(text: &[u8]) -> (usize, Sense) {
    if stands_alone(text) {
        let continuation = text[1..].iter().take_while(|&&byte| byte & 0xC0 == 0x80).count();
        return (1 + continuation, Sense::Plain);
    }
    let (mut length, mut digits) = (0, 0);
    while length < text.len() && is_letter(text[length]) && !stands_alone(&text[length..]) {
        digits += usize::from(text[length].is_ascii_digit());
        length += 1;
    }
    if digits == 0 {
        return (length, Sense::Plain);
    }
    let shaped = |&(shape, sense)| Some((length_of(shape, text)?, sense));
    let goes_on = digits < length || matches!(text.get(length), Some(b'-' | b'/' | b'.' | b':'));
    let may_have_shape = goes_on && text[0].is_ascii_digit();
    if let Some(found) = SHAPES.iter().take_while(|_| may_have_shape).find_map(shaped) {
        return found;
    }
    let (number, suffix) = text[..length].split_at(digits);
    if digits <= MOST_DIGITS && matches!(suffix, b"" | b"st" | b"nd" | b"rd" | b"th") {
        let value = number.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
        return (length, Sense::Number(value));
    }
    (length, if length >= TOKEN_BYTES { Sense::Token } else { Sense::Plain })
}

/// How much of a text has this shape, unless more digits follow.
fn length_of(shape: &[u8], text: &[u8]) -> Option<usize> {
    let mut length = 0;
    let is_digit = |index: usize| text.get(index).is_some_and(u8::is_ascii_digit);
    for &wanted in shape {
        match wanted {
            b'#' | b'?' if is_digit(length) => length += 1,
            b'?' => {}
            _ if wanted != b'#' && text.get(length) == Some(&wanted) => length += 1,
            _ => return None,
        }
    }
    (!is_digit(length)).then_some(length)
}

/// Finds the dates and ages that take several words.
fn mark_dates(words: &mut [Word]) {
    for index in 0..words.len() {
        if !matches!(words[index].sense, Sense::Number(_)) {
            continue;
        }
        let hash_at = |index: usize| words.get(index).map_or(0, |word| word.hash);
        if UNITS.has(hash_at(index + 1)) && (words.len() == 2 || hash_at(index + 2) == AGO) {
            words[index..][..2].iter_mut().for_each(|word| word.sense = Sense::Clock);
            continue;
        }
        // The year of "March 4, 2031" is two words from its month.
        let near = index.saturating_sub(2)..words.len().min(index + 2);
        let month = near.into_iter().find(|&other| MONTHS.has(words[other].hash));
        if let Some(month) = month {
            (words[month].sense, words[index].sense) = (Sense::Date, Sense::Date);
        }
    }
    if words.iter().any(|word| word.sense == Sense::Date) {
        let weekdays = words.iter_mut().filter(|word| WEEKDAYS.has(word.hash));
        weekdays.for_each(|word| word.sense = Sense::Date);
    }
    // A date with a time is a moment.
    let has = |senses: [Sense; 2]| words.iter().any(|word| senses.contains(&word.sense));
    if has([Sense::Date; 2]) && has([Sense::Time, Sense::Clock]) {
        let parts = words.iter_mut().filter(|word| matches!(word.sense, Sense::Date | Sense::Time));
        parts.for_each(|word| word.sense = Sense::Clock);
    }
}

/// It takes 16 bytes at a time. Stores keep what is made from it, so it must not change.
#[inline]
const fn hash_of(word: &[u8]) -> u64 {
    let (mut hash, mut chunk, mut index) = (0, [0; 16], 0);
    while index < word.len() {
        if index > 0 && index % 16 == 0 {
            (hash, chunk) = (hash_of_chunk(hash, u128::from_le_bytes(chunk)), [0; 16]);
        }
        chunk[index % 16] = word[index].to_ascii_lowercase();
        index += 1;
    }
    hash_of_chunk(hash, u128::from_le_bytes(chunk))
}

#[inline]
const fn hash_of_chunk(hash: u64, chunk: u128) -> u64 {
    let [low, high] = [hash ^ chunk as u64, (chunk >> 64) as u64];
    let product = (low ^ 0xA076_1D64_78BD_642F) as u128 * (high ^ 0xE703_7ED1_A0B4_28DB) as u128;
    product as u64 ^ (product >> 64) as u64
}

/// The hash of a sequence, from that of its start and its next item.
#[inline]
pub fn mix(hash: u64, item: u64) -> u64 {
    let product = u128::from(hash.rotate_left(23) ^ item ^ 0x2545_F491_4F6C_DD1D)
        * 0x9E37_79B9_7F4A_7C15_u128;
    product as u64 ^ (product >> 64) as u64
}

/// As [`mix`] and cheaper, for an item that is a good hash itself.
#[inline]
pub fn chain(hash: u64, item: u64) -> u64 {
    (hash.rotate_left(23) ^ item).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

struct Vocabulary<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Vocabulary<WORDS> {
    const fn new(text: &str) -> Self {
        let (mut hashes, mut rest, mut index) = ([0; WORDS], text.as_bytes(), 0);
        while index < WORDS {
            let mut length = 0;
            while length < rest.len() && rest[length] != b' ' {
                length += 1;
            }
            let (word, after) = rest.split_at(length);
            (hashes[index], rest, index) = (hash_of(word), after.trim_ascii_start(), index + 1);
        }
        assert!(rest.is_empty());
        Self(hashes)
    }

    fn has(&self, hash: u64) -> bool {
        self.0.contains(&hash)
    }
}
