//! The ways in which a lease ends: its page is done, it meets a setback, it is dropped, or a crash
//! finds it out.

use std::time::Duration;

use super::failures::Failures;
use super::last_chance::LastChance;
use super::plan::Plan;
use super::state::Frontier;
use crate::error::Result;
use crate::format::{Record, v2};
use crate::model::{
    CRASHES_TO_PARK, ERROR_LIMIT_BYTES, Entry, FAILED, HostProfile, LeaseId, Pacing, Queue, Row,
    Sequel, Setback, clip, is_excused, is_on_last_chance, is_poisonous, is_suspect,
};

/// A lease that its holder let go of without ending it.
#[derive(Clone, Copy)]
pub struct Dropped {
    pub id: LeaseId,
    /// On the monotonic clock.
    pub at: Duration,
    pub by_crash: bool,
}

impl Frontier {
    /// The row of a lease that is still out.
    pub fn leased(&self, id: LeaseId) -> Option<Row<'_>> {
        self.leases.get(id.0).map(Entry::row)
    }

    /// Retires a leased entry whose page is done, and the failed entries of its key with it.
    pub fn plan_done(&mut self, plan: &mut Plan, id: LeaseId, sequel: Sequel) -> Result<()> {
        let Some(row) = self.leases.get(id.0).map(Entry::row) else { return Ok(()) };
        plan.finish(row, sequel);
        if self.catalog.hosts.has_rarities() {
            self.plan_health(plan, row.header.queue, None, |pacing| HostProfile {
                failures: 0,
                ..pacing.own
            });
        }
        let ledger = &self.rows.ledger;
        self.failures.take_if(|failures| failures.is_stale(ledger));
        if self.failures.is_none() && !ledger.failed().is_empty() {
            self.failures = Some(Failures::read(
                self.rows.scan(FAILED..=FAILED),
                self.catalog.hosts.store_id(),
            )?);
        }
        for (serial, host) in
            self.failures.iter().flat_map(|rows| rows.of(row.header.digest, ledger))
        {
            plan.frame.push(Record::Remove { serial, host, is_done: false });
        }
        Ok(())
    }

    pub fn plan_setback(&self, plan: &mut Plan, row: Row, setback: Setback) {
        plan.meet(row, plan.terms.fate(row.fields().attempts, setback));
        let (host, now_ms) =
            (row.fields().host_queue(self.catalog.hosts.store_id()), plan.now.wall_ms);
        let error = setback.reason().map(|reason| clip(reason, ERROR_LIMIT_BYTES));
        self.plan_health(plan, host, error, |pacing| pacing.after(setback, now_ms));
    }

    /// Records a host's rest, failures and last error, if any of them changes.
    fn plan_health(
        &self,
        plan: &mut Plan,
        id: Queue,
        last_error: Option<&str>,
        change: impl FnOnce(Pacing) -> HostProfile,
    ) {
        let hosts = &self.catalog.hosts;
        let stored = || hosts.find(id).map(|host| hosts.profile(host));
        let own = plan.profiles.get(&id).copied().or_else(stored).unwrap_or_default();
        let changed = change(Pacing { own, run: &self.leasing, defaults: hosts.defaults() });
        if changed != own || last_error.is_some() {
            let HostProfile { rest_until_ms, failures, .. } = changed;
            v2::Change::Health { id, rest_until_ms, failures, last_error }.add_to(&mut plan.frame);
            plan.profiles.insert(id, changed);
        }
    }

    /// Counts a crash against the rows that were out. If a suspect was, it alone takes the blame.
    pub fn plan_crash(&mut self, plan: &mut Plan) -> Result<()> {
        let out = self.rows.ledger.out();
        let is_suspect_out = out.keys().any(|&serial| is_suspect(self.rows.ledger.crashes(serial)));
        for (serial, queue) in out {
            if is_excused(self.rows.ledger.crashes(serial), is_suspect_out) {
                plan.frame.push(Record::Release(serial));
            } else {
                self.plan_blame(plan, serial, queue)?;
            }
        }
        Ok(())
    }

    /// Whether a crash of the worker that held these leases is to count against each.
    pub fn blame_among(&self, leases: &[LeaseId]) -> Vec<bool> {
        let crashes = Vec::from_iter(leases.iter().map(|id| self.rows.ledger.crashes(id.0)));
        let is_suspect_out = crashes.iter().copied().any(is_suspect);
        crashes.into_iter().map(|crashes| !is_excused(crashes, is_suspect_out)).collect()
    }

    /// Ends a lease that was dropped, unless its time-out had come first.
    pub fn plan_drop(&mut self, plan: &mut Plan, dropped: Dropped) -> Result<()> {
        let Dropped { id: LeaseId(serial), at, by_crash } = dropped;
        let Some(row) = self.leased(dropped.id).filter(|_| !self.leases.is_overdue(serial, at))
        else {
            return Ok(());
        };
        if by_crash {
            self.plan_blame(plan, serial, row.header.queue)?;
        } else {
            plan.frame.push(Record::Release(serial));
        }
        Ok(())
    }

    /// Counts a crash against a row that was out.
    fn plan_blame(&mut self, plan: &mut Plan, serial: u64, queue: Queue) -> Result<()> {
        let crashes = self.rows.ledger.crashes(serial).saturating_add(1);
        if is_on_last_chance(crashes) {
            self.last_chance = Some(LastChance { serial, queue });
        } else if is_poisonous(crashes) {
            let mut rows = self.rows.scan(queue..=queue);
            while let Some(row) = rows.next_row()? {
                if row.header.serial == serial {
                    let reason = format!("it was out during {CRASHES_TO_PARK} crashes in a row");
                    self.plan_setback(plan, row, Setback::Park(&reason));
                    return Ok(());
                }
            }
        }
        plan.frame.push(Record::Crash(serial));
        Ok(())
    }
}
