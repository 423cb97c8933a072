//! Which of a host's lanes goes next. As with the schedule, only this handle knows it.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::hosts::{HostSlot, HostTable};
use super::leasing::own_head_of;
use super::patterns::{LanePlace, PatternTable};
use super::rank::Rank;
use super::row_store::{Head, Reach, RowStore};
use crate::error::Result;
use crate::model::Queue;

const CLOSED: f32 = f32::INFINITY;
/// Only a pattern that was put first goes before a host's pinned entries.
const PINNED: f32 = f32::MIN_POSITIVE;

#[derive(Default)]
pub struct Turns {
    /// Whether an order was chosen for the store. Lanes are then only held, and not weighed.
    pub keeps_order: bool,
    /// The queues that may have rows, for each host that was offered a row while it had any in lanes.
    hosts: HashMap<HostSlot, Vec<Turn>>,
}

struct Turn {
    queue: Queue,
    /// `None` for the host's own queue.
    lane: Option<LanePlace>,
    /// No row of the queue is better.
    floor: Rank,
    cost: f32,
}

impl Turns {
    #[inline]
    pub fn has(&self, host: HostSlot) -> bool {
        !self.hosts.is_empty() && self.hosts.contains_key(&host)
    }

    /// Notes that a queue of this host has a row of this rank.
    #[inline]
    pub fn offer(&mut self, hosts: &HostTable, host: HostSlot, queue: Queue, floor: Rank) {
        if !hosts.patterns.is_empty() {
            self.offer_among_lanes(hosts, host, queue, floor);
        }
    }

    fn offer_among_lanes(&mut self, hosts: &HostTable, host: HostSlot, queue: Queue, floor: Rank) {
        let turn = |queue, lane, floor| Turn {
            queue,
            lane,
            floor,
            cost: cost_of(&hosts.patterns, lane, self.keeps_order),
        };
        let turns = match self.hosts.entry(host) {
            Entry::Occupied(turns) => turns.into_mut(),
            // A run may offer its other lanes much later, and any of them may be the best.
            Entry::Vacant(place) => {
                let id = hosts.record(host).id;
                let mut lanes = hosts.patterns.filled_lanes((host, id)).peekable();
                let Some(_) = lanes.peek() else { return };
                let all =
                    [(id, None)].into_iter().chain(lanes.map(|(queue, it)| (queue, Some(it))));
                place.insert(all.map(|(queue, lane)| turn(queue, lane, Rank::FIRST)).collect())
            }
        };
        let lane = hosts.patterns.lane(queue);
        match turns.iter_mut().find(|turn| turn.lane == lane) {
            Some(turn) => turn.floor = floor.min(turn.floor),
            None => turns.push(turn(queue, lane, floor)),
        }
    }

    /// Weighs a host's lanes again: this one, or else all. Returns the best rank in those that this
    /// has opened.
    pub fn review(
        &mut self,
        patterns: &PatternTable,
        host: HostSlot,
        only: Option<LanePlace>,
    ) -> Option<Rank> {
        let turns = self.hosts.get_mut(&host)?.iter_mut();
        let opened = turns.filter(|turn| only.is_none() || turn.lane == only).filter_map(|turn| {
            let cost = cost_of(patterns, turn.lane, self.keeps_order);
            (std::mem::replace(&mut turn.cost, cost) == CLOSED && cost < CLOSED)
                .then_some(turn.floor)
        });
        opened.min()
    }

    pub fn hosts(&self) -> Vec<HostSlot> {
        self.hosts.keys().copied().collect()
    }

    /// For a host that has lost its patterns. The schedule's bound for it is then no floor, and must
    /// be lowered.
    pub fn forget(&mut self, host: HostSlot) {
        self.hosts.remove(&host);
    }

    /// The first row of the lane whose turn it is, among those with the host's best priority.
    pub fn head(
        &mut self,
        rows: &mut RowStore,
        hosts: &HostTable,
        host: HostSlot,
    ) -> Result<Option<Head>> {
        let Some(turns) = self.hosts.get_mut(&host) else { return Ok(None) };
        loop {
            let open = turns.iter().enumerate().filter(|(_, turn)| turn.cost < CLOSED);
            // Costs are not negative, so their bits sort as they do.
            let standing =
                |&(_, it): &(_, &Turn)| (it.floor.class, it.cost.to_bits(), it.floor.turn);
            let Some((index, &Turn { queue, lane, floor, .. })) = open.min_by_key(standing) else {
                return Ok(None);
            };
            let head = match lane {
                Some(_) => rows.head(queue, floor, Reach::All)?,
                None => own_head_of(rows, hosts, host, floor, Reach::All)?,
            };
            let Some(head) = head else {
                turns.swap_remove(index);
                continue;
            };
            turns[index].floor = head.key.rank;
            if is_in_turn(head.key.rank, floor, self.keeps_order) {
                return Ok(Some(head));
            }
        }
    }
}

/// Whether a row is as good as was thought. Where lanes are weighed, only its priority matters.
#[inline]
pub fn is_in_turn(rank: Rank, expected: Rank, keeps_order: bool) -> bool {
    rank <= expected || (!keeps_order && { rank.class } == { expected.class })
}

fn cost_of(patterns: &PatternTable, lane: Option<LanePlace>, keeps_order: bool) -> f32 {
    let Some(lane) = lane else { return PINNED };
    let pattern = patterns.pattern(lane);
    if !pattern.is_open(lane.kind, patterns.is_released) {
        CLOSED
    } else if pattern.steering.is_first {
        0.0
    } else if keeps_order {
        PINNED
    } else {
        pattern.cost(lane.kind)
    }
}
