//! The patterns of every host, and the queues of their lanes.
//!
//! A lane's queue is its host's plus its id. So a run keeps a host's rows together, and a row alone
//! is enough to found its pattern again, as after a merge or a repair.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::hosts::HostSlot;
use crate::model::Queue;
use crate::model::pattern::{HostPatterns, KINDS, Kind, LaneId, PatternState, TextMemory};

/// Past this many patterns in all, no more are founded but for a host's widest. Past half of it,
/// only large hosts get more, and those that are finished lose theirs.
const MOST_PATTERNS: usize = 1 << 14;
const LARGE_HOST_PAGES: u64 = 100;
const USUAL_PATTERN_BYTES: usize = 256;

#[derive(Clone, Default)]
pub struct PatternTable {
    hosts: HashMap<HostSlot, HostPatterns>,
    lanes: HashMap<Queue, LanePlace>,
    /// The hosts that have a lane which is held, or would be but for a release.
    holding: HashSet<HostSlot>,
    pub texts: TextMemory,
    /// Whether no pattern at all is held as a trap.
    pub is_released: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LanePlace {
    pub host: HostSlot,
    /// Among its host's.
    pub pattern: u32,
    pub kind: Kind,
}

/// A host's place in the table of hosts, and its queue.
pub type HostKey = (HostSlot, Queue);

impl PatternTable {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    #[inline]
    pub fn lane(&self, queue: Queue) -> Option<LanePlace> {
        self.lanes.get(&queue).copied()
    }

    pub fn of_host(&self, host: HostSlot) -> Option<&HostPatterns> {
        self.hosts.get(&host)
    }

    /// In the order of their slots.
    pub fn hosts(&self) -> BTreeMap<HostSlot, &HostPatterns> {
        self.hosts.iter().map(|(&host, patterns)| (host, patterns)).collect()
    }

    pub fn pattern(&self, lane: LanePlace) -> &PatternState {
        &self.hosts[&lane.host].patterns[lane.pattern as usize]
    }

    pub fn stored_bytes(&self) -> usize {
        self.count() * USUAL_PATTERN_BYTES + self.texts.stored_bytes()
    }

    fn count(&self) -> usize {
        self.lanes.len() / KINDS.len()
    }

    /// Whether a host that has done so many pages may found a pattern.
    pub fn has_room(&self, pages: u64) -> bool {
        self.count() < if pages < LARGE_HOST_PAGES { MOST_PATTERNS / 2 } else { MOST_PATTERNS }
    }

    /// The hosts whose patterns nothing depends on.
    pub fn spent_hosts(&self) -> impl Iterator<Item = HostSlot> {
        self.hosts().into_iter().filter(|(_, own)| own.is_spent()).map(|(host, _)| host)
    }

    /// Founds the pattern of a lane, unless there is one.
    pub fn enter(&mut self, host: HostKey, lane: LaneId, url: &[u8], group: &[u8]) {
        if self.lane(lane.queue(host.1)).is_none() {
            self.change(host, |own| own.found(lane, url, group));
        }
    }

    /// Changes a host's patterns. None may be removed.
    pub fn change(&mut self, (host, id): HostKey, change: impl FnOnce(&mut HostPatterns)) {
        let own = self.hosts.entry(host).or_default();
        let known = own.patterns.len();
        change(own);
        for (state, pattern) in own.patterns.iter().zip(0..).skip(known) {
            for kind in KINDS {
                let place = LanePlace { host, pattern, kind };
                self.lanes.entry(state.id.with(kind).queue(id)).or_insert(place);
            }
        }
        match own.patterns.iter().any(|it| KINDS.into_iter().any(|kind| it.is_held(kind, false))) {
            true => self.holding.insert(host),
            false => self.holding.remove(&host),
        };
    }

    /// Returns false, and keeps them, if any has rows or was steered.
    pub fn forget(&mut self, (host, id): HostKey) -> bool {
        let Some(own) = self.hosts.get(&host).filter(|own| own.is_spent()) else { return false };
        for queue in own.patterns.iter().flat_map(|it| KINDS.map(|kind| it.id.with(kind).queue(id)))
        {
            if self.lanes.get(&queue).is_some_and(|lane| lane.host == host) {
                self.lanes.remove(&queue);
            }
        }
        self.holding.remove(&host);
        self.hosts.remove(&host).is_some()
    }

    /// Changes a lane's count of rows, and of leases, if the queue is one's.
    #[inline]
    pub fn add(&mut self, queue: Queue, rows: i32, leases: i32) -> Option<LanePlace> {
        let place = self.lane(queue)?;
        let pattern = &mut self.hosts.get_mut(&place.host)?.patterns[place.pattern as usize];
        let lane = &mut pattern.lanes[place.kind as usize];
        lane.pending = lane.pending.saturating_add_signed(rows.into());
        lane.leased = lane.leased.saturating_add_signed(leases);
        Some(place)
    }

    pub fn forget_entries(&mut self) {
        let patterns = self.hosts.values_mut().flat_map(|own| &mut own.patterns);
        patterns.flat_map(|pattern| &mut pattern.lanes).for_each(|lane| lane.pending = 0);
    }

    /// The count of rows in a lane, or 0 if the queue is none's.
    pub fn rows(&self, queue: Queue) -> u64 {
        self.lane(queue).map_or(0, |lane| self.pattern(lane).lanes[lane.kind as usize].pending)
    }

    /// The lanes of a host that have rows, and their queues.
    pub fn filled_lanes(&self, (host, id): HostKey) -> impl Iterator<Item = (Queue, LanePlace)> {
        let patterns = self.hosts.get(&host).into_iter().flat_map(|own| &own.patterns);
        let queues = patterns.flat_map(move |pattern| {
            let filled = KINDS.into_iter().filter(|&kind| pattern.lanes[kind as usize].pending > 0);
            filled.map(move |kind| pattern.id.with(kind).queue(id))
        });
        queues.filter_map(|queue| Some((queue, self.lane(queue)?)))
    }

    pub fn queues(&self) -> impl Iterator<Item = Queue> {
        self.lanes.keys().copied()
    }

    pub fn is_held(&self, lane: LanePlace) -> bool {
        self.pattern(lane).is_held(lane.kind, self.is_released)
    }

    /// How many rows are in held lanes, on the hosts that count.
    pub fn held(&self, counts: impl Fn(HostSlot) -> bool) -> u64 {
        let hosts = self.holding.iter().filter(|&&host| counts(host));
        let lanes = hosts.flat_map(|host| &self.hosts[host].patterns).flat_map(|pattern| {
            let held = KINDS.into_iter().filter(|&kind| pattern.is_held(kind, self.is_released));
            held.map(|kind| pattern.lanes[kind as usize].pending)
        });
        lanes.fold(0, u64::saturating_add)
    }
}
