//! One thread that waits for leases on behalf of every task, and serves them in turn.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::oneshot::Sender;

use super::jobs::Jobs;
use super::queue::Queue;
use crate::store::leasing::FOLLOW_INTERVAL;
use crate::{Lease, Result, Store};

pub struct Waiter {
    pub max: usize,
    /// `None` waits for ever.
    pub deadline: Option<Instant>,
    /// Whether it waits on when the crawl is drained.
    pub follows: bool,
    pub answer: Sender<Result<Option<Vec<Lease>>>>,
}

pub fn serve(queue: &Queue<Waiter>, jobs: &Arc<Jobs>, store: &Store) {
    let mut waiters = VecDeque::new();
    while let Some(newcomers) = queue.take(usize::MAX, waiters.is_empty()) {
        waiters.extend(newcomers);
        waiters.retain(|waiter| !waiter.answer.is_canceled());
        if !waiters.is_empty() {
            jobs.settle_dropped();
            serve_once(jobs, store, &mut waiters);
        }
    }
}

fn serve_once(jobs: &Arc<Jobs>, store: &Store, waiters: &mut VecDeque<Waiter>) {
    let wanted = waiters.iter().fold(0, |sum: usize, waiter| sum.saturating_add(waiter.max));
    // The thread looks for new waiters this often while nothing is ready.
    let soon = Instant::now() + FOLLOW_INTERVAL;
    let deadline = waiters.iter().filter_map(|waiter| waiter.deadline).fold(soon, Ord::min);
    let left = || deadline.saturating_duration_since(Instant::now());
    match jobs.lease(store, wanted, left()) {
        // The others ask again, and get their own errors.
        Err(error) => _ = waiters.pop_front().map(|first| first.answer.send(Err(error))),
        Ok(None) => {
            answer_some(waiters, |waiter| !waiter.follows, || None);
            std::thread::sleep(if waiters.is_empty() { Duration::ZERO } else { left() });
        }
        Ok(Some(leases)) => {
            let mut leases = leases.into_iter().peekable();
            while let Some(waiter) = leases.peek().and_then(|_| waiters.pop_front()) {
                // If its task has gone meanwhile, they are dropped, and so given back.
                let _ = waiter.answer.send(Ok(Some(leases.by_ref().take(waiter.max).collect())));
            }
        }
    }
    let now = Instant::now();
    answer_some(
        waiters,
        |waiter| waiter.deadline.is_some_and(|end| end <= now),
        || Some(Vec::new()),
    );
}

fn answer_some(
    waiters: &mut VecDeque<Waiter>,
    is_answered: impl Fn(&Waiter) -> bool,
    answer: fn() -> Option<Vec<Lease>>,
) {
    let answered: VecDeque<Waiter>;
    (answered, *waiters) = waiters.drain(..).partition(is_answered);
    answered.into_iter().for_each(|waiter| _ = waiter.answer.send(Ok(answer())));
}
