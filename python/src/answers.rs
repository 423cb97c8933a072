//! Gets a call's answers to the caller even if it raises: as the exception's `answers`.

use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::backend::{Outcome, Reply};
use crate::errors::to_python;

/// The answers that one call has gathered so far.
#[derive(Default)]
pub struct Answers(Vec<bool>);

impl Answers {
    /// Runs a call that changes keys, and returns its answers or raises with them.
    pub fn of(py: Python<'_>, call: impl FnOnce(&mut Self) -> PyResult<()>) -> Reply {
        let mut answers = Self::default();
        let outcome = call(&mut answers);
        let answers = PyList::new(py, answers.0)?;
        // A Ctrl-C that came meanwhile would be raised as the call returns, and lose its result.
        let interrupted = py.check_signals();
        let error = match (outcome, interrupted) {
            (Ok(()), Ok(())) => return Ok(answers.into_any().unbind()),
            (Err(error), Ok(())) | (Ok(()), Err(error)) => error,
            (Err(error), Err(interrupt)) => {
                interrupt.set_cause(py, Some(error));
                interrupt
            }
        };
        // The caller's iterable may have raised an exception that takes no attributes.
        let _ = error.value(py).setattr("answers", answers);
        Err(error)
    }

    /// Adds the answers of one call of the library, as far as it came.
    pub fn add(&mut self, result: seenlog::Result<Vec<bool>>) -> PyResult<()> {
        self.0.extend(result.as_deref().unwrap_or_else(|error| error.answers()));
        result.map(drop).map_err(to_python)
    }
}

/// The answers of a call that has been made.
pub fn all(py: Python<'_>, (result, synced): Outcome<seenlog::Result<Vec<bool>>>) -> Reply {
    Answers::of(py, |answers| answers.add(result).and(synced.map_err(to_python)))
}

/// As [`all`], for a call with one key.
pub fn one(py: Python<'_>, outcome: Outcome<seenlog::Result<Vec<bool>>>) -> Reply {
    Ok(all(py, outcome)?.bind(py).get_item(0)?.unbind())
}

/// For an error that came before the call was made.
pub fn with_none(py: Python<'_>, error: PyErr) -> PyErr {
    let _ = error.value(py).setattr("answers", PyList::empty(py));
    error
}
