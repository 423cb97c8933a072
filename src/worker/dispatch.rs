//! Keeps jobs running, until nothing is left or the run must stop.
//!
//! Each job is a task, and so is the leasing. That takes its turn in the same queue, so leases come
//! no faster than the threads get through their work.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use async_executor::Executor;
use event_listener::Event;
use futures_lite::{FutureExt, future};
use parking_lot::{Condvar, Mutex};

use super::job::{Ending, Job};
use super::recorder::Recorder;
use super::sink::Sink;
use super::supervisor::{Counts, News, Seeds, Supervisor, WorkError};
use crate::{Lease, Push, Store, memory};

/// The longest that any wait goes on without asking the supervisor whether to stop.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How soon a job that has no room is asked again.
const ROOM_INTERVAL: Duration = Duration::from_millis(5);
/// How often memory that was freed goes back to the system.
const RELEASE_INTERVAL: Duration = Duration::from_secs(1);
/// The most leases that are taken in one turn.
const LEASES_AT_ONCE: u32 = 64;

type Result<T = ()> = std::result::Result<T, WorkError>;

#[derive(Clone, Copy)]
pub struct Worker<'a> {
    pub store: &'a Store,
    pub job: &'a dyn Job,
    pub supervisor: &'a dyn Supervisor,
    /// The most jobs that run at once.
    pub jobs: u32,
    /// The most threads that they run on. Jobs that block need one each.
    pub threads: u32,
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
            let tasks = Arc::new(Executor::new());
            run.start(&tasks, run.lease_all(scope, tasks.clone()));
            run.add_thread(scope, &tasks);
            run.supervise();
            run.is_over.store(true, SeqCst);
            run.has_ended.notify(usize::MAX);
            run.recorder.close();
        });
        run.error.lock().take().map_or_else(|| Ok(*run.counts.lock()), Err)
    }
}

struct Run<'a> {
    worker: Worker<'a>,
    recorder: Recorder,
    open_feeds: AtomicU32,
    counts: Mutex<Counts>,
    /// What was left of the limit at the start.
    allowance: Option<u64>,
    /// The entries that are out or done, to hold against the allowance.
    begun: Mutex<u64>,
    is_ending: AtomicBool,
    /// Notified, with `counts` locked, when the run begins to end and when a job ends after that.
    is_nearer_the_end: Condvar,
    /// Notified when a job ends, and when the run begins to.
    has_room: Event,
    is_over: AtomicBool,
    has_ended: Event,
    has_new_seeds: Condvar,
    error: Mutex<Option<WorkError>>,
}

