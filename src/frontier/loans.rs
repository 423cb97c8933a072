//! The leases that are out, and when each times out.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;

use super::Entry;

/// Leases by their rows' serial numbers. A row is leased again only once its last lease has been
/// dropped, and a time-out gives the entry a new row; so a serial number names one lease.
#[derive(Default)]
pub struct Loans {
    by_serial: HashMap<u64, (Entry, Duration)>,
    by_deadline: BTreeSet<(Duration, u64)>,
}

impl Loans {
    pub fn is_empty(&self) -> bool {
        self.by_serial.is_empty()
    }

    pub fn get(&self, serial: u64) -> Option<&Entry> {
        self.by_serial.get(&serial).map(|(entry, _)| entry)
    }

    pub fn insert(&mut self, serial: u64, entry: Entry, deadline: Duration) {
        self.by_serial.insert(serial, (entry, deadline));
        self.by_deadline.insert((deadline, serial));
    }

    pub fn remove(&mut self, serial: u64) -> Option<Entry> {
        let (entry, deadline) = self.by_serial.remove(&serial)?;
        self.by_deadline.remove(&(deadline, serial));
        Some(entry)
    }

    pub fn is_overdue(&self, serial: u64, now: Duration) -> bool {
        self.by_serial.get(&serial).is_some_and(|&(_, deadline)| deadline <= now)
    }

    /// The leases that time out by `now`, earliest first.
    pub fn overdue(&self, now: Duration) -> impl Iterator<Item = &Entry> {
        self.by_deadline.range(..=(now, u64::MAX)).filter_map(|&(_, serial)| self.get(serial))
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.by_deadline.first().map(|&(deadline, _)| deadline)
    }
}
