//! What the sessions of one writer share.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use event_listener::{Event, Listener};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::folder::engine::{Engine, Terms};
use crate::model::Leasing;

pub struct Hub {
    pub path: PathBuf,
    pub store_id: u128,
    /// `None` once the store is closing. Each request holds it, so that closing waits for them.
    engine: RwLock<Option<Engine>>,
    is_closed: AtomicBool,
    closing: Event,
    /// Nothing is leased at first, so that the last writer's clients can reclaim what they hold.
    leasing_begins: OnceLock<()>,
    /// Of each session.
    leasings: Mutex<HashMap<u64, Leasing>>,
    /// Held while values are read, and from the moment that a client is last known to be alive until
    /// its values are set. So a client that takes a dead one's place never reads a value, such as the
    /// length of an output file, that the dead one is still to change.
    pub values: Mutex<()>,
}

impl Hub {
    pub fn new(engine: &Engine) -> Self {
        Self {
            path: engine.state.space.path().to_owned(),
            store_id: engine.state.space.files.store_id,
            engine: RwLock::new(Some(engine.guest(engine.terms))),
            is_closed: AtomicBool::new(false),
            closing: Event::new(),
            leasing_begins: OnceLock::new(),
            leasings: Mutex::default(),
            values: Mutex::new(()),
        }
    }

    /// `None` if the store is closing.
    pub fn with_engine<T>(&self, terms: Terms, call: impl FnOnce(&Engine) -> T) -> Option<T> {
        self.engine.read().as_ref().map(|engine| call(&engine.guest(terms)))
    }

    pub fn wait_for_reclaims(&self) {
        self.leasing_begins.wait();
    }

    pub fn begin_leasing(&self) {
        self.leasing_begins.get_or_init(|| ());
    }

    /// Notes what a session asks for hosts, or that it has ended.
    pub fn set_leasing(&self, session: u64, leasing: Option<Leasing>) {
        let mut leasings = self.leasings.lock();
        match leasing {
            Some(leasing) => leasings.insert(session, leasing),
            None => leasings.remove(&session),
        };
        if let Some(engine) = &*self.engine.read() {
            engine.set_leasing(leasings.values().fold(engine.terms.leasing, Leasing::as_polite_as));
        }
    }

    /// Takes no more requests, and waits for those that are under way.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.engine.write().take();
        self.closing.notify(usize::MAX);
        // Those who wait for a lease learn that it is closed.
        self.begin_leasing();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    pub fn closes_within(&self, time: Duration) -> bool {
        let closing = self.closing.listen();
        self.is_closed() || closing.wait_timeout(time).is_some()
    }
}
