//! Makes a store's calls: at once, or for `seenlog.aio` on the threads of `seenlog::aio`.

use std::path::Path;
use std::sync::Arc;

use pollster::block_on;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use seenlog::{Options, Result, aio};

use crate::crash;
use crate::entry::Lease;
use crate::errors::{ClosedError, Error, to_python};
use crate::handle::{Handle, without_gil};
use crate::pending::Bell;
use crate::store::Store;

/// What a call gives to Python: its result, or from an async store a `Pending` of that.
pub type Reply = PyResult<Py<PyAny>>;
/// What a call returned, and how the sync went that an async store makes after a change.
pub type Outcome<T> = (T, Result<()>);

/// A call that can be made on any thread.
pub trait Call<T>: FnOnce(&seenlog::Store) -> T + Send + 'static {}
impl<T, F: FnOnce(&seenlog::Store) -> T + Send + 'static> Call<T> for F {}

/// A result that any thread can make, and Python can take.
pub trait Value: for<'py> IntoPyObject<'py> + Send + 'static {}
impl<T: for<'py> IntoPyObject<'py> + Send + 'static> Value for T {}

pub enum Backend {
    Plain(seenlog::Store),
    Async(aio::Store),
}

impl Backend {
    fn open(path: &Path, options: &Options, is_async: bool) -> Result<(String, Self)> {
        let location = |store: &seenlog::Store| store.path().display().to_string();
        if !is_async {
            return options.open(path).map(|store| (location(&store), Self::Plain(store)));
        }
        let store = block_on(aio::Store::open(path, options))?;
        let (location, _) =
            block_on(store.begin(location, false)).unwrap_or((String::new(), Ok(())));
        Ok((location, Self::Async(store)))
    }

    pub fn close(self, is_crash: bool) -> Result<()> {
        match (self, is_crash) {
            (Self::Plain(store), false) => store.close(),
            (Self::Plain(store), true) => store.abort(),
            (Self::Async(store), false) => block_on(store.close()),
            (Self::Async(store), true) => block_on(store.abort()),
        }
    }
}

/// Gives a call's result to Python as it is.
pub fn reply<T: Value>(py: Python<'_>, (result, synced): Outcome<Result<T>>) -> Reply {
    result.and_then(|value| synced.map(|()| value)).map_err(to_python)?.into_py_any(py)
}

/// Python's `None`, where `()` would be an empty tuple.
pub fn none<T>(_: T) -> Option<bool> {
    None
}

impl Store {
    /// With a `bell`, it is async.
    pub fn open(
        py: Python<'_>,
        path: &Path,
        options: &Options,
        bell: Option<Bell>,
    ) -> PyResult<Self> {
        let (location, backend) =
            without_gil(py, || Backend::open(path, options, bell.is_some())).map_err(to_python)?;
        let backend = Arc::new(Handle::new(backend, format!("the store {location}")));
        crate::signals::close_on_termination(&backend);
        Ok(Self { backend, bell, freed: Arc::default(), is_spiders: Arc::default(), location })
    }

    /// Makes a call, and has `finish` make its outcome into Python's.
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        is_change: bool,
        call: impl Call<T>,
        finish: impl FnOnce(Python<'_>, Outcome<T>) -> Reply + Send + 'static,
    ) -> Reply {
        if self.bell.is_none() {
            return finish(py, (self.call(py, |store| Ok(call(store)))?, Ok(())));
        }
        self.begin(py, self.has_freed(), |store| store.begin(call, is_change), finish)
    }

    pub fn read<T: Value>(&self, py: Python<'_>, call: impl Call<Result<T>>) -> Reply {
        self.run(py, false, call, reply)
    }

    pub fn change<T: Value>(&self, py: Python<'_>, call: impl Call<Result<T>>) -> Reply {
        self.run(py, true, call, reply)
    }

    /// Hands a lease to a call that ends it, whether or not that succeeds.
    pub fn end<T: Send + 'static>(
        &self,
        lease: &Bound<'_, Lease>,
        call: impl FnOnce(&seenlog::Store, seenlog::Lease) -> T + Send + 'static,
        finish: impl FnOnce(Python<'_>, Outcome<T>) -> Reply + Send + 'static,
    ) -> Reply {
        lease.get().handle.require_owner()?;
        let (taken, ended) = (lease.clone().unbind(), lease.clone().unbind());
        let call = move |store: &_| Some(call(store, taken.get().handle.take_detached()?));
        self.run(lease.py(), true, call, move |py, (outcome, synced)| {
            ended.get().end_taken(outcome, |outcome| finish(py, (outcome, synced)))
        })
    }

    /// As [`end`](Self::end), for the calls that a handler makes after a `complete` that raised.
    pub fn set_back<T: Value + Default>(
        &self,
        lease: &Bound<'_, Lease>,
        call: impl FnOnce(&seenlog::Store, seenlog::Lease) -> Result<T> + Send + 'static,
    ) -> Reply {
        if lease.get().was_ended_by_error() {
            return self.read(lease.py(), |_| Ok(T::default()));
        }
        self.end(lease, call, reply)
    }

    /// Calls a plain store on this thread.
    pub fn call<R: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&seenlog::Store) -> Result<R> + Send,
    ) -> PyResult<R> {
        let has_freed = self.has_freed();
        let called = self.backend.with(py, |backend| {
            let Backend::Plain(store) = backend else { return Ok(None) };
            if has_freed {
                self.freed.give_back();
            }
            call(store).map(Some)
        })?;
        called.ok_or_else(|| Error::new_err("the calls of an async store must be awaited"))
    }

    /// Begins a call of an async store, which waits for nothing.
    pub fn begin<T, E, F: Future<Output = Result<T, E>> + Send + 'static>(
        &self,
        py: Python<'_>,
        gives_back_freed: bool,
        begin: impl FnOnce(&aio::Store) -> F,
        finish: impl FnOnce(Python<'_>, T) -> Reply + Send + 'static,
    ) -> Reply {
        self.backend.require_owner()?;
        let call = self.backend.peek(|backend| {
            let Backend::Async(store) = backend else { return None };
            if gives_back_freed {
                self.freed.give_back();
            }
            Some(begin(store))
        });
        crate::signals::halt_with_gil(py);
        let Some((call, bell)) = call.flatten().zip(self.bell.as_ref()) else {
            return Err(ClosedError::new_err(format!("the store {} is closed", self.location)));
        };
        let unanswered = |_| ClosedError::new_err("the store was closed before it had answered");
        bell.pending(py, call, move |py, answer| finish(py, answer.map_err(unanswered)?))
    }

    fn has_freed(&self) -> bool {
        self.freed.has_any() && !self.backend.is_inherited() && !crash::is_under_way()
    }

    pub fn shut_down(&self, py: Python<'_>, is_crash: bool) -> PyResult<()> {
        if self.backend.is_inherited() {
            return Ok(());
        }
        let Some(backend) = self.backend.take(py)? else { return Ok(()) };
        without_gil(py, || self.freed.close(backend, is_crash)).map_err(to_python)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.backend.end_on_drop(|backend, is_crash| {
            if let Err(error) = self.freed.close(backend, is_crash) {
                log::warn!(target: "seenlog", "{error}");
            }
        });
    }
}
