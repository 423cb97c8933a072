//! From the library's errors to the classes in `seenlog.errors`.

use std::convert::identity;
use std::fmt::Display;

use pyo3::import_exception;
use pyo3::prelude::*;
use seenlog::Error as Cause;

import_exception!(seenlog.errors, ClosedError);
import_exception!(seenlog.errors, Error);
import_exception!(seenlog.errors, ForkedError);
import_exception!(seenlog.errors, InvalidError);
import_exception!(seenlog.errors, OutputError);

pub fn invalid(what: &str, cause: impl Display) -> PyErr {
    InvalidError::new_err(format!("invalid {what}: {cause}"))
}

pub fn to_python(cause: Cause) -> PyErr {
    let convert = |py: Python<'_>| exception(py, &cause).map_or_else(identity, PyErr::from_value);
    crate::signals::take_raised().unwrap_or_else(|| Python::attach(convert))
}

fn exception<'py>(py: Python<'py>, cause: &Cause) -> PyResult<Bound<'py, PyAny>> {
    let class = match cause {
        Cause::Locked { .. } => "LockedError",
        Cause::Damaged { .. } => "DamagedError",
        Cause::NotFound { .. } => "NotFoundError",
        Cause::Mismatch { .. } => "MismatchError",
        Cause::Invalid { .. } | Cause::NotAStore { .. } => "InvalidError",
        Cause::TooLarge { .. } => "TooLargeError",
        Cause::Overfull { .. } => "OverfullError",
        Cause::Unsupported { .. } | Cause::ReadOnly { .. } | Cause::NewerFormat { .. } => {
            "UnsupportedError"
        }
        Cause::Io { .. } | Cause::Poisoned { .. } => "StorageError",
        Cause::Replaced { .. } => "ReplacedError",
        Cause::Output { .. } => "OutputError",
        Cause::Fleet { .. } => "FleetError",
        Cause::Forked { .. } => "ForkedError",
        _ => "Error",
    };
    let error = py.import("seenlog.errors")?.call_method1(class, (cause.to_string(),))?;
    match cause {
        Cause::Locked { pid, .. } => error.setattr("pid", pid)?,
        Cause::Io { source, .. } => error.setattr("errno", source.raw_os_error())?,
        Cause::Replaced { path, .. } => error.setattr("path", path.as_os_str())?,
        Cause::Damaged { path, offset, .. } => {
            error.setattr("path", path.as_os_str())?;
            error.setattr("offset", offset)?;
        }
        Cause::Mismatch { setting, stored, requested, .. } => {
            error.setattr("setting", setting)?;
            error.setattr("stored", stored)?;
            error.setattr("requested", requested)?;
        }
        _ => {}
    }
    Ok(error)
}
