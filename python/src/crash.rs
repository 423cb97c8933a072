//! Whether an exception is ending the program's work, so that its leases must count a crash.

use std::sync::atomic::{AtomicU8, Ordering};

use pyo3::exceptions::PyException;
use pyo3::panic::PanicException;
use pyo3::prelude::*;

/// How the program ended. It is noted at exit, since the last objects are freed after `sys` is.
static ENDING: AtomicU8 = AtomicU8::new(RUNNING);
const RUNNING: u8 = 0;
const STOPPED: u8 = 1;
const CRASHED: u8 = 2;

pub fn install(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let hook = wrap_pyfunction!(note_ending, module)?;
    module.py().import("atexit")?.call_method1("register", (hook,)).map(drop)
}

#[pyfunction]
fn note_ending(py: Python<'_>) -> PyResult<()> {
    py.detach(crate::signals::halt_if_terminating);
    ENDING.store(if died_uncaught(py)? { CRASHED } else { STOPPED }, Ordering::Relaxed);
    Ok(())
}

/// Whether the interpreter is shutting down with no crash.
pub fn has_stopped_cleanly() -> bool {
    ENDING.load(Ordering::Relaxed) == STOPPED
}

/// Exceptions that ask for a stop, as `KeyboardInterrupt`, `SystemExit`, `GeneratorExit` and
/// `CancelledError` do, are those that do not derive from `Exception`.
pub fn is_crash(exception: &Bound<'_, PyAny>) -> bool {
    if exception.is_instance_of::<PyException>() || exception.is_instance_of::<PanicException>() {
        return true;
    }
    // A `BaseExceptionGroup` may hold both kinds.
    let members =
        exception.getattr("exceptions").and_then(|all| all.extract::<Vec<Bound<'_, PyAny>>>());
    members.is_ok_and(|members| members.iter().any(is_crash))
}

/// Whether this thread is unwinding from a crash or handling one, or the program has died of one.
pub fn is_under_way() -> bool {
    ENDING.load(Ordering::Relaxed) == CRASHED || Python::try_attach(is_visible) == Some(true)
}

fn is_visible(py: Python<'_>) -> bool {
    if let Some(raised) = PyErr::take(py) {
        let verdict = is_crash(raised.value(py));
        raised.restore(py);
        return verdict;
    }
    let is_handled = || -> PyResult<bool> {
        let handled = py.import("sys")?.call_method0("exc_info")?.get_item(1)?;
        Ok(is_crash(&handled) || died_uncaught(py)?)
    };
    is_handled().unwrap_or(false)
}

/// An interactive prompt, which sets `ps1`, lives on after an exception.
fn died_uncaught(py: Python<'_>) -> PyResult<bool> {
    let sys = py.import("sys")?;
    let uncaught = sys.getattr_opt("last_value")?;
    Ok(uncaught.is_some_and(|exception| is_crash(&exception)) && !sys.hasattr("ps1")?)
}
