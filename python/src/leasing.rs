//! Waiting for leases.

use std::time::{Duration, Instant};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::backend::Reply;
use crate::entry::Lease;
use crate::errors::to_python;
use crate::store::Store;

/// How long a waiting `lease` goes without looking for Ctrl-C or letting `close` in.
const WAIT_SLICE: Duration = Duration::from_millis(100);

/// Gives leases to Python. There is no list once the crawl is drained.
pub type Shape = fn(Python<'_>, Option<Vec<Py<Lease>>>) -> Reply;
pub const FIRST: Shape = |py, leases| leases.and_then(|mut all| all.pop()).into_py_any(py);

/// One that `follows` waits on when the crawl is drained.
pub fn wait_for(
    this: &Bound<'_, Store>,
    count: usize,
    wait: Duration,
    follows: bool,
    shape: Shape,
) -> Reply {
    let (py, store, lender) = (this.py(), this.get(), this.clone().unbind());
    let finish = move |py: Python<'_>, leases: Option<Vec<seenlog::Lease>>| {
        let wrap = |lease| Lease::wrap(lease, lender.bind(py));
        shape(py, leases.map(|all| all.into_iter().map(wrap).collect()).transpose()?)
    };
    // A program that asks for more work has survived whatever it is handling, so the leases that
    // it has freed go back.
    if store.bell.is_some() {
        let finish =
            move |py: Python<'_>, leases: Result<_, _>| finish(py, leases.map_err(to_python)?);
        return store.begin(py, true, |store| store.begin_lease(count, wait, follows), finish);
    }
    let (started, freed) = (Instant::now(), &store.freed);
    loop {
        let slice = wait.saturating_sub(started.elapsed()).min(WAIT_SLICE);
        let leases = store.call(py, |store| {
            freed.give_back();
            if follows {
                return Ok(Some(store.follow(slice)?.into_iter().collect()));
            }
            store.lease_within(count, slice)
        })?;
        match leases {
            Some(leases) if leases.is_empty() && slice == WAIT_SLICE => py.check_signals()?,
            leases => return finish(py, leases),
        }
    }
}
