//! The calls that show and steer patterns.

use std::cmp::Reverse;

use super::handle::Store;
use crate::error::{Error, Result};
use crate::model::WriteBatch;
use crate::model::pattern::{ALL_PATTERNS, Pattern, PatternChange};

/// # Patterns
///
/// Give a folder the [text](crate::Completion::text) of each page, and it learns which kinds of URL
/// bring something new. Those go first, and a kind that has long brought nothing is held: its
/// entries stay pending, and the crawl drains without them.
///
/// ```
/// use seenlog::{Completion, Store};
///
/// # let folder = tempfile::tempdir()?;
/// let store = Store::open(folder.path())?;
/// store.push("https://example.com/calendar/0")?;
/// let mut month = 0;
/// while let Some(lease) = store.lease_blocking()? {
///     month += 1;
///     let next = [format!("https://example.com/calendar/{month}")];
///     store.complete_with(lease, Completion::new().links(&next).text("No events"))?;
/// }
/// let trap = &store.patterns()?[0];
/// assert_eq!((&*trap.name, trap.held), ("example.com/calendar/#", 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Store {
    /// The patterns of every host: most done first, and then most pending. A fleet has none.
    pub fn patterns(&self) -> Result<Vec<Pattern>> {
        let mut patterns = self.driver().patterns()?;
        patterns.sort_by_key(|pattern| Reverse((pattern.done, pattern.pending)));
        Ok(patterns)
    }

    /// Changes the pattern of this [name](Pattern::name), for good. The name `*` releases or resets
    /// them all, and a release then holds for later patterns too.
    pub fn set_pattern(&self, name: &str, change: PatternChange) -> Result<()> {
        let is_all = name == ALL_PATTERNS;
        if is_all && !matches!(change, PatternChange::Release | PatternChange::Reset) {
            let cause =
                "* can only be released or reset; name one pattern to cap it or put it first";
            return Err(Error::invalid("pattern", cause));
        }
        if self.write(Vec::new(), &WriteBatch::of_pattern(name, change))?.swept == 0 && !is_all {
            let cause = format!("none is named {name:?}; `seenlog patterns` lists them");
            return Err(Error::invalid("pattern", cause));
        }
        Ok(())
    }
}
