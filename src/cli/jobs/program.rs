//! The job that runs a program with the URL as its last argument.

use std::ffi::OsString;
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::cannot;
use super::child::Child;
use super::printed::Printed;
use crate::cli::lists::LineError;
use crate::disk::platform::child::argument;
use crate::worker::{Attempt, Job, News, Supervisor, Verdict, WorkError};
use crate::{Entry, Store};

pub struct Program<'a> {
    pub store: &'a Store,
    /// The program and its first arguments.
    pub command: &'a [OsString],
    pub timeout: Option<Duration>,
    /// How its output is read, as for a list.
    pub raw: bool,
    pub skip_invalid: bool,
    pub statuses: Statuses,
}

/// The exit statuses that mean more than a failed attempt.
#[derive(Clone, Copy)]
pub struct Statuses {
    pub rest: Option<u8>,
    pub rest_for: Duration,
    pub park: Option<u8>,
}

impl Statuses {
    fn judge(&self, code: i32) -> Option<Verdict> {
        let is = |status: Option<u8>| status.map(i32::from) == Some(code);
        if is(self.rest) {
            return Some(Verdict::Rest(self.rest_for));
        }
        is(self.park).then(|| Verdict::Park(format!("the command ended with exit status {code}")))
    }
}

impl Job for Program<'_> {
    fn attempt<'a>(&'a self, entry: &'a Entry, supervisor: &'a dyn Supervisor) -> Attempt<'a> {
        Box::pin(async { self.run(entry, supervisor) })
    }
}

impl Program<'_> {
    fn run(&self, entry: &Entry, supervisor: &dyn Supervisor) -> Result<Verdict, WorkError> {
        let park = |cause| {
            Ok(Verdict::Park(format!("the URL {cause}: drop it, or give it to a --json worker")))
        };
        let url = match entry.url() {
            [b'-', ..] => return park("starts with -, so it may pass for an option"),
            url if url.contains(&0) => return park("holds a NUL byte"),
            url => argument(url),
        };
        let Some(url) = url else { return park("is not valid Unicode") };
        let (program, first_arguments) = self.command.split_first().expect("COMMAND is required");

        let mut command = Command::new(program);
        command.args(first_arguments).arg(url);
        command.env("SEENLOG_DEPTH", entry.depth().to_string());
        command.env("SEENLOG_ATTEMPT", entry.attempts().saturating_add(1).to_string());
        let child = match Child::spawn(command, Stdio::null()) {
            Err(error) if error.kind() == io::ErrorKind::ArgumentListTooLong => {
                return park("is too long to be an argument");
            }
            child => child.map_err(|error| cannot("start", program, error))?,
        };
        let unread = |error| cannot("read the output of", program, error);
        let judge = |code| self.statuses.judge(code);
        let mut output = Printed::new(self.raw);
        let failure = child.wait(&mut output, judge, self.timeout, supervisor).map_err(unread)?;
        if let Some(verdict) = failure {
            return Ok(verdict);
        }
        let skipped = |fault: LineError| {
            supervisor.tell(News::Skipped { url: entry.url(), fault: &fault.to_string() });
        };
        match output.check(self.skip_invalid.then_some(skipped)).map_err(unread)? {
            Some(fault) => Ok(Verdict::Fail(format!("the command's output is invalid: {fault}"))),
            None => output.into_verdict(self.store, entry),
        }
    }
}
