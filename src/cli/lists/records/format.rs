//! What the formats have in common: each cuts one piece off the start of the unread text.

/// The start of the unread text. `used` is how many bytes it takes up.
pub(super) enum Cut<'a> {
    /// A record, and the key in it, which may have blanks around it or be empty.
    Record { used: usize, key: &'a [u8], record: &'a [u8] },
    /// The header of a table.
    Header { used: usize, record: &'a [u8] },
    /// Something that holds no key.
    Gap { used: usize },
    /// A record that gives no key. The cause follows the words "line 7".
    Invalid { used: usize, cause: String },
    /// A fault, `at` bytes on, after which nobody can tell where the next record starts.
    Broken { at: usize, cause: String },
    /// The input as a whole is not what the flags say.
    Unsuitable(String),
    /// The text ends too soon to tell. The same text comes again, with more after it.
    Partial,
}

/// A parser that does no reading, so that limits, line numbers and waiting are in one place.
pub(super) trait Format {
    /// `text` is not empty, and starts with no line end. `is_all` says that it cannot get longer.
    fn cut<'a>(&'a mut self, text: &'a [u8], is_all: bool) -> Cut<'a>;

    fn manner(&self) -> Manner;

    /// What is wrong, if the input ends here.
    fn finish(&self) -> Result<(), String> {
        Ok(())
    }
}

/// What a format is like, at the place that it has reached.
pub(super) struct Manner {
    /// Whether a line that is too long can be left out, with the next record after it.
    pub can_skip_lines: bool,
    /// Whether the keys were chosen for being web addresses, so that each must be one.
    pub holds_addresses: bool,
    /// What parts the cells of a table.
    pub separator: Option<u8>,
    /// What a record that never ends lacks.
    pub unclosed: &'static str,
}
