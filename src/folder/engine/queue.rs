//! Changing the frontier: adding entries, and rewriting those that match.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::exact::ExactState;
use super::workspace::Workspace;
use super::writer::WriteGuard;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::flags::{count_flagged, flagged};
use crate::folder::format::{Record, v2};
use crate::folder::frontier::{Catalog, Frontier, Plan, entries_of};
use crate::folder::index::{flagged_digests, keep_first_of_each};
use crate::model::key::Digest;
use crate::model::{
    Ending, Entry, FAILED, FORGOTTEN, Fields, Filter, LAST_FORGET, LeaseId, Leasing, Push, Queue,
    Row, Rule, Sweep, TAGGED, UrlState, WriteBatch, tag_of,
};

/// Each refused link repeats its reason in the frame. Those past this wait until they are met again.
const REFUSALS_LIMIT_BYTES: usize = 64 << 20;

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
        plan.keeps_history = !self.space().settings.is_without_history;
        let outcome = make(&mut frontier, &mut plan).and_then(|value| {
            if plan.is_out_of_serials() {
                let cause = "its frontier has used more serial numbers than any crawl could";
                return Err(Error::damaged(self.space().path(), 0, cause));
            }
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

    /// Pushes links, retires leased entries and sets values, in one frame. Returns which links were
    /// enqueued. A lease whose handle has closed has no id.
    pub(super) fn record(
        self,
        ids: &[Option<LeaseId>],
        batch: &WriteBatch,
        links: &[Push],
        digests: &[Digest],
    ) -> Result<Vec<bool>> {
        let (changes, space) = (batch.values(), self.space());
        let mut is_new = self.guard.writer.state.contains(digests)?;
        is_new.iter_mut().for_each(|flag| *flag = !*flag);
        let mut is_forced: Vec<_> = links.iter().map(|link| link.force).collect();
        let mut refusals: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.exact.with_catalog(|Catalog { rules, values, .. }| {
            for (index, link) in links.iter().enumerate().take_while(|_| !rules.is_empty()) {
                if (is_new[index] || link.force)
                    && let Some(rule) = rules.refusal(space.keying(), &link.fields(digests[index]))
                {
                    (is_new[index], is_forced[index]) = (false, false);
                    refusals.entry(rule.clone()).or_default().push(index);
                }
            }
            values.check_room(&changes)
        })?;
        keep_first_of_each(digests, &mut is_new);

        let enqueued: Vec<_> =
            is_new.iter().zip(is_forced).map(|(&new, forced)| new || forced).collect();
        // Forcing a key starts its time afresh.
        let marks = flagged_digests(digests, if space.keys_expire() { &enqueued } else { &is_new });
        let reasons: Vec<_> = refusals.keys().map(Rule::reason).collect();
        let by_rules = refusals.values().zip(&reasons).flat_map(|(indexes, reason)| {
            indexes.iter().map(move |&index| (links[index], digests[index], &**reason))
        });
        let unfollowed = self.first_refusals(batch, by_rules)?;
        self.guard.make_room(marks.len())?;
        let stamp = self.guard.writer.state.stamp();
        self.plan(|frontier, plan| {
            plan.frame.push(Record::Mark { stamp, digests: &marks });
            let pages = ids.iter().zip(&batch.endings).filter_map(|page| match page {
                (&Some(id), Ending::Done(done)) => Some((id, done)),
                _ => None,
            });
            pages.clone().for_each(|(id, done)| frontier.note_done(plan, id, done));
            unfollowed.iter().for_each(|link| plan.note(link, UrlState::Refused, &[]));
            let last_forget = frontier.catalog.values.last_forget;
            // An expired key leaves no trace, but it is never new twice within one lifetime.
            let period = space.settings.expire_after_ms.map(|lifetime| stamp / lifetime.max(1));
            let first_visit = period.map_or(last_forget, |period| tag_of([last_forget, period]));
            for (link, digest) in flagged(&enqueued).map(|index| (&links[index], digests[index])) {
                let group = space.settings.group_by.written_group(link);
                let visit = if link.force { plan.new_visit() } else { first_visit };
                let via = link.via.filter(|_| plan.keeps_history);
                plan.push(
                    Fields { group: group.as_deref(), visit, via, ..link.fields(digest) },
                    link.after,
                );
            }
            for (rule, links) in &refusals {
                v2::Change::Refusals(rule.clone(), links.len() as u64).add_to(&mut plan.frame);
            }
            for &(name, bytes) in &changes {
                v2::Change::Value(name, bytes).add_to(&mut plan.frame);
            }
            pages.into_iter().try_for_each(|(id, done)| frontier.plan_done(plan, id, done))
        })?;
        let refused = refusals.values().map(Vec::len).sum::<usize>();
        let duplicates = links.len() - count_flagged(&enqueued) - refused;
        self.guard.writer.state.counters.add_duplicates(duplicates);
        Ok(enqueued)
    }

    /// Of the links that the batch or the rules refuse, those of which that is news. A link may be
    /// met a million times, and only its first refusal is written.
    fn first_refusals<'b>(
        self,
        batch: &'b WriteBatch,
        by_rules: impl Iterator<Item = (Push<'b>, Digest, &'b str)>,
    ) -> Result<Vec<Fields<'b>>> {
        let (links, reasons) = batch.refused();
        if self.space().settings.is_without_history {
            return Ok(Vec::new());
        }
        let digests = self.space().keying().digests_of_pushes(&links);
        let own =
            links.into_iter().zip(digests).zip(reasons).map(|((it, key), why)| (it, key, why));
        let all: Vec<_> = by_rules.chain(own).collect();
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let digests: Vec<_> = all.iter().map(|&(_, digest, _)| digest).collect();
        let mut is_news = self.guard.writer.state.contains(&digests)?;
        is_news.iter_mut().for_each(|flag| *flag = !*flag);
        keep_first_of_each(&digests, &mut is_news);
        let (layers, mut first, mut bytes) = (self.exact.history(), Vec::new(), 0);
        for (link, digest, reason) in flagged(&is_news).map(|index| all[index]) {
            // The entry of a key that was forgotten is still in the queue.
            if matches!(layers.state_of(digest)?, None | Some(UrlState::Done | UrlState::Dropped)) {
                bytes += link.url.len() + reason.len();
                if bytes > REFUSALS_LIMIT_BYTES {
                    break;
                }
                first.push(Fields { reason, via: link.via, ..link.fields(digest) });
            }
        }
        Ok(first)
    }

    /// Unmarks keys, and has their next visits be new ones. A store that has known no page has none
    /// to tell them from.
    pub(super) fn forget(self, digests: &[[u8; 16]]) -> Result<()> {
        self.plan(|Frontier { catalog, rows, .. }, plan| {
            plan.frame.push(Record::Mark { stamp: FORGOTTEN, digests });
            let knows_pages = rows.ledger.next_serial() > 0 || !catalog.hosts.slots().is_empty();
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
        }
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
            let entry = entry?;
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
