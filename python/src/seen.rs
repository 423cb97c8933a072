//! The seen-set's calls, for one key and for any iterable of keys.

use pyo3::prelude::*;
use seenlog::Digest;

use crate::answers::{self, Answers};
use crate::backend::Reply;
use crate::errors::to_python;
use crate::key::{self, Key};
use crate::store::Store;

/// Few enough that the keys are still in the cache when they are hashed.
const HASH_BATCH_KEYS: usize = 8192;
/// The most keys of one call that go into one atomic record.
const RECORD_KEYS: usize = 1_000_000;

/// A call, and whether it changes the store.
pub type Question = (fn(&seenlog::Store, &[Digest]) -> seenlog::Result<Vec<bool>>, bool);

pub const INSERT: Question = (seenlog::Store::insert_digests, true);
pub const CONTAINS: Question = (seenlog::Store::contains_digests, false);
pub const FORGET: Question = (seenlog::Store::forget_digests, true);

impl Store {
    pub fn ask_one(&self, py: Python<'_>, key: Key, (call, is_change): Question) -> Reply {
        self.run(py, is_change, move |store| call(store, &store.digests(&[&key])), answers::one)
    }

    pub fn ask_many(&self, keys: &Bound<'_, PyAny>, question: Question) -> Reply {
        let (py, (call, _)) = (keys.py(), question);
        if self.bell.is_some() {
            let keys = key::iterate(keys)?.map(|key| key?.extract()).collect::<PyResult<_>>();
            return self.begin_many(py, keys.map_err(|e| answers::with_none(py, e))?, question);
        }
        Answers::of(py, |answers| {
            // Every key is hashed before any is recorded, so an iterable that raises marks nothing.
            for record in self.digests(keys)?.chunks(RECORD_KEYS) {
                py.check_signals()?;
                answers.add(self.call(py, |store| Ok(call(store, record)))?)?;
            }
            Ok(())
        })
    }

    fn begin_many(&self, py: Python<'_>, keys: Vec<Key>, (call, is_change): Question) -> Reply {
        let ask = move |store: &seenlog::Store| {
            let mut results = Vec::new();
            for record in keys.chunks(RECORD_KEYS) {
                if results.last().is_none_or(Result::is_ok) {
                    results.push(call(store, &store.digests(record)));
                }
            }
            results
        };
        self.run(py, is_change, ask, |py, (results, synced)| {
            Answers::of(py, |answers| {
                results.into_iter().try_for_each(|result| answers.add(result))?;
                synced.map_err(to_python)
            })
        })
    }

    fn digests(&self, keys: &Bound<'_, PyAny>) -> PyResult<Vec<Digest>> {
        let py = keys.py();
        let mut keys = key::iterate(keys)?;
        let mut digests = Vec::new();
        let mut batch: Vec<Key> = Vec::new();
        loop {
            for key in keys.by_ref().take(HASH_BATCH_KEYS) {
                batch.push(key?.extract()?);
            }
            digests.extend(self.call(py, |store| Ok(store.digests(&batch)))?);
            if batch.len() < HASH_BATCH_KEYS {
                return Ok(digests);
            }
            batch.clear();
            py.check_signals()?;
        }
    }
}
