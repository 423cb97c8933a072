//! Finds entries to lease, and tells when there will be no more.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Lessee;
use super::holdings::{Holding, Ticket};
use super::outcome::Outcome;
use crate::clock::{Clock, SystemClock};
use crate::fleet::net::{Patience, Request};
use crate::fleet::policy::Policy;
use crate::fleet::queue::Amendment;
use crate::fleet::row::{PARKED_FOR_CRASHES, RawRow, Row};
use crate::fleet::transit::ABANDONED_AFTER;
use crate::fleet::{listing, scripts};
use crate::model::{LeaseId, Offer, is_suspect, log_park};
use crate::{Lease, Result};

/// Nothing tells a worker of another's pushes, so it asks: often at first, and then at this pace.
const LONGEST_POLL: Duration = Duration::from_millis(100);
const SHORTEST_POLL: Duration = Duration::from_millis(2);
/// After a shard was out of reach, live workers get this long to renew the leases that ran out.
const GRACE: Duration = Duration::from_secs(5);

/// Numbers leases and tickets. It is shared, so no handle takes another's lease for its own.
static SERIAL: AtomicU64 = AtomicU64::new(0);

/// What `lease.lua` returns: a newer policy's version or 0, the shard's state, the rows that it
/// leased, and those that it parked.
type RawReport = (u64, RawState, Vec<RawRow>, Vec<RawRow>);
/// The fields of a [`Report`], the age of the oldest parcel, and whether a hold may have ended.
type RawState = (bool, u64, bool, i64, i64, bool);

/// What a shard says of itself.
struct Report {
    /// Whether it has anything that keeps a crawl going.
    is_live: bool,
    /// Grows whenever the shard gets an entry or lets one go that was held.
    changes: u64,
    has_more: bool,
    /// Until a host or an entry there is due.
    wait: Duration,
    rows: Vec<RawRow>,
}

impl Report {
    /// For a shard that is being moved.
    const UNKNOWN: Self =
        Self { is_live: true, changes: 0, has_more: false, wait: Duration::MAX, rows: Vec::new() };
}

/// Where a handle's searches stand.
pub(super) struct Cursor {
    /// Searches start at each shard in turn, so that none starves.
    shard: usize,
    heart_is_beating: bool,
    /// When the searches began to find nothing.
    idle_since: Option<Instant>,
}

impl Cursor {
    pub fn new(shard: usize) -> Self {
        Self { shard, heart_is_beating: false, idle_since: None }
    }
}

enum Found {
    Leases(Vec<Lease>),
    NothingFor(Duration),
    /// No shard was live when it was asked. These were their counts of changes.
    AllEmpty(Vec<u64>),
}

impl Lessee {
    pub fn lease(self: &Arc<Self>, max: usize) -> Result<Offer<Lease>> {
        let (mut cursor, mut last_pass) = (self.cursor.lock(), None);
        if !cursor.heart_is_beating {
            self.revive_hosts()?;
            self.start_heartbeat()?;
            cursor.heart_is_beating = true;
        }
        loop {
            match self.search(&mut cursor, max)? {
                Found::Leases(leases) => {
                    cursor.idle_since = None;
                    return Ok(Offer::Leases(leases));
                }
                // One pass proves nothing: a page can push into a shard that was already asked, and
                // retire before its own is. That push shows in the second pass.
                Found::AllEmpty(changes) if last_pass.as_ref() == Some(&changes) => {
                    return Ok(Offer::Drained);
                }
                Found::AllEmpty(changes) => last_pass = Some(changes),
                Found::NothingFor(wait) => {
                    let idle_for = cursor.idle_since.get_or_insert_with(Instant::now).elapsed();
                    let poll = idle_for.clamp(SHORTEST_POLL, LONGEST_POLL);
                    return Ok(Offer::WaitUntil(SystemClock.monotonic() + wait.min(poll)));
                }
            }
        }
    }

