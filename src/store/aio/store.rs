use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::oneshot::{self, Receiver};

use super::entries::Entries;
use super::jobs::Answer;
use super::leaser::Waiter;
use super::threads::Threads;
use crate::model::{Filter, Marking, Setback, Sweep, WriteBatch, Written};
use crate::{
    AsPush, Completed, Completion, Entry, Error, Host, HostChange, Lease, Links, Options, Pattern,
    PatternChange, Result, Rule, Stats, Status, UrlState,
};

/// A [`seenlog::Store`](crate::Store) whose calls are awaited. It is cheap to clone.
///
/// Each method means what the method of the same name means there, and [`call`](Self::call) makes
/// any other. Dropping the last clone closes the store in the background.
#[derive(Clone)]
pub struct Store(Arc<Handle>);

struct Handle {
    threads: Arc<Threads>,
    closed: Receiver<Result<()>>,
    opened_by: u32,
}

impl Handle {
    /// A forked child has none of them, and would wait for ever.
    fn threads(&self) -> Result<&Threads> {
        let forked = || Error::Forked { path: self.threads.location.clone() };
        (self.opened_by == std::process::id()).then_some(&*self.threads).ok_or_else(forked)
    }
}

#[expect(missing_docs, reason = "each is described on the plain store")]
impl Store {
    pub async fn open(location: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let (threads, [opened, closed]) = Threads::start(location.as_ref().to_owned(), options)?;
        let store = Self(Arc::new(Handle { threads, closed, opened_by: std::process::id() }));
        answer(opened).await.map(|()| store)
    }

