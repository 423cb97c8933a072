//! Keeps jobs running, until nothing is left or the run must stop.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::{self, Scope};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::job::{Ending, Job};
use super::recorder::Recorder;
use super::sink::Sink;
use super::supervisor::{Counts, News, Seeds, Supervisor, WorkError};
use crate::{Lease, Push, Store};

/// The longest that any wait goes on without asking the supervisor whether to stop.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

type Result<T = ()> = std::result::Result<T, WorkError>;

#[derive(Clone, Copy)]
pub struct Worker<'a> {
    pub store: &'a Store,
    pub job: &'a dyn Job,
    pub supervisor: &'a dyn Supervisor,
    /// How many jobs run at once.
    pub jobs: u32,
    /// Whether to go on waiting when nothing is left.
    pub follow: bool,
    /// The run ends once this many of the store's entries are done, by any run or process.
    pub limit: Option<u64>,
}

impl Worker<'_> {
    /// Pushes the seeds as they come, and works on the queue. Returns once every job has ended,
    /// whatever the outcome. A stop that the supervisor asked for is no error.
    pub fn run(self, seeds: Vec<Box<dyn Seeds>>, sinks: Vec<Box<dyn Sink + '_>>) -> Result<Counts> {
        let left = |limit: u64| self.store.stats().map(|stats| limit.saturating_sub(stats.done));
        let run = &Run::new(self, seeds.len(), self.limit.map(left).transpose()?);
        thread::scope(|scope| {
            run.spawn(scope, || run.record(sinks));
            for feed in seeds {
                run.spawn(scope, || run.push_seeds(feed));
            }
            run.add_job_thread(scope);
            run.supervise();
            run.recorder.close();
        });
        run.error.lock().take().map_or_else(|| Ok(*run.counts.lock()), Err)
    }
}

struct Run<'a> {
    worker: Worker<'a>,
    recorder: Recorder,
    /// Leases for the idle threads. Whichever of them holds the lock asks the store for all.
    leased: Mutex<VecDeque<Lease>>,
    threads: AtomicU32,
    idle_threads: AtomicU32,
    open_feeds: AtomicU32,
    counts: Mutex<Counts>,
    /// What was left of the limit at the start.
    allowance: Option<u64>,
    /// The entries that are out or done, to hold against the allowance.
    begun: Mutex<u64>,
    is_ending: AtomicBool,
    /// Notified, with `counts` locked, when the run begins to end and when a job ends after that.
    is_nearer_the_end: Condvar,
    has_new_seeds: Condvar,
    error: Mutex<Option<WorkError>>,
}

impl<'a> Run<'a> {
    fn new(worker: Worker<'a>, feeds: usize, allowance: Option<u64>) -> Self {
        Self {
            worker,
            recorder: Recorder::default(),
            leased: Mutex::default(),
            threads: AtomicU32::new(0),
            idle_threads: AtomicU32::new(0),
            open_feeds: AtomicU32::new(feeds as u32),
            counts: Mutex::default(),
            allowance,
            begun: Mutex::new(0),
            is_ending: AtomicBool::new(false),
            is_nearer_the_end: Condvar::new(),
            has_new_seeds: Condvar::new(),
            error: Mutex::new(None),
        }
    }

    fn is_stopping(&self) -> bool {
        let Worker { job, supervisor, .. } = self.worker;
        self.is_ending.load(SeqCst) || supervisor.stop_requests() > 0 || job.has_had_enough()
    }

    fn end(&self) {
        let _counts = self.counts.lock();
        self.is_ending.store(true, SeqCst);
        self.is_nearer_the_end.notify_one();
    }

    /// Keeps the first error, and ends the run.
    fn fail(&self, error: WorkError) {
        self.error.lock().get_or_insert(error);
        self.end();
    }

