//! Iterators over entries, statuses and hosts, which read them as they go.

use parking_lot::Mutex;
use pyo3::prelude::*;
use seenlog::Result;

use crate::entry::Entry;
use crate::errors::to_python;
use crate::handle::without_gil;
use crate::status::{Choice, Status};
use crate::steering::Dict;

/// How many items one trip to an async store's threads reads.
const ITEMS_AT_A_TIME: usize = 256;

#[derive(IntoPyObject)]
pub enum Item {
    Entry(Entry),
    Status(Status),
    Host(Dict),
}

#[pyclass(module = "seenlog._native", frozen)]
pub struct Listing(Mutex<Box<dyn Iterator<Item = Result<Item>> + Send>>);

impl Listing {
    pub fn of_entries(entries: seenlog::Entries) -> Self {
        Self(Mutex::new(Box::new(entries.map(|entry| Ok(Item::Entry(Entry(entry?)))))))
    }

    pub fn of_history(statuses: seenlog::Entries<seenlog::Status>, choice: Choice) -> Self {
        let chosen = statuses.filter(move |it| it.as_ref().map_or(true, |it| choice.wants(it)));
        Self(Mutex::new(Box::new(chosen.map(|status| Ok(Item::Status(Status(status?)))))))
    }

    pub fn of_hosts(hosts: seenlog::Entries<seenlog::Host>) -> Self {
        Self(Mutex::new(Box::new(hosts.map(|host| Ok(Item::Host(Dict::of_host(host?)))))))
    }

    pub fn read_some(&self) -> Result<Vec<Item>> {
        self.0.lock().by_ref().take(ITEMS_AT_A_TIME).collect()
    }
}

#[pymethods]
impl Listing {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Item>> {
        without_gil(py, || self.0.lock().next()).transpose().map_err(to_python)
    }
}
