//! From the keyword arguments of `Store` to the library's options.

use std::time::Duration;

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use seenlog::{Normalization, Options};

use crate::errors::{invalid, to_python};

/// An argument of `None` is as if it were left out.
pub fn from_keywords(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Options> {
    let mut options = Options::new();
    let mut rules = None;
    for (name, value) in keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        let name: &str = name.extract()?;
        options = apply(options, &mut rules, name, &value)
            .map_err(|error| name_argument(name, &value, error))?;
    }
    Ok(rules.into_iter().fold(options, Options::normalize))
}

/// Makes an error of conversion say which argument it is about.
pub fn name_argument(name: &str, value: &Bound<'_, PyAny>, error: PyErr) -> PyErr {
    let py = value.py();
    if error.is_instance_of::<PyOverflowError>(py) {
        invalid(name, format!("{value} is out of range"))
    } else if error.is_instance_of::<PyTypeError>(py) {
        PyTypeError::new_err(format!("argument '{name}': {}", error.value(py)))
    } else {
        error
    }
}

fn apply(
    options: Options,
    rules: &mut Option<Normalization>,
    name: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<Options> {
    let text = || value.extract::<&str>();
    Ok(match name {
        "mode" => options.mode(text()?.parse().map_err(to_python)?),
        "capacity" => options.capacity(value.extract()?),
        "error_rate" => options.error_rate(value.extract()?),
        "overfill" => options.overfill(value.extract()?),
        "key_scheme" => options.key_scheme(text()?),
        "expire_after" => options.expire_after(duration(name, value)?),
        "order" => options.order(text()?.parse().map_err(to_python)?),
        "group_by" => options.group_by(text()?.parse().map_err(to_python)?),
        "history" => options.history(value.extract()?),
        "memory" => options.memory(value.extract()?),
        "durability" => options.durability(text()?.parse().map_err(to_python)?),
        "create" => options.create(value.extract()?),
        "read_only" => options.read_only(value.extract()?),
        "shared" => options.shared(value.extract()?),
        "listen" => options.listen(value.extract()?),
        "per_host" => options.per_host(value.extract()?),
        "host_delay" => options.host_delay(duration(name, value)?),
        "max_attempts" => options.max_attempts(value.extract()?),
        "rest_after_failures" => options.rest_after_failures(value.extract()?),
        "max_outage" => options.max_outage(duration(name, value)?),
        "backoff" => options.backoff(duration(name, value)?),
        "lease_timeout" => options.lease_timeout(duration(name, value)?),
        "least_busy_first" => options.least_busy_first(value.extract()?),
        "normalize" | "sort_query" | "keep_routes" | "strip_sessions" | "strip_tracking" => {
            if value.extract()? {
                let so_far = rules.take().unwrap_or_default();
                *rules = Some(match name {
                    "sort_query" => so_far.sort_query(true),
                    "keep_routes" => so_far.keep_routes(true),
                    "strip_sessions" => so_far.strip_sessions(true),
                    "strip_tracking" => so_far.strip_tracking(true),
                    _ => so_far,
                });
            }
            options
        }
        "strip_params" => {
            for glob in value.extract::<Vec<String>>()? {
                *rules = Some(rules.take().unwrap_or_default().strip_param(glob));
            }
            options
        }
        _ => return Err(PyTypeError::new_err("Store() has no such option")),
    })
}

/// Takes seconds or a `timedelta`. Infinity is the longest duration.
pub fn duration(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Duration> {
    let seconds: f64 = match value.getattr_opt("total_seconds")? {
        Some(total_seconds) => total_seconds.call0()?.extract()?,
        None => value.extract()?,
    };
    if seconds.is_nan() || seconds < 0.0 {
        return Err(invalid(name, format!("{seconds} seconds")));
    }
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

pub fn duration_or_zero(name: &str, value: Option<&Bound<'_, PyAny>>) -> PyResult<Duration> {
    value.map_or(Ok(Duration::ZERO), |value| duration(name, value))
}
