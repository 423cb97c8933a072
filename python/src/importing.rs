//! `seenlog.import_store`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::to_python;
use crate::handle::without_gil;
use crate::options;

#[derive(IntoPyObject)]
pub struct Added {
    keys: u64,
    pending: u64,
    failed: u64,
}

/// Adds the file that `Store.export` wrote to a store, which is created if there is none.
#[pyfunction]
#[pyo3(signature = (path, file, **options))]
pub fn import_store(
    py: Python<'_>,
    path: PathBuf,
    file: PathBuf,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Added> {
    let options = options::from_keywords(options)?;
    let added = without_gil(py, || seenlog::cli::import_from(&options, &path, Some(&file)));
    let seenlog::MergeReport { keys, pending, failed, .. } = added.map_err(to_python)?;
    Ok(Added { keys, pending, failed })
}
