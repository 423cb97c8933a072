//! Handing work to the store's threads, without ever waiting.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

pub struct Queue<T> {
    waiting: Mutex<Waiting<T>>,
    has_news: Condvar,
}

struct Waiting<T> {
    items: VecDeque<T>,
    is_closed: bool,
}

impl<T> Queue<T> {
    pub fn new() -> Self {
        let waiting = Waiting { items: VecDeque::new(), is_closed: false };
        Self { waiting: Mutex::new(waiting), has_news: Condvar::new() }
    }

    /// Once the queue is closed, the item is dropped.
    pub fn push(&self, item: T) {
        let mut waiting = self.waiting.lock();
        if !waiting.is_closed {
            waiting.items.push_back(item);
            self.has_news.notify_one();
        }
    }

    pub fn close(&self) {
        self.waiting.lock().is_closed = true;
        self.has_news.notify_all();
    }

    /// Up to `most` items, and at least one if it `waits`. `None` once it is closed and empty.
    pub fn take(&self, most: usize, waits: bool) -> Option<Vec<T>> {
        let mut waiting = self.waiting.lock();
        self.has_news
            .wait_while(&mut waiting, |now| waits && now.items.is_empty() && !now.is_closed);
        let count = waiting.items.len().min(most);
        (count > 0 || !waiting.is_closed).then(|| waiting.items.drain(..count).collect())
    }
}
