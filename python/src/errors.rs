//! From the library's errors to the classes in `seenlog.errors`.

use std::fmt::Display;

use pyo3::import_exception;
use pyo3::prelude::*;
use seenlog::Error as Cause;

import_exception!(seenlog.errors, ClosedError);
import_exception!(seenlog.errors, DamagedError);
import_exception!(seenlog.errors, Error);
import_exception!(seenlog.errors, FleetError);
import_exception!(seenlog.errors, ForkedError);
import_exception!(seenlog.errors, InvalidError);
import_exception!(seenlog.errors, LockedError);
import_exception!(seenlog.errors, MismatchError);
import_exception!(seenlog.errors, NotFoundError);
import_exception!(seenlog.errors, OutputError);
import_exception!(seenlog.errors, OverfullError);
import_exception!(seenlog.errors, ReplacedError);
import_exception!(seenlog.errors, StorageError);
import_exception!(seenlog.errors, TooLargeError);
import_exception!(seenlog.errors, UnsupportedError);

pub fn invalid(what: &str, cause: impl Display) -> PyErr {
    InvalidError::new_err(format!("invalid {what}: {cause}"))
}

pub fn to_python(cause: Cause) -> PyErr {
    if let Some(raised) = crate::signals::take_raised() {
        return raised;
    }
    let message = cause.to_string();
    let error = match cause {
        Cause::Locked { .. } => LockedError::new_err(message),
        Cause::Damaged { .. } => DamagedError::new_err(message),
        Cause::NotFound { .. } => NotFoundError::new_err(message),
        Cause::Mismatch { .. } => MismatchError::new_err(message),
        Cause::Invalid { .. } | Cause::NotAStore { .. } => InvalidError::new_err(message),
        Cause::TooLarge { .. } => TooLargeError::new_err(message),
        Cause::Overfull { .. } => OverfullError::new_err(message),
        Cause::Unsupported { .. } | Cause::ReadOnly { .. } | Cause::NewerFormat { .. } => {
            UnsupportedError::new_err(message)
        }
        Cause::Io { .. } | Cause::Poisoned { .. } => StorageError::new_err(message),
        Cause::Replaced { .. } => ReplacedError::new_err(message),
        Cause::Output { .. } => OutputError::new_err(message),
        Cause::Fleet { .. } => FleetError::new_err(message),
        Cause::Forked { .. } => ForkedError::new_err(message),
        _ => Error::new_err(message),
    };
    Python::attach(|py| add_details(error.value(py), cause)).err().unwrap_or(error)
}

fn add_details(error: &Bound<'_, PyAny>, cause: Cause) -> PyResult<()> {
    match cause {
        Cause::Locked { pid, .. } => error.setattr("pid", pid),
        Cause::Io { source, .. } => error.setattr("errno", source.raw_os_error()),
        Cause::Replaced { path, .. } => error.setattr("path", path.into_os_string()),
        Cause::Damaged { path, offset, .. } => {
            error.setattr("path", path.into_os_string())?;
            error.setattr("offset", offset)
        }
        Cause::Mismatch { setting, stored, requested, .. } => {
            error.setattr("setting", setting)?;
            error.setattr("stored", stored)?;
            error.setattr("requested", requested)
        }
        _ => Ok(()),
    }
}
