//! A page's fingerprint, and patterns between Python's values and the library's.

use pyo3::prelude::*;
use pyo3::types::PyString;
use seenlog::PatternChange;

use crate::errors::invalid;
use crate::key::{self, Key};
use crate::steering::{Argument, to_pair};

/// A page's text. A lone surrogate in it is no reason to fail the page.
pub struct Text(pub String);

impl Text {
    pub fn of(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(value.cast::<PyString>()?.to_string_lossy().into_owned()))
    }
}

/// What the store needs of a page's content to say whether it is new.
#[pyclass(module = "seenlog", frozen)]
pub struct Fingerprint(pub seenlog::Fingerprint);

#[pymethods]
impl Fingerprint {
    /// `content` is the text that a reader sees, or the bytes of a file that is not text.
    #[new]
    #[pyo3(signature = (url, content, *, media=None, unwanted=false))]
    fn new(
        url: Key,
        content: &Bound<'_, PyAny>,
        media: Option<&Bound<'_, PyAny>>,
        unwanted: bool,
    ) -> PyResult<Self> {
        let mut print = if content.is_instance_of::<PyString>() {
            let Text(text) = Text::of(content)?;
            content.py().detach(|| seenlog::Fingerprint::of_text(&url, &text))
        } else {
            seenlog::Fingerprint::of_bytes(content.extract::<Key>()?)
        };
        for address in media.map(key::iterate).transpose()?.into_iter().flatten() {
            print = print.with_media(address?.extract::<Key>()?);
        }
        Ok(Self(if unwanted { print.unwanted() } else { print }))
    }

    /// The same for two texts that differ only in clock times and ages.
    #[getter]
    fn digest(&self) -> u64 {
        self.0.digest()
    }
}

#[derive(IntoPyObject)]
pub struct Pattern {
    name: String,
    host: String,
    example: String,
    done: u64,
    new: u64,
    pending: u64,
    held: u64,
    yield_share: f64,
    cap: Option<u64>,
    is_first: bool,
    is_released: bool,
    rule: Option<(String, Argument)>,
}

impl From<seenlog::Pattern> for Pattern {
    fn from(own: seenlog::Pattern) -> Self {
        let seenlog::Pattern { done, new, pending, held, yield_share, cap, .. } = own;
        let seenlog::Pattern { name, host, example, is_first, is_released, rule, .. } = own;
        let rule = rule.map(to_pair);
        Self {
            name,
            host,
            example,
            done,
            new,
            pending,
            held,
            yield_share,
            cap,
            is_first,
            is_released,
            rule,
        }
    }
}

/// In the order in which they are to be made.
pub fn changes(
    [reset, release, first]: [bool; 3],
    cap: Option<u64>,
) -> PyResult<Vec<PatternChange>> {
    use PatternChange::{Cap, First, Release, Reset};
    let named = [reset.then_some(Reset), release.then_some(Release), first.then_some(First)];
    let changes: Vec<_> = named.into_iter().chain([cap.map(Cap)]).flatten().collect();
    match changes.is_empty() {
        true => Err(invalid("change", "give release, cap, first or reset")),
        false => Ok(changes),
    }
}
