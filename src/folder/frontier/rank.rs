//! The order of rows.

use std::ops::RangeInclusive;

use crate::model::{BLOCKED, FAILED, Order, Queue, REVISITS, RowHeader, WAITING};

/// A row's place in its queue: the least goes first. Packed, since one is kept for each host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
pub struct Rank {
    pub class: u32,
    pub turn: u64,
}

impl Rank {
    pub const FIRST: Self = Self { class: 0, turn: 0 };
    pub const LAST: Self = Self { class: u32::MAX, turn: u64::MAX };

    #[inline]
    pub fn in_host(class: u32, serial: u64, order: Order) -> Self {
        Self { class, turn: if order == Order::Lifo { !serial } else { serial } }
    }

    /// The least rank, of this one or worse, that a row with one of these serial numbers can have.
    #[inline]
    pub fn next_among(self, serials: RangeInclusive<u64>, order: Order) -> Self {
        let (first, last) = serials.into_inner();
        let (first, last) = if order == Order::Lifo { (!last, !first) } else { (first, last) };
        match self.turn <= last {
            true => Self { turn: first.max(self.turn), ..self },
            false => {
                self.class.checked_add(1).map_or(Self::LAST, |class| Self { class, turn: first })
            }
        }
    }

    /// The row that has this rank in a host's queue.
    pub fn serial(self, order: Order) -> u64 {
        if order == Order::Lifo { !self.turn } else { self.turn }
    }
}

/// What rows are sorted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowKey {
    pub queue: Queue,
    pub rank: Rank,
    pub serial: u64,
}

impl RowKey {
    /// A key that no row of the queue sorts before.
    pub fn start_of(queue: Queue) -> Self {
        Self { queue, rank: Rank::FIRST, serial: 0 }
    }
}

impl RowHeader {
    #[inline]
    pub fn key(&self, order: Order) -> RowKey {
        let Self { serial, queue, .. } = *self;
        let rank = match queue {
            FAILED | BLOCKED => Rank::FIRST,
            WAITING | REVISITS => Rank { class: 0, turn: self.not_before_ms },
            _ => Rank::in_host(i32::MAX.abs_diff(self.priority), serial, order),
        };
        RowKey { queue, rank, serial }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_rank_among_some_rows_is_the_least_that_one_of_them_can_have() {
        for order in [Order::Fifo, Order::Lifo] {
            for (class, serial) in
                [0, u32::MAX].into_iter().flat_map(|c| (0..9).map(move |s| (c, s)))
            {
                let floor = Rank::in_host(class, serial, order);
                let ranks = [0, 1, u32::MAX].into_iter().flat_map(|class| {
                    (3..=5).map(move |serial| Rank::in_host(class, serial, order))
                });
                let least = ranks.filter(|&rank| rank >= floor).min().unwrap_or(Rank::LAST);
                assert_eq!(floor.next_among(3..=5, order), least, "{floor:?}");
            }
        }
    }
}
