//! When each host's last request went out, in bounded memory.
//!
//! A cache will not do: it forgets first the hosts that were asked only once, and those are the ones
//! whose delay is still running. Here the oldest go first, and leave a bound on their times behind.

use std::collections::HashMap;
use std::mem;
use std::time::{Duration, Instant};

use crate::Digest;
use crate::crawl::fetch::LONGEST_WAIT;

/// The store knows only when a host's last lease began. Its request is taken to have gone out at most
/// so much later.
const LONGEST_LAG: Duration = Duration::from_secs(5);

pub struct SendTimes {
    recent: HashMap<Digest, Instant>,
    older: HashMap<Digest, Instant>,
    /// The most hosts that each of those holds.
    room: usize,
    /// Any other host may have been asked until then, by this run or an earlier one.
    unknown_until: Option<Instant>,
}

impl SendTimes {
    pub fn new(room: usize, resumed: Option<Instant>) -> Self {
        Self { recent: HashMap::new(), older: HashMap::new(), room, unknown_until: resumed }
    }

    /// Books the host's next request, and returns when it may go out. Fails with how long the host
    /// should rest instead.
    pub fn book(
        &mut self,
        host: Digest,
        delay: Duration,
        now: Instant,
    ) -> Result<Instant, Duration> {
        let due = match (self.last(host).map(|sent| sent + delay), self.unknown_until) {
            (Some(due), _) if due > now + LONGEST_WAIT => return Err(due - now),
            (Some(due), _) => due.max(now),
            (None, Some(until)) => (until + delay).clamp(now, now + LONGEST_LAG),
            (None, None) => now,
        };
        self.note(host, due);
        Ok(due)
    }

    pub fn note(&mut self, host: Digest, sent: Instant) {
        let latest = self.last(host).map_or(sent, |last| last.max(sent));
        if self.recent.len() >= self.room && !self.recent.contains_key(&host) {
            mem::swap(&mut self.recent, &mut self.older);
            let forgotten = self.recent.drain().map(|(_, sent)| sent).max();
            self.unknown_until = self.unknown_until.max(forgotten);
        }
        self.recent.insert(host, latest);
    }

    fn last(&self, host: Digest) -> Option<Instant> {
        self.recent.get(&host).or_else(|| self.older.get(&host)).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM: usize = 100;
    const DELAY: Duration = Duration::from_secs(1);

    fn host(number: usize) -> Digest {
        Digest::of(number.to_le_bytes())
    }

    #[test]
    fn a_delay_counts_from_a_late_request_however_many_other_hosts_pass() {
        for others in [0, ROOM, 2 * ROOM, 50 * ROOM] {
            let (mut times, leased) = (SendTimes::new(ROOM, None), Instant::now());
            assert_eq!(times.book(host(0), DELAY, leased), Ok(leased));
            let sent = leased + DELAY / 2;
            times.note(host(0), sent);
            (1..=others).for_each(|other| times.note(host(other), sent));
            assert_eq!(times.book(host(0), DELAY, leased + DELAY), Ok(sent + DELAY), "{others}");
            assert!(times.recent.len() + times.older.len() <= 2 * ROOM);
        }
    }

    #[test]
    fn a_new_host_does_not_wait_for_those_that_were_forgotten_after_their_delay() {
        let (mut times, start) = (SendTimes::new(ROOM, None), Instant::now());
        for number in 0..10 * ROOM {
            let now = start + DELAY / ROOM as u32 * number as u32;
            assert_eq!(times.book(host(number), DELAY, now), Ok(now));
        }
    }
}