    pub async fn insert(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.insert_many(&[key]).await?[0])
    }

    pub async fn insert_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<bool>> {
        let keys = owned(keys);
        let insert = move |store: &crate::Store| store.mark(Marking::Seen, store.digests(&keys));
        self.submit(insert, Some(Error::with_answers)).await
    }

    pub async fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.contains_many(&[key]).await?[0])
    }

    pub async fn contains_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<bool>> {
        let keys = owned(keys);
        self.read(move |store| store.contains_many(&keys)).await
    }

    pub async fn forget(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.forget_many(&[key]).await?[0])
    }

    pub async fn forget_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<bool>> {
        let keys = owned(keys);
        self.call(move |store| store.forget_many(&keys)).await
    }

    pub async fn push(&self, push: impl AsPush) -> Result<bool> {
        Ok(self.write(Vec::new(), WriteBatch::of_pushes(&[push.as_push()])).await?.answers[0])
    }

    pub async fn push_many(&self, pushes: &(impl Links + ?Sized)) -> Result<Vec<bool>> {
        Ok(self.write(Vec::new(), WriteBatch::of_pushes(&pushes.to_pushes())).await?.answers)
    }

    pub async fn lease_many(&self, max: usize) -> Result<Vec<Lease>> {
        Ok(self.lease_within(max, Duration::ZERO).await?.unwrap_or_default())
    }

    /// Only the task waits, and no thread.
    pub async fn lease_blocking(&self) -> Result<Option<Lease>> {
        Ok(self.lease_within(1, Duration::MAX).await?.and_then(|mut leases| leases.pop()))
    }

    /// Tasks that wait are served in turn.
    pub async fn lease_within(&self, max: usize, wait: Duration) -> Result<Option<Vec<Lease>>> {
        self.wait_for_leases(max, wait, false).await
    }

    pub async fn follow(&self, wait: Duration) -> Result<Option<Lease>> {
        Ok(self.wait_for_leases(1, wait, true).await?.and_then(|mut leases| leases.pop()))
    }

    pub async fn complete(&self, lease: Lease, links: &(impl Links + ?Sized)) -> Result<Vec<bool>> {
        self.complete_with(lease, Completion::new().links(links)).await
    }

    pub async fn complete_with(
        &self,
        lease: Lease,
        completion: Completion<'_>,
    ) -> Result<Vec<bool>> {
        self.complete_all(vec![(lease, completion)]).await
    }

    pub async fn complete_page(
        &self,
        lease: Lease,
        completion: Completion<'_>,
    ) -> Result<Completed> {
        let (leases, batch) = WriteBatch::of_pages(vec![(lease, completion)]);
        self.write(leases, batch).await.map(Completed::from)
    }

    pub async fn complete_all<'a>(
        &self,
        pages: Vec<impl Into<(Lease, Completion<'a>)>>,
    ) -> Result<Vec<bool>> {
        let (leases, batch) = WriteBatch::of_pages(pages);
        Ok(self.write(leases, batch).await?.answers)
    }

    pub async fn fail(&self, lease: Lease, reason: &str) -> Result<bool> {
        self.set_back(lease, Setback::Fail(reason)).await
    }

    pub async fn park(&self, lease: Lease, reason: &str) -> Result<bool> {
        self.set_back(lease, Setback::Park(reason)).await
    }

    pub async fn unreachable(&self, lease: Lease, reason: &str) -> Result<bool> {
        self.set_back(lease, Setback::Unreachable(reason)).await
    }

    pub async fn defer(&self, lease: Lease, delay: Duration) -> Result<bool> {
        self.set_back(lease, Setback::Defer(delay)).await
    }

    pub async fn throttle(&self, lease: Lease, delay: Duration) -> Result<bool> {
        self.set_back(lease, Setback::Throttle(delay)).await
    }

    pub async fn renew(&self, lease: &Lease) -> Result<bool> {
        let lease = lease.stand_in();
        self.read(move |store| store.renew(&lease)).await
    }

    pub async fn pending(&self) -> Result<Entries> {
        Ok(Entries::new(self, self.read(crate::Store::pending).await?))
    }

    pub async fn failed(&self) -> Result<Entries> {
        Ok(Entries::new(self, self.read(crate::Store::failed).await?))
    }

    pub async fn revisits(&self) -> Result<Entries> {
        Ok(Entries::new(self, self.read(crate::Store::revisits).await?))
    }

    pub async fn retry_failed(&self) -> Result<u64> {
        Ok(self.write(Vec::new(), WriteBatch::of_sweep(Sweep::Retry, Filter::All)).await?.swept)
    }

    pub async fn retry_matching(
        &self,
        matches: impl FnMut(&Entry) -> bool + Send + 'static,
    ) -> Result<u64> {
        self.call(|store| store.retry_matching(matches)).await
    }

    pub async fn drop_matching(
        &self,
        matches: impl FnMut(&Entry) -> bool + Send + 'static,
    ) -> Result<u64> {
        self.call(|store| store.drop_matching(matches)).await
    }

    pub async fn host(&self, name: impl AsRef<[u8]>) -> Result<Host> {
        let name = name.as_ref().to_vec();
        self.read(|store| store.host(name)).await
    }

    pub async fn set_host(&self, name: impl AsRef<[u8]>, change: HostChange) -> Result<Host> {
        let name = name.as_ref().to_vec();
        self.call(move |store| store.set_host(name, change)).await
    }

    pub async fn hosts(&self) -> Result<Entries<Host>> {
        Ok(Entries::new(self, self.read(crate::Store::hosts).await?))
    }

    pub async fn patterns(&self) -> Result<Vec<Pattern>> {
        self.read(crate::Store::patterns).await
    }

    pub async fn set_pattern(&self, name: &str, change: PatternChange) -> Result<()> {
        let name = name.to_owned();
        self.call(move |store| store.set_pattern(&name, change)).await
    }

    pub async fn rules(&self) -> Result<Vec<(Rule, u64)>> {
        self.read(crate::Store::rules).await
    }

    pub async fn change_rules(&self, add: &[Rule], remove: &[Rule]) -> Result<()> {
        let (add, remove) = (add.to_vec(), remove.to_vec());
        self.call(move |store| store.change_rules(&add, &remove)).await
    }

    pub async fn status(&self, url: impl AsRef<[u8]>) -> Result<Status> {
        let url = url.as_ref().to_vec();
        self.read(move |store| store.status(url)).await
    }

    pub async fn history(&self) -> Result<Entries<Status>> {
        Ok(Entries::new(self, self.read(crate::Store::history).await?))
    }

    pub async fn push_again(
        &self,
        state: UrlState,
        matches: impl FnMut(&Status) -> bool + Send + 'static,
    ) -> Result<u64> {
        self.call(move |store| store.push_again(state, matches)).await
    }

    pub async fn set_priority(&self, url: impl AsRef<[u8]>, priority: i32) -> Result<bool> {
        let url = url.as_ref().to_vec();
        self.call(move |store| store.set_priority(url, priority)).await
    }

    pub async fn refusing_rule(&self, url: impl AsRef<[u8]>, depth: u32) -> Result<Option<Rule>> {
        let url = url.as_ref().to_vec();
        self.read(move |store| store.refusing_rule(url, depth)).await
    }

    pub async fn value(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let name = name.to_owned();
        self.read(move |store| store.value(&name)).await
    }

    pub async fn values(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let prefix = prefix.to_owned();
        self.read(move |store| store.values(&prefix).collect()).await
    }

    pub async fn set_value(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.write(Vec::new(), WriteBatch::of_value(name, Some(bytes.as_ref()))).await.map(drop)
    }

    pub async fn remove_value(&self, name: &str) -> Result<()> {
        self.write(Vec::new(), WriteBatch::of_value(name, None)).await.map(drop)
    }

    pub async fn stats(&self) -> Result<Stats> {
        self.read(crate::Store::stats).await
    }

    pub async fn sync(&self) -> Result<()> {
        self.read(crate::Store::sync).await
    }

    pub async fn compact(&self) -> Result<()> {
        self.read(crate::Store::compact).await
    }

    /// Runs any calls of the plain store on one of this store's threads, and returns once their
    /// changes are durable. They must not wait for leases.
    ///
    /// ```
    /// # async fn merge(store: &seenlog::aio::Store) -> seenlog::Result<()> {
    /// let added = store.call(|store| store.merge_from(&["laptop.seen"])).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn call<T: Send + 'static>(
        &self,
        calls: impl FnOnce(&crate::Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(calls, Some(|error, _| error)).await
    }

    /// The calls that were begun are finished first.
    pub async fn close(self) -> Result<()> {
        let has_clones = Arc::strong_count(&self.0) > 1;
        let synced =
            if has_clones { self.read(|store| store.clone().close()).await } else { Ok(()) };
        // Its clones may have gone meanwhile.
        let Some(mut handle) = Arc::into_inner(self.0) else { return synced };
        handle.threads()?.stop();
        synced.and(answer(&mut handle.closed).await)
    }

    pub async fn abort(self) -> Result<()> {
        self.0.threads.count_crash();
        self.close().await
    }

    async fn wait_for_leases(
        &self,
        max: usize,
        wait: Duration,
        follows: bool,
    ) -> Result<Option<Vec<Lease>>> {
        self.0.threads()?;
        answer(self.begin_lease(max, wait, follows)).await
    }

    async fn set_back(&self, lease: Lease, setback: Setback<&str>) -> Result<bool> {
        Ok(!self.write(vec![lease], WriteBatch::of_setback(setback)).await?.is_late)
    }

    async fn write(&self, leases: Vec<Lease>, batch: WriteBatch) -> Result<Written> {
        self.call(move |store| store.write(leases, &batch)).await
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        call: impl FnOnce(&crate::Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(call, None).await
    }

    /// A change has a `when_unsynced`, which makes its error if the sync fails.
    async fn submit<T: Send + 'static>(
        &self,
        call: impl FnOnce(&crate::Store) -> Result<T> + Send + 'static,
        when_unsynced: Option<fn(Error, T) -> Error>,
    ) -> Result<T> {
        self.0.threads()?;
        let (outcome, synced) = answer(self.begin(call, when_unsynced.is_some())).await;
        match (outcome?, synced.err().zip(when_unsynced)) {
            (value, Some((error, when_unsynced))) => Err(when_unsynced(error, value)),
            (value, None) => Ok(value),
        }
    }
}

