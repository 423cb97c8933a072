//! The ways in which a lease ends: its page is done, it meets a setback, it is dropped, or a crash
//! finds it out.

use std::time::Duration;

use super::active_leases::Leased;
use super::key_index::KeyIndex;
use super::plan::Plan;
use super::state::{Frontier, INDEXED, LastChance};
use crate::error::Result;
use crate::folder::format::{Record, v2};
use crate::folder::history::Event;
use crate::model::{
    Blame, CRASHES_TO_PARK, Case, Done, ERROR_LIMIT_BYTES, Entry, Fields, Health, HostProfile,
    LeaseId, Queue, RowHeader, Setback, UrlState, clip, is_excused, is_on_last_chance,
    is_poisonous, is_suspect,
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
    /// The depth of a leased page, if a shorter path to it may have been found since it was leased.
    pub fn depth_now(&self, id: LeaseId) -> Result<Option<u32>> {
        let entry = self.leases.get(id.0).filter(|_| id.0 < self.history.bounds().shortened_before);
        entry.map(|entry| Ok(self.history.current(entry.clone())?.depth())).transpose()
    }

    /// It must come before the page's links, since one of those may queue its key again.
    pub fn note_done(
        &self,
        plan: &mut Plan,
        id: LeaseId,
        done: &Done,
        [result, links]: [&[u8]; 2],
    ) -> Result<()> {
        let Some(entry) = self.leases.get(id.0) else { return Ok(()) };
        let shortened = self.history.shortened(entry)?;
        let old = shortened.as_ref().unwrap_or(entry).fields();
        let payload = done.payload.as_ref().map_or(old.payload, |new| new);
        let event =
            Event::of(Fields { reason: "", payload, ..old }, UrlState::Done, plan.now.wall_ms);
        plan.add_event(&Event { result, links, ..event });
        Ok(())
    }

    /// Retires a leased entry whose page is done, and the failed entries of its key with it. Its
    /// revisit takes the place of any that its key has, as after `forget` and a new push.
    pub fn plan_done(&mut self, plan: &mut Plan, id: LeaseId, done: &Done) -> Result<()> {
        let Some(&Leased { ref entry, host, began }) = self.leases.leased(id.0) else {
            return Ok(());
        };
        let shortened = done.revisit.map_or(Ok(None), |_| self.history.shortened(entry))?;
        let row = shortened.as_ref().unwrap_or(entry).row();
        plan.finish(row, done);
        if let Some(began) = began.filter(|_| done.is_unasked) {
            self.schedule.give_turn_back(&self.catalog.hosts, (host, began));
        }
        self.blame.set(Blame::AFTER_SUCCESS);
        if self.catalog.hosts.has_rare_fields() {
            let well = |host| HostProfile { health: Health::default(), ..host };
            let host = row.fields().host_queue(self.catalog.hosts.store_id);
            self.plan_health(plan, host, None, well);
        }
        let (ledger, store_id) = (&self.rows.ledger, self.catalog.hosts.store_id);
        let counts =
            [ledger.failed().len(), if done.revisit.is_some() { ledger.revisits() } else { 0 }];
        for ((queue, count), index) in INDEXED.into_iter().zip(counts).zip(&mut self.indexes) {
            if count == 0 {
                continue;
            }
            let index = match index.take().filter(|index| !index.is_stale(queue, count)) {
                Some(fresh) => index.insert(fresh),
                None => {
                    let (scan, chance) = (self.rows.scan(queue..=queue), plan.now.wall_ms);
                    index.insert(KeyIndex::read(queue, scan, count, store_id, chance)?)
                }
            };
            for (serial, host) in index.of(row.header.digest, ledger) {
                plan.frame.push(Record::Remove { serial, host, is_done: false });
            }
        }
        Ok(())
    }

    /// Returns false, and plans nothing, if the lease has ended.
    pub fn plan_lease_setback(
        &mut self,
        plan: &mut Plan,
        id: LeaseId,
        setback: Setback<&str>,
    ) -> Result<bool> {
        let Some(entry) = self.leases.get(id.0) else { return Ok(false) };
        let RowHeader { serial, queue, .. } = entry.row().header;
        self.plan_setback(plan, entry, setback)?;
        if matches!(setback, Setback::Untried { .. })
            && is_on_last_chance(self.rows.ledger.crashes(serial))
        {
            self.last_chance = Some(LastChance { serial, queue });
        }
        Ok(true)
    }

    pub(super) fn plan_setback(
        &self,
        plan: &mut Plan,
        entry: &Entry,
        setback: Setback<&str>,
    ) -> Result<()> {
        let entry = &self.history.current(entry.clone())?;
        let (hosts, row) = (&self.catalog.hosts, entry.row());
        let (id, mut blame) = (row.fields().host_queue(hosts.store_id), self.blame.get());
        let case = Case {
            setback,
            entry,
            host: self.planned_profile(plan, id),
            has_answered: hosts.find(id).is_some_and(|host| hosts.record(host).done > 0),
            now_ms: plan.now.wall_ms,
        };
        let (requeue, host, incident) = blame.judge(&plan.terms, case);
        plan.incidents.push(incident);
        self.blame.set(blame);
        match setback {
            Setback::Untried { .. } => self.plan_return(plan, row.header),
            _ => plan.meet(row, requeue),
        }
        let error = setback.reason().map(|reason| clip(reason, ERROR_LIMIT_BYTES));
        self.plan_health(plan, id, error, |_| host);
        Ok(())
    }

    /// Ends a lease, and leaves the row as it was. A release clears its crashes, so they are
    /// counted again.
    fn plan_return(&self, plan: &mut Plan, RowHeader { serial, queue, .. }: RowHeader) {
        plan.frame.push(Record::Release(serial));
        for _ in 0..self.rows.ledger.crashes(serial).min(CRASHES_TO_PARK) {
            plan.frame.push(Record::Lease { serial, queue });
            plan.frame.push(Record::Crash(serial));
        }
    }

    pub(super) fn planned_profile(&self, plan: &Plan, id: Queue) -> HostProfile {
        let hosts = &self.catalog.hosts;
        let stored = || hosts.find(id).map(|host| hosts.profile(host));
        plan.profiles.get(&id).copied().or_else(stored).unwrap_or_default()
    }

    /// Records a host's rest, health and last error, if any of them changes.
    pub(super) fn plan_health(
        &self,
        plan: &mut Plan,
        id: Queue,
        last_error: Option<&str>,
        change: impl FnOnce(HostProfile) -> HostProfile,
    ) {
        let own = self.planned_profile(plan, id);
        let changed = change(own);
        if changed != own || last_error.is_some() {
            let (rest_until_ms, failures) = (changed.rest_until_ms, changed.health.into());
            v2::Change::Health { id, rest_until_ms, failures, last_error }.add_to(&mut plan.frame);
            plan.profiles.insert(id, changed);
        }
    }

    /// Counts a crash against the rows that were out. If a suspect was, it alone takes the blame.
    pub fn plan_crash(&mut self, plan: &mut Plan) -> Result<()> {
        let mut out = self.rows.ledger.out();
        // A live client has reclaimed these.
        out.retain(|&serial, _| self.leases.get(serial).is_none());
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
        let crashes: Vec<_> = leases.iter().map(|id| self.rows.ledger.crashes(id.0)).collect();
        let is_suspect_out = crashes.iter().copied().any(is_suspect);
        crashes.into_iter().map(|crashes| !is_excused(crashes, is_suspect_out)).collect()
    }

    /// Ends a lease that was dropped, unless its time-out had come first.
    pub fn plan_drop(&mut self, plan: &mut Plan, dropped: Dropped) -> Result<()> {
        let Dropped { id: LeaseId(serial), at, by_crash } = dropped;
        let entry = self.leases.get(serial).filter(|_| !self.leases.is_overdue(serial, at));
        let Some(row) = entry.map(Entry::row) else { return Ok(()) };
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
            self.catalog.load(&[queue])?;
            let mut rows = self.rows.scan(queue..=queue);
            while let Some(row) = rows.next_row()? {
                if row.header.serial == serial {
                    let reason = format!("it was out during {CRASHES_TO_PARK} crashes in a row");
                    return self.plan_setback(plan, &Entry::from_row(row), Setback::Park(&reason));
                }
            }
        }
        plan.frame.push(Record::Crash(serial));
        Ok(())
    }
}