    /// Runs a task on a thread of its own. Its error or its panic ends the run.
    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_>, task: impl FnOnce() -> Result + Send + 's) {
        let watched = move || catch_panic(task).unwrap_or_else(|error| self.fail(error));
        if let Err(error) = thread::Builder::new().spawn_scoped(scope, watched) {
            let text = format!("cannot start a thread: {error}: lower -j, or raise `ulimit -u`");
            self.fail(WorkError::System(text));
        }
    }

    /// Reports progress until the run is ending and no job is left.
    fn supervise(&self) {
        let Worker { job, supervisor, .. } = self.worker;
        let mut has_told = false;
        loop {
            let counts = *self.counts.lock();
            supervisor.tell(News::Progress(counts));
            self.end_at_shared_limit().unwrap_or_else(|error| self.fail(error));
            match supervisor.stop_requests() {
                0 => {}
                1 if has_told || counts.running == 0 => {}
                1 => {
                    supervisor.tell(News::Waiting(counts.running));
                    has_told = true;
                }
                _ => job.interrupt(),
            }
            let mut counts = self.counts.lock();
            if counts.running == 0 && self.is_ending.load(SeqCst) {
                return;
            }
            self.is_nearer_the_end.wait_for(&mut counts, POLL_INTERVAL);
        }
    }

    fn record(&self, sinks: Vec<Box<dyn Sink + '_>>) -> Result {
        let count = |pages, lost| {
            *self.begun.lock() -= lost as u64;
            self.counts.lock().done += pages as u64;
            self.end_at_limit();
        };
        let outcome = catch_panic(|| self.recorder.run(self.worker.store, sinks, count));
        // No job may wait for a recorder that is gone.
        self.recorder.close();
        outcome
    }

    fn end_at_limit(&self) {
        let done = self.counts.lock().done;
        if self.allowance.is_some_and(|allowance| done >= allowance) {
            self.end();
        }
    }

    /// Other processes may be using up the limit too.
    fn end_at_shared_limit(&self) -> Result {
        if let Some(limit) = self.worker.limit
            && !self.is_stopping()
            && self.worker.store.stats()?.done >= limit
        {
            self.end();
        }
        Ok(())
    }

    fn push_seeds(&self, mut feed: Box<dyn Seeds>) -> Result {
        while let Some(urls) = feed.next(&|| self.is_stopping())? {
            self.worker.job.meet_seeds(&urls)?;
            self.worker.store.push_many(&urls.into_iter().map(Push::new).collect::<Vec<_>>())?;
            self.has_new_seeds.notify_one();
        }
        self.open_feeds.fetch_sub(1, SeqCst);
        self.has_new_seeds.notify_one();
        Ok(())
    }

    /// Threads are added as they are needed, so a large number of jobs costs a small crawl nothing.
    fn add_job_thread<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let add = |threads| (threads < self.worker.jobs).then_some(threads + 1);
        if self.threads.fetch_update(SeqCst, SeqCst, add).is_ok() {
            self.spawn(scope, move || self.run_jobs(scope));
        }
    }

    fn run_jobs<'s>(&'s self, scope: &'s Scope<'s, '_>) -> Result {
        let Worker { store, job, supervisor, .. } = self.worker;
        while let Some(lease) = self.next_lease()? {
            if self.idle_threads.load(SeqCst) == 0 {
                self.add_job_thread(scope);
            }
            let ending = catch_panic(|| {
                job.attempt(&lease, supervisor)?.record(lease, store, &self.recorder, supervisor)
            });
            if ending.is_err() {
                self.end();
            }
            if !matches!(ending, Ok(Ending::Submitted)) {
                *self.begun.lock() -= 1;
            }
            let mut counts = self.counts.lock();
            counts.running -= 1;
            if self.is_ending.load(SeqCst) {
                self.is_nearer_the_end.notify_one();
            }
            counts.failed_attempts += u64::from(matches!(ending?, Ending::Failed));
        }
        self.end();
        Ok(())
    }

    /// Waits for an entry, and counts it as running. `None` once the run is to end.
    fn next_lease(&self) -> Result<Option<Lease>> {
        self.idle_threads.fetch_add(1, SeqCst);
        let mut leased = self.leased.lock();
        while leased.is_empty() && !self.is_stopping() {
            self.lease_for_idle_threads(&mut leased)?;
        }
        self.idle_threads.fetch_sub(1, SeqCst);
        // Under this lock, so that no job starts after `supervise` has seen the last one end.
        let mut counts = self.counts.lock();
        if self.is_stopping() {
            return Ok(None);
        }
        counts.running += 1;
        Ok(leased.pop_front())
    }

    fn lease_for_idle_threads(&self, leased: &mut VecDeque<Lease>) -> Result {
        let Worker { store, job, follow, .. } = self.worker;
        let room = self.allowance.map_or(u64::MAX, |allowance| allowance - *self.begun.lock());
        if room == 0 {
            self.end_at_limit();
            thread::sleep(POLL_INTERVAL);
            return Ok(());
        }
        // Learnt before the store's answer, which therefore takes all the seeds in.
        let has_all_seeds = self.open_feeds.load(SeqCst) == 0;
        let wanted = room.min(self.idle_threads.load(SeqCst).into());
        match store.lease_within(wanted as usize, POLL_INTERVAL)? {
            Some(leases) => {
                *self.begun.lock() += leases.len() as u64;
                leased.extend(leases);
            }
            None if job.find_more()? => {}
            None if has_all_seeds && !follow => self.end(),
            None => _ = self.has_new_seeds.wait_for(&mut self.counts.lock(), POLL_INTERVAL),
        }
        Ok(())
    }
}

fn catch_panic<T>(task: impl FnOnce() -> Result<T>) -> Result<T> {
    let text = "a thread died of a bug in seenlog: report it, and run the same line again";
    panic::catch_unwind(AssertUnwindSafe(task))
        .unwrap_or_else(|_| Err(WorkError::System(text.into())))
}
