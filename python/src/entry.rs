//! What goes into the frontier and what comes out.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyTuple, PyWeakrefReference};

use crate::backend::{Reply, none};
use crate::crash;
use crate::errors::{ClosedError, invalid};
use crate::freed::Freed;
use crate::handle::Handle;
use crate::key::{self, Key};
use crate::options::duration_or_zero;
use crate::steering::unix_time;
use crate::store::Store;

/// A URL with the options of `Store.push`, for `push_many` and the links of `complete`.
#[pyclass(module = "seenlog", frozen)]
pub struct Push {
    url: Key,
    priority: i32,
    payload: Option<PyBackedBytes>,
    key: Option<Key>,
    group: Option<Key>,
    force: bool,
    depth: Option<u32>,
    after: Duration,
    via: Option<Key>,
    pinned: bool,
}

#[pymethods]
impl Push {
    #[new]
    #[pyo3(signature = (url, *, priority=0, payload=None, key=None, group=None, force=false, depth=None, after=None, via=None, pinned=false))]
    #[expect(clippy::too_many_arguments, reason = "they are keyword arguments")]
    fn new(
        url: Key,
        priority: i32,
        payload: Option<PyBackedBytes>,
        key: Option<Key>,
        group: Option<Key>,
        force: bool,
        depth: Option<u32>,
        after: Option<&Bound<'_, PyAny>>,
        via: Option<Key>,
        pinned: bool,
    ) -> PyResult<Self> {
        let after = duration_or_zero("after", after)?;
        Ok(Self { url, priority, payload, key, group, force, depth, after, via, pinned })
    }
}

impl Push {
    pub fn borrowed(&self) -> seenlog::Push<'_> {
        let mut push = seenlog::Push::new(&self.url).priority(self.priority).force(self.force);
        push = self.payload.iter().fold(push, seenlog::Push::payload);
        push = self.key.iter().fold(push, seenlog::Push::key);
        push = self.group.iter().fold(push, seenlog::Push::group);
        push = self.depth.into_iter().fold(push, seenlog::Push::depth);
        push = self.via.iter().fold(push, seenlog::Push::via);
        push.after(self.after).pinned(self.pinned)
    }
}

/// Bare URLs and [`Push`]es.
#[derive(Default)]
pub struct Links(Vec<Link>);

enum Link {
    Url(Key),
    Push(Py<Push>),
}

impl Links {
    pub fn collect(links: &Bound<'_, PyAny>) -> PyResult<Self> {
        let convert = |link: Bound<'_, PyAny>| match link.cast::<Push>() {
            Ok(push) => Ok(Link::Push(push.clone().unbind())),
            Err(_) => link.extract().map(Link::Url),
        };
        key::iterate(links)?.map(|link| convert(link?)).collect::<PyResult<_>>().map(Self)
    }
}

impl seenlog::Links for Links {
    fn to_pushes(&self) -> Cow<'_, [seenlog::Push<'_>]> {
        let pushes = self.0.iter().map(|link| match link {
            Link::Url(url) => seenlog::Push::new(url),
            Link::Push(push) => push.get().borrowed(),
        });
        pushes.collect()
    }
}

/// A queued URL.
#[pyclass(module = "seenlog", frozen, subclass)]
pub struct Entry(pub seenlog::Entry);

/// Gives `Entry` a property for each of these expressions.
macro_rules! properties {
    (|$entry:ident, $py:ident| { $($name:ident: $value:expr,)* }) => {
        #[pymethods]
        impl Entry {
            $(#[getter]
            fn $name(&self, $py: Python<'_>) -> Reply {
                let $entry = &self.0;
                $value.into_py_any($py)
            })*

            fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
                let url = this.getattr("url")?.repr()?;
                Ok(format!("<seenlog.{} {url}>", this.get_type().name()?))
            }
        }
    };
}

properties!(|entry, py| {
    id: entry.id(),
    visit_id: entry.visit_id().to_string(),
    url: key::to_text(py, entry.url())?,
    url_bytes: entry.url(),
    digest: entry.digest().to_bytes(),
    group: key::to_text(py, &entry.group())?,
    priority: entry.priority(),
    depth: entry.depth(),
    via: entry.via().map(|via| key::to_text(py, via)).transpose()?,
    payload: entry.payload(),
    attempts: entry.attempts(),
    reason: entry.reason(),
    not_before: entry.not_before().map(unix_time),
});

