//! What became of a URL: its status as a dictionary, and the choosing of URLs by it.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use seenlog::crawl::{self, SavedPage};
use seenlog::{Result, UrlState};

use crate::backend::Reply;
use crate::errors::{OutputError, to_python};
use crate::key::{Key, to_text};
use crate::steering::unix_time;

pub struct Status(pub seenlog::Status);

impl<'py> IntoPyObject<'py> for Status {
    type Target = PyDict;
    type Output = Bound<'py, PyDict>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let (Self(status), fields) = (self, PyDict::new(py));
        let links = status.links().map(|key| PyBytes::new(py, &key.to_bytes()));
        fields.set_item("url", to_text(py, &status.url)?)?;
        fields.set_item("state", status.state.to_string())?;
        fields.set_item("time", status.time.map(unix_time))?;
        fields.set_item("depth", status.depth)?;
        fields.set_item("attempts", status.attempts)?;
        fields.set_item("via", status.via.as_ref().map(|via| to_text(py, via)).transpose()?)?;
        fields.set_item("reason", &status.reason)?;
        fields.set_item("result", &status.result)?;
        fields.set_item("links", links.collect::<Vec<_>>())?;
        Ok(fields)
    }
}

/// Only its project can work out the key of a spider's request, so its URL is looked for.
pub fn of_url(store: &seenlog::Store, url: &[u8], is_spiders: &OnceLock<bool>) -> Result<Status> {
    let mut newest = store.status(url)?;
    let is_url = url.starts_with(b"http://") || url.starts_with(b"https://");
    if newest.state != UrlState::New || !is_url || !store.keeps_history() {
        return Ok(Status(newest));
    }
    if is_spiders.get().is_none() {
        let _ = is_spiders.set(store.stats()?.key_scheme.starts_with("scrapy:"));
    }
    if is_spiders.get() == Some(&true) {
        for status in store.history()? {
            let status = status?;
            if status.url == url && status.time >= newest.time {
                newest = status;
            }
        }
    }
    Ok(Status(newest))
}

pub fn saved_page(py: Python<'_>, page: Result<Option<SavedPage>, crawl::Error>) -> Reply {
    let page = page.map_err(|error| match error {
        crawl::Error::Store(error) => to_python(error),
        error => OutputError::new_err(error.to_string()),
    });
    let Some(page) = page? else { return Ok(py.None()) };
    let fields = PyDict::new(py);
    fields.set_item("status", page.status)?;
    fields.set_item("type", page.media_type)?;
    fields.set_item("location", page.location)?;
    fields.set_item("content", page.content)?;
    fields.set_item("is_truncated", page.is_truncated)?;
    Ok(fields.into_any().unbind())
}

pub fn parse_state(name: &str) -> PyResult<UrlState> {
    name.parse().map_err(to_python)
}

/// Which statuses are wanted.
#[derive(Default)]
pub struct Choice {
    pub glob: Option<Key>,
    pub state: Option<UrlState>,
    /// In Unix time.
    pub since: Option<f64>,
}

impl Choice {
    pub fn wants(&self, status: &seenlog::Status) -> bool {
        self.state.is_none_or(|state| state == status.state)
            && self.since.is_none_or(|since| status.time.map(unix_time) >= Some(since))
            && self.glob.as_ref().is_none_or(|glob| status.matches(glob))
    }
}

/// Takes a Unix time or a `datetime`.
pub fn parse_time(value: &Bound<'_, PyAny>) -> PyResult<f64> {
    match value.getattr_opt("timestamp")? {
        Some(timestamp) => timestamp.call0()?.extract(),
        None => value.extract(),
    }
}

/// Once `matches` has raised, nothing more is chosen, and its exception is returned too.
pub fn push_again(
    store: &seenlog::Store,
    state: UrlState,
    choice: &Choice,
    matches: Option<&Py<PyAny>>,
) -> (Result<u64>, Option<PyErr>) {
    let mut raised = None;
    let ask = |matches: &Py<PyAny>, status: &seenlog::Status| {
        Python::attach(|py| matches.bind(py).call1((Status(status.clone()),))?.is_truthy())
    };
    let queued = store.push_again(state, |status| {
        raised.is_none()
            && choice.wants(status)
            && matches.is_none_or(|it| ask(it, status).map_err(|e| raised = Some(e)) == Ok(true))
    });
    (queued, raised)
}
