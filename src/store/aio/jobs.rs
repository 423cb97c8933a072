//! What tasks leave for the store's threads to do: calls, and leases to give back.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::queue::Queue;
use crate::model::Courier;
use crate::{Lease, Result, Store};

/// A call. It returns what is to be done once its change is durable, if it must wait for that.
pub type Job = Box<dyn FnOnce(&Store) -> Option<Answer> + Send>;
/// It is told whether the sync succeeded.
pub type Answer = Box<dyn FnOnce(Result<()>) + Send>;

pub struct Jobs {
    pub queue: Queue<Job>,
    /// The giving back of each lease that a task has dropped.
    dropped: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
    /// Held while those are given back, so that a later call finds their entries pending.
    giving_back: Mutex<()>,
}

impl Jobs {
    pub fn new() -> Self {
        Self { queue: Queue::new(), dropped: Mutex::default(), giving_back: Mutex::new(()) }
    }

    /// Leases that take no wait and no I/O to drop.
    pub fn lease(
        self: &Arc<Self>,
        store: &Store,
        max: usize,
        wait: Duration,
    ) -> Result<Option<Vec<Lease>>> {
        let jobs = self.clone();
        let courier: Courier = Arc::new(move |give_back| {
            jobs.dropped.lock().push(give_back);
            jobs.queue.push(Box::new(|_| None));
        });
        let for_task = |lease: Lease| lease.returned_by(courier.clone());
        Ok(store.lease_within(max, wait)?.map(|leases| leases.into_iter().map(for_task).collect()))
    }

    pub fn settle_dropped(&self) {
        let _turn = self.giving_back.lock();
        let dropped = std::mem::take(&mut *self.dropped.lock());
        dropped.into_iter().for_each(|give_back| give_back());
    }
}
