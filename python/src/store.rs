//! `seenlog.Store`. `seenlog.aio` uses the same class, opened so that its calls give a `Pending`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyCFunction, PyDict, PyTuple, PyType};

use crate::backend::{Backend, Reply, none, reply};
use crate::done::Done;
use crate::entry::{Lease, Links, Push};
use crate::errors::{invalid, to_python};
use crate::freed::Freed;
use crate::handle::Handle;
use crate::key::Key;
use crate::leasing::{FIRST, wait_for};
use crate::listing::Listing;
use crate::options::{self, duration, duration_or_zero};
use crate::patterns::{self, Pattern};
use crate::pending::Bell;
use crate::seen::{CONTAINS, FORGET, INSERT};
use crate::status::{self, Choice};
use crate::steering::{self, Dict, to_pair};
use crate::{answers, crash};

/// A durable seen-set and frontier, in a folder or at a `redis://` address.
#[pyclass(module = "seenlog", frozen, weakref)]
pub struct Store {
    pub backend: Arc<Handle<Backend>>,
    /// Only an async store has one.
    pub bell: Option<Bell>,
    pub freed: Arc<Freed>,
    /// Whether its keys are those of a Scrapy spider, once that has been asked.
    pub is_spiders: Arc<OnceLock<bool>>,
    /// The folder, or the fleet's address without its password.
    #[pyo3(get)]
    pub location: String,
}

#[pymethods]
impl Store {
    #[new]
    #[pyo3(signature = (path, **options))]
    fn new(py: Python<'_>, path: PathBuf, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        Self::open(py, &path, &options::from_keywords(options)?, None)
    }

    /// For `seenlog.aio`, whose `wake` is called with the futures of the calls that have ended.
    #[staticmethod]
    fn _open_async(path: PathBuf, options: &Bound<'_, PyDict>, wake: Py<PyAny>) -> PyResult<Self> {
        let (py, options) = (options.py(), options::from_keywords(Some(options))?);
        Self::open(py, &path, &options, Some(Bell::new(wake)?))
    }

    /// Marks a URL seen, and returns whether it was new.
    fn add(&self, py: Python<'_>, url: Key) -> Reply {
        self.ask_one(py, url, INSERT)
    }

    /// Marks URLs seen, and returns for each whether it was new.
    fn add_many(&self, urls: &Bound<'_, PyAny>) -> Reply {
        self.ask_many(urls, INSERT)
    }

    fn __contains__(&self, py: Python<'_>, url: Key) -> PyResult<bool> {
        self._contains(py, url)?.extract(py)
    }

    /// Returns whether a URL is seen.
    fn _contains(&self, py: Python<'_>, url: Key) -> Reply {
        self.ask_one(py, url, CONTAINS)
    }

    /// Returns for each URL whether it is seen.
    fn contains_many(&self, urls: &Bound<'_, PyAny>) -> Reply {
        self.ask_many(urls, CONTAINS)
    }

    /// Unmarks a URL, and returns whether it was seen.
    fn forget(&self, py: Python<'_>, url: Key) -> Reply {
        self.ask_one(py, url, FORGET)
    }

    /// Unmarks URLs, and returns for each whether it was seen.
    fn forget_many(&self, urls: &Bound<'_, PyAny>) -> Reply {
        self.ask_many(urls, FORGET)
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        let keys = self.call(py, |store| store.stats())?.keys;
        Ok(usize::try_from(keys)?)
    }

