//! Carries the library's log to Python's `logging`.
//!
//! They wait in a queue for the next call from Python. A background thread that took the GIL to
//! deliver one could deadlock with a caller that waits for it, or outlive the interpreter.

use std::mem;
use std::sync::OnceLock;

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

const MAX_WAITING: usize = 1000;

static MESSAGES: Messages = Messages(Mutex::new(Vec::new()));
static DIVERSION: OnceLock<&dyn Log> = OnceLock::new();

struct Messages(Mutex<Vec<(Level, String)>>);

impl Log for Messages {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Info && metadata.target().starts_with("seenlog")
    }

    fn log(&self, record: &Record<'_>) {
        if let Some(logger) = DIVERSION.get() {
            return logger.log(record);
        }
        let mut waiting = self.0.lock();
        if self.enabled(record.metadata()) && waiting.len() < MAX_WAITING {
            waiting.push((record.level(), record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

pub fn install() {
    if log::set_logger(&MESSAGES).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

/// Sends all further warnings to another logger.
pub fn divert(logger: &'static dyn Log) {
    log::set_max_level(LevelFilter::Warn);
    DIVERSION.get_or_init(|| logger);
}

/// Never raises: the call that came before has had its effect, and its result must get through.
pub fn deliver(py: Python<'_>) {
    // A fork can copy the lock while it is held.
    let messages = MESSAGES.0.try_lock().map(|mut waiting| mem::take(&mut *waiting));
    let mut was_interrupted = false;
    for (level, message) in messages.into_iter().flatten() {
        match emit(py, level, message) {
            Ok(()) => {}
            Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => was_interrupted = true,
            Err(error) => error.write_unraisable(py, None),
        }
    }
    // Logging runs Python code, which is where a Ctrl-C that came during the call is raised.
    if was_interrupted && let Err(error) = interrupt_again(py) {
        error.write_unraisable(py, None);
    }
}

fn interrupt_again(py: Python<'_>) -> PyResult<()> {
    py.import("_thread")?.call_method0("interrupt_main").map(drop)
}

fn emit(py: Python<'_>, level: Level, message: String) -> PyResult<()> {
    let logger = py.import("logging")?.call_method1("getLogger", ("seenlog",))?;
    logger.call_method1(if level == Level::Info { "info" } else { "warning" }, (message,)).map(drop)
}
