//! `seenlog.OutputFile`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::backend::{Reply, none, reply};
use crate::done::Done;
use crate::entry::Lease;
use crate::errors::ClosedError;
use crate::handle::Handle;
use crate::key::Key;
use crate::store::Store;

/// A file that holds each done page's lines exactly once, after any crash.
#[pyclass(module = "seenlog", frozen)]
pub struct OutputFile {
    file: Arc<Handle<seenlog::OutputFile>>,
    /// An event loop asks this, since it must not wait for the file's lock.
    is_closed: AtomicBool,
    store: Py<Store>,
}

impl OutputFile {
    fn of(file: seenlog::OutputFile, store: Py<Store>) -> Self {
        Self { file: Handle::new(file, "the output file").into(), is_closed: false.into(), store }
    }
}

#[pymethods]
impl OutputFile {
    #[new]
    fn new(py: Python<'_>, store: Py<Store>, path: PathBuf) -> PyResult<Self> {
        let file = store.get().call(py, |store| seenlog::OutputFile::open(store, &path))?;
        Ok(Self::of(file, store))
    }

    /// For `seenlog.aio`.
    #[staticmethod]
    fn _open(store: &Bound<'_, Store>, path: PathBuf) -> Reply {
        let owner = store.clone().unbind();
        let open = |store: &_| Ok(Self::of(seenlog::OutputFile::open(store, path)?, owner));
        store.get().change(store.py(), open)
    }

    /// Appends the lines and completes the page: both, or neither. False if the lease had timed out.
    #[pyo3(signature = (lease, lines, links=None, **options))]
    fn complete(
        &self,
        lease: &Bound<'_, Lease>,
        lines: Key,
        links: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> Reply {
        let (done, file) = (Done::new(links, options)?, self.file.clone());
        let closed = || ClosedError::new_err("the output file is closed");
        file.require_owner()?;
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(closed());
        }
        let complete = move |store: &_, lease| {
            file.peek(|file| file.complete(store, lease, done.completion(), lines.as_ref()))
        };
        self.store.get().end(lease, complete, move |py, (outcome, synced)| {
            reply(py, (outcome.ok_or_else(closed)?, synced))
        })
    }

    /// Tells the store that the file is whole. Close it before the store. A second call does nothing.
    fn close(&self, py: Python<'_>) -> Reply {
        if self.file.is_inherited() || self.is_closed.swap(true, Ordering::Relaxed) {
            return Ok(py.None());
        }
        let file = self.file.clone();
        let close = move |store: &_| file.take_detached().map(|file| file.close(store)).transpose();
        let closed = self.store.get().change(py, move |store| close(store).map(none));
        // Without its store it cannot be called whole, but it must not stay locked.
        if closed.is_err() {
            self.file.take(py)?;
        }
        closed
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(py).map(drop)
    }
}
