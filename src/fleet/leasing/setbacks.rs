//! Ends a lease whose page is not done. The client lays the blame, by the same rule as a folder.

use super::Lessee;
use super::holdings::Holding;
use super::outcome::Outcome;
use crate::Result;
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
        let mut read = self.shards.call(&scripts::HOST, held.place.shard);
        read.arg((&held.place.bytes[..HOST_BYTES], "", false));
        let reply = self.shards.servers.exchange_with(patience, &[read.request()])?.pop();
        let Some(reply) = reply.flatten() else { return Ok(false) };
        let (now_ms, _, record): (u64, bool, Record) = reply.value;
        let (before, [_, _, done, _]) = (profile_of(&record), record.1);

        let case =
            Case { setback, entry: &held.entry, host: before, has_answered: done > 0, now_ms };
        let (requeue, after, incident) = self.blame.lock().judge(&self.shards.leasing, case);
        let [old, new] = [before.health, after.health].map(|health| u32::from(health).into());
        let health =
            (after != before).then_some([done, old, new, server_time(after.rest_until_ms)]);

        let policy = self.shards.policy();
        let job = Job { script: &scripts::SETTLE, policy: &policy, patience };
        let ending = [(held.clone(), Outcome::of_setback(setback, requeue))];
        let was_ours = self.settle_under(job, &ending, &[], health)? == [true];
        if was_ours {
            self.counters.report(&incident);
        }
        Ok(was_ours)
    }

    /// Has the hosts that earlier runs gave up tried once more.
    pub(super) fn revive_hosts(&self) -> Result<()> {
        for shard in 0..self.shards.count() {
            let mut cursor = 0u64;
            loop {
                let mut call = self.shards.call(&scripts::REVIVE, shard);
                call.arg(cursor);
                let replies =
                    self.shards.servers.exchange_with(Patience::SkipMoves, &[call.request()])?;
                cursor = replies.into_iter().flatten().next().map_or(0, |reply| reply.value);
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(())
    }
}
