//! Which entries are leased next, and how long to wait when none is.

use std::time::Duration;

use super::active_leases::Leased;
use super::hosts::{HostSlot, HostTable};
use super::offers::HOSTS_AT_A_TIME;
use super::plan::Plan;
use super::rank::{Rank, RowKey};
use super::row_store::{Head, Reach, RowStore};
use super::schedule::Candidate;
use super::state::{Frontier, TIMED};
use super::turns::is_in_turn;
use crate::clock::Moment;
use crate::error::Result;
use crate::folder::format::Record;
use crate::model::{Entry, FOR_EVER, Keying, LeaseId, Offer, RowHeader, Setback, is_suspect};

/// A plan stops once it has brought this many hosts into memory for one lease. Millions may prove
/// not to be ready, and they can leave only between plans.
const MOST_RECALLED: usize = 64 * HOSTS_AT_A_TIME;

impl Frontier {
    /// Leases up to `max` entries, best first among the hosts that are ready. An entry that the
    /// rules refuse is set aside instead. Returns `None` if the plan filled up with those alone, or
    /// if it has only moved entries to another lane: they are on offer once it is written. So it does
    /// if it has found nothing yet, and has more hosts to look at.
    pub fn plan_leases(
        &mut self,
        plan: &mut Plan,
        max: usize,
        keying: Keying,
    ) -> Result<Option<Vec<Entry>>> {
        let (now, mut leased) = (plan.now, Vec::new());
        self.schedule.tick(&self.catalog.hosts, now);
        if self.catalog.hosts.defaults().paused_until_ms > now.wall_ms {
            return Ok(Some(leased));
        }
        self.offer_again_if_asked();
        let deadline = plan.lease_deadline();
        if max > 0
            && let Some((host, entry)) = self.take_last_chance()?
        {
            let entry = self.current(plan, entry)?;
            if self.is_refused(&entry, keying) {
                plan.block(entry.row());
                plan.taken.push(entry);
            } else {
                self.schedule.begin_lease_out_of_turn(&self.catalog.hosts, host);
                self.suspect = Some(entry.row().header.serial);
                self.grant(plan, entry.clone(), host, deadline);
                leased.push(entry);
            }
        }
        let (mut unscheduled, mut moved_class) = (self.rows.best_unscheduled(), None);
        let mut recalled = 0;
        while leased.len() < max {
            let Some((Candidate { host, rank: bound, .. }, head)) =
                self.best_head(&mut unscheduled, &mut recalled)?
            else {
                break;
            };
            let RowKey { serial, rank, .. } = head.key;
            if moved_class.is_some_and(|class| class < rank.class) {
                break;
            }
            let is_suspect = is_suspect(self.rows.ledger.crashes(serial));
            let has_one_queue = self.catalog.hosts.aliases(host).is_empty();
            let mut next = self.rows.bound_after(&head).filter(|_| has_one_queue);
            let mut entry = self.rows.take(head)?;
            if is_suspect && self.suspect.is_some() {
                self.held_back.insert(rank, entry);
                continue;
            }
            if let Some(search) = self.catalog.hosts.profile(host).health.search()
                && !is_suspect
            {
                entry = self.take_probe((host, bound), entry, search, now.wall_ms)?;
                next = None;
            }
            let entry = self.current(plan, entry)?;
            let is_refused = self.is_refused(&entry, keying);
            // Moving a suspect would clear its crashes.
            if is_refused || (!is_suspect && self.is_variant(&entry)) {
                moved_class = moved_class.or((!is_refused).then_some(rank.class));
                if is_refused {
                    plan.block(entry.row())
                } else {
                    plan.put_among_variants(entry.row())
                }
                plan.taken.push(entry);
                match plan.is_full() {
                    true => return Ok(Some(leased).filter(|leased| !leased.is_empty())),
                    false => continue,
                }
            }
            if self.turns.has(host) {
                // Which lane is next depends on what this page brings.
                next = Some(rank);
            } else if next.is_none() {
                let head = self.head_of(host, bound);
                next = head.inspect_err(|_| plan.taken.push(entry.clone()))?.map(|it| it.key.rank);
            }
            self.schedule.begin_lease(&self.catalog.hosts, host, next);
            self.suspect = self.suspect.or(is_suspect.then_some(serial));
            self.grant(plan, entry.clone(), host, deadline);
            leased.push(entry);
            recalled = 0;
        }
        let is_all = moved_class.is_none() && recalled < MOST_RECALLED && self.unrevived.is_none();
        Ok(Some(leased).filter(|leased| is_all || !leased.is_empty()))
    }

