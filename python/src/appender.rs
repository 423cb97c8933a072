//! The file of a Scrapy feed.

use std::path::PathBuf;

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::handle::Handle;
use crate::store::Store;

/// For `seenlog.scrapy`: the library's `Appender`.
#[pyclass(module = "seenlog._native", frozen)]
pub struct Appender(Handle<Mutex<seenlog::Appender>>);

#[pymethods]
impl Appender {
    #[new]
    fn new(py: Python<'_>, store: &Store, path: PathBuf, syncs: bool) -> PyResult<Self> {
        let file = store.call(py, |store| seenlog::Appender::open(store, &path, syncs))?;
        Ok(Self(Handle::new(file.into(), "the feed")))
    }

    fn length(&self, py: Python<'_>) -> PyResult<u64> {
        self.0.with(py, |file| Ok(file.lock().length()))
    }

    fn fingerprint(&self, py: Python<'_>, length: u64) -> PyResult<u64> {
        self.0.with(py, |file| file.lock().fingerprint(length))
    }

    fn cut(&self, py: Python<'_>, length: u64, is_ours: bool) -> PyResult<()> {
        self.0.with(py, |file| file.lock().cut(length, is_ours))
    }

    fn append(&self, py: Python<'_>, data: &[u8]) -> PyResult<()> {
        self.0.with(py, |file| file.lock().append(data))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.take(py).map(drop)
    }
}
