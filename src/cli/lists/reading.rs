//! How lists are to be read: the user's flags, as values.

use std::fmt::{self, Display};
use std::str::FromStr;

/// How lists are to be read. By default a line is a whole key.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Split on LF and do nothing else. It overrides `field` and `urls`.
    pub raw: bool,
    /// Go on after a line or record that is invalid.
    pub skip_invalid: bool,
    /// The column of a table, or the field of a JSON record, that holds the key.
    pub field: Option<Field>,
    /// The keys are web addresses, and are checked and completed as such.
    pub urls: bool,
    /// There is no `field`, and the list itself is to show whether it is a table or the like.
    pub guesses: bool,
    /// Keep the record that a `field` was taken from, so that it can be printed.
    pub keeps_records: bool,
}

impl Reading {
    pub(super) fn takes_whole_lines(&self) -> bool {
        self.raw || (self.field.is_none() && !self.urls && !self.guesses)
    }
}

/// A column's name, its number from 1, or a path in JSON such as `page.url`.
#[derive(Clone, Debug)]
pub struct Field(pub(super) String);

impl Field {
    /// The place from 0, if the field is a number.
    pub(super) fn index(&self) -> Option<usize> {
        index_of(&self.0)
    }
}

/// The place from 0 that a number from 1 stands for.
pub(super) fn index_of(number: &str) -> Option<usize> {
    number.parse::<usize>().ok()?.checked_sub(1)
}

/// Whether two names are the same but for the case of their letters.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

impl FromStr for Field {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "" => Err("expected a column's name, its number, or a JSON field such as page.url"),
            "0" => Err("columns are counted from 1"),
            name => Ok(Self(name.to_owned())),
        }
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index() {
            Some(_) => f.write_str(&self.0),
            None => write!(f, "\"{}\"", self.0),
        }
    }
}
