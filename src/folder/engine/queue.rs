//! Changing the frontier: committing a plan, and rewriting the entries that match.

use std::ops::RangeInclusive;

use super::exact::ExactState;
use super::workspace::Workspace;
use super::writer::WriteGuard;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::folder::format::{Record, v2};
use crate::folder::frontier::{Frontier, Plan, entries_of};
use crate::model::key::Digest;
use crate::model::{
    Entry, FAILED, FORGOTTEN, Fields, Filter, LAST_FORGET, Leasing, PENDING, Queue, Row, Sweep,
    TAGGED, UrlState,
};

/// The write lock of an exact store.
#[derive(Clone, Copy)]
pub struct FrontierWriter<'a> {
    pub(super) guard: &'a WriteGuard<'a>,
    pub(super) exact: &'a ExactState,
    /// A client's, in place of the writer's own.
    pub(super) terms: Option<Leasing>,
}

impl WriteGuard<'_> {
    pub fn frontier(&self) -> Option<FrontierWriter<'_>> {
        Some(FrontierWriter { guard: self, exact: self.writer.state.as_exact()?, terms: None })
    }
}

impl<'a> FrontierWriter<'a> {
    pub(super) fn space(self) -> &'a Workspace {
        &self.guard.writer.state.space
    }

    /// Makes a plan and commits it. If either fails, nothing has changed.
    pub(super) fn plan<T>(
        self,
        make: impl FnOnce(&mut Frontier, &mut Plan) -> Result<T>,
    ) -> Result<T> {
        let mut frontier = self.exact.frontier.lock();
        // Read under the write lock, so that the deadlines of leases come in order.
        let mut plan = frontier.plan(Moment::now(&*self.space().clock), self.terms);
        frontier.evict_hosts(self.space().limits.saved_hosts, plan.now);
        plan.keeps_history = self.space().settings.keeps_history();
        let outcome = make(&mut frontier, &mut plan).and_then(|value| {
            if plan.is_out_of_serials() {
                let cause = "its frontier has used more serial numbers than any crawl could";
                return Err(Error::damaged(self.space().path(), 0, cause));
            }
            frontier.catalog.load_for(plan.frame.records())?;
            self.guard
                .commit(&mut plan.frame, |records| self.exact.apply_to(&mut frontier, records))?;
            Ok(value)
        });
        if !plan.frame.is_empty() {
            self.guard.writer.changes.notify(usize::MAX);
        }
        if outcome.is_err() {
            frontier.abandon(plan);
        } else {
            // A logger may read the store.
            drop(frontier);
            plan.incidents.iter().for_each(|it| self.guard.writer.state.counters.report(it));
        }
        outcome
    }

    /// Unmarks keys, and has their next visits be new ones. A store that has known no page has none
    /// to tell them from. The history loses the outcomes of all that were `named`, seen or not.
    pub(super) fn forget(self, digests: &[[u8; 16]], named: &[Digest]) -> Result<()> {
        self.plan(|Frontier { catalog, rows, history, .. }, plan| {
            for &digest in named {
                let state = history.find(digest)?.map(|found| found.slot.state());
                if matches!(state, Some(UrlState::Done | UrlState::Dropped | UrlState::Refused)) {
                    plan.note(Fields { digest, ..Fields::default() }, UrlState::New);
                }
            }
            plan.frame.push(Record::Mark { stamp: FORGOTTEN, digests });
            let knows_pages = rows.ledger.next_serial() > 0 || catalog.hosts.totals.hosts > 0;
            if knows_pages && !digests.is_empty() {
                // Tags rise with the time, so that a merge can keep the later.
                let tag =
                    (plan.now.wall_ms | TAGGED).max(catalog.values.last_forget.wrapping_add(1));
                v2::Change::Value(LAST_FORGET, Some(&tag.to_le_bytes())).add_to(&mut plan.frame);
            }
            Ok(())
        })
    }

    pub fn sweep(self, sweep: Sweep, filter: &Filter) -> Result<u64> {
        let matches = |entry: &Entry| filter.includes(entry);
        let retry = |group: &[Entry]| self.change_each(group, Plan::retry);
        // It frees room, so a full disk lends it the reserve. That has none for the history.
        let reserve = &self.guard.writer.reserve;
        let end = || if reserve.is_lent() { Plan::remove } else { Plan::discard };
        let drop = |group: &[Entry]| reserve.lend_to(|| self.change_each(group, end()));
        match sweep {
            Sweep::Retry => self.rewrite(FAILED..=FAILED, matches, retry),
            Sweep::Drop => self.rewrite(0..=Queue::MAX, matches, drop),
            Sweep::Prioritize(priority) => self.prioritize(filter, priority),
        }
    }

    fn prioritize(self, filter: &Filter, priority: i32) -> Result<u64> {
        let is_free = |entry: &Entry| {
            self.exact.with_rows(|rows| !rows.ledger.is_out(entry.row().header.serial))
        };
        let change_in = |queues| {
            self.rewrite(
                queues,
                |entry| filter.includes(entry) && is_free(entry),
                |group| self.change_each(group, |plan, row| plan.prioritize(row, priority)),
            )
        };
        // The history knows a key's host, so one URL seldom takes a pass over the whole queue.
        if let &Filter::Key(key) = filter {
            let (key, store_id) = (Digest::from_bytes(key), self.space().files.store_id);
            let known = self.exact.with_frontier(|Frontier { history, rows, .. }| {
                history.read(key, |event| {
                    let is_free =
                        event.state == UrlState::Pending && !rows.ledger.is_out(event.serial);
                    is_free.then(|| event.entry.host_queue(store_id))
                })
            })?;
            match known
                .map(|host| host.map(|host| change_in(host..=host.saturating_add(u32::MAX.into()))))
            {
                Some(None) => return Ok(0),
                None | Some(Some(Ok(0))) => {}
                Some(Some(changed)) => return changed,
            }
        }
        PENDING.into_iter().map(change_in).sum()
    }

    /// Hands over the entries that match, a frame's worth at a time, so that any number takes
    /// bounded memory. Returns how many there were.
    pub(super) fn rewrite(
        self,
        queues: RangeInclusive<Queue>,
        mut matches: impl FnMut(&Entry) -> bool,
        change: impl Fn(&[Entry]) -> Result<()>,
    ) -> Result<u64> {
        const GROUP_BYTES: usize = 256 << 10;
        let (mut group, mut bytes, mut count) = (Vec::new(), 0, 0);
        for entry in entries_of(self.exact.scan(queues)) {
            let entry = self.exact.frontier.lock().history.current(entry?)?;
            if matches(&entry) {
                (bytes, count) = (bytes + entry.row().bytes.len(), count + 1);
                group.push(entry);
            }
            if bytes >= GROUP_BYTES {
                change(&std::mem::take(&mut group))?;
                bytes = 0;
            }
        }
        if group.is_empty() { Ok(count) } else { change(&group).map(|()| count) }
    }

    pub(super) fn change_each(
        self,
        group: &[Entry],
        change: impl Fn(&mut Plan, Row),
    ) -> Result<()> {
        self.guard.check_claim()?;
        self.guard.make_room(0)?;
        self.plan(|_, plan| {
            group.iter().for_each(|entry| change(plan, entry.row()));
            Ok(())
        })
    }
}
