//! Adds up the shards' counts.

use super::{Fleet, scripts, upgrade};
use crate::clock::time_of;
use crate::model::FOR_EVER;
use crate::{Result, Stats};

impl Fleet {
    pub(super) fn count(&self) -> Result<Stats> {
        let (settings, (policy, _)) = (&self.shards.settings, self.shards.read_policy(0)?);
        let mut stats = Stats {
            capacity: Some(settings.capacity),
            key_scheme: settings.key_scheme.clone(),
            normalization: settings.normalization.clone(),
            order: settings.order,
            group_by: settings.group_by,
            ..Stats::default()
        };
        let shards: Vec<[u64; 9]> = self.shards.run_on_all(&scripts::COUNT, |_| ())?;
        for (shard, counts) in shards.into_iter().enumerate() {
            let [keys, pending, leased, failed, done, hosts, held, revisits, next_revisit_ms] =
                counts;
            self.shards.note_keys(shard, keys);
            stats.keys += keys;
            stats.pending += pending;
            stats.leased += leased;
            stats.failed += failed;
            stats.done += done;
            stats.hosts += hosts;
            stats.held += held;
            stats.revisits += revisits;
            stats.next_revisit =
                stats.next_revisit.into_iter().chain(time_of(next_revisit_ms)).min();
        }
        if settings.has_old_queue {
            for (pending, leased, failed) in upgrade::count_old(&self.shards)? {
                stats.pending += pending;
                stats.leased += leased;
                stats.failed += failed;
            }
        }
        if policy.defaults.paused_until_ms == FOR_EVER {
            stats.held = stats.pending;
        }
        stats.false_positive_rate = settings.geometry.collision_chance(stats.keys);
        self.lessee.counters.describe(&mut stats);
        Ok(stats)
    }
}
