//! One run of a scenario: the store's lives, one after another, and the hook that watches them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use seenlog::internals::{Clock, PowerCut, SimClock, SimDisk};
use seenlog::{Error, Store};

use super::check::{Checker, Moment, Note, Tally, abandon, look};
use super::hook::Watch;
use super::model::{History, Tag, View};
use super::operations::Loan;
use super::scenario::{Action, Checks, Op, START_MS, STORE, Scenario, Setup};

/// What a run leaves, once its store is closed.
pub struct Outcome {
    pub disk: SimDisk,
    pub now_ms: u64,
    pub view: View,
    pub tally: Tally,
    /// How many calls could have been made to fail.
    pub calls: usize,
    /// How many operations ran in the middle of others.
    pub intrusions: usize,
    /// The extensions of the files that were written, and of those that were removed.
    pub written: BTreeSet<String>,
    pub removed: BTreeSet<String>,
}

/// The hook calls back into this, so no lock here is held across a call on the store.
pub struct Run {
    pub setup: Setup,
    pub clock: Arc<SimClock>,
    pub history: Mutex<History>,
    pub loans: Mutex<Vec<Loan>>,
    /// The entries whose leases are past their time, and their attempts until then.
    pub overdue: Mutex<Vec<(Tag, u32)>>,
    pub watch: Mutex<Watch>,
    pub checks: Checks,
    disk: Mutex<SimDisk>,
    store: Mutex<Option<Arc<Store>>>,
    next_tag: AtomicU32,
}

/// Runs a scenario, and panics if the store breaks a promise.
pub fn run(scenario: &Scenario) -> Outcome {
    let setup = scenario.setup;
    let run = Arc::new(Run {
        setup,
        clock: Arc::new(SimClock::at(START_MS)),
        history: Mutex::new(History::new(setup.flavour)),
        loans: Mutex::default(),
        overdue: Mutex::default(),
        watch: Mutex::new(Watch { rng: Rng::with_seed(setup.seed), ..Watch::default() }),
        checks: scenario.checks,
        disk: Mutex::default(),
        store: Mutex::default(),
        next_tag: AtomicU32::new(0),
    });
    let mut checker = Checker { setup, rng: Rng::with_seed(setup.seed), tally: Tally::default() };
    run.attach(SimDisk::new());
    for (index, &op) in scenario.ops.iter().enumerate() {
        let _note = Note(|| format!("in operation {index}, {op:?}, with {setup:?}"));
        run.perform(op);
        run.check(&mut checker);
    }
    let _note = Note(|| format!("in closing, with {setup:?}"));
    run.perform(Op { action: Action::FreeDisk, seed: 0 });
    run.store();
    run.close();
    run.check(&mut checker);
    let disk = run.disk();
    disk.clear_hook();
    if scenario.checks != Checks::Never {
        checker.check(&run.moment(), 1);
    }
    let reader = setup.options(&disk, &run.clock).read_only(true).open(STORE).unwrap();
    let view = look(&reader, setup.flavour, &run.clock).unwrap();
    run.history.lock().reopened(&view, run.clock.wall_ms());
    let Watch { calls, intrusions, written, removed, .. } = std::mem::take(&mut *run.watch.lock());
    let (now_ms, tally) = (run.clock.wall_ms(), checker.tally);
    Outcome { disk, now_ms, view, tally, calls, intrusions, written, removed }
}

impl Run {
    pub fn new_tag(&self) -> Tag {
        self.next_tag.fetch_add(1, Ordering::Relaxed)
    }

    fn disk(&self) -> SimDisk {
        self.disk.lock().clone()
    }

    fn attach(self: &Arc<Self>, disk: SimDisk) {
        let run = self.clone();
        disk.set_hook(move |call| run.before(call));
        *self.disk.lock() = disk;
    }

    fn perform(self: &Arc<Self>, op: Op) {
        let mut rng = Rng::with_seed(op.seed);
        match op.action {
            Action::PassTime => self.clock.advance(Duration::from_millis(rng.u64(..40_000))),
            Action::Crash { after_calls } => self.watch.lock().calls_to_crash = Some(after_calls),
            Action::Fault { after_calls, faults } => {
                let spared = std::iter::repeat_n(None, after_calls);
                self.watch.lock().faults = spared.chain(faults.iter().copied().map(Some)).collect();
            }
            Action::FillDisk => self.set_room(Some(rng.u64(..3000))),
            Action::FreeDisk => self.set_room(None),
            Action::Reopen => {
                self.close();
                self.store();
            }
            _ => self.call(op),
        }
        self.note_moment();
        let crash = self.watch.lock().crash.take();
        if let Some(moment) = crash {
            let cut = rng.bool().then(|| PowerCut::Random(rng.u64(..)));
            self.go_on_from(moment.crashed(cut));
        }
    }

