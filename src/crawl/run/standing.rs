//! Whether a failure is the page's or its host's.
//!
//! A status of 500 or 403 does not say. So in doubt, a page that was served well before is asked for
//! again, as a witness. That takes a lease's turn, and so keeps to the host's delay.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use url::Url;

/// Fewer than the store needs to blame the host by itself.
const FAILURES_TO_DOUBT: u32 = 3;

/// How a host has answered in this run.
#[derive(Clone, Default)]
pub struct Standing {
    /// The last page that it served.
    pub witness: Option<Url>,
    pub has_answered: bool,
    /// Since a page or the witness last had an answer.
    failures: u32,
    /// The witness itself may have gone bad, so after its failure a page gets a turn.
    has_witness_failed: bool,
    /// How often it has said "later" since a page last had an answer.
    pub rests: u32,
    /// How many different pages it has refused since then.
    pub refusals: u32,
    /// The host's own delay, and when the store gave that.
    pub own_delay: Option<(Option<Duration>, Instant)>,
}

impl Standing {
    pub fn is_well(&self) -> bool {
        self.has_answered && self.failures == 0
    }

    /// `is_decisive` says that one more failure would settle the next page's fate.
    pub fn is_in_doubt(&self, is_decisive: bool) -> bool {
        !self.has_witness_failed
            && (self.failures >= FAILURES_TO_DOUBT || (is_decisive && !self.is_well()))
    }

    /// A page had an answer, and is the new witness if it was served. A requisite is a poor one, as
    /// those are often public.
    pub fn note_answer(&mut self, served: Option<&Url>, is_requisite: bool) {
        let served = served.filter(|_| !is_requisite || self.witness.is_none());
        let witness = served.cloned().or(self.witness.take());
        *self = Self { witness, has_answered: true, own_delay: self.own_delay, ..Self::default() };
    }

    pub fn note_failure(&mut self) {
        (self.failures, self.has_witness_failed) = (self.failures.saturating_add(1), false);
    }

    pub fn note_testimony(&mut self, is_well: bool) {
        self.has_answered |= is_well;
        self.failures = if is_well { 0 } else { FAILURES_TO_DOUBT };
        self.has_witness_failed = !is_well;
    }
}

pub struct Standings(Mutex<Cache<Vec<u8>, Standing>>);

impl Standings {
    pub fn new(remembered: usize) -> Self {
        Self(Mutex::new(Cache::new(remembered)))
    }

    pub fn with<T>(&self, host: &[u8], call: impl FnOnce(&mut Standing) -> T) -> T {
        let mut hosts = self.0.lock();
        if let Some(mut standing) = hosts.get_mut(host) {
            return call(&mut standing);
        }
        let mut standing = Standing::default();
        let outcome = call(&mut standing);
        hosts.insert(host.to_vec(), standing);
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REMEMBERED_HOSTS: usize = 100_000;

    #[test]
    fn a_busy_host_is_remembered_while_ever_more_others_pass() {
        let standings = Standings::new(REMEMBERED_HOSTS);
        for other in 0..2 * REMEMBERED_HOSTS as u32 {
            standings.with(&other.to_le_bytes(), Standing::note_failure);
            if other % 1000 == 0 {
                standings.with(b"busy.example", |standing| standing.rests += 1);
            }
        }
        assert_eq!(standings.with(b"busy.example", |standing| standing.rests), 200);
        assert!(standings.0.lock().len() <= REMEMBERED_HOSTS);
    }
}
