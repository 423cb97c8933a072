//! Waking the background threads, and stopping them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::environment::Step;

pub const STEPS: [Step; 3] = [Step::Sync, Step::Checkpoint, Step::Compaction];

/// Well within the second that [`Durability::Process`](crate::Durability::Process) promises.
const SYNC_INTERVAL: Duration = Duration::from_millis(200);
/// How often work that was put off is tried again, and expired snapshots are looked for.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Signals {
    is_stopping: AtomicBool,
    bells: [(Mutex<bool>, Condvar); STEPS.len()],
}

impl Signals {
    pub fn wake(&self, step: Step) {
        let (has_rung, bell) = &self.bells[step as usize];
        *has_rung.lock() = true;
        bell.notify_one();
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        STEPS.into_iter().for_each(|step| self.wake(step));
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    pub fn wait(&self, step: Step) {
        let (has_rung, bell) = &self.bells[step as usize];
        let interval = if step == Step::Sync { SYNC_INTERVAL } else { RETRY_INTERVAL };
        let mut has_rung = has_rung.lock();
        bell.wait_while_for(&mut has_rung, |has_rung| !*has_rung, interval);
        *has_rung = false;
    }
}
