//! What a folder, a client of one and a fleet each do for a [`Store`](crate::Store).

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_bytes::ByteBuf;

use super::entry::Entry;
use super::host::Host;
use super::lease::Lease;
use super::pattern::Pattern;
use super::rules::RuleBook;
use super::stats::Stats;
use super::status::{Status, UrlState};
use super::values::Value;
use super::write_batch::{WriteBatch, Written};
use crate::error::Result;
use crate::model::key::{Digest, Normalization};

pub trait Driver: Send + Sync {
    fn normalization(&self) -> Option<&Normalization>;

    fn contains(&self, digests: &[Digest]) -> Result<Vec<bool>>;

    /// Which digests are new, and the means to mark them afterwards.
    fn ask(&self, digests: &[Digest]) -> Result<(Vec<bool>, Marker<'_>)>;

    /// Makes a change that is within the limits, and disarms the leases that it ends.
    fn write(&self, leases: &mut [Lease], batch: &WriteBatch) -> Result<Written>;

    /// `None` if the crawl is drained, and no lease if the time ran out.
    fn lease(&self, max: usize, wait: Duration) -> Result<Option<Vec<Lease>>>;

    /// False if the lease has ended.
    fn renew(&self, lease: &Lease) -> Result<bool>;

    /// The entries of this list, or else of all.
    fn list(&self, list: Option<List>) -> Result<Entries>;

    fn keeps_history(&self) -> bool;

    /// Without a history, it lacks the URL.
    fn status(&self, key: Digest) -> Result<Status>;

    /// The statuses of this state, or else of all.
    fn history(&self, state: Option<UrlState>) -> Result<Entries<Status>>;

    /// Known or not.
    fn host(&self, name: &[u8]) -> Result<Host>;

    /// In no order. The pages together have each host once.
    fn hosts(&self, from: u64) -> Result<Page<Host, u64>>;

    /// In no order. Only a folder learns any.
    fn patterns(&self) -> Result<Vec<Pattern>> {
        Ok(Vec::new())
    }

    /// All that it has learned about patterns, in pieces for another store's [`WriteBatch::learned`].
    fn learned(&self) -> Result<Vec<ByteBuf>> {
        Ok(Vec::new())
    }

    fn rules(&self) -> Result<RuleBook>;

    fn value(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Those whose names have a prefix, by name.
    fn values(&self, prefix: &str, after: String) -> Result<Page<Value, String>>;

    fn stats(&self) -> Result<Stats>;

    fn sync(&self) -> Result<()>;

    fn compact(&self) -> Result<()>;
}

/// A part of a long list, and where the next begins, if there is one. The first begins at the default.
pub type Page<T, Place> = (Vec<T>, Option<Place>);

/// The items of all the pages. It ends after an error.
pub fn unpage<T, Place: Default>(
    mut read: impl FnMut(Place) -> Result<Page<T, Place>>,
) -> impl Iterator<Item = Result<T>> {
    let (mut items, mut next) = (Vec::new().into_iter(), Some(Place::default()));
    std::iter::from_fn(move || {
        while items.len() == 0 {
            match read(next.take()?) {
                Ok((page, place)) => (items, next) = (page.into_iter(), place),
                Err(error) => return Some(Err(error)),
            }
        }
        items.next().map(Ok)
    })
}

/// Marks the new digests among the first few. It is given their flags, and whether their sync may
/// go on in the background.
pub type Marker<'a> = Box<dyn FnOnce(&[bool], bool) -> Result<Receipt> + 'a>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum List {
    Pending,
    Failed,
    Revisits,
}

/// Entries of a frontier or of its history, read as they are asked for. It ends after an error, and may outlive its
/// store's handle. Those of a folder are as they stood at one moment.
pub struct Entries<T = Entry>(Option<Source<T>>);

/// Puts the next item, or none, in the place of the last, whose buffers it may use again.
type Source<T> = Box<dyn FnMut(&mut Option<T>) -> Result<()> + Send + Sync>;

impl<T> Entries<T> {
    pub(crate) fn new(
        mut entries: impl Iterator<Item = Result<T>> + Send + Sync + 'static,
    ) -> Self {
        Self::of_source(move |item| entries.next().transpose().map(|next| *item = next))
    }

    pub(crate) fn of_source(
        source: impl FnMut(&mut Option<T>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Some(Box::new(source)))
    }

    /// Lends each in turn, which spares a long listing its allocations.
    #[cfg(feature = "export")]
    pub(crate) fn lend_each<E: From<crate::Error>>(
        self,
        mut take: impl FnMut(&T) -> Result<(), E>,
    ) -> Result<(), E> {
        let (Some(mut source), mut item) = (self.0, None) else { return Ok(()) };
        while let Some(item) = source(&mut item).map(|()| &item)? {
            take(item)?;
        }
        Ok(())
    }
}

impl<T> Iterator for Entries<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let mut item = None;
        let outcome = self.0.as_mut()?(&mut item);
        self.0.take_if(|_| outcome.is_err() || item.is_none());
        outcome.map(|()| item).transpose()
    }
}

impl<T> fmt::Debug for Entries<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entries").finish_non_exhaustive()
    }
}

/// A file that can be synced up to a place.
pub trait Durable: Send + Sync {
    fn sync_to(&self, end: u64) -> Result<()>;
}

/// A change that would survive the death of the process, and whose sync may still be under way.
#[must_use = "the change is not known to be durable until `wait` returns"]
pub struct Receipt(pub(crate) Option<(Arc<dyn Durable>, u64)>);

impl Receipt {
    /// For a change that is as durable as it needs to be.
    pub(crate) const DONE: Self = Self(None);

    /// Returns once the change is as durable as the store's [`Durability`](crate::Durability)
    /// promises.
    pub fn wait(self) -> Result<()> {
        self.0.map_or(Ok(()), |(file, end)| file.sync_to(end))
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}
