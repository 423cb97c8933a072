//! The workers, and whether a failure is a page's or the program's.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, Once};

use super::process::{ANSWER_LIMIT_BYTES, Process, Reply};
use super::protocol;
use crate::Entry;
use crate::cli::jobs::cannot;
use crate::cli::jobs::child::blame;
use crate::cli::term::units::{show_duration, show_size};
use crate::disk::platform::process::POLL_INTERVAL;
use crate::worker::{Attempt, Job, Supervisor, Verdict, WorkError};

/// This many workers that die before their first answer, with no answer between, stop the run.
const FALSE_STARTS: u32 = 8;
/// How long the page of such a worker lets others go first, in case it is the cause after all.
const STEP_ASIDE: Duration = Duration::from_millis(100);
/// The longest that a new worker is watched, to see whether it dies with no page.
const LONGEST_WATCH: Duration = Duration::from_secs(10);
/// A run with no answer for this long gets the advice to flush.
const LONG_SILENCE: Duration = Duration::from_secs(5);
/// How long a worker has to print what it held back, once its input is closed.
const FLUSH_LAG: Duration = Duration::from_millis(250);
/// How long workers have to tidy up at the end of a run.
const LAST_WORDS: Duration = Duration::from_secs(10);
const SHOWN_ANSWER_CHARS: usize = 80;

const FLUSH: &str =
    "flush standard output after each answer, as `print(..., flush=True)` does in Python";

#[derive(Default)]
pub struct Pool<'a> {
    /// The program and its arguments.
    command: &'a [OsString],
    timeout: Option<Duration>,
    idle: Mutex<Vec<Process>>,
    /// Whether any worker of this run has, which shows that the program can work.
    has_answered: AtomicBool,
    false_starts: AtomicU32,
    advice: Once,
}

impl<'a> Pool<'a> {
    pub fn new(command: &'a [OsString], timeout: Option<Duration>) -> Self {
        Self { command, timeout, ..Self::default() }
    }

    /// Closes each worker's input, and stops those that do not end by themselves.
    pub fn close(self, supervisor: &dyn Supervisor) {
        let (mut workers, asked) = (self.idle.into_inner(), Instant::now());
        workers.iter_mut().for_each(Process::close_input);
        for mut worker in workers {
            while asked.elapsed() < LAST_WORDS
                && supervisor.stop_requests() < 2
                && matches!(worker.child.end_within(POLL_INTERVAL), Ok(None))
            {}
        }
    }

    fn failure(&self, action: &str, error: io::Error) -> WorkError {
        cannot(action, &self.command[0], error)
    }

