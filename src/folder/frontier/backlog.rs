//! Hosts that have left memory, and must be looked at again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::model::Queue;

/// Enough that sweeping one takes a moment, where sweeping millions of notes would stall a call.
const SHARDS: usize = 64;

/// A key and a host's id, which as bytes needs no padding.
type Note<Key> = (Key, [u8; 8]);

/// A priority queue of hosts, least key first. A host may be noted more than once, but the notes
/// never far outnumber the store's hosts.
#[derive(Default)]
pub struct Backlog<Key: Ord> {
    /// By id; none until the first note.
    shards: Vec<BinaryHeap<Reverse<Note<Key>>>>,
    least: Option<Note<Key>>,
}

impl<Key: Ord + Copy> Backlog<Key> {
    /// `hosts` is how many the store has.
    pub fn push(&mut self, key: Key, host: Queue, hosts: u64) {
        let note = (key, host.to_le_bytes());
        self.least = Some(self.least.map_or(note, |least| least.min(note)));
        self.shards.resize_with(SHARDS, BinaryHeap::new);
        let shard = &mut self.shards[host as usize % SHARDS];
        shard.push(Reverse(note));
        if shard.len() as u64 > hosts / SHARDS as u64 / 4 * 5 + 64 {
            let mut notes = std::mem::take(shard).into_vec();
            notes.sort_unstable_by_key(|&Reverse((key, host))| (u64::from_le_bytes(host), key));
            notes.dedup_by_key(|&mut Reverse((_, host))| host);
            *shard = notes.into();
        }
    }

    #[inline]
    pub fn least(&self) -> Option<Key> {
        self.least.map(|(key, _)| key)
    }

    pub fn pop(&mut self) -> Option<(Key, Queue)> {
        let (key, host) = self.least.map(|(key, host)| (key, Queue::from_le_bytes(host)))?;
        self.shards[host as usize % SHARDS].pop();
        self.least = self.shards.iter().filter_map(BinaryHeap::peek).max().map(|least| least.0);
        Some((key, host))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_host_keeps_its_least_key_and_repeats_do_not_pile_up() {
        const HOSTS: u64 = 10_000;
        let (mut backlog, mut expected) = (Backlog::default(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 * HOSTS {
            let (key, host) = (random.u32(..), random.u64(..HOSTS));
            backlog.push(key, host, HOSTS);
            expected.entry(host).and_modify(|least| *least = key.min(*least)).or_insert(key);
        }
        let notes: Vec<_> = std::iter::from_fn(|| backlog.pop()).collect();
        assert!(notes.len() < 2 * HOSTS as usize && notes.is_sorted_by_key(|&(key, _)| key));
        assert_eq!(
            BTreeMap::from_iter(notes.iter().rev().map(|&(key, host)| (host, key))),
            expected
        );
    }
}
