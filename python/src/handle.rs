//! Owning the library's handles in a process that has a GIL, threads and `fork`.

use std::borrow::Cow;
use std::{mem, process};

use parking_lot::RwLock;
use pyo3::prelude::*;

use crate::errors::{ClosedError, Error, ForkedError, to_python};
use crate::{crash, logging, signals};

/// Runs a call that may wait for a lock, a disk or a server, while other Python threads go on.
pub fn without_gil<T: Send>(py: Python<'_>, call: impl FnOnce() -> T + Send) -> T {
    let result = py.detach(|| signals::during_call(call));
    logging::deliver(py);
    result
}

/// A value that can be ended once, and that belongs to the process that made it.
pub struct Handle<T: Send + Sync> {
    value: RwLock<Option<T>>,
    owner_pid: u32,
    /// The subject of messages, such as "the lease".
    name: Cow<'static, str>,
}

impl<T: Send + Sync> Handle<T> {
    pub fn new(value: T, name: impl Into<Cow<'static, str>>) -> Self {
        Self { value: RwLock::new(Some(value)), owner_pid: process::id(), name: name.into() }
    }

    /// Calls into the value without the GIL.
    pub fn with<R: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&T) -> seenlog::Result<R> + Send,
    ) -> PyResult<R> {
        self.require_owner()?;
        let closed = || ClosedError::new_err(format!("{} is closed", self.name));
        without_gil(py, || self.peek(call)).ok_or_else(closed)?.map_err(to_python)
    }

    /// For a caller that has let go of the GIL already. `None` once the value is taken.
    pub fn peek<R>(&self, call: impl FnOnce(&T) -> R) -> Option<R> {
        self.value.read().as_ref().map(call)
    }

    /// Takes the value out, once the calls of other threads have returned.
    pub fn take(&self, py: Python<'_>) -> PyResult<Option<T>> {
        self.require_owner()?;
        Ok(py.detach(|| signals::during_call(|| self.take_detached())))
    }

    /// For a caller that has checked the owner, and let go of the GIL.
    pub fn take_detached(&self) -> Option<T> {
        self.value.write().take()
    }

    /// For an owner that is being freed: ends the value without the GIL, and tells `end` whether
    /// a crash is the cause.
    pub fn end_on_drop(&self, end: impl FnOnce(T, bool) + Send) {
        if self.is_inherited() || self.peek(|_| ()).is_none() {
            return;
        }
        let is_crash = crash::is_under_way();
        let mut work = self.take_detached().map(|value| move || end(value, is_crash));
        let mut run = || work.take().map(|work| work());
        // An interpreter that is shutting down cannot be attached to.
        Python::try_attach(|py| py.detach(&mut run)).unwrap_or_else(run);
    }

    pub fn is_inherited(&self) -> bool {
        self.owner_pid != process::id()
    }

    /// Comes before any lock: in a forked child, the thread that holds one no longer exists.
    pub fn require_owner(&self) -> PyResult<()> {
        if self.is_inherited() {
            let name = &self.name;
            let message = format!("{name} belongs to the parent of this forked process");
            return Err(ForkedError::new_err(message));
        }
        if signals::is_inside_a_call() {
            let cause = "cannot be used by a handler while a call waits for a stalled writer";
            return Err(Error::new_err(format!("{} {cause}", self.name)));
        }
        Ok(())
    }
}

impl<T: Send + Sync> Drop for Handle<T> {
    fn drop(&mut self) {
        if self.value.get_mut().is_some() && self.is_inherited() {
            // Dropping it would write to the parent's files and sockets.
            mem::forget(self.value.get_mut().take());
        }
    }
}
