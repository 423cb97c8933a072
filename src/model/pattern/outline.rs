//! The shape of a URL: its host, the first folders of its path, and the names of its parameters.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::words::is_token;
use crate::model::key::{host_of, path_of};

/// From the closest outline to the widest, which is the whole host's.
pub const LEVELS: std::ops::Range<u32> = 0..4;
/// How many folders each level but the last spells out.
const FOLDERS: [usize; 3] = [3, 2, 1];
const MOST_NAMES: usize = 6;
const NAME_BYTES: usize = 24;
const HOST_BYTES: usize = 255;
/// How many of a URL's values are watched for whether they matter.
pub const VALUES: usize = 8;
/// A URL with so many parameters may be one of countless combinations.
pub const FILTER_PARAMETERS: u8 = 2;
/// By custom, such a parameter chooses the kind of page, as a folder does elsewhere.
const VERBS: [&[u8]; 8] = [b"a", b"act", b"action", b"cmd", b"do", b"mode", b"op", b"view"];

/// A URL, cut into its parts.
pub struct Outline<'a> {
    url: &'a [u8],
    segments: Vec<&'a [u8]>,
    ends_in_slash: bool,
    /// Each a name and a value, in the order of names.
    parameters: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Outline<'a> {
    pub fn of(url: &'a [u8]) -> Self {
        let url = before(url, b'#');
        let (path, query) = (path_of(url), url.get(before(url, b'?').len() + 1..));
        let pairs = query.unwrap_or_default().split(|byte| matches!(byte, b'&' | b';'));
        let pairs = pairs.filter(|pair| !pair.is_empty());
        let mut parameters: Vec<_> =
            pairs.map(|pair| pair.split_at(before(pair, b'=').len())).collect();
        parameters.sort_unstable();
        let segments = path.split(|&byte| byte == b'/').filter(|part| !part.is_empty()).collect();
        Self { url, segments, ends_in_slash: path.ends_with(b"/"), parameters }
    }

    /// Such as `example.com/posts/#/*.html?page`, in which `#` is a number, `*` is any name and
    /// `**` any path. The last level has the name of the entry's group.
    pub fn name(&self, level: u32, group: &[u8]) -> String {
        let spelled = |host: &[u8]| {
            String::from_utf8_lossy(&host[..host.len().min(HOST_BYTES)]).replace('/', "%2F")
        };
        let Some(&most) = FOLDERS.get(level as usize) else { return spelled(group) + "/**" };
        let mut name = spelled(&host_of(self.url)) + "/";
        let (leaf, folders) = self.segments.split_last().unzip();
        let (folders, has_query) = (folders.unwrap_or_default(), !self.parameters.is_empty());
        for folder in folders.iter().take(most) {
            add_segment(&mut name, folder, true);
            name.push('/');
        }
        if folders.len() > most || (level > 0 && !folders.is_empty()) {
            name.push_str("**");
        } else if let Some(leaf) = leaf {
            let is_script = has_query && (folders.len() < 2 || self.ends_in_slash);
            add_segment(&mut name, leaf, is_script && level != 1);
            name.extend(self.ends_in_slash.then_some('/'));
        }
        match level {
            2 if has_query => name.push_str("?*"),
            _ => self.add_parameters(&mut name),
        }
        name
    }

    fn add_parameters(&self, name: &mut String) {
        let kinds = self.parameters.chunk_by(|one, other| one.0 == other.0).map(|same| same[0]);
        for (index, (key, value)) in kinds.take(MOST_NAMES).enumerate() {
            name.push(if index == 0 { '?' } else { '&' });
            let is_spelled = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.%[]".contains(byte);
            let is_name = (1..=NAME_BYTES).contains(&key.len())
                && !key[0].is_ascii_digit()
                && !is_token(before(key, b'%'))
                && key.iter().all(is_spelled);
            add_text(name, if is_name { key } else { b"*" });
            if VERBS.contains(&key) && value.get(1..).is_some_and(is_word) {
                add_text(name, value);
            }
        }
    }

    pub fn parameters(&self) -> usize {
        self.parameters.len()
    }

    /// Whether a folder comes twice in its path, as it does where relative links stack up.
    pub fn is_stacked(&self) -> bool {
        let mut folders: Vec<_> = self.segments.iter().filter(|part| !is_number(part)).collect();
        folders.sort_unstable();
        folders.windows(2).any(|pair| pair[0] == pair[1])
    }

    /// Hashes of the URL: without each of its first few values in turn, with whether that value is a
    /// token, and then whole. Two URLs that share one differ only in that value.
    pub fn variants(&self) -> (Vec<(u64, bool)>, u64) {
        let parameters = self.parameters.iter().map(|&(key, value)| (value, xxh3_64(key)));
        let parts = parameters.chain(self.segments.iter().copied().zip(0..));
        let (mut values, mut whole) = (Vec::new(), xxh3_64(&host_of(self.url)));
        for (index, (part, seed)) in parts.enumerate() {
            let hash = xxh3_64_with_seed(part, seed);
            whole = whole.wrapping_add(hash);
            if values.len() < VALUES && (index < self.parameters.len() || is_token(part)) {
                values.push((hash, is_token(part)));
            }
        }
        values.iter_mut().for_each(|(hash, _)| *hash = whole.wrapping_sub(*hash));
        (values, whole)
    }
}

/// How many parameters a pattern's name shows. One that stands for any counts as three.
pub fn parameters_in(name: &str) -> u8 {
    match name.split_once('?') {
        None => 0,
        Some((_, "*")) => 3,
        Some((_, names)) => names.split('&').count() as u8,
    }
}

/// The host and the first folder or script in a pattern's name.
pub fn family_of(name: &str) -> &str {
    let ends = name.match_indices(['/', '?']).map(|(index, _)| index);
    &name[..{ ends }.nth(1).unwrap_or(name.len())]
}

fn add_segment(name: &mut String, segment: &[u8], keeps_word: bool) {
    let (stem, extension) =
        segment.split_at(memchr::memrchr(b'.', segment).unwrap_or(segment.len()));
    let has_extension = extension.len() <= 5 && extension.get(1..).is_some_and(is_word);
    let (stem, extension) = if has_extension { (stem, extension) } else { (segment, &[][..]) };
    let namespace = before(stem, b':');
    if keeps_word && is_word(stem) {
        add_text(name, stem);
    } else if namespace.len() < stem.len() && is_word(namespace) {
        add_text(name, namespace);
        name.push_str(":*");
    } else {
        name.push(if is_number(stem) { '#' } else { '*' });
    }
    add_text(name, extension);
}

/// Whether a programmer chose it, by the look of it. A title has more words, and an id has digits.
fn is_word(part: &[u8]) -> bool {
    let is_joint = |byte: &&u8| matches!(byte, b'-' | b'_' | b'.');
    let joints = part.iter().filter(is_joint).count();
    let letters = part.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
    letters > 0 && joints <= 1 && letters + joints == part.len() && part.len() <= NAME_BYTES
}

fn is_number(part: &[u8]) -> bool {
    !part.is_empty() && part.iter().all(|byte| byte.is_ascii_digit() || b"-_.".contains(byte))
}

fn add_text(name: &mut String, ascii: &[u8]) {
    name.extend(ascii.iter().copied().map(char::from));
}

fn before(text: &[u8], end: u8) -> &[u8] {
    &text[..memchr::memchr(end, text).unwrap_or(text.len())]
}
