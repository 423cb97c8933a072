//! A clock that moves only when told to.

use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{Clock, Moment};

/// A clock that stands still until it is moved.
#[derive(Debug)]
pub struct SimClock(Mutex<Moment>);

impl SimClock {
    /// A clock that shows this many milliseconds since 1970.
    pub fn at(wall_ms: u64) -> Self {
        Self(Mutex::new(Moment { wall_ms, monotonic: Duration::ZERO }))
    }

    /// Lets time pass.
    pub fn advance(&self, time: Duration) {
        let mut reading = self.0.lock();
        reading.wall_ms += time.as_millis() as u64;
        reading.monotonic += time;
    }

    /// Sets the wall clock, as an administrator would. No time passes.
    pub fn set_wall_ms(&self, wall_ms: u64) {
        self.0.lock().wall_ms = wall_ms;
    }
}

impl Clock for SimClock {
    fn wall_ms(&self) -> u64 {
        self.0.lock().wall_ms
    }

    fn monotonic(&self) -> Duration {
        self.0.lock().monotonic
    }
}