    /// A row that was taken, with the depth that it has now. After an error, the plan puts it back.
    #[inline]
    fn current(&self, plan: &mut Plan, entry: Entry) -> Result<Entry> {
        let shortened = self.history.shortened(&entry);
        Ok(shortened.inspect_err(|_| plan.taken.push(entry.clone()))?.unwrap_or(entry))
    }

    /// A host's next row. Unless it has lanes, none of its rows is better than `bound`.
    #[inline]
    pub(super) fn head_of(&mut self, host: HostSlot, bound: Rank) -> Result<Option<Head>> {
        match self.turns.has(host) {
            true => self.turns.head(&mut self.rows, &self.catalog.hosts, host),
            false => {
                own_head_of(&mut self.rows, &self.catalog.hosts, host, bound, Reach::Scheduled)
            }
        }
    }

    #[inline]
    fn is_refused(&mut self, entry: &Entry, keying: Keying) -> bool {
        let rules = &self.catalog.rules;
        let refusal = (!rules.is_empty()).then(|| rules.refusal(keying, &entry.fields()));
        let Some(rule) = refusal.flatten() else { return false };
        if let Some(holding) = self.holding_rules.as_mut().filter(|rules| !rules.contains(rule)) {
            holding.insert(rule.clone());
        }
        true
    }

    /// Records a lease that the schedule knows of.
    #[inline]
    fn grant(&mut self, plan: &mut Plan, entry: Entry, host: HostSlot, deadline: Duration) {
        let RowHeader { serial, queue, .. } = entry.row().header;
        plan.frame.push(Record::Lease { serial, queue });
        plan.granted.push(serial);
        if !self.schedule.pacing(&self.catalog.hosts, host).delay().is_zero() {
            plan.frame.push(Record::Asked { host: queue, at_ms: plan.now.wall_ms });
        }
        self.count_lease(&entry, 1);
        self.leases.insert(
            serial,
            Leased { entry, host, began: Some(plan.now.monotonic) },
            deadline,
        );
    }

    /// The best ready host, and its first row. `unscheduled` is the best source that the schedule
    /// does not know all of yet, and `recalled` counts the hosts that are brought in.
    fn best_head(
        &mut self,
        unscheduled: &mut Option<(Rank, usize)>,
        recalled: &mut usize,
    ) -> Result<Option<(Candidate, Head)>> {
        loop {
            let best = self.schedule.best(&self.catalog.hosts);
            // A busy host yields to any row of an idle one.
            let idle = best.filter(|best| best.busyness == 0).map(|best| best.rank);
            let absent =
                self.schedule.best_absent().filter(|&it| idle.is_none_or(|idle| it < idle));
            let to_beat = absent.or(idle).unwrap_or(Rank::LAST);
            if self.suspect.is_none()
                && let Some(next) =
                    self.held_back.first_entry().filter(|next| *next.key() <= to_beat)
            {
                let entry = next.remove();
                self.put_back(entry);
                continue;
            }
            if let Some((_, source)) = unscheduled.filter(|&(rank, _)| rank <= to_beat) {
                self.schedule_source(source)?;
                *unscheduled = self.rows.best_unscheduled();
                continue;
            }
            if absent.is_some() {
                if *recalled >= MOST_RECALLED {
                    return Ok(None);
                }
                *recalled += self.recall_hosts(unscheduled.map_or(Rank::LAST, |(rank, _)| rank))?;
                continue;
            }
            let Some(best) = best else { return Ok(None) };
            if let Some(upcoming) = self.schedule.upcoming(&self.catalog.hosts) {
                self.rows.prefetch(&upcoming);
            }
            let keeps_order = !self.turns.has(best.host) || self.turns.keeps_order;
            match self.head_of(best.host, best.rank)? {
                // Only a forged run beats the bound. Correcting for that might never end.
                Some(head) if is_in_turn(head.key.rank, best.rank, keeps_order) => {
                    return Ok(Some((best, head)));
                }
                other => self.schedule.correct(
                    &self.catalog.hosts,
                    best.host,
                    other.map(|head| head.key.rank),
                ),
            }
        }
    }

