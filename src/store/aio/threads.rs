//! The threads that make an async store's calls.

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Scope, ScopedJoinHandle};

use futures_channel::oneshot::{self, Receiver, Sender};

use super::jobs::{Answer, Jobs};
use super::leaser::{self, Waiter};
use super::queue::Queue;
use crate::location::display;
use crate::{Durability, Error, Options, Result, Store};

/// More than one, so that a slow call holds up no others, and a fleet's round trips overlap.
const CALLERS: usize = 4;

pub struct Threads {
    pub location: PathBuf,
    /// Whether changes wait for a sync. The plain store is opened not to.
    pub syncs: bool,
    pub jobs: Arc<Jobs>,
    pub waiters: Queue<Waiter>,
    unsynced: Queue<Answer>,
    is_crash: AtomicBool,
}

/// How opening went, and then how closing did.
pub type Outcomes = [Receiver<Result<()>>; 2];

impl Threads {
    pub fn start(location: PathBuf, options: &Options) -> Result<(Arc<Self>, Outcomes)> {
        let config = &options.0.config;
        let threads = Arc::new(Self {
            location: display(&location).into(),
            syncs: config.durability == Durability::Sync && !config.read_only,
            jobs: Arc::new(Jobs::new()),
            waiters: Queue::new(),
            unsynced: Queue::new(),
            is_crash: AtomicBool::new(false),
        });
        let ((opened, has_opened), (closed, has_closed)) = (oneshot::channel(), oneshot::channel());
        let (own, options) = (threads.clone(), options.clone().durability(Durability::Process));
        let run = move || match options.open(location) {
            Ok(store) => _ = closed.send(own.run(store, opened)),
            Err(error) => _ = opened.send(Err(error)),
        };
        let spawned = thread::Builder::new().name("seenlog-aio".into()).spawn(run);
        spawned.map_err(|error| threads.no_thread(error))?;
        Ok((threads, [has_opened, has_closed]))
    }

    /// Has the closing count a crash against the leases that are out.
    pub fn count_crash(&self) {
        self.is_crash.store(true, SeqCst);
    }

    /// The calls that were made before still run.
    pub fn stop(&self) {
        self.jobs.queue.close();
        self.waiters.close();
    }

    fn run(&self, store: Store, opened: Sender<Result<()>>) -> Result<()> {
        thread::scope(|scope| {
            let store = &store;
            let mut started = self.spawn(scope, || self.sync_changes(store)).map(drop);
            started = started.and(
                self.spawn(scope, || leaser::serve(&self.waiters, &self.jobs, store)).map(drop),
            );
            let callers = (0..CALLERS).map(|_| self.spawn(scope, || self.make_calls(store)));
            let callers: Vec<_> =
                callers.filter_map(|it| it.map_err(|error| started = Err(error)).ok()).collect();
            // After an error, the store is dropped, which stops these threads.
            let _ = opened.send(started);
            callers.into_iter().for_each(|caller| _ = caller.join());
            self.unsynced.close();
        });
        self.jobs.settle_dropped();
        if self.is_crash.load(SeqCst) { store.abort() } else { store.close() }
    }

    fn spawn<'s>(
        &self,
        scope: &'s Scope<'s, '_>,
        work: impl FnOnce() + Send + 's,
    ) -> Result<ScopedJoinHandle<'s, ()>> {
        let builder = thread::Builder::new().name("seenlog-aio".into());
        builder.spawn_scoped(scope, work).map_err(|error| self.no_thread(error))
    }

    fn no_thread(&self, error: std::io::Error) -> Error {
        Error::io("start a thread for", &self.location, error)
    }

    fn make_calls(&self, store: &Store) {
        for job in std::iter::from_fn(|| self.jobs.queue.take(1, true)).flatten() {
            self.jobs.settle_dropped();
            // A job that panics drops its sender, which is how its task learns of that.
            if let Ok(Some(answer)) = panic::catch_unwind(AssertUnwindSafe(|| job(store))) {
                self.unsynced.push(answer);
            }
        }
    }

    fn sync_changes(&self, store: &Store) {
        while let Some(answers) = self.unsynced.take(usize::MAX, true) {
            let mut is_synced = false;
            for answer in answers {
                // An error cannot be copied, so after a failure each gets its own.
                let outcome = if is_synced { Ok(()) } else { store.sync() };
                is_synced = outcome.is_ok();
                answer(outcome);
            }
        }
    }
}
