//! Leases, which have two clocks.
//!
//! On the server a lease has a short term, which a heartbeat keeps renewing: so the pages of a dead
//! worker return within seconds, however slow its work was allowed to be. In the process, the
//! caller's `lease_timeout` runs, and fails work that takes too long as an embedded store would.

mod ending;
mod finishing;
mod heartbeat;
mod holdings;
mod outcome;
mod search;
mod setbacks;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use event_listener::Event;
use parking_lot::{Condvar, Mutex};

use self::holdings::{Holding, Holdings};
use self::outcome::Outcome;
use self::search::Cursor;
use self::setbacks::HealthChange;
use super::net::Patience;
use super::shards::{Answer, Call, Job, Shards};
use super::{scripts, settings, values};
use crate::model::{
    Blame, Counters, LeaseId, Lender, ValueChange, is_excused, is_on_last_chance, is_suspect,
    log_park,
};
use crate::{Lease, Result};

const SHORTEST_TERM: Duration = Duration::from_secs(1);
pub(super) const LONGEST_TERM: Duration = Duration::from_secs(10);

/// One handle's side of its leases.
pub(super) struct Lessee {
    shards: Arc<Shards>,
    /// Sets this handle's tickets apart from those of every other.
    id: u64,
    /// Held throughout a search, so that two threads cannot each take a suspect.
    cursor: Mutex<Cursor>,
    holdings: Mutex<Holdings>,
    blame: Mutex<Blame>,
    pub counters: Counters,
    /// Notified when this handle may have made an entry ready.
    pub changes: Event,
    /// Signalled when the heartbeat must look at the holdings afresh.
    heartbeat: Condvar,
}

impl Lessee {
    pub fn new(shards: Arc<Shards>) -> Self {
        let id = settings::random_id();
        Self {
            cursor: Mutex::new(Cursor::new(id as usize % shards.count())),
            shards,
            id,
            holdings: Mutex::default(),
            blame: Mutex::default(),
            counters: Counters::default(),
            changes: Event::new(),
            heartbeat: Condvar::new(),
        }
    }

    /// Stops the heartbeat, and hands back every lease.
    pub fn close(&self, by_crash: bool) -> Result<()> {
        self.shards.servers.refuse_if_forked()?;
        let mut holdings = self.holdings.lock();
        holdings.closed = true;
        let held = holdings.remove_where(|_| true);
        drop(holdings);
        self.heartbeat.notify_all();
        self.hand_back(&held, by_crash || thread::panicking())
    }

    /// Leases in a shard that is being moved are left to run out.
    fn hand_back(&self, held: &[Holding], by_crash: bool) -> Result<()> {
        let has_suspect = held.iter().any(|held| is_suspect(held.crashes));
        let ending = |held: &Holding| match by_crash {
            true => {
                (held.clone(), Outcome::Lost { is_excused: is_excused(held.crashes, has_suspect) })
            }
            false => (held.clone(), Outcome::RETURNED),
        };
        let settled =
            self.settle(&held.iter().map(ending).collect::<Vec<_>>(), Patience::SkipMoves)?;
        for (held, was_ours) in held.iter().zip(settled) {
            if was_ours && by_crash && is_on_last_chance(held.crashes) {
                log_park(&held.entry, super::row::PARKED_FOR_CRASHES);
            }
        }
        Ok(())
    }

    fn term(&self) -> Duration {
        self.shards.leasing.lease_timeout.clamp(SHORTEST_TERM, LONGEST_TERM)
    }

    fn overdue_at(&self) -> Option<Instant> {
        Instant::now().checked_add(self.shards.leasing.lease_timeout)
    }

    /// Wakes the threads that wait for work.
    pub fn announce_change(&self) {
        self.changes.notify(usize::MAX);
    }

    pub fn renew(&self, lease: &Lease) -> Result<bool> {
        let held = self.holdings.lock().by_id.get_mut(&lease.lease_id()).map(|holding| {
            holding.overdue_at = self.overdue_at();
            holding.clone()
        });
        Ok(self.extend(held.as_slice(), Patience::Full)? == [true])
    }

    /// Stops renewing a lease. `None` if it has timed out, or is another handle's.
    fn release(&self, lease: &mut Lease) -> Option<Holding> {
        let holding = self.holdings.lock().by_id.remove(&lease.lease_id())?;
        lease.disarm();
        Some(holding)
    }

    /// Ends leases on their servers, and tells which were still ours. If that fails, they run out.
    fn settle(&self, endings: &[(Holding, Outcome)], patience: Patience) -> Result<Vec<bool>> {
        if endings.is_empty() {
            return Ok(Vec::new());
        }
        self.settle_under(Job { patience, ..scripts::SETTLE.job() }, endings, &[], None)
    }

    /// Each call makes the `changes` too, so there must be one shard if there are any. A change
    /// of `health` is for one lease alone.
    fn settle_under(
        &self,
        job: Job<'_>,
        endings: &[(Holding, Outcome)],
        changes: &[ValueChange<'_>],
        health: Option<HealthChange>,
    ) -> Result<Vec<bool>> {
        let start = |call: &mut Call<'_>| {
            values::add_changes(call, changes);
            call.arg((health.is_some(), &health.unwrap_or_default()));
        };
        let add = |call: &mut Call<'_>, (held, outcome): &(Holding, Outcome)| {
            call.arg((held.names(), &held.entry.digest().to_bytes()[..]));
            self.shards.add_event(call, held.place.shard, outcome.event());
            outcome.add_to(call);
        };
        let sent = self.shards.send_each(job, endings, |(held, _)| held.place.shard, start, add);
        self.announce_change();
        Ok(sent?.answers.into_iter().map(|answer| answer != Some(Answer::No)).collect())
    }

    /// Starts the servers' term of each lease afresh, and tells which were still ours.
    fn extend(&self, held: &[Holding], patience: Patience) -> Result<Vec<bool>> {
        let has_suspect = self.holdings.lock().has_suspect();
        let job = Job { patience, ..scripts::RENEW.job() };
        let start = |call: &mut Call<'_>| call.arg(scripts::span_ms(self.term()));
        let add = |call: &mut Call<'_>, held: &Holding| {
            call.arg((held.names(), is_excused(held.crashes, has_suspect)));
            let digest = held.entry.digest().to_bytes();
            call.arg(if is_suspect(held.crashes) { &digest[..] } else { &[] });
        };
        let answers = self.shards.ask_each(job, held, |held| held.place.shard, start, add)?;
        Ok(answers.into_iter().map(|answer| answer == Answer::Yes).collect())
    }
}

impl Lender for Lessee {
    fn give_back(&self, id: LeaseId, by_crash: bool) {
        if self.shards.servers.refuse_if_forked().is_err() {
            return;
        }
        let held = self.holdings.lock().by_id.remove(&id);
        if let Err(error) = self.hand_back(held.as_slice(), by_crash) {
            log::debug!("a dropped lease is left to run out: {error}");
        }
    }
}
