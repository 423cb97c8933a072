//! The arguments with which a page is completed.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyDict, PyMapping};
use seenlog::{Completion, Revisit};

use crate::entry::Links;
use crate::errors::invalid;
use crate::options::name_argument;
use crate::patterns::{Fingerprint, Text};
use crate::steering;

#[derive(Default)]
pub struct Done {
    links: Links,
    revisit: Option<Revisit>,
    payload: Option<PyBackedBytes>,
    values: Vec<(String, PyBackedBytes)>,
    result: Option<PyBackedBytes>,
    refused: Vec<(String, Links)>,
    keeps_links: bool,
    text: Option<Text>,
    fingerprint: Option<Py<Fingerprint>>,
}

impl Done {
    /// An option of `None` is as if it were left out.
    pub fn new(
        links: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let links = links.map(Links::collect).transpose()?.unwrap_or_default();
        let mut done = Self { links, ..Self::default() };
        for (name, value) in options.into_iter().flatten() {
            let name: &str = name.extract()?;
            done.set(name, &value).map_err(|error| name_argument(name, &value, error))?;
        }
        if done.payload.is_some() && done.revisit.is_none() {
            return Err(invalid("payload", "only a revisit keeps one"));
        }
        if done.text.is_some() && done.fingerprint.is_some() {
            return Err(invalid("text", "give it or a fingerprint, not both"));
        }
        Ok(done)
    }

    fn set(&mut self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let given = Some(value).filter(|value| !value.is_none());
        let items = || given.map(|it| it.cast::<PyMapping>()?.items()).transpose();
        match name {
            "revisit" => self.revisit = given.map(steering::revisit).transpose()?,
            "payload" => self.payload = value.extract()?,
            "values" => self.values = items()?.map_or(Ok(Vec::new()), |items| items.extract())?,
            "result" => self.result = value.extract()?,
            "refused" => {
                for item in items()?.into_iter().flatten() {
                    let (reason, links) = item.extract()?;
                    self.refused.push((reason, Links::collect(&links)?));
                }
            }
            "keep_links" => self.keeps_links = value.is_truthy()?,
            "text" => self.text = given.map(Text::of).transpose()?,
            "fingerprint" => self.fingerprint = value.extract()?,
            _ => return Err(PyTypeError::new_err("complete() has no such option")),
        }
        Ok(())
    }

    pub fn completion(&self) -> Completion<'_> {
        let mut completion = Completion::new().links(&self.links);
        for (name, bytes) in &self.values {
            completion = completion.value(name, bytes);
        }
        for (reason, links) in &self.refused {
            completion = completion.refused(links, reason);
        }
        if self.keeps_links {
            completion = completion.keep_links();
        }
        if let Some(Text(text)) = &self.text {
            completion = completion.text(text);
        }
        if let Some(fingerprint) = &self.fingerprint {
            completion = completion.fingerprint(&fingerprint.get().0);
        }
        completion = self.result.iter().fold(completion, Completion::result);
        completion = self.revisit.into_iter().fold(completion, Completion::revisit);
        self.payload.iter().fold(completion, Completion::payload)
    }
}
