//! The arguments with which a page is completed.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyMapping;
use seenlog::{Completion, Revisit};

use crate::entry::Links;
use crate::errors::invalid;
use crate::steering;

pub struct Done {
    links: Links,
    revisit: Option<Revisit>,
    payload: Option<PyBackedBytes>,
    values: Vec<(String, PyBackedBytes)>,
}

impl Done {
    pub fn new(
        links: Option<&Bound<'_, PyAny>>,
        revisit: Option<&Bound<'_, PyAny>>,
        payload: Option<PyBackedBytes>,
        values: Option<&Bound<'_, PyMapping>>,
    ) -> PyResult<Self> {
        if payload.is_some() && revisit.is_none() {
            return Err(invalid("payload", "only a revisit keeps one"));
        }
        Ok(Self {
            links: links.map(Links::collect).transpose()?.unwrap_or_default(),
            values: values.map(steering::values).transpose()?.unwrap_or_default(),
            revisit: revisit.map(steering::revisit).transpose()?,
            payload,
        })
    }

    pub fn completion(&self) -> Completion<'_> {
        let mut completion = Completion::new().links(&self.links);
        for (name, bytes) in &self.values {
            completion = completion.value(name, bytes);
        }
        completion = self.revisit.into_iter().fold(completion, Completion::revisit);
        self.payload.iter().fold(completion, Completion::payload)
    }
}
