//! The frontier's calls that begin and end leases.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use super::handle::Store;
use crate::error::Result;
use crate::model::{Lease, Setback, WriteBatch};

/// How often a drained crawl is asked for revisits that are due, and for new pushes.
pub const FOLLOW_INTERVAL: Duration = Duration::from_millis(50);

/// # Leases
impl Store {
    /// Leases the best entry among the hosts that are ready: the highest priority, and then by the
    /// store's [`Order`](crate::Order). `None` if none is ready just now.
    pub fn lease(&self) -> Result<Option<Lease>> {
        Ok(self.lease_many(1)?.pop())
    }

    /// Leases up to `max` entries, best first.
    pub fn lease_many(&self, max: usize) -> Result<Vec<Lease>> {
        Ok(self.lease_within(max, Duration::ZERO)?.unwrap_or_default())
    }

    /// Waits for an entry to be ready, and leases it. `None` once the crawl is drained: nothing is
    /// leased, and all that is left has failed, waits for a revisit or is [held](crate::Stats::held).
    pub fn lease_blocking(&self) -> Result<Option<Lease>> {
        Ok(self.lease_within(1, Duration::MAX)?.and_then(|mut leases| leases.pop()))
    }

    /// Waits up to `wait` for an entry to be ready, and leases up to `max`. `None` once the crawl
    /// is drained; empty if the time ran out.
    pub fn lease_within(&self, max: usize, wait: Duration) -> Result<Option<Vec<Lease>>> {
        let lease = || self.driver().lease(max, if max == 0 { Duration::ZERO } else { wait });
        // The process that lifted a rule may have died before it had taken the links up.
        if !self.has_leased().load(Ordering::Acquire) {
            // Asking a fleet takes its first shard, for which no entry of another should wait.
            if self.spans_machines()
                && let leases @ Some(_) = lease()?
            {
                return Ok(leases);
            }
            self.take_up_if_due()?;
            self.has_leased().store(true, Ordering::Release);
        }
        lease()
    }

    /// Leases the next entry for a service that never ends. A drained crawl is waited on too, for
    /// revisits and for new pushes, so `None` means only that `wait` has run out.
    pub fn follow(&self, wait: Duration) -> Result<Option<Lease>> {
        let started = Instant::now();
        loop {
            let left = wait.saturating_sub(started.elapsed());
            match self.lease_within(1, left)? {
                None if !left.is_zero() => thread::sleep(left.min(FOLLOW_INTERVAL)),
                leases => return Ok(leases.and_then(|mut leases| leases.pop())),
            }
        }
    }

    /// Counts a failed attempt. The entry is retried after a back-off, or parked as failed if that
    /// was its last attempt. The first 4 KiB of the reason are kept.
    ///
    /// Returns false, and does nothing, if the lease had timed out.
    pub fn fail(&self, lease: Lease, reason: &str) -> Result<bool> {
        self.set_back(lease, Setback::Fail(reason))
    }

    /// As [`fail`](Self::fail), but parks the entry at once: for a failure that no retry can mend.
    pub fn park(&self, lease: Lease, reason: &str) -> Result<bool> {
        self.set_back(lease, Setback::Park(reason))
    }

    /// As [`fail`](Self::fail), for a failure of the whole host, such as a name that is not found or
    /// a connection that is refused. It costs no attempt. The host rests, and is then probed.
    pub fn unreachable(&self, lease: Lease, reason: &str) -> Result<bool> {
        self.set_back(lease, Setback::Unreachable(reason))
    }

    /// Makes the entry pending again after `delay`, at no cost in attempts: for a page that is
    /// to be tried later. Returns false, and does nothing, if the lease had timed out.
    pub fn defer(&self, lease: Lease, delay: Duration) -> Result<bool> {
        self.set_back(lease, Setback::Defer(delay))
    }

    /// Puts the entry back at no cost in attempts, and rests its whole host for `delay`: for a site
    /// that answers 429 or 503. Returns false, and does nothing, if the lease had timed out.
    pub fn throttle(&self, lease: Lease, delay: Duration) -> Result<bool> {
        self.set_back(lease, Setback::Throttle(delay))
    }

    /// Starts the lease's time afresh. Returns false if it had already timed out.
    pub fn renew(&self, lease: &Lease) -> Result<bool> {
        self.driver().renew(lease)
    }

    pub(crate) fn set_back(&self, lease: Lease, setback: Setback<&str>) -> Result<bool> {
        Ok(!self.write(vec![lease], &WriteBatch::of_setback(setback))?.is_late)
    }
}
