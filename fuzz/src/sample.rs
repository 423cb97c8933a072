//! Valid stores to start from, and a workout for one that may hold anything.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use seenlog::internals::{SimClock, SimDisk, repair_with, verify_with};
use seenlog::{Error, HostChange, Options, Result, Store, UrlState};

use crate::harness::check::drain;
use crate::harness::model::{DIGESTS, KEYS, View, url};
use crate::harness::run::{Outcome, run};
use crate::harness::scenario::{Action, Checks, STORE, Scenario, Setup};
use crate::harness::steering::block;

const SAMPLES: usize = 32;
pub const REPAIRED: &str = "/repaired";

/// A closed store of some flavour, with the files that a random workload left.
pub struct Sample {
    pub setup: Setup,
    pub disk: SimDisk,
    pub clock: Arc<SimClock>,
    pub view: View,
    /// Whether to repair it too, which takes longer than all else.
    pub is_to_be_repaired: bool,
}

impl Sample {
    /// A copy of its own for the caller.
    pub fn pick(choice: u8) -> Self {
        static ALL: LazyLock<Vec<Outcome>> = LazyLock::new(|| {
            let workload = |seed| Scenario::from_seed(seed, 40, Action::is_faultless);
            let outcome = |seed| run(&Scenario { checks: Checks::Never, ..workload(seed) });
            (0..SAMPLES as u64).map(outcome).collect()
        });
        let index = usize::from(choice) % SAMPLES;
        let Outcome { disk, now_ms, view, .. } = &ALL[index];
        Self {
            setup: Setup::from_seed(index as u64),
            disk: disk.after_kill(),
            clock: Arc::new(SimClock::at(*now_ms)),
            view: view.clone(),
            is_to_be_repaired: choice >= 192,
        }
    }

    /// Options that take the store's settings, whatever they have become.
    pub fn options(&self) -> Options {
        let environment = self.setup.environment(&self.disk, &self.clock);
        Options::new().environment(environment).memory(1 << 20).create(false)
    }

    /// Verifies and repairs the store, and then uses it for all that a store does. Any step may
    /// find damage. But a repair's output must be sound, and what the store takes it must keep.
    pub fn work_out(&self) {
        let options = self.options();
        allow_damage(verify_with(Path::new(STORE), options.setup()));
        if self.is_to_be_repaired
            && allow_damage(repair_with(Path::new(STORE), Path::new(REPAIRED), options.setup()))
                .is_some()
        {
            let report = verify_with(Path::new(REPAIRED), options.setup()).unwrap();
            assert!(report.is_sound(), "a repair made this: {report:?}");
        }
        allow_damage(options.open(STORE).and_then(|store| self.use_all_of(store)));
    }

    fn use_all_of(&self, store: Store) -> Result<()> {
        let stats = store.stats()?;
        store.contains_digests(&DIGESTS)?;
        if stats.capacity.is_none() {
            let mut entries = store.pending()?.chain(store.failed()?).chain(store.revisits()?);
            entries.try_for_each(|entry| entry.map(drop))?;
            if store.keeps_history() {
                store.history()?.try_for_each(|status| status.map(drop))?;
                (0..KEYS).try_for_each(|key| store.status(url(key)).map(drop))?;
                // Each is a shorter path to two keys in three.
                store.push_many(&Vec::from_iter((0..KEYS).map(url)))?;
                store.set_priority(url(1), 1)?;
                store.push_again(UrlState::Done, |_| true)?;
            }
            store.hosts()?;
            store.patterns()?;
            store.values("").try_for_each(|value| value.map(drop))?;
            store.change_rules(&[], &[block(0)])?;
            store.set_host("host0.example", HostChange::new().resume())?;
            store.push("https://host0.example/pushed")?;
            store.lease()?.map(|lease| store.fail(lease, "it failed")).transpose()?;
            store.retry_failed()?;
            drain(&store, &self.clock)?;
        }
        let is_new = store.insert("inserted")?;
        store.compact()?;
        store.close()?;
        let is_kept = self.options().read_only(true).open(STORE)?.contains("inserted")?;
        assert!(is_kept || !is_new || stats.expire_after.is_some_and(|time| time.is_zero()));
        Ok(())
    }
}

/// Panics on any error but those that blame a file.
pub fn allow_damage<T>(outcome: Result<T>) -> Option<T> {
    match outcome {
        Err(Error::Damaged { .. } | Error::NewerFormat { .. }) => None,
        outcome => Some(outcome.unwrap()),
    }
}
