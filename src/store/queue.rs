//! The frontier's calls that add, list and remove entries.

use super::handle::Store;
use crate::error::Result;
use crate::model::{
    AsPush, Completed, Completion, Entries, Entry, Filter, Lease, Links, List, Sweep, WriteBatch,
};

/// # The frontier
///
/// An exact store holds a durable queue of the URLs still to fetch, in the same journal as the
/// seen-set. So a key is never seen without its entry: whatever was pushed is done, pending or
/// failed.
///
/// ```
/// use seenlog::Store;
///
/// # let folder = tempfile::tempdir()?;
/// let store = Store::open(folder.path())?;
/// store.push("https://example.com/")?;
/// let mut fetched = 0;
/// while let Some(lease) = store.lease_blocking()? {
///     // Fetch `lease.url()`, and find its links.
///     let links = ["https://example.com/", "https://example.com/about"];
///     store.complete(lease, &links)?;
///     fetched += 1;
/// }
/// assert_eq!(fetched, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Store {
    /// If the key is new, marks it seen and enqueues the URL, in one atomic step. Returns whether
    /// it was enqueued. A URL that a [`Rule`](crate::Rule) refuses is neither.
    pub fn push(&self, push: impl AsPush) -> Result<bool> {
        Ok(self.push_many(&[push.as_push()])?[0])
    }

    /// Pushes many in one atomic step, of at most 128 MiB.
    pub fn push_many(&self, pushes: &(impl Links + ?Sized)) -> Result<Vec<bool>> {
        Ok(self.write(Vec::new(), &WriteBatch::of_pushes(&pushes.to_pushes()))?.answers)
    }

    /// Pushes a page's links and retires its entry, in one atomic step. Returns whether each link
    /// was enqueued. If the lease has timed out, the links are still pushed. Entries of the same key
    /// that had failed are retired too.
    ///
    /// Links past a limit fail the attempt, and are [`Error::TooLarge`](crate::Error::TooLarge).
    pub fn complete(&self, lease: Lease, links: &(impl Links + ?Sized)) -> Result<Vec<bool>> {
        self.complete_with(lease, Completion::new().links(links))
    }

    /// As [`complete`](Self::complete), with a revisit or values too. If the lease has timed out,
    /// the links are still pushed and the values set, and the entry is left as the time-out left it.
    pub fn complete_with(&self, lease: Lease, completion: Completion) -> Result<Vec<bool>> {
        self.complete_all(vec![(lease, completion)])
    }

    /// As [`complete_with`](Self::complete_with), and also tells whether the page's
    /// [text](Completion::text) is new.
    pub fn complete_page(&self, lease: Lease, completion: Completion) -> Result<Completed> {
        let (leases, batch) = WriteBatch::of_pages(vec![(lease, completion)]);
        self.write(leases, &batch).map(Completed::from)
    }

    /// Completes many leases in one atomic step, each in its own way. The answers are for all their
    /// links, end to end. A page that led to nothing can be given as its lease alone.
    pub fn complete_all<'a>(
        &self,
        pages: Vec<impl Into<(Lease, Completion<'a>)>>,
    ) -> Result<Vec<bool>> {
        let (leases, batch) = WriteBatch::of_pages(pages);
        Ok(self.write(leases, &batch)?.answers)
    }

    /// The entries still to fetch, those that are leased, waiting or held included, but not those
    /// that wait for a revisit. They come a host at a time, and within that a pattern at a time, in the
    /// order of leasing.
    pub fn pending(&self) -> Result<Entries> {
        self.driver().list(Some(List::Pending))
    }

    /// The entries parked as failed, in the order that they were.
    pub fn failed(&self) -> Result<Entries> {
        self.driver().list(Some(List::Failed))
    }

    /// The entries that wait for a revisit, or for a first visit that was put off, soonest first.
    pub fn revisits(&self) -> Result<Entries> {
        self.driver().list(Some(List::Revisits))
    }

    /// Makes every failed entry pending again, with all its attempts before it. Returns how many.
    /// A crash may leave some requeued and the rest failed.
    pub fn retry_failed(&self) -> Result<u64> {
        self.sweep(Sweep::Retry, Filter::All)
    }

    /// As [`retry_failed`](Self::retry_failed), for the failed entries that match.
    pub fn retry_matching(&self, matches: impl FnMut(&Entry) -> bool) -> Result<u64> {
        self.sweep_matching(Sweep::Retry, matches)
    }

    /// Retires the entries that match, whether pending, leased, failed or waiting for a revisit, and
    /// leaves their keys seen: the way out of a crawler trap. Returns how many. A crash may leave
    /// only some retired. Entries that are pushed meanwhile stay, unless a rule keeps them out.
    pub fn drop_matching(&self, matches: impl FnMut(&Entry) -> bool) -> Result<u64> {
        self.sweep_matching(Sweep::Drop, matches)
    }

    /// Gives the pending entry of a URL, or of this key, another priority. In a folder, it goes after the
    /// entries that have that priority already. Returns false if it is not pending, or is leased.
    ///
    /// It reads the entries of the URL's host. Without a history, it reads all that are pending.
    pub fn set_priority(&self, url: impl AsRef<[u8]>, priority: i32) -> Result<bool> {
        let key = Filter::Key(self.digests(&[url])[0].to_bytes());
        Ok(self.sweep(Sweep::Prioritize(priority), key)? > 0)
    }

    pub(crate) fn sweep(&self, sweep: Sweep, filter: Filter) -> Result<u64> {
        Ok(self.write(Vec::new(), &WriteBatch::of_sweep(sweep, filter))?.swept)
    }

    /// A closure cannot leave the process, so it is made into data here.
    fn sweep_matching(&self, sweep: Sweep, mut matches: impl FnMut(&Entry) -> bool) -> Result<u64> {
        let picked =
            |entry: Result<Entry>| entry.map(|it| matches(&it).then(|| it.id())).transpose();
        let ids = self.driver().list(sweep.list())?.filter_map(picked).collect::<Result<_>>()?;
        self.sweep(sweep, Filter::Ids(ids))
    }
}
