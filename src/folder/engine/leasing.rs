//! Beginning and ending leases. Nothing here waits for work: that is for the caller to do.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::handle::Engine;
use super::queue::FrontierWriter;
use super::writer::Writer;
use crate::clock::Moment;
use crate::error::Result;
use crate::folder::frontier::{Dropped, Frontier, HeldLease};
use crate::model::{Entry, LeaseId, Leasing, Lender, Offer, Setback};

impl FrontierWriter<'_> {
    /// Leases up to `max` entries. The frame need not be synced: after a power cut, the entries
    /// are pending either way.
    ///
    /// `None` means that a whole frame went to entries that the rules refuse, or a whole plan to
    /// hosts that are not ready. There may be millions more,
    /// so others get the lock before the caller asks again.
    pub fn lease(self, max: usize) -> Result<Option<Offer<(LeaseId, Entry)>>> {
        let (keying, clock) = (self.space().keying(), &*self.space().clock);
        self.settle()?;
        let Some(entries) = self.plan(|frontier, plan| frontier.plan_leases(plan, max, keying))?
        else {
            return Ok(None);
        };
        if entries.is_empty() {
            return self.exact.with_frontier(|it| Ok(Some(it.outlook(Moment::now(clock)))));
        }
        let with_id = |entry: Entry| (LeaseId(entry.row().header.serial), entry);
        Ok(Some(Offer::Leases(entries.into_iter().map(with_id).collect())))
    }

    /// Leases again those rows of an earlier writer's client that are still on offer.
    pub fn reclaim(self, held: &[HeldLease]) -> Result<Vec<LeaseId>> {
        self.settle()?;
        self.plan(|frontier, plan| {
            frontier.plan_acquittals(plan, held);
            Ok(())
        })?;
        self.plan(|frontier, plan| frontier.plan_reclaim(plan, held))
    }

    /// Returns false if the lease had ended.
    pub fn renew(self, id: LeaseId) -> Result<bool> {
        self.settle()?;
        self.plan(|frontier, plan| Ok(frontier.renew(plan, id)))
    }

    /// Returns false, and does nothing, if the lease had ended.
    pub fn set_back(self, id: LeaseId, setback: Setback<&str>) -> Result<bool> {
        self.settle()?;
        self.plan(|frontier, plan| frontier.plan_lease_setback(plan, id, setback))
    }

    /// Journals dropped leases, expired leases and retries that are now due.
    ///
    /// It ends one frame's worth of waits at most, so that no call pays for a million of them.
    fn settle(self) -> Result<()> {
        self.record_drops()?;
        loop {
            self.guard.make_room(0)?;
            if !(Self { terms: None, ..self }).plan(Frontier::plan_timers)? {
                return Ok(());
            }
        }
    }

    pub(super) fn record_drops(self) -> Result<()> {
        let dropped = std::mem::take(&mut *self.guard.writer.dropped.lock());
        if dropped.is_empty() {
            return Ok(());
        }
        self.plan(|frontier, plan| {
            dropped.iter().try_for_each(|&lease| frontier.plan_drop(plan, lease))
        })
        .inspect_err(|_| self.guard.writer.dropped.lock().extend(dropped))
    }

    /// Counts a crash against the leases that the journal shows as out.
    pub(super) fn count_crash(self) -> Result<()> {
        self.plan(|frontier, plan| frontier.plan_crash(plan))
    }

    pub(super) fn release_all(self) -> Result<()> {
        self.plan(|frontier, plan| {
            frontier.rows.ledger.release_all(&mut plan.frame);
            Ok(())
        })
    }
}

impl Engine {
    /// What [`FrontierWriter::lease`] has. A caller that will not wait is owed the truth about what
    /// is ready, however many entries the rules refuse first.
    pub fn offer(&self, max: usize, will_wait: bool) -> Result<Offer<(LeaseId, Entry)>> {
        loop {
            match self.submit(|frontier| frontier.lease(max))?.0 {
                Some(offer) => return Ok(offer),
                None if will_wait => return Ok(Offer::WaitUntil(Duration::ZERO)),
                None => {}
            }
        }
    }

    /// Has the hosts that are down tried once more, for a client that is about to lease.
    pub fn begin_run(&self) {
        self.state.as_exact().iter().for_each(|exact| exact.frontier.lock().begin_run());
    }

    /// Sets the limits on hosts that bind every lease from now on.
    pub fn set_leasing(&self, leasing: Leasing) {
        if let Some((exact, writer)) = self.state.as_exact().zip(self.writer().ok()) {
            exact.frontier.lock().set_leasing(leasing);
            writer.changes.notify(usize::MAX);
        }
    }
}

impl Lender for Writer {
    fn give_back(&self, id: LeaseId, by_crash: bool) {
        self.record_dropped([(id, by_crash)]);
    }
}

impl Writer {
    /// Takes back all the leases of a client that has gone.
    pub fn take_back(&self, leases: &[LeaseId], by_crash: bool) {
        let Some(exact) = self.state.as_exact().filter(|_| !leases.is_empty()) else { return };
        let blame = exact.frontier.lock().blame_among(leases);
        self.record_dropped(leases.iter().zip(blame).map(|(&id, blame)| (id, by_crash && blame)));
    }

    fn record_dropped(&self, leases: impl IntoIterator<Item = (LeaseId, bool)>) {
        if self.check_process().is_err() || self.is_closed.load(Ordering::Acquire) {
            return;
        }
        let at = self.state.space.clock.monotonic();
        self.dropped.lock().extend(leases.into_iter().map(|(id, by_crash)| Dropped {
            id,
            at,
            by_crash,
        }));
        // This thread may have a batch open, or the disk be full. The next lease records it then.
        let _ = self.lock().map(|guard| guard.frontier().map(FrontierWriter::record_drops));
    }
}