/// An entry that is out for work. Dropped unfinished, it is pending again.
#[pyclass(module = "seenlog", frozen, extends = Entry)]
pub struct Lease {
    pub handle: Handle<seenlog::Lease>,
    freed: Arc<Freed>,
    /// Weak, since a store that is freed must close.
    store: Py<PyWeakrefReference>,
    /// The call that was to end it raised, so the caller's handler may well try to end it too.
    ended_by_error: AtomicBool,
}

impl Lease {
    pub fn wrap(lease: seenlog::Lease, store: &Bound<'_, Store>) -> PyResult<Py<Self>> {
        let entry = PyClassInitializer::from(Entry(seenlog::Entry::clone(&lease)));
        let lease = Self {
            handle: Handle::new(lease, "the lease"),
            freed: Arc::clone(&store.get().freed),
            store: PyWeakrefReference::new(store.as_any())?.unbind(),
            ended_by_error: false.into(),
        };
        Py::new(store.py(), entry.add_subclass(lease))
    }

    /// Its store, for a block of the kind that suits that store.
    fn store<'py>(&self, py: Python<'py>, is_async: bool) -> PyResult<Bound<'py, Store>> {
        let store = self.store.bind(py).upgrade_as::<Store>()?;
        let store = store.ok_or_else(|| ClosedError::new_err("the lease's store is closed"))?;
        if store.get().bell.is_some() != is_async {
            let block = if is_async { "with" } else { "async with" };
            return Err(PyTypeError::new_err(format!("a lease of this store needs `{block}`")));
        }
        Ok(store)
    }

    /// Ends a lease that its block has not ended. Returns `None` if there is nothing to do.
    fn leave(
        this: &Bound<'_, Self>,
        exception: Bound<'_, PyAny>,
        is_async: bool,
    ) -> PyResult<Option<Py<PyAny>>> {
        let handle = &this.get().handle;
        if handle.is_inherited() || handle.peek(|_| ()).is_none() {
            return Ok(None);
        }
        let is_done = exception.is_none();
        let reason = crash::is_crash(&exception).then(|| format!("{exception:?}"));
        let end = move |store: &seenlog::Store, lease| match reason {
            Some(reason) => store.fail(lease, &reason).map(none),
            None if is_done => store.complete_all(vec![lease]).map(none),
            None => Ok(none(lease)),
        };
        this.get().store(this.py(), is_async)?.get().set_back(this, end).map(Some)
    }

    /// Reports on a call that was to end the lease. `taken` is `None` if it had ended before.
    pub fn end_taken<T, R>(
        &self,
        taken: Option<T>,
        call: impl FnOnce(T) -> PyResult<R>,
    ) -> PyResult<R> {
        let Some(lease) = taken else {
            let how = if self.was_ended_by_error() { ", by a call that raised" } else { "" };
            return Err(invalid("lease", format!("it has already been ended{how}")));
        };
        call(lease).inspect_err(|_| self.ended_by_error.store(true, Ordering::Relaxed))
    }

    pub fn was_ended_by_error(&self) -> bool {
        self.ended_by_error.load(Ordering::Relaxed)
    }
}

#[pymethods]
impl Lease {
    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().store(this.py(), false)?;
        Ok(this)
    }

    #[pyo3(signature = (*exception))]
    fn __exit__(this: &Bound<'_, Self>, exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        Self::leave(this, exception.get_item(1)?, false).map(drop)
    }

    fn __aenter__(this: &Bound<'_, Self>) -> Reply {
        this.get().store(this.py(), true)?;
        call_waiting(this.py(), "at_once", Some(this.clone().into_any().unbind()))
    }

    #[pyo3(signature = (*exception))]
    fn __aexit__(this: &Bound<'_, Self>, exception: &Bound<'_, PyTuple>) -> Reply {
        let pending = Self::leave(this, exception.get_item(1)?, true)?;
        call_waiting(this.py(), if pending.is_some() { "result" } else { "at_once" }, pending)
    }
}

fn call_waiting(py: Python<'_>, function: &str, argument: Option<Py<PyAny>>) -> Reply {
    Ok(py.import("seenlog.aio._waiting")?.call_method1(function, (argument,))?.unbind())
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.handle.end_on_drop(|lease, is_crash| self.freed.add(lease, is_crash));
    }
}
