//! When an entry's request may go out.
//!
//! The store spaces a host's leases. But a request may go out well after its lease, for a slow name, a
//! handshake or a busy machine, and the next would then follow too soon.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::crawler::Crawler;
use crate::crawl::fetch::{LONGEST_DURATION, Pace, PageError};
use crate::{Digest, Entry, Result, Store};

/// So many hosts at one address may be asked as often as their delay allows.
const HOSTS_PER_ADDRESS: u32 = 20;
/// For so long, a delay is not read from the store again.
const DELAY_LIFETIME: Duration = Duration::from_secs(1);

/// The delay of a host which has none of its own.
#[derive(Default)]
pub struct UsualDelay(Mutex<Duration>);

impl UsualDelay {
    pub fn refresh(&self, store: &Store) -> Result<()> {
        let stored = || store.host(b"*").map(|defaults| defaults.delay.unwrap_or_default());
        let delay = store.host_delay().map_or_else(stored, Ok)?;
        *self.0.lock() = delay;
        Ok(())
    }

    pub fn get(&self) -> Duration {
        *self.0.lock()
    }
}

impl Crawler<'_> {
    pub(super) fn pace(&self, entry: &Entry) -> Result<Pace, PageError> {
        let (now, usual) = (Instant::now(), self.usual_delay.get());
        let known = self.standing(entry, |standing| standing.own_delay);
        let (own, read) = match known.filter(|&(_, read)| now - read < DELAY_LIFETIME) {
            Some(known) => known,
            None => (self.context.store.host(entry.group())?.delay, now),
        };
        self.standing(entry, |standing| standing.own_delay = Some((own, read)));
        let (host, delay) = (Digest::of(entry.group()), own.unwrap_or(usual).min(LONGEST_DURATION));
        let not_before = self.send_times.lock().book(host, delay, now).map_err(PageError::Later)?;
        let share = delay.min(usual) / HOSTS_PER_ADDRESS;
        let address_delay =
            self.context.settings.address_delay.unwrap_or(share).min(LONGEST_DURATION);
        Ok(Pace { not_before, address_delay })
    }

    pub(super) fn note_sent(&self, entry: &Entry, time: Instant) {
        let host = Digest::of(entry.group());
        self.send_times.lock().note(host, time);
    }
}
