//! The leases that are out, and when each times out.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

use super::hosts::HostSlot;
use crate::model::Entry;

/// Stale deadlines are not worth a sweep until there are this many.
const LEAST_SWEPT: usize = 1024;

/// Leases by their rows' serial numbers. A row is leased again only once its last lease has been
/// dropped, and a time-out gives the entry a new row; so a serial number names one lease.
#[derive(Default)]
pub struct ActiveLeases {
    by_serial: BySerial,
    /// Earliest first. That of a lease which has ended or been renewed is stale, and stays until it
    /// is first, or is swept out.
    deadlines: VecDeque<(Duration, u64)>,
}

type BySerial = HashMap<u64, (Leased, Duration)>;

/// The host is kept beside the entry, since looking it up again would miss the cache twice.
pub struct Leased {
    pub entry: Entry,
    pub host: HostSlot,
    /// On the monotonic clock, if it began under this writer.
    pub began: Option<Duration>,
}

impl ActiveLeases {
    pub fn count(&self) -> u64 {
        self.by_serial.len() as u64
    }

    #[inline]
    pub fn get(&self, serial: u64) -> Option<&Entry> {
        self.leased(serial).map(|leased| &leased.entry)
    }

    #[inline]
    pub fn leased(&self, serial: u64) -> Option<&Leased> {
        self.by_serial.get(&serial).map(|(leased, _)| leased)
    }

    #[inline]
    pub fn insert(&mut self, serial: u64, leased: Leased, deadline: Duration) {
        self.by_serial.insert(serial, (leased, deadline));
        // One handle's leases are equally long, so its deadlines come in order.
        if self.deadlines.back().is_none_or(|&(last, _)| last <= deadline) {
            self.deadlines.push_back((deadline, serial));
        } else {
            let place = self.deadlines.partition_point(|&(other, _)| other <= deadline);
            self.deadlines.insert(place, (deadline, serial));
        }
        if self.deadlines.len() > 2 * self.by_serial.len() + LEAST_SWEPT {
            let current = self.by_serial.iter().map(|(&serial, &(_, deadline))| (deadline, serial));
            self.deadlines = current.collect();
            self.deadlines.make_contiguous().sort_unstable();
        }
    }

    #[inline]
    pub fn remove(&mut self, serial: u64) -> Option<Leased> {
        let (leased, deadline) = self.by_serial.remove(&serial)?;
        // Most leases end in the order in which they began.
        if self.deadlines.front() == Some(&(deadline, serial)) {
            self.deadlines.pop_front();
        }
        Some(leased)
    }

    pub fn is_overdue(&self, serial: u64, now: Duration) -> bool {
        self.by_serial.get(&serial).is_some_and(|&(_, deadline)| deadline <= now)
    }

    /// The leases that time out by `now`, earliest first, and then oldest row first.
    pub fn overdue(&mut self, now: Duration) -> impl Iterator<Item = &Entry> {
        while self.deadlines.front().is_some_and(|&first| due(&self.by_serial, first).is_none()) {
            self.deadlines.pop_front();
        }
        let passed = match self.deadlines.partition_point(|&(deadline, _)| deadline <= now) {
            0 => &mut [],
            count => &mut self.deadlines.make_contiguous()[..count],
        };
        passed.sort_unstable();
        // A row that was leased twice in one tick of the clock has the same deadline twice.
        passed.chunk_by(PartialEq::eq).filter_map(|same| due(&self.by_serial, same[0]))
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        let mut current = self.deadlines.iter().filter(|&&it| due(&self.by_serial, it).is_some());
        current.next().map(|&(deadline, _)| deadline)
    }
}

/// The entry that is due back at this deadline, unless that is stale.
fn due(by_serial: &BySerial, (deadline, serial): (Duration, u64)) -> Option<&Entry> {
    by_serial.get(&serial).filter(|(_, current)| *current == deadline).map(|(it, _)| &it.entry)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::model::{Fields, Row};

    fn entry(serial: u64) -> Entry {
        let mut row = Vec::new();
        Fields { id: serial, ..Fields::default() }.encode(serial, 4, &mut row);
        Entry::from_row(Row::parse(&row).unwrap())
    }

    #[test]
    fn each_lease_is_overdue_once_and_a_stuck_one_keeps_no_pile_behind_it() {
        let (mut leases, mut expected) = (ActiveLeases::default(), BTreeMap::new());
        let (mut random, mut now) = (fastrand::Rng::with_seed(1), Duration::ZERO);
        for step in 0..20_000 {
            now += Duration::from_secs(random.u64(..20) / 19);
            // Row 0 is stuck for the first half.
            let serial = if step == 0 { 0 } else { random.u64(u64::from(step < 10_000)..9) };
            assert_eq!(leases.remove(serial).is_some(), expected.remove(&serial).is_some());
            if step == 0 || random.bool() {
                let deadline = now + Duration::from_secs(random.u64(..2));
                leases.insert(
                    serial,
                    Leased { entry: entry(serial), host: 0, began: None },
                    deadline,
                );
                expected.insert(serial, deadline);
            }
            let mut by_deadline: Vec<_> = expected.iter().map(|(&row, &at)| (at, row)).collect();
            by_deadline.sort();
            assert_eq!(leases.next_deadline(), by_deadline.first().map(|&(at, _)| at));
            let moment = now.saturating_sub(Duration::from_secs(random.u64(..3)));
            let overdue = by_deadline.iter().filter(|(at, _)| *at <= moment).map(|&(_, row)| row);
            assert!(leases.overdue(moment).map(Entry::id).eq(overdue), "step {step}");
            assert!(leases.deadlines.len() <= 20 + LEAST_SWEPT);
        }
    }
}
