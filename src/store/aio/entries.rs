use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::store::Store;
use crate::{Entry, Result};

/// How many entries one trip to the store's threads reads.
const ENTRIES_AT_A_TIME: usize = 256;

/// [`seenlog::Entries`](crate::Entries), to be awaited one by one. It holds a clone of its store.
#[derive(Debug)]
pub struct Entries<T = Entry> {
    store: Store,
    unread: Arc<Mutex<crate::Entries<T>>>,
    /// The store's thread fills it, so that a trip whose task has gone loses nothing.
    read: Arc<Mutex<VecDeque<Result<T>>>>,
}

impl<T: Send + 'static> Entries<T> {
    pub(super) fn new(store: &Store, entries: crate::Entries<T>) -> Self {
        Self { store: store.clone(), unread: Arc::new(entries.into()), read: Arc::default() }
    }

    /// The next entry, if there is one.
    pub async fn next(&mut self) -> Option<Result<T>> {
        if self.read.lock().is_empty() {
            let (unread, read) = (self.unread.clone(), self.read.clone());
            let read_on = move |_: &_| {
                let mut unread = unread.lock();
                let some: Vec<_> = unread.by_ref().take(ENTRIES_AT_A_TIME).collect();
                read.lock().extend(some);
                Ok(())
            };
            if let Err(error) = self.store.read(read_on).await {
                return Some(Err(error));
            }
        }
        self.read.lock().pop_front()
    }
}
