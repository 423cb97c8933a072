//! A priority queue that knows what comes next, so that the caller can prefetch for it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

/// The share of the items that is sorted at a time.
const FRONT_SHARE: usize = 4;
/// How many items are named as upcoming at a time.
const UPCOMING_ITEMS: usize = 32;

/// Items, least first. A heap of them all would miss the cache at each of its lower levels. Here
/// only the best are in order, and the next best are picked out in one pass when those run out.
#[derive(Default)]
pub struct Ranking<T: Ord> {
    /// Sorted, least last.
    front: Vec<T>,
    /// How many of the front have not been named as upcoming.
    unnamed: usize,
    /// The greatest that the front began with. None of the rest is less.
    limit: Option<T>,
    /// Those that came after the front was sorted, and are less than the limit.
    late: BinaryHeap<Reverse<T>>,
    rest: Vec<Reverse<T>>,
}

impl<T: Ord + Copy> Ranking<T> {
    pub fn new(items: Vec<T>) -> Self {
        let rest = items.into_iter().map(Reverse).collect();
        Self { front: Vec::new(), unnamed: 0, limit: None, late: BinaryHeap::new(), rest }
    }

    pub fn len(&self) -> usize {
        self.front.len() + self.late.len() + self.rest.len()
    }

    pub fn into_items(mut self) -> Vec<T> {
        self.rest.extend(self.front.into_iter().map(Reverse).chain(self.late));
        self.rest.into_iter().map(|Reverse(item)| item).collect()
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        if self.limit.is_some_and(|limit| item < limit) {
            self.late.push(Reverse(item));
        } else {
            self.rest.push(Reverse(item));
        }
    }

    #[inline]
    pub fn peek(&mut self) -> Option<T> {
        if self.front.is_empty() && self.late.is_empty() {
            self.refill();
        }
        match (self.front.last(), self.late.peek()) {
            (Some(&sorted), Some(&Reverse(late))) => Some(sorted.min(late)),
            (sorted, late) => sorted.copied().or(late.map(|&Reverse(late)| late)),
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let least = self.peek()?;
        self.front.pop_if(|item| *item == least).or_else(|| self.late.pop().map(|_| least))
    }

    /// Some items that will soon be the least; none while those named before still last.
    #[inline]
    pub fn upcoming(&mut self) -> &[T] {
        if self.front.len() > self.unnamed {
            return &[];
        }
        self.unnamed = self.front.len().saturating_sub(UPCOMING_ITEMS);
        // Those that came late join the front as it reaches them, or they would never be named.
        let last = self.front.get(self.unnamed).copied();
        while self.front.len() < self.unnamed + 2 * UPCOMING_ITEMS
            && let Some(late) = self.late.peek_mut().filter(|late| Some(late.0) < last)
        {
            let Reverse(item) = PeekMut::pop(late);
            let before = self.front[self.unnamed..].partition_point(|&other| other > item);
            self.front.insert(self.unnamed + before, item);
        }
        &self.front[self.unnamed..]
    }

    fn refill(&mut self) {
        let kept = self.rest.len().saturating_sub(self.rest.len() / FRONT_SHARE + UPCOMING_ITEMS);
        if kept > 0 {
            self.rest.select_nth_unstable(kept);
        }
        self.front.extend(self.rest.drain(kept..).map(|Reverse(item)| item));
        self.front.sort_unstable();
        self.front.reverse();
        (self.unnamed, self.limit) = (self.front.len(), self.front.first().copied());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_pops_as_a_heap_does() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut ranking, mut heap) = (Ranking::new(Vec::new()), BinaryHeap::new());
            let values = 1 << random.u32(1..20);
            for _ in 0..40 {
                for _ in 0..random.usize(..300) {
                    let item = random.u32(..values);
                    ranking.push(item);
                    heap.push(Reverse(item));
                }
                for _ in 0..random.usize(..300) {
                    ranking.upcoming();
                    assert_eq!(ranking.pop().map(Reverse), heap.pop(), "seed {seed}");
                }
                assert_eq!(ranking.len(), heap.len());
            }
        }
    }

    #[test]
    fn each_item_is_upcoming_once_before_it_is_popped() {
        let mut ranking = Ranking::new((0..1000).map(|item| item * 7 % 1000).collect());
        let mut named = Vec::new();
        while let Some(least) = ranking.peek() {
            named.extend(ranking.upcoming().iter().rev());
            assert_eq!(named.get(least), Some(&least));
            ranking.pop();
        }
        assert_eq!(named, (0..1000).collect::<Vec<_>>());
    }
}