/// For the Python package. These begin at once, and their futures do not keep the store open.
/// A forked child must not call them.
#[doc(hidden)]
impl Store {
    /// Gives what the call returned, and how the sync of a change went.
    pub fn begin<T: Send + 'static>(
        &self,
        call: impl FnOnce(&crate::Store) -> T + Send + 'static,
        is_change: bool,
    ) -> Receiver<(T, Result<()>)> {
        let (sender, receiver) = oneshot::channel();
        let syncs = is_change && self.0.threads.syncs;
        self.0.threads.jobs.queue.push(Box::new(move |store| {
            let value = call(store);
            let answer: Answer = Box::new(move |synced| _ = sender.send((value, synced)));
            if syncs {
                return Some(answer);
            }
            answer(Ok(()));
            None
        }));
        receiver
    }

    pub fn begin_lease(
        &self,
        max: usize,
        wait: Duration,
        follows: bool,
    ) -> Receiver<Result<Option<Vec<Lease>>>> {
        let (answer, receiver) = oneshot::channel();
        if wait.is_zero() || max == 0 {
            let jobs = self.0.threads.jobs.clone();
            let lease = move |store: &_| _ = answer.send(jobs.lease(store, max, Duration::ZERO));
            drop(self.begin(lease, false));
        } else {
            let deadline = Instant::now().checked_add(wait);
            self.0.threads.waiters.push(Waiter { max, deadline, follows, answer });
        }
        receiver
    }
}

fn owned<K: AsRef<[u8]>>(keys: &[K]) -> Vec<Vec<u8>> {
    keys.iter().map(|key| key.as_ref().to_vec()).collect()
}

async fn answer<T>(receiver: impl Future<Output = Result<T, oneshot::Canceled>>) -> T {
    receiver.await.expect("a call on one of the store's threads has panicked")
}

impl Drop for Handle {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.threads.count_crash();
        }
        self.threads().into_iter().for_each(Threads::stop);
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.0.threads.location).finish_non_exhaustive()
    }
}