    fn set_room(&self, room_bytes: Option<u64>) {
        let (disk, mut watch) = (self.disk(), self.watch.lock());
        disk.set_capacity(room_bytes.map(|bytes| disk.used_bytes() + bytes));
        watch.is_full = room_bytes.is_some();
        watch.has_excuse |= watch.is_full;
    }

    fn call(&self, op: Op) {
        let store = self.store();
        let has_gaps = matches!(op.action, Action::Step(_) | Action::Read);
        self.watch.lock().host = has_gaps.then_some(op.action);
        let outcome = if op.action == Action::Read { self.read() } else { self.apply(&store, op) };
        self.watch.lock().host = None;
        let Err(error) = outcome else { return };
        self.expect_excuse(&error);
        let loans = std::mem::take(&mut *self.loans.lock());
        for loan in loans {
            self.note_if_overdue(&loan);
        }
        if let Err(error) = store.batch_digests(&[]).map(drop) {
            assert!(matches!(error, Error::Poisoned { .. }), "{error}");
            drop(store);
            return self.close();
        }
        let view = self.look_at(&store);
        self.history.lock().resume_from(&view, self.clock.wall_ms());
    }

    fn history_now(&self) -> History {
        self.history.lock().clone()
    }

    fn expect_excuse(&self, error: &Error) {
        let is_io = matches!(error, Error::Io { .. } | Error::Poisoned { .. });
        assert!(is_io && self.watch.lock().has_excuse, "nothing explains this: {error}");
    }

    /// The open store. If there is none, it is opened, as often as the disk makes that fail.
    pub fn store(&self) -> Arc<Store> {
        loop {
            if let Some(store) = self.store.lock().clone() {
                return store;
            }
            let mut watch = self.watch.lock();
            watch.has_excuse = watch.is_full;
            let options = self.setup.options(&self.disk(), &self.clock).create(!watch.is_created);
            drop(watch);
            match options.open(STORE) {
                Ok(store) => {
                    let view = self.look_at(&store);
                    let reopened = self.history_now().reopened(&view, self.clock.wall_ms());
                    *self.history.lock() = reopened;
                    self.watch.lock().is_created = true;
                    *self.store.lock() = Some(Arc::new(store));
                }
                Err(error) => {
                    self.expect_excuse(&error);
                    self.set_room(None);
                }
            }
        }
    }

    /// Closes the store with its leases still out.
    fn close(&self) {
        let Some(store) = self.store.lock().take() else { return };
        match Arc::into_inner(store).expect("nothing else holds the store").close() {
            Ok(()) => self.history.lock().make_durable(),
            Err(error) => {
                self.expect_excuse(&error);
                self.watch.lock().crashes += 1;
            }
        }
        self.loans.lock().clear();
        self.overdue.lock().clear();
    }

    fn go_on_from(self: &Arc<Self>, crashed: Moment) {
        let (store, loans) = (self.store.lock().take(), std::mem::take(&mut *self.loans.lock()));
        abandon((store, loans), &self.disk());
        self.overdue.lock().clear();
        self.attach(crashed.disk);
        *self.history.lock() = crashed.history;
        let mut watch = self.watch.lock();
        watch.crashes += 1;
        (watch.is_created, watch.is_full) = (crashed.is_created, false);
    }

    /// A reader shows all that had returned before it opened, whatever the writer does meanwhile.
    pub fn read(&self) -> seenlog::Result<()> {
        let opening = self.history_now();
        let reader = self.setup.options(&self.disk(), &self.clock).read_only(true).open(STORE)?;
        let view = self.look_at(&reader);
        self.history.lock().since(&opening).reopened(&view, self.clock.wall_ms());
        Ok(())
    }

    fn look_at(&self, store: &Store) -> View {
        self.sheltered(|| look(store, self.setup.flavour, &self.clock).unwrap())
    }

    pub fn moment(&self) -> Moment {
        let (disk, is_created) = (self.disk().after_kill(), self.watch.lock().is_created);
        Moment { disk, history: self.history_now(), now_ms: self.clock.wall_ms(), is_created }
    }

    fn check(&self, checker: &mut Checker) {
        let moments = std::mem::take(&mut self.watch.lock().unchecked);
        moments.iter().for_each(|moment| checker.check(moment, 1));
    }
}