    /// Counts and settings.
    fn stats(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| store.stats().map(Dict::of_stats))
    }

    /// The counts of `stats`, in Prometheus's text format.
    fn prometheus(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| Ok(store.stats()?.prometheus()))
    }

    /// If the key is new or `force` is set, marks it seen and enqueues the URL, in one step.
    ///
    /// It takes the options of `Push`.
    #[pyo3(signature = (url, **options))]
    fn push(&self, py: Python<'_>, url: Py<PyAny>, options: Option<&Bound<'_, PyDict>>) -> Reply {
        let push: Py<Push> = py.get_type::<Push>().call((url,), options)?.extract()?;
        self.run(py, true, move |store| store.push_many(&[push.get().borrowed()]), answers::one)
    }

    /// Pushes URLs or `Push` objects, and returns for each whether it was enqueued.
    fn push_many(&self, py: Python<'_>, urls: &Bound<'_, PyAny>) -> Reply {
        let links = Links::collect(urls).map_err(|error| answers::with_none(py, error))?;
        self.run(py, true, move |store| store.push_many(&links), answers::all)
    }

    /// Waits for each entry in turn, until the crawl is drained. With `follow`, it never ends.
    #[pyo3(signature = (*, follow=false))]
    fn leases(this: Py<Self>, py: Python<'_>, follow: bool) -> Reply {
        let next = PyCFunction::new_closure(py, None, None, move |arguments, _| {
            wait_for(this.bind(arguments.py()), 1, Duration::MAX, follow, FIRST)
        })?;
        py.import("builtins")?.call_method1("iter", (next, py.None()))?.into_py_any(py)
    }

    /// Takes the next entry that is ready. With `wait`, waits for one unless none is left.
    #[pyo3(signature = (*, wait=None))]
    fn lease(this: &Bound<'_, Self>, wait: Option<&Bound<'_, PyAny>>) -> Reply {
        wait_for(this, 1, duration_or_zero("wait", wait)?, false, FIRST)
    }

    /// Takes up to `count` entries that are ready. With `wait`, waits for the first.
    #[pyo3(signature = (count, *, wait=None))]
    fn lease_many(this: &Bound<'_, Self>, count: usize, wait: Option<&Bound<'_, PyAny>>) -> Reply {
        if count == 0 {
            return Err(invalid("count", "it must be at least 1"));
        }
        let wait = duration_or_zero("wait", wait)?;
        wait_for(this, count, wait, false, |py, leases| leases.unwrap_or_default().into_py_any(py))
    }

    /// For `seenlog.aio`: one round of `leases`. `None` once the crawl is drained.
    fn _lease_once(this: &Bound<'_, Self>, follow: bool) -> Reply {
        // The log is delivered when a call returns, so a loop that waits comes back this often.
        wait_for(this, 1, Duration::from_secs(1), follow, |py, leases| leases.into_py_any(py))
    }

    /// Whether nothing is leased by any process, and all that is left is held or scheduled.
    fn is_drained(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| Ok(store.lease_within(0, Duration::ZERO)?.is_none()))
    }

    /// Pushes the links and retires the entry. Returns for each link whether it was enqueued.
    ///
    /// In the same step, it schedules a `revisit` with a new `payload`, sets `values`, and gives the
    /// history the `result` and the links that are `refused`. For a `text` or a `fingerprint`, the
    /// list says whether it `has_new_text`.
    #[pyo3(signature = (lease, links=None, **options))]
    fn complete(
        &self,
        lease: &Bound<'_, Lease>,
        links: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> Reply {
        let done = Done::new(links, options).map_err(|it| answers::with_none(lease.py(), it))?;
        let complete = move |store: &seenlog::Store, it| store.complete_page(it, done.completion());
        self.end(lease, complete, move |py, (completed, synced)| {
            let is_new = completed.as_ref().ok().and_then(|it| it.has_new_text);
            let enqueued = answers::all(py, (completed.map(|it| it.enqueued), synced))?;
            static COMPLETED: PyOnceLock<Py<PyType>> = PyOnceLock::new();
            let completed = COMPLETED.import(py, "seenlog", "Completed")?.call1((enqueued,))?;
            if is_new.is_some() {
                completed.setattr("has_new_text", is_new)?;
            }
            Ok(completed.unbind())
        })
    }

    /// For `seenlog.scrapy`: as `complete`, for a redirect, which does not count as done.
    #[pyo3(signature = (lease, links=None, **options))]
    fn _replace(
        &self,
        lease: &Bound<'_, Lease>,
        links: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> Reply {
        let done = Done::new(links, options)?;
        self.end(
            lease,
            move |store, it| store.complete_with(it, done.completion().replaced()),
            answers::all,
        )
    }

    /// Spends an attempt: the entry is retried after a back-off, or parked. False if too late.
    #[pyo3(signature = (lease, reason=String::new()), text_signature = "($self, lease, reason='')")]
    fn fail(&self, lease: &Bound<'_, Lease>, reason: String) -> Reply {
        self.set_back(lease, move |store, lease| store.fail(lease, &reason))
    }

    /// Parks the entry as failed at once. False if too late.
    #[pyo3(signature = (lease, reason=String::new()), text_signature = "($self, lease, reason='')")]
    fn park(&self, lease: &Bound<'_, Lease>, reason: String) -> Reply {
        self.set_back(lease, move |store, lease| store.park(lease, &reason))
    }

    /// Blames the entry's whole host, which rests. It costs no attempt. False if too late.
    #[pyo3(signature = (lease, reason=String::new()), text_signature = "($self, lease, reason='')")]
    fn unreachable(&self, lease: &Bound<'_, Lease>, reason: String) -> Reply {
        self.set_back(lease, move |store, lease| store.unreachable(lease, &reason))
    }

    /// Puts the entry off, at no cost in attempts. False if too late.
    fn defer(&self, lease: &Bound<'_, Lease>, delay: &Bound<'_, PyAny>) -> Reply {
        let delay = duration("delay", delay)?;
        self.set_back(lease, move |store, lease| store.defer(lease, delay))
    }

    /// Puts the entry back at no cost in attempts, and rests its whole host. False if too late.
    fn throttle(&self, lease: &Bound<'_, Lease>, delay: &Bound<'_, PyAny>) -> Reply {
        let delay = duration("delay", delay)?;
        self.set_back(lease, move |store, lease| store.throttle(lease, delay))
    }

    /// Makes the entry pending again at once.
    fn release(&self, lease: &Bound<'_, Lease>) -> Reply {
        self.set_back(lease, |_, lease| Ok(none(lease)))
    }

    /// Starts the lease's time-out afresh. False if too late.
    fn renew(&self, py: Python<'_>, lease: Py<Lease>) -> Reply {
        self.read(py, move |store| {
            lease.get().handle.peek(|it| store.renew(it)).unwrap_or(Ok(false))
        })
    }

    /// The entries that are neither done, failed nor waiting for a revisit.
    fn pending(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| store.pending().map(Listing::of_entries))
    }

    /// The entries that are parked as failed.
    fn failed(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| store.failed().map(Listing::of_entries))
    }

    /// The entries that wait for a revisit, or for a first visit that was put off.
    fn revisits(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| store.revisits().map(Listing::of_entries))
    }

    /// For `seenlog.aio`: the next items of a listing.
    fn _read_some(&self, py: Python<'_>, items: Py<Listing>) -> Reply {
        self.read(py, move |_| items.get().read_some())
    }

    /// Makes the failed entries pending again, or those whose URL matches. Returns how many.
    #[pyo3(signature = (glob=None))]
    fn retry_failed(&self, py: Python<'_>, glob: Option<Key>) -> Reply {
        self.change(py, move |store| match &glob {
            Some(glob) => store.retry_matching(|entry| entry.matches(glob)),
            None => store.retry_failed(),
        })
    }

    /// For `seenlog.scrapy`: as `retry_failed`, for the entries whose reason starts so.
    fn _retry_for(&self, py: Python<'_>, reason: String) -> Reply {
        self.change(py, move |store| {
            store.retry_matching(|entry| entry.reason().is_some_and(|r| r.starts_with(&reason)))
        })
    }

    /// One host, by any spelling or one of its URLs. `"*"` gives the defaults and the whole crawl.
    fn host(&self, py: Python<'_>, name: Key) -> Reply {
        self.read(py, move |store| store.host(name).map(Dict::of_host))
    }

    /// Changes the settings that are named, and returns the host as it then is.
    #[pyo3(signature = (name, **settings))]
    fn set_host(&self, py: Python<'_>, name: Key, settings: Option<&Bound<'_, PyDict>>) -> Reply {
        let change = steering::host_change(settings)?;
        self.change(py, move |store| store.set_host(name, change).map(Dict::of_host))
    }

    /// Every host, with most pending first.
    fn hosts(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| store.hosts().map(Listing::of_hosts))
    }

    /// The standing rules, each with how many pushes it has refused.
    fn rules(&self, py: Python<'_>) -> Reply {
        self.run(py, false, seenlog::Store::rules, |py, (rules, _)| {
            let rules = rules.map_err(to_python)?.into_iter();
            rules.map(|(rule, refused)| (to_pair(rule), refused)).into_py_dict(py)?.into_py_any(py)
        })
    }

    /// Removes some rules and then adds others, in one step. A rule is a pair: `("max-depth", 3)`.
    #[pyo3(signature = (*, add=None, remove=None))]
    fn change_rules(
        &self,
        py: Python<'_>,
        add: Option<&Bound<'_, PyAny>>,
        remove: Option<&Bound<'_, PyAny>>,
    ) -> Reply {
        let (add, remove) = (steering::rules(add)?, steering::rules(remove)?);
        self.change(py, move |store| store.change_rules(&add, &remove).map(none))
    }

    /// What became of a URL.
    fn status(&self, py: Python<'_>, url: Key) -> Reply {
        let is_spiders = self.is_spiders.clone();
        self.read(py, move |store| status::of_url(store, url.as_ref(), &is_spiders))
    }

    /// The status of each URL that has a history, or of those that match.
    #[pyo3(signature = (glob=None, *, state=None, since=None))]
    fn history(
        &self,
        py: Python<'_>,
        glob: Option<Key>,
        state: Option<&str>,
        since: Option<&Bound<'_, PyAny>>,
    ) -> Reply {
        let state = state.map(status::parse_state).transpose()?;
        let choice = Choice { glob, state, since: since.map(status::parse_time).transpose()? };
        self.read(py, |store| Ok(Listing::of_history(store.history()?, choice)))
    }

    /// Pushes again the URLs that are done, dropped or refused, or those that match. Returns how many.
    #[pyo3(signature = (state, glob=None, *, matches=None))]
    fn push_again(
        &self,
        py: Python<'_>,
        state: &str,
        glob: Option<Key>,
        matches: Option<Py<PyAny>>,
    ) -> Reply {
        let (state, choice) = (status::parse_state(state)?, Choice { glob, ..Choice::default() });
        let push = move |store: &_| status::push_again(store, state, &choice, matches.as_ref());
        self.run(py, true, push, |py, ((queued, raised), synced)| {
            raised.map_or_else(|| reply(py, (queued, synced)), Err)
        })
    }

    /// Gives a pending URL another priority. False if it is not pending, or is leased.
    fn set_priority(&self, py: Python<'_>, url: Key, priority: i32) -> Reply {
        self.change(py, move |store| store.set_priority(url, priority))
    }

    /// The digest of a URL's key, as an entry and the `links` of a status have it.
    fn digest(&self, py: Python<'_>, url: Key) -> Reply {
        self.read(py, move |store| Ok(store.digests(&[url])[0].to_bytes()))
    }

    /// The page that `seenlog crawl` saved for a URL. `folder` is where its archives are, if they moved.
    #[pyo3(signature = (url, folder=None))]
    fn saved_page(&self, py: Python<'_>, url: String, folder: Option<PathBuf>) -> Reply {
        let read = move |store: &_| seenlog::crawl::saved_page(store, &url, folder.as_deref());
        self.run(py, false, read, |py, (page, _)| status::saved_page(py, page))
    }

    /// The patterns of every host, with most done first.
    fn patterns(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| {
            Ok(store.patterns()?.into_iter().map(Pattern::from).collect::<Vec<_>>())
        })
    }

    /// Steers the pattern of this name. `"*"` releases or resets them all.
    #[pyo3(signature = (name, *, release=false, cap=None, first=false, reset=false))]
    fn set_pattern(
        &self,
        py: Python<'_>,
        name: String,
        release: bool,
        cap: Option<u64>,
        first: bool,
        reset: bool,
    ) -> Reply {
        let changes = patterns::changes([reset, release, first], cap)?;
        self.change(py, move |store| {
            changes.into_iter().try_for_each(|change| store.set_pattern(&name, change)).map(none)
        })
    }

    /// Writes all that the store holds to a private file, for `import_store`.
    fn export(&self, py: Python<'_>, file: PathBuf) -> Reply {
        self.read(py, move |store| seenlog::cli::export_to(store, &file).map(none))
    }

    /// The rule that refuses a URL at this depth, if one does.
    #[pyo3(signature = (url, depth=0))]
    fn refusing_rule(&self, py: Python<'_>, url: Key, depth: u32) -> Reply {
        self.read(py, move |store| Ok(store.refusing_rule(url, depth)?.map(to_pair)))
    }

    /// The value of this name, or `None`.
    fn value(&self, py: Python<'_>, name: String) -> Reply {
        self.read(py, move |store| store.value(&name))
    }

    /// The values whose names have this prefix, by name.
    #[pyo3(signature = (prefix = String::new()), text_signature = "($self, prefix='')")]
    fn values(&self, py: Python<'_>, prefix: String) -> Reply {
        self.read(py, move |store| {
            store.values(&prefix).collect::<seenlog::Result<BTreeMap<_, _>>>()
        })
    }

    /// Keeps a small value, such as a crawler's own state.
    fn set_value(&self, py: Python<'_>, name: String, value: PyBackedBytes) -> Reply {
        self.change(py, move |store| store.set_value(&name, &value).map(none))
    }

    /// Removes a value, if there is one of this name.
    fn remove_value(&self, py: Python<'_>, name: String) -> Reply {
        self.change(py, move |store| store.remove_value(&name).map(none))
    }

    /// Waits until every change so far would survive a power cut.
    fn sync(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| store.sync().map(none))
    }

    /// Merges the store's files into as few bytes as possible.
    fn compact(&self, py: Python<'_>) -> Reply {
        self.read(py, |store| store.compact().map(none))
    }

    /// Syncs and unlocks the store. Closing it again, or in a forked child, does nothing.
    ///
    /// While an exception is being handled, it counts a crash against the leases that are out.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.shut_down(py, crash::is_under_way())
    }

    fn __enter__<'py>(this: Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        this.get().call(this.py(), |_| Ok(()))?;
        Ok(this)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.shut_down(py, _exception.get_item(1).is_ok_and(|value| crash::is_crash(&value)))
    }

    fn __repr__(&self) -> String {
        format!("<seenlog.Store {:?}>", self.location)
    }
}

/// Whether a location is meant as the address of a fleet rather than the path of a folder.
#[pyfunction]
pub fn is_fleet(location: PathBuf) -> bool {
    seenlog::is_fleet(location)
}