    /// Tries the next shard. If that is not enough, asks all where there is more, and takes it.
    fn search(self: &Arc<Self>, cursor: &mut Cursor, max: usize) -> Result<Found> {
        let (first, count) = (cursor.shard, self.shards.count());
        cursor.shard = (first + 1) % count;

        let mut leases = Vec::new();
        let mut survey = vec![self.take(first, max, &mut leases)?];
        let mut surveyed_at = Instant::now();
        if count > 1 && (leases.is_empty() || leases.len() < max) {
            surveyed_at = Instant::now();
            survey = self.ask(&(0..count).collect::<Vec<_>>(), 0, &Ticket::default())?.1;
            // Asked again, the first might give a second page of a host whose delay has just ended.
            for shard in (first..count).chain(0..first).skip(usize::from(!leases.is_empty())) {
                if survey[shard].has_more && leases.len() < max {
                    survey[shard] = self.take(shard, max, &mut leases)?;
                    cursor.shard = (shard + 1) % count;
                }
            }
        }
        if !leases.is_empty() {
            return Ok(Found::Leases(leases));
        }
        if survey.iter().all(|report| !report.is_live) {
            return Ok(Found::AllEmpty(survey.iter().map(|report| report.changes).collect()));
        }
        cursor.shard = (0..count).min_by_key(|&shard| survey[shard].wait).unwrap_or(first);
        Ok(Found::NothingFor(survey[cursor.shard].wait.saturating_sub(surveyed_at.elapsed())))
    }

    /// Leases from one shard until there are `max` leases, or it has no more for us.
    fn take(self: &Arc<Self>, shard: usize, max: usize, leases: &mut Vec<Lease>) -> Result<Report> {
        loop {
            let wanted = (max - leases.len()).min(scripts::LEASE.max_items);
            let ticket = (u128::from(self.id) << 64 | u128::from(SERIAL.fetch_add(1, Relaxed)))
                .to_be_bytes();
            let (policy, mut reports) = self.ask(&[shard], wanted, &ticket)?;
            let mut report = reports.remove(0);
            let rows = self.shards.decode(shard, std::mem::take(&mut report.rows))?;
            let (granted, rows) = (rows.len(), self.without_finished(rows, ticket)?);
            let (refused, rows): (Vec<_>, Vec<_>) =
                rows.into_iter().partition(|row| self.hold_on(&policy, row).is_some());
            let has_kept_all = rows.len() == granted;

            let has_suspect = rows.iter().any(|row| is_suspect(row.crashes));
            leases.extend(rows.into_iter().map(|row| self.hold(row, ticket)));
            // Otherwise the next beat comes before any of these leases is overdue.
            if self.shards.leasing.lease_timeout < self.term() {
                self.heartbeat.notify_all();
            }
            if has_suspect {
                // The leases that were out already learn that a crash now is not theirs.
                let held: Vec<_> = self.holdings.lock().by_id.values().cloned().collect();
                self.extend(&held, Patience::OneTry)?;
            }
            self.block(&policy, &refused, ticket)?;
            if leases.len() == max || !report.has_more && has_kept_all {
                return Ok(report);
            }
        }
    }

