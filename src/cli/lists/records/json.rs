//! JSON lines, objects one after another, and the elements of an array.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::format::{Cut, Format, Manner};
use crate::cli::lists::address::after_scheme;
use crate::cli::lists::clean::{BYTE_ORDER_MARK, is_blank, is_comment, line_end, trim};
use crate::cli::lists::error::listed;
use crate::cli::lists::reading::{Field, index_of, is_same_name};

/// `serde_json` parses each record. Only the brackets and commas between them are read here, so
/// that an array of any length streams.
#[derive(Default)]
pub(super) struct Json {
    /// Without one, a record must be a string.
    field: Option<Field>,
    /// Whether the first record is to show the field: it is the one that holds a URL.
    guesses: bool,
    is_in_array: bool,
    /// A line was not JSON. From then on a record ends with its line, or each further broken line
    /// would be parsed together with all that follows it.
    has_broken_line: bool,
    key: Vec<u8>,
    one_line: Vec<u8>,
}

impl Json {
    pub fn new(field: Option<Field>, guesses: bool) -> Self {
        Self { field, guesses, ..Self::default() }
    }

    fn record<'a>(&'a mut self, value: &'a RawValue) -> Cut<'a> {
        let mut record = value.get().as_bytes();
        let used = record.len();
        if self.guesses && self.field.is_none() && matches!(record, [b'{' | b'[', ..]) {
            let holds_url = |(_, value): &(String, &RawValue)| {
                key_of(value, None).is_ok_and(|text| after_scheme(trim(text.as_bytes())).is_some())
            };
            let [(path, _)] = &paths(value).filter(holds_url).collect::<Vec<_>>()[..] else {
                let fields = describe_fields(value);
                return Cut::Unsuitable(format!("this is JSON: name its key with --field{fields}"));
            };
            self.field = Some(Field(path.clone()));
            return Cut::Gap { used: 0 };
        }
        match key_of(value, self.field.as_ref()) {
            Ok(key) => key.as_bytes().clone_into(&mut self.key),
            Err(cause) => return Cut::Invalid { used, cause },
        }
        // JSON has no line break inside a string, so nothing but layout is lost.
        if line_end(record).is_some() {
            self.one_line.clear();
            for line in record.split(|byte| matches!(byte, b'\n' | b'\r')) {
                self.one_line.extend_from_slice(line.trim_ascii());
            }
            record = &self.one_line;
        }
        Cut::Record { used, key: &self.key, record }
    }
}

impl Format for Json {
    fn cut<'a>(&'a mut self, text: &'a [u8], is_all: bool) -> Cut<'a> {
        let gap = text.len() - text.trim_start_with(|c| c == ',' || is_blank(c)).len();
        if gap > 0 {
            return Cut::Gap { used: gap };
        } else if BYTE_ORDER_MARK.starts_with(text) || text.len() == 1 {
            return Cut::Partial;
        } else if b"#;/`".contains(&text[0]) {
            match line_end(text) {
                Some(used) if is_comment(&text[..used]) => return Cut::Gap { used },
                Some(_) => {}
                None => return Cut::Partial,
            }
        } else if text[0] == if self.is_in_array { b']' } else { b'[' } {
            self.is_in_array = !self.is_in_array;
            return Cut::Gap { used: 1 };
        }
        // Where the record's line ends, unless it is laid out over several.
        let own_line = || line_end(text).filter(|&end| trim(&text[..end]) != b"{");
        let own_line = || (!self.is_in_array).then(own_line).flatten();
        let limit = if self.has_broken_line { own_line() } else { None };
        let part = match limit {
            Some(end) => &text[..end],
            // Half a number would pass for a whole one, or for a wrong one.
            None => text.trim_end_with(|c| c.is_ascii_digit() || "+-.eE".contains(c)),
        };
        let error = match <&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(part))
        {
            Ok(value) => return self.record(value),
            Err(error) => error,
        };
        if error.is_eof() && limit.is_none() && !is_all {
            return Cut::Partial;
        }
        let cause = format!("is not valid JSON: {}", without_position(&error));
        match own_line() {
            Some(used) => {
                self.has_broken_line = true;
                Cut::Invalid { used, cause }
            }
            None if error.is_eof() || (!self.is_in_array && line_end(text).is_none()) => {
                Cut::Partial
            }
            None => {
                let lines_before = text.lines_with_terminator().take(error.line().max(1) - 1);
                Cut::Broken { at: lines_before.map(<[u8]>::len).sum(), cause }
            }
        }
    }

    fn manner(&self) -> Manner {
        let holds_addresses = self.guesses && self.field.is_some();
        let unclosed = "a bracket or a quote is never closed";
        Manner { can_skip_lines: !self.is_in_array, holds_addresses, separator: None, unclosed }
    }

    fn finish(&self) -> Result<(), String> {
        match self.is_in_array {
            true => Err("the JSON array is never closed, so its end is missing".into()),
            false => Ok(()),
        }
    }
}

