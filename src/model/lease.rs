use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::entry::Entry;
use crate::error::{Error, Result};

/// Names a lease to the handle that gave it. It is a plain number, so it can leave the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct LeaseId(pub u64);

/// The answer to a request for leases. Nothing has waited to give it.
pub enum Offer<L> {
    /// At least one.
    Leases(Vec<L>),
    /// Ask again at this time on the monotonic clock, or once the handle signals a change.
    WaitUntil(Duration),
    /// Nothing is leased, and no wait but a revisit's would make an entry ready.
    Drained,
}

/// Whoever must be told when a lease is dropped.
pub trait Lender: Send + Sync {
    /// `by_crash` counts a crash against the entry.
    fn give_back(&self, id: LeaseId, by_crash: bool);
}

/// An [`Entry`] that is out to be fetched.
///
/// End it with [`complete`](crate::Store::complete), [`fail`](crate::Store::fail),
/// [`defer`](crate::Store::defer) or [`park`](crate::Store::park). If it is dropped, or the process
/// dies, the entry is pending again.
#[must_use = "a dropped lease is pending again"]
pub struct Lease {
    entry: Entry,
    store_id: u128,
    id: LeaseId,
    lender: Option<Weak<dyn Lender>>,
    courier: Option<Courier>,
}

/// Takes the giving back of a dropped lease to another thread, for a holder that must not wait.
pub type Courier = Arc<dyn Fn(Box<dyn FnOnce() + Send>) + Send + Sync>;

impl Lease {
    pub(crate) fn new(entry: Entry, store_id: u128, id: LeaseId, lender: Weak<dyn Lender>) -> Self {
        Self { entry, store_id, id, lender: Some(lender), courier: None }
    }

    #[cfg(feature = "async")]
    pub(crate) fn returned_by(mut self, courier: Courier) -> Self {
        self.courier = Some(courier);
        self
    }

    /// The same lease, to be renewed on another thread. Dropping it gives nothing back.
    #[cfg(feature = "async")]
    pub(crate) fn stand_in(&self) -> Self {
        let (entry, lender) = (self.entry.clone(), self.lender.clone());
        Self { entry, lender, courier: Some(Arc::new(drop)), ..*self }
    }

    /// Refuses a lease of another store, whose links would go into the wrong crawl.
    pub(crate) fn require_store(&self, store_id: u128) -> Result<()> {
        if self.store_id == store_id { Ok(()) } else { Err(Self::of_another_store()) }
    }

    pub(crate) fn of_another_store() -> Error {
        Error::invalid("lease", "it is of another store: give it to the one that leased it")
    }

    pub(crate) fn lease_id(&self) -> LeaseId {
        self.id
    }

    /// Who made the lease, while they are open.
    pub(crate) fn lender(&self) -> Option<Arc<dyn Lender>> {
        self.lender.as_ref()?.upgrade()
    }

    /// Its id if it is this lender's, and `None` if its lender has closed, which ended it.
    pub(crate) fn id_for<L>(&self, store_id: u128, lender: &Arc<L>) -> Result<Option<LeaseId>> {
        self.require_store(store_id)?;
        // A backup has its store's id. A weak pointer keeps its address from being used again.
        let is_theirs = |own: &Weak<_>| std::ptr::addr_eq(own.as_ptr(), Arc::as_ptr(lender));
        if self.lender.as_ref().is_some_and(is_theirs) {
            return Ok(Some(self.id));
        }
        self.lender().map_or(Ok(None), |_| Err(Self::of_another_store()))
    }

    /// Notes that the lease has ended, so that dropping it does nothing.
    pub(crate) fn disarm(&mut self) {
        self.lender = None;
    }
}

impl Deref for Lease {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.entry
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        let Some(lender) = self.lender.take() else { return };
        let (id, by_crash) = (self.id, std::thread::panicking());
        let give_back =
            move || lender.upgrade().into_iter().for_each(|it| it.give_back(id, by_crash));
        match &self.courier {
            Some(courier) => courier(Box::new(give_back)),
            None => give_back(),
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&self.entry).finish()
    }
}