    /// Runs `lease.lua` on some shards, under the newest policy that any of them knows of.
    fn ask(
        &self,
        shards: &[usize],
        wanted: usize,
        ticket: &Ticket,
    ) -> Result<(Arc<Policy>, Vec<Report>)> {
        let mut policy = self.shards.policy();
        loop {
            let requests: Vec<_> =
                shards.iter().map(|&shard| self.request(&policy, shard, wanted, ticket)).collect();
            let replies =
                self.shards.servers.exchange_with::<RawReport>(Patience::SkipMoves, &requests)?;
            for (&shard, reply) in shards.iter().zip(&replies) {
                let parked = reply.as_ref().map(|reply| reply.value.3.clone()).unwrap_or_default();
                for row in self.shards.decode(shard, parked)? {
                    log_park(&row.entry, PARKED_FOR_CRASHES);
                }
            }
            if let Some(newer @ 1..) = replies.iter().flatten().map(|reply| reply.value.0).max() {
                policy = self.shards.read_policy(newer)?.0;
                continue;
            }
            let behind = shards.iter().zip(&replies).filter_map(|(&shard, reply)| {
                let (.., must_unblock) = reply.as_ref()?.value.1;
                must_unblock.then_some(shard)
            });
            let behind: Vec<_> = behind.collect();
            if !behind.is_empty() {
                let requests = self.shards.unblocking(&policy, &behind, &[]);
                self.shards.servers.exchange_with::<bool>(Patience::SkipMoves, &requests)?;
            }
            let report = |shard, (_, state, rows, _): RawReport| {
                let (is_live, changes, has_more, wait_micros, transit_ms, _) = state;
                if transit_ms >= ABANDONED_AFTER.as_millis() as i64 {
                    self.shards.forward_abandoned(shard);
                }
                let wait = u64::try_from(wait_micros).map_or(Duration::MAX, Duration::from_micros);
                Report { is_live, changes, has_more, wait, rows }
            };
            let replies = shards.iter().zip(replies);
            let reports = replies
                .map(|(&shard, reply)| reply.map_or(Report::UNKNOWN, |r| report(shard, r.value)));
            return Ok((policy, reports.collect()));
        }
    }

    fn request(&self, policy: &Policy, shard: usize, wanted: usize, ticket: &Ticket) -> Request {
        let was_away = self.shards.servers.was_away(self.shards.space(shard).slot, GRACE);
        let mut call = self.shards.call_under(policy, &scripts::LEASE, shard);
        call.key("sent");
        call.arg((wanted, &ticket[..], scripts::span_ms(self.term())));
        call.arg((
            self.holdings.lock().has_suspect(),
            self.shards.leasing.least_busy_first,
            !was_away,
        ));
        call.arg((policy.loosened, policy.paused_until()));
        call.request()
    }

    /// Sets aside leased entries that a rule refuses, and those of the next page that it does too.
    /// Otherwise a trap would take two round trips for each of its pages.
    fn block(&self, policy: &Policy, refused: &[Row], ticket: Ticket) -> Result<()> {
        let Some(last) = refused.last() else { return Ok(()) };
        let ending =
            |row| Some((self.holding(row, ticket), Outcome::Blocked(self.hold_on(policy, row)?)));
        let endings: Vec<_> = refused.iter().filter_map(ending).collect();
        self.settle_under(scripts::SETTLE.under(policy), &endings, &[], None)?;
        let next = listing::read_page(&self.shards, last.place.shard, "ready", &last.place.bytes)?;
        let held = |row: &Row| {
            Some(Amendment { place: row.place, number: self.hold_on(policy, row)?, event: None })
        };
        let next = next.iter().filter_map(held);
        self.shards.amend(policy, "block", &next.collect::<Vec<_>>()).map(drop)
    }

    fn hold_on(&self, policy: &Policy, row: &Row) -> Option<u64> {
        policy.hold_on(self.shards.keying(), &row.entry)
    }

    pub(super) fn holding(&self, row: &Row, ticket: Ticket) -> Holding {
        let &Row { place, ref entry, crashes, .. } = row;
        Holding { place, ticket, entry: entry.clone(), crashes, overdue_at: self.overdue_at() }
    }

    fn hold(self: &Arc<Self>, row: Row, ticket: Ticket) -> Lease {
        let id = LeaseId(SERIAL.fetch_add(1, Relaxed));
        self.holdings.lock().by_id.insert(id, self.holding(&row, ticket));
        let lender: Weak<Self> = Arc::downgrade(self);
        Lease::new(row.entry, self.shards.settings.id.into(), id, lender)
    }
}
