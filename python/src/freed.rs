//! Leases whose Python objects were freed before they were ended.
//!
//! An exception frees objects on its way to the `with` block that it leaves, and is hidden from
//! those in a generator. A lease that went back at once would escape the blame for it. So it stays
//! out until the program goes on with its work, or a moment has passed with no exception in sight.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::backend::Backend;
use crate::crash;

const GRACE: Duration = Duration::from_secs(1);

/// The freed leases of one store. Dropping one gives it back, so that is done without the GIL.
#[derive(Default)]
pub struct Freed {
    /// Never held during I/O, since an event loop takes it to free a lease.
    waiting: Mutex<Waiting>,
    /// Held while leases are given back, so that a later call finds their entries pending.
    giving_back: Mutex<()>,
}

#[derive(Default)]
struct Waiting {
    /// Each with the time at which it goes back unasked, if no crash was in sight.
    leases: Vec<(seenlog::Lease, Option<Instant>)>,
    has_timer: bool,
}

impl Freed {
    pub fn add(self: &Arc<Self>, lease: seenlog::Lease, is_crash: bool) {
        if !is_crash && crash::has_stopped_cleanly() {
            return drop(lease);
        }
        let due = (!is_crash).then(|| Instant::now() + GRACE);
        let mut waiting = self.waiting.lock();
        waiting.leases.push((lease, due));
        if due.is_some() && !waiting.has_timer {
            let freed = Arc::clone(self);
            let timer = thread::Builder::new().spawn(move || while freed.give_back_due() {});
            // Without a thread, the store's next call gives it back.
            waiting.has_timer = timer.is_ok();
        }
    }

    /// Never waits, so it is safe with the GIL and in a forked child.
    pub fn has_any(&self) -> bool {
        self.waiting.try_lock().is_none_or(|waiting| !waiting.leases.is_empty())
            || self.giving_back.is_locked()
    }

    pub fn give_back(&self) {
        let _turn = self.giving_back.lock();
        drop(self.take(|_| true));
    }

    /// Closes their store while they are still out, so that they end as its other leases do.
    pub fn close(&self, store: Backend, is_crash: bool) -> seenlog::Result<()> {
        let _turn = self.giving_back.lock();
        let closed = store.close(is_crash);
        drop(self.take(|_| true));
        closed
    }

    fn take(&self, is_wanted: impl Fn(Option<Instant>) -> bool) -> Vec<seenlog::Lease> {
        let leases = &mut self.waiting.lock().leases;
        leases.extract_if(.., |(_, due)| is_wanted(*due)).map(|(lease, _)| lease).collect()
    }

    /// One round of the timer. Returns whether another is needed.
    fn give_back_due(&self) -> bool {
        thread::sleep(GRACE / 4);
        let (_turn, now) = (self.giving_back.lock(), Instant::now());
        drop(self.take(|due| due.is_some_and(|due| due <= now)));
        let mut waiting = self.waiting.lock();
        waiting.has_timer = waiting.leases.iter().any(|(_, due)| due.is_some());
        waiting.has_timer
    }
}