/// The position in an error counts from the start of the record, not of the input.
pub fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).to_owned()
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The members of an object, or none for another value.
fn members(value: &RawValue) -> BTreeMap<Text<'_>, &RawValue> {
    serde_json::from_str(value.get()).unwrap_or_default()
}

/// `null` gives an empty key, as an empty cell does.
fn key_of<'a>(record: &'a RawValue, field: Option<&Field>) -> Result<Cow<'a, str>, String> {
    let value = match field {
        None => record,
        Some(field) => find(record, &field.0)
            .ok_or_else(|| format!("has no field {field}{}", describe_fields(record)))?,
    };
    match (value.get().as_bytes(), field) {
        ([b'"', ..], _) => serde_json::from_str(value.get())
            .map(|Text(text)| text)
            .map_err(|error| format!("is not valid JSON: {}", without_position(&error))),
        (b"null", _) => Ok("".into()),
        ([b'-' | b'0'..=b'9', ..], _) => Ok(value.get().into()),
        (_, None) => Err(format!("is a JSON record: use --field{}", describe_fields(value))),
        (_, Some(field)) => Err(format!("has no text in {field}{}", describe_fields(record))),
    }
}

/// Follows a path. A name may itself hold dots, and one in the same letter case goes first.
fn find<'a>(value: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    let follow = |child, end: usize| match path.get(end + 1..) {
        Some(rest) => find(child, rest),
        None => Some(child),
    };
    if value.get().starts_with('[') {
        let end = path.find('.').unwrap_or(path.len());
        let elements: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
        return follow(*elements.get(index_of(&path[..end])?)?, end);
    }
    let members = members(value);
    let mut ends = path.match_indices('.').map(|(at, _)| at).chain([path.len()]).rev();
    ends.find_map(|end| {
        let named = |is_same: fn(&str, &str) -> bool| {
            members.iter().find(|(name, _)| is_same(&name.0, &path[..end]))
        };
        let (_, &child) = named(|one, other| one == other).or_else(|| named(is_same_name))?;
        follow(child, end)
    })
}

/// The paths that a record has, two levels down, each with its value.
fn paths(record: &RawValue) -> impl Iterator<Item = (String, &RawValue)> {
    members(record).into_iter().flat_map(|(Text(name), value)| {
        let inner = members(value).into_iter().take(100);
        let inner = inner.map(|(Text(inner), value)| (format!("{name:.100}.{inner}"), value));
        let inner: Vec<_> = inner.collect();
        if inner.is_empty() { vec![(name.into_owned(), value)] } else { inner }
    })
}

/// Those paths, as the end of a message.
fn describe_fields(record: &RawValue) -> String {
    match listed(paths(record).map(|(path, _)| path)) {
        paths if paths.is_empty() => paths,
        paths => format!("; its fields are {paths}"),
    }
}
