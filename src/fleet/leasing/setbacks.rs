//! Ends a lease whose page is not done. The client lays the blame, by the same rule as a folder.

use super::Lessee;
use super::holdings::Holding;
use super::outcome::Outcome;
use crate::Result;
use crate::fleet::history;
use crate::fleet::hosts::{Record, profile_of};
use crate::fleet::net::Patience;
use crate::fleet::row::HOST_BYTES;
use crate::fleet::scripts::{self, server_time};
use crate::fleet::shards::Job;
use crate::model::{Case, Setback};

/// What `settle.lua` takes: a host's pages done and its health as they were read, and then its new
/// health and the end of its rest.
pub(super) type HealthChange = [u64; 4];

impl Lessee {
    /// Tells whether the lease was still ours.
    pub(super) fn set_back(
        &self,
        held: Holding,
        setback: Setback<&str>,
        patience: Patience,
    ) -> Result<bool> {
        let args = (&held.place.bytes[..HOST_BYTES], "", false);
        let read = self.shards.request(&scripts::HOST, held.place.shard, args);
        let reply = self.shards.servers.ask_with::<(u64, bool, Record)>(patience, read)?;
        let Some((now_ms, _, record)) = reply else { return Ok(false) };
        let (before, [_, _, done, _]) = (profile_of(&record), record.1);

        let case =
            Case { setback, entry: &held.entry, host: before, has_answered: done > 0, now_ms };
        let (requeue, after, incident) = self.blame.lock().judge(&self.shards.leasing, case);
        let [old, new] = [before.health, after.health].map(|health| u32::from(health).into());
        let health =
            (after != before).then_some([done, old, new, server_time(after.rest_until_ms)]);

        let job = Job { patience, ..scripts::SETTLE.job() };
        // A failed attempt starts the time of the URL's state afresh.
        let changed = || history::Record::of_change(&held.entry);
        let event = setback.reason().and_then(|_| self.shards.event(held.entry.digest(), changed));
        let ending = [(held.clone(), Outcome::of_setback(setback, requeue).noted(event))];
        let was_ours = self.settle_under(job, &ending, &[], health)? == [true];
        if was_ours {
            self.counters.report(&incident);
        }
        Ok(was_ours)
    }

    /// Has the hosts that earlier runs gave up tried once more.
    pub(super) fn revive_hosts(&self) -> Result<()> {
        for shard in 0..self.shards.count() {
            let revive = |cursor: u64| self.shards.request(&scripts::REVIVE, shard, cursor);
            let mut cursor = 0;
            while let Some(next @ 1..) =
                self.shards.servers.ask_with(Patience::SkipMoves, revive(cursor))?
            {
                cursor = next;
            }
        }
        Ok(())
    }
}
