//! Adds up the shards' counts.

use super::{Fleet, scripts, upgrade};
use crate::clock::time_of;
use crate::model::FOR_EVER;
use crate::{Result, Stats};

impl Fleet {
    pub(super) fn count(&self) -> Result<Stats> {
        let (settings, (policy, _)) = (&self.shards.settings, self.shards.read_policy(0)?);
        let mut stats = Stats::default().with_settings(&settings.chosen);
        stats.capacity = Some(settings.capacity);
        let shards: Vec<[u64; 9]> = self.shards.run_on_all(&scripts::COUNT, |_| ())?;
        shards
            .iter()
            .enumerate()
            .for_each(|(shard, counts)| self.shards.note_keys(shard, counts[0]));
        let total = |count: usize| shards.iter().map(|counts| counts[count]).sum();
        [stats.keys, stats.pending, stats.leased, stats.failed] = [0, 1, 2, 3].map(total);
        [stats.done, stats.hosts, stats.held, stats.revisits] = [4, 5, 6, 7].map(total);
        stats.next_revisit = shards.iter().filter_map(|&[.., due_ms]| time_of(due_ms)).min();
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
