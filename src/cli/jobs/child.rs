//! One process of COMMAND: its output, its time limit and its end.

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use process_wrap::std::ChildWrapper;

use super::printed::Printed;
use crate::cli::term::units::show_duration;
use crate::disk::platform::child::{self as system, Inlet, Pipe};
use crate::disk::platform::process::POLL_INTERVAL;
use crate::worker::{Supervisor, Verdict};

/// How long after a command's exit the processes that it left behind may still print.
const LINGER: Duration = Duration::from_secs(1);
/// How long a command has to tidy up, once it is asked to end.
const GRACE: Duration = Duration::from_millis(500);
/// How long after a command's end by a signal the same signal may still reach this process.
const SIGNAL_LAG: Duration = Duration::from_millis(250);
const SHORTEST_NAP: Duration = Duration::from_micros(50);

/// A command in a process group of its own, which a terminal's Ctrl-C does not reach. Dropped
/// before the command has ended, it stops the group.
pub struct Child {
    group: Box<dyn ChildWrapper>,
    started: Instant,
    /// `None` once all the output is read.
    pipe: Option<Pipe>,
    has_ended: bool,
}

impl Child {
    pub fn spawn(mut command: Command, input: Stdio) -> io::Result<Self> {
        command.stdin(input).stdout(Stdio::piped());
        let mut group = system::spawn_group(command)?;
        let pipe = group.stdout().take().map(Pipe::new);
        Ok(Self { group, started: Instant::now(), pipe, has_ended: false })
    }

    /// The other end of its standard input, which must be a pipe.
    pub fn take_input(&mut self) -> io::Result<Inlet> {
        Inlet::new(self.group.stdin().take().expect("its input is a pipe"))
    }

    /// Gathers the output until the command ends, or must be ended. `None` if it succeeded.
    pub fn wait(
        mut self,
        output: &mut Printed,
        judge_code: impl Fn(i32) -> Option<Verdict>,
        timeout: Option<Duration>,
        supervisor: &dyn Supervisor,
    ) -> io::Result<Option<Verdict>> {
        let mut buffer = vec![0; 32 << 10];
        let mut exit: Option<(ExitStatus, Instant)> = None;
        let mut nap = SHORTEST_NAP;
        loop {
            let is_late = exit.is_some_and(|(_, time)| time.elapsed() >= LINGER);
            let count =
                self.read(&mut buffer, if is_late { Duration::ZERO } else { POLL_INTERVAL })?;
            if let Err(reason) = output.append(&buffer[..count]) {
                return Ok(Some(Verdict::Fail(reason)));
            }

            // Judged only after a read that came after the exit, so that no output is left unread.
            if let Some((status, _)) = exit
                && (self.pipe.is_none() || (is_late && count == 0))
            {
                self.has_ended = true;
                let failure = |ending| Verdict::Fail(format!("the command {ending}"));
                let blamed = || blame(status, supervisor).map_or(Verdict::GiveBack, failure);
                let judged = || status.code().and_then(judge_code).unwrap_or_else(blamed);
                return Ok((!status.success()).then(judged));
            }
            if exit.is_none() {
                exit = self.leader().try_wait()?.map(|status| (status, Instant::now()));
            }
            if supervisor.stop_requests() > 1 {
                return Ok(Some(Verdict::GiveBack));
            }
            if exit.is_some() {
                continue;
            }
            if let Some(limit) = timeout.filter(|&limit| self.started.elapsed() >= limit) {
                let shown = show_duration(limit);
                return Ok(Some(Verdict::Fail(format!("the command timed out after {shown}"))));
            }
            if self.pipe.is_none() {
                // The end of the output mostly comes a moment before the exit.
                thread::sleep(nap);
                nap = (nap * 2).min(POLL_INTERVAL);
            }
        }
    }

    /// How the command ended, if it does within `wait`.
    pub fn end_within(&mut self, wait: Duration) -> io::Result<Option<ExitStatus>> {
        let (asked, mut nap) = (Instant::now(), SHORTEST_NAP);
        loop {
            let status = self.leader().try_wait()?;
            self.has_ended = status.is_some();
            if self.has_ended || asked.elapsed() >= wait {
                return Ok(status);
            }
            thread::sleep(nap);
            nap = (nap * 2).min(GRACE / 100);
        }
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn has_closed_output(&self) -> bool {
        self.pipe.is_none()
    }

    /// The command itself. Waiting for the group would also wait for what it left behind.
    fn leader(&mut self) -> &mut dyn ChildWrapper {
        self.group.inner_mut()
    }

    /// Reads what output comes within `wait`.
    pub fn read(&mut self, buffer: &mut [u8], wait: Duration) -> io::Result<usize> {
        let Some(pipe) = &mut self.pipe else { return Ok(0) };
        let count = pipe.read_within(buffer, wait)?;
        if count == Some(0) {
            self.pipe = None;
        }
        Ok(count.unwrap_or(0))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.has_ended {
            return;
        }
        // Errors only say that the group or the command is gone already.
        let _ = system::ask_group_to_end(&mut *self.group);
        let _ = self.end_within(GRACE);
        let _ = self.group.start_kill();
        // It may have left the group.
        let _ = self.leader().kill();
    }
}

/// How a process came to its end, in words. `None` if the signal that stops this run ended it.
pub fn blame(status: ExitStatus, supervisor: &dyn Supervisor) -> Option<String> {
    // A service manager or a shutdown signals every process, whatever its group, in any order.
    let was_signalled = system::ending_signal(status).is_some();
    if was_signalled && supervisor.stop_requests() == 0 {
        thread::sleep(SIGNAL_LAG);
    }
    match status.code() {
        _ if was_signalled && supervisor.stop_requests() > 0 => None,
        Some(code) => Some(format!("ended with exit status {code}")),
        None => Some(format!("was killed by {status}")),
    }
}