impl<'a> Run<'a> {
    fn new(worker: Worker<'a>, feeds: usize, allowance: Option<u64>) -> Self {
        Self {
            worker,
            recorder: Recorder::default(),
            open_feeds: AtomicU32::new(feeds as u32),
            counts: Mutex::default(),
            allowance,
            begun: Mutex::new(0),
            is_ending: AtomicBool::new(false),
            is_nearer_the_end: Condvar::new(),
            has_room: Event::new(),
            is_over: AtomicBool::new(false),
            has_ended: Event::new(),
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
        self.has_room.notify(1);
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

    /// As [`Self::spawn`], on the threads that the jobs share.
    fn start<'s>(&'s self, tasks: &Executor<'s>, task: impl Future<Output = Result> + Send + 's) {
        let watched = async { catch_panic_in(task).await.unwrap_or_else(|it| self.fail(it)) };
        tasks.spawn(watched).detach();
    }

    /// Reports progress until the run is ending and no job is left.
    fn supervise(&self) {
        let Worker { job, supervisor, .. } = self.worker;
        let (mut has_told, mut last_release) = (false, Instant::now());
        loop {
            if last_release.elapsed() >= RELEASE_INTERVAL {
                memory::release_freed();
                last_release = Instant::now();
            }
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
        self.recorder.abandon();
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

    fn add_thread<'s>(&'s self, scope: &'s Scope<'s, '_>, tasks: &Arc<Executor<'s>>) {
        let tasks = tasks.clone();
        self.spawn(scope, move || {
            let ended = self.has_ended.listen();
            // `Executor::run` would keep tasks for this thread, where one that blocks holds them up.
            future::block_on(ended.or(async {
                while !self.is_over.load(SeqCst) {
                    tasks.tick().await;
                }
            }));
            while tasks.try_tick() {}
            Ok(())
        });
    }

    async fn lease_all<'s>(&'s self, scope: &'s Scope<'s, '_>, tasks: Arc<Executor<'s>>) -> Result {
        let mut threads = 1;
        loop {
            let has_room = self.has_room.listen();
            if self.is_stopping() {
                self.end();
                return Ok(());
            }
            let running = self.counts.lock().running;
            if running >= self.worker.jobs {
                has_room.await;
                continue;
            }
            let leases = self.lease(running)?;
            let Some(running) = self.count_as_running(leases.len()) else { continue };
            leases.into_iter().for_each(|lease| self.start(&tasks, self.run_job(lease)));
            // They are added as they are needed, so a large number of jobs costs a small crawl nothing.
            while threads < self.worker.threads.min(running + 1) && !self.is_stopping() {
                self.add_thread(scope, &tasks);
                threads += 1;
            }
            future::yield_now().await;
        }
    }

    /// Returns how many run now, or `None` if no more are to start.
    fn count_as_running(&self, jobs: usize) -> Option<u32> {
        // Under this lock, so that no job starts after `supervise` has seen the last one end.
        let mut counts = self.counts.lock();
        (!self.is_stopping()).then(|| {
            counts.running += jobs as u32;
            counts.running
        })
    }

    /// Waits a moment for as many entries as there is room for.
    fn lease(&self, running: u32) -> Result<Vec<Lease>> {
        let Worker { store, job, jobs, follow, .. } = self.worker;
        let allowed = self.allowance.map_or(u64::MAX, |allowance| allowance - *self.begun.lock());
        let room = job.room(running).min(jobs - running).min(LEASES_AT_ONCE);
        if room == 0 || allowed == 0 {
            self.end_at_limit();
            thread::sleep(ROOM_INTERVAL);
            return Ok(Vec::new());
        }
        // Learnt before the store's answer, which therefore takes all the seeds in.
        let has_all_seeds = self.open_feeds.load(SeqCst) == 0;
        match store.lease_within(allowed.min(room.into()) as usize, POLL_INTERVAL)? {
            Some(leases) => {
                *self.begun.lock() += leases.len() as u64;
                return Ok(leases);
            }
            None if job.find_more()? => {}
            None if has_all_seeds && !follow => self.end(),
            None => _ = self.has_new_seeds.wait_for(&mut self.counts.lock(), POLL_INTERVAL),
        }
        Ok(Vec::new())
    }

    async fn run_job(&self, lease: Lease) -> Result {
        let Worker { store, job, supervisor, .. } = self.worker;
        let attempt = async {
            // Moved in here, so that a panic drops it, which counts as a crash.
            let lease = lease;
            let verdict = job.attempt(&lease, supervisor).await?;
            verdict.record(lease, store, &self.recorder, supervisor)
        };
        let ending = catch_panic_in(attempt).await;
        if ending.is_err() {
            self.end();
        }
        if !matches!(ending, Ok(Ending::Submitted)) {
            *self.begun.lock() -= 1;
        }
        let mut counts = self.counts.lock();
        counts.running -= 1;
        counts.failed_attempts += u64::from(matches!(ending, Ok(Ending::Failed)));
        if self.is_ending.load(SeqCst) {
            self.is_nearer_the_end.notify_one();
        }
        drop(counts);
        self.has_room.notify(1);
        ending.map(drop)
    }
}

fn catch_panic<T>(task: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(task)).unwrap_or_else(|_| Err(bug()))
}

async fn catch_panic_in<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(task).catch_unwind().await.unwrap_or_else(|_| Err(bug()))
}

fn bug() -> WorkError {
    let text = "a thread died of a bug in seenlog: report it, and run the same line again";
    WorkError::System(text.into())
}