    fn start(&self) -> Result<Process, WorkError> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        Process::spawn(command).map_err(|error| self.failure("start", error))
    }

    /// A worker that waits for a page. One that has ended meanwhile costs no page an attempt.
    fn take_worker(&self) -> Result<Process, WorkError> {
        loop {
            let Some(mut worker) = self.idle.lock().pop() else { return self.start() };
            let has_printed = worker.prints_within(Duration::ZERO);
            if has_printed.map_err(|error| self.failure("talk to", error))? {
                log::warn!(
                    "a worker printed a line that answers no page, and is started again: print \
                     one line for each page, and all else to standard error"
                );
            } else if !worker.child.has_closed_output() {
                return Ok(worker);
            }
        }
    }

    fn judge_line(&self, mut worker: Process, line: &[u8], entry: &Entry) -> Verdict {
        match protocol::verdict(line, entry.url()) {
            Ok(verdict) => {
                worker.has_answered = true;
                self.has_answered.store(true, Relaxed);
                self.false_starts.store(0, Relaxed);
                self.idle.lock().push(worker);
                verdict
            }
            Err(cause) => {
                let line = String::from_utf8_lossy(line.trim_ascii());
                let shown = format!("{line:.SHOWN_ANSWER_CHARS$}");
                Verdict::Fail(format!("the worker's answer {shown} is invalid: {cause}"))
            }
        }
    }

    fn judge_silence(&self, mut worker: Process, has_begun: bool, limit: Duration) -> Verdict {
        let mut reason = format!("the worker timed out after {}", show_duration(limit));
        worker.close_input();
        if has_begun {
            reason += &format!(" in the middle of a line: end it with a line feed, and {FLUSH}");
        } else if !worker.has_answered && matches!(worker.prints_within(FLUSH_LAG), Ok(true)) {
            reason += &format!(", and answered only once its input was closed: {FLUSH}");
        } else {
            reason += ": if the page is only slow, raise --timeout";
        }
        Verdict::Fail(reason)
    }

    fn judge_death(
        &self,
        worker: Process,
        status: Option<ExitStatus>,
        supervisor: &dyn Supervisor,
    ) -> Result<Verdict, WorkError> {
        let closed = || Some("closed its input or output".into());
        let Some(ending) = status.map_or_else(closed, |status| blame(status, supervisor)) else {
            return Ok(Verdict::GiveBack);
        };
        let (had_answered, age) = (worker.has_answered, worker.child.age());
        drop(worker);
        if had_answered || (self.has_answered.load(Relaxed) && self.can_start(age, supervisor)?) {
            return Ok(Verdict::Fail(format!(
                "the worker {ending}: see what it printed to standard error"
            )));
        }
        if self.false_starts.fetch_add(1, Relaxed) + 1 < FALSE_STARTS {
            return Ok(Verdict::Defer(STEP_ASIDE));
        }
        Err(WorkError::System(format!(
            "{} {ending} before its first answer, {FALSE_STARTS} times in a row; no entry was \
             failed for that. A worker must read a line of JSON and print one, again and again: \
             mend it, and run the same line again",
            self.command[0].display()
        )))
    }

    /// Whether a worker with no page outlives one that died at this age.
    fn can_start(&self, age: Duration, supervisor: &dyn Supervisor) -> Result<bool, WorkError> {
        let mut worker = self.start()?;
        while worker.child.age() < (2 * age + STEP_ASIDE).min(LONGEST_WATCH) {
            let ending = worker
                .child
                .end_within(POLL_INTERVAL)
                .map_err(|error| self.failure("wait for", error))?;
            if ending.is_some() || supervisor.stop_requests() > 0 {
                return Ok(false);
            }
        }
        self.idle.lock().push(worker);
        Ok(true)
    }
}

impl Job for Pool<'_> {
    fn attempt<'a>(&'a self, entry: &'a Entry, supervisor: &'a dyn Supervisor) -> Attempt<'a> {
        Box::pin(async { self.run(entry, supervisor) })
    }
}

impl Pool<'_> {
    fn run(&self, entry: &Entry, supervisor: &dyn Supervisor) -> Result<Verdict, WorkError> {
        let mut worker = self.take_worker()?;
        let asked = Instant::now();
        let reply = worker.ask(&protocol::request(entry), || {
            if asked.elapsed() >= LONG_SILENCE && !self.has_answered.load(Relaxed) {
                let advise =
                    || log::warn!("no worker has answered yet. If it is not just slow: {FLUSH}");
                self.advice.call_once(advise);
            }
            supervisor.stop_requests() < 2
                && self.timeout.is_none_or(|timeout| asked.elapsed() < timeout)
        });
        Ok(match reply.map_err(|error| self.failure("talk to", error))? {
            Reply::Line(line) => self.judge_line(worker, &line, entry),
            Reply::Lines => Verdict::Fail(
                "the worker did not answer with one line: print one for each line that it reads, \
                 and all else to standard error"
                    .into(),
            ),
            Reply::TooLong => {
                let limit = show_size(ANSWER_LIMIT_BYTES as u64);
                Verdict::Fail(format!(
                    "the worker's answer is over {limit}: save large data to a file instead"
                ))
            }
            Reply::Ended(status) => self.judge_death(worker, status, supervisor)?,
            Reply::Unfinished { has_begun } => match self.timeout {
                Some(timeout) if supervisor.stop_requests() < 2 => {
                    self.judge_silence(worker, has_begun, timeout)
                }
                _ => Verdict::GiveBack,
            },
        })
    }
}
