//! When an entry's request may go out.
//!
//! The store spaces a host's leases. But a request may go out well after its lease, for a slow name, a
//! handshake or a busy machine, and the next would then follow too soon.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::crawler::Crawler;
use crate::crawl::fetch::{LONGEST_DURATION, LONGEST_WAIT, Pace, PageError};
use crate::{Entry, Result, Store};

/// So many hosts at one address may be asked as often as their delay allows.
const HOSTS_PER_ADDRESS: u32 = 20;
/// For so long, a delay is not read from the store again.
const DELAY_LIFETIME: Duration = Duration::from_secs(1);
/// The store knows only when an earlier run's last lease began. Its request is taken to have gone out
/// at most so much later.
const LONGEST_LAG: Duration = Duration::from_secs(5);

/// What holds for every host.
pub struct UsualPace {
    delay: Mutex<Duration>,
    /// An earlier run may have asked any host until then.
    resumed: Option<Instant>,
}

impl UsualPace {
    pub fn new(is_resumed: bool) -> Self {
        Self { delay: Mutex::default(), resumed: is_resumed.then(Instant::now) }
    }

    pub fn refresh(&self, store: &Store) -> Result<()> {
        let stored = || store.host(b"*").map(|defaults| defaults.delay.unwrap_or_default());
        let delay = store.host_delay().map_or_else(stored, Ok)?;
        *self.delay.lock() = delay;
        Ok(())
    }

    /// That of a host which has none of its own.
    pub fn delay(&self) -> Duration {
        *self.delay.lock()
    }
}

impl Crawler<'_> {
    pub(super) fn pace(&self, entry: &Entry) -> Result<Pace, PageError> {
        let (now, usual) = (Instant::now(), self.usual_pace.delay());
        let known = self.standing(entry, |standing| standing.timing.delay);
        let (own, read) = match known.filter(|&(_, read)| now - read < DELAY_LIFETIME) {
            Some(known) => known,
            None => (self.context.store.host(entry.group())?.delay, now),
        };
        let delay = own.unwrap_or(usual).min(LONGEST_DURATION);
        let not_before = self.standing(entry, |standing| {
            let timing = &mut standing.timing;
            timing.delay = Some((own, read));
            let due = match (timing.sent.map(|sent| sent + delay), self.usual_pace.resumed) {
                (Some(due), _) if due > now + LONGEST_WAIT => {
                    return Err(PageError::Later(due - now));
                }
                (Some(due), _) => due,
                (None, Some(resumed)) => (resumed + delay).min(now + LONGEST_LAG),
                (None, None) => now,
            };
            Ok(*timing.sent.insert(due.max(now)))
        })?;
        let share = delay.min(usual) / HOSTS_PER_ADDRESS;
        let address_delay =
            self.context.settings.address_delay.unwrap_or(share).min(LONGEST_DURATION);
        Ok(Pace { not_before, address_delay })
    }

    pub(super) fn note_sent(&self, entry: &Entry, time: Instant) {
        self.standing(entry, |it| it.timing.sent = it.timing.sent.max(Some(time)));
    }
}