    /// Returns false if the lease has ended.
    pub fn renew(&mut self, plan: &Plan, LeaseId(serial): LeaseId) -> bool {
        let Some(leased) = self.leases.remove(serial) else { return false };
        self.leases.insert(serial, leased, plan.lease_deadline());
        true
    }

    /// Fails the leases that have timed out, and ends the waits that are over, until the plan is
    /// full. Returns whether anything is left that must be done before the next lease.
    pub fn plan_timers(&mut self, plan: &mut Plan) -> Result<bool> {
        self.plan_revivals(plan)?;
        for entry in self.leases.overdue(plan.now.monotonic).cloned().collect::<Vec<_>>() {
            if plan.is_full() {
                return Ok(true);
            }
            self.plan_setback(plan, &entry, Setback::TIMED_OUT)?;
        }
        for (queue, not_before_ms) in TIMED.into_iter().zip(&mut self.not_before_ms) {
            while *not_before_ms <= plan.now.wall_ms && !plan.is_full() {
                let head = self.rows.first_of(queue)?;
                *not_before_ms = head.as_ref().map_or(u64::MAX, |head| head.key.rank.turn);
                let Some(head) = head.filter(|_| *not_before_ms <= plan.now.wall_ms) else { break };
                let entry = self.rows.take(head)?;
                plan.taken.push(entry.clone());
                plan.requeue(self.history.current(entry)?.row());
            }
        }
        Ok(false)
    }

    /// What to answer, just after [`Self::plan_leases`] found nothing.
    pub fn outlook<L>(&self, now: Moment) -> Offer<L> {
        let (hosts, [waiting_ms, revisit_ms]) = (&self.catalog.hosts, self.not_before_ms);
        let paused_until_ms = hosts.defaults().paused_until_ms;
        // The schedule cannot tell: it learns that a host's rows were dropped only after its rest.
        let is_all_held =
            paused_until_ms == FOR_EVER || self.rows.ledger.unfinished() <= hosts.held();
        if is_all_held && self.rows.ledger.leased_rows() == 0 && revisit_ms > now.wall_ms {
            return Offer::Drained;
        }
        let is_paused = paused_until_ms > now.wall_ms;
        let pause_end_ms = if is_paused { paused_until_ms } else { u64::MAX };
        let due = now.monotonic_at(waiting_ms.min(revisit_ms).min(pause_end_ms));
        // In a pause, nobody clears a host's timer that has run out.
        let timers =
            [self.schedule.next_timer().filter(|_| !is_paused), self.leases.next_deadline()];
        Offer::WaitUntil(timers.into_iter().flatten().fold(due, Duration::min))
    }
}

/// A host's first row that is in no lane. None is better than `floor`.
#[inline]
pub(super) fn own_head_of(
    rows: &mut RowStore,
    hosts: &HostTable,
    host: HostSlot,
    floor: Rank,
    reach: Reach,
) -> Result<Option<Head>> {
    let mut best = rows.head(hosts.record(host).id, floor, reach)?;
    for &queue in hosts.aliases(host) {
        best = best
            .into_iter()
            .chain(rows.head(queue, floor, reach)?)
            .min_by_key(|head| head.key.rank);
    }
    Ok(best)
}
