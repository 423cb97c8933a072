//! Child processes and their groups, where the systems differ.

pub use system::*;

#[cfg(unix)]
mod system {
    use std::ffi::OsStr;
    use std::io::{self, Read, Write};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{ChildStdin, ChildStdout, Command, ExitStatus};
    use std::time::Duration;

    use process_wrap::std::{ChildWrapper, CommandWrap, ProcessGroup};
    use rustix::event::PollFlags;

    use crate::disk::platform::process::wait_until;

    /// These bytes as an argument, if the system can pass them.
    pub fn argument(bytes: &[u8]) -> Option<&OsStr> {
        Some(OsStr::from_bytes(bytes))
    }

    /// The signal that ended a process, whether it died of it or reported it as a shell does.
    pub fn ending_signal(status: ExitStatus) -> Option<i32> {
        status.signal().or(status.code().map(|code| code - 128).filter(|n| (1..32).contains(n)))
    }

    pub fn spawn_group(command: Command) -> io::Result<Box<dyn ChildWrapper>> {
        CommandWrap::from(command).wrap(ProcessGroup::leader()).spawn()
    }

    pub fn ask_group_to_end(group: &mut dyn ChildWrapper) -> io::Result<()> {
        group.signal(signal_hook::consts::SIGTERM)
    }

    /// A child's input. A child that does not read it cannot hold the writer up.
    pub struct Inlet(ChildStdin);

    impl Inlet {
        pub fn new(stdin: ChildStdin) -> io::Result<Self> {
            rustix::io::ioctl_fionbio(&stdin, true)?;
            Ok(Self(stdin))
        }

        /// Writes what fits, and returns how much. If nothing does, it waits up to `wait` for room.
        pub fn write_within(&mut self, bytes: &[u8], wait: Duration) -> io::Result<usize> {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    wait_until(&self.0, PollFlags::OUT, wait).map(|_| 0)
                }
                written => written,
            }
        }
    }

    /// A child's output.
    pub struct Pipe(ChildStdout);

    impl Pipe {
        pub fn new(stdout: ChildStdout) -> Self {
            Self(stdout)
        }

        /// As `read`, or `None` if nothing came in time.
        pub fn read_within(
            &mut self,
            buffer: &mut [u8],
            wait: Duration,
        ) -> io::Result<Option<usize>> {
            wait_until(&self.0, PollFlags::IN, wait)?.then(|| self.0.read(buffer)).transpose()
        }
    }
}

#[cfg(windows)]
mod system {
    use std::collections::VecDeque;
    use std::ffi::OsStr;
    use std::io::{self, Read, Write};
    use std::process::{ChildStdin, ChildStdout, Command, ExitStatus};
    use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
    use std::thread;
    use std::time::Duration;

    use process_wrap::std::{ChildWrapper, CommandWrap, CreationFlags, JobObject};

    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

    /// These bytes as an argument, if the system can pass them.
    pub fn argument(bytes: &[u8]) -> Option<&OsStr> {
        str::from_utf8(bytes).ok().map(OsStr::new)
    }

    /// No signal ends a process there.
    pub fn ending_signal(_: ExitStatus) -> Option<i32> {
        None
    }

    pub fn spawn_group(command: Command) -> io::Result<Box<dyn ChildWrapper>> {
        let flags = CreationFlags(CREATE_NEW_PROCESS_GROUP);
        CommandWrap::from(command).wrap(flags).wrap(JobObject).spawn()
    }

    /// There is no gentle way.
    pub fn ask_group_to_end(group: &mut dyn ChildWrapper) -> io::Result<()> {
        group.start_kill()
    }

    /// A child's input. A thread writes it, so a child that does not read holds nobody else up.
    pub struct Inlet(Sender<Vec<u8>>);

    impl Inlet {
        pub fn new(mut stdin: ChildStdin) -> io::Result<Self> {
            let (sender, pieces) = mpsc::channel::<Vec<u8>>();
            let write = move || pieces.iter().try_for_each(|piece| stdin.write_all(&piece));
            thread::Builder::new().spawn(write).map(|_| Self(sender))
        }

        /// Takes all the bytes, and returns how many.
        pub fn write_within(&mut self, bytes: &[u8], _: Duration) -> io::Result<usize> {
            self.0.send(bytes.to_vec()).map_err(|_| io::ErrorKind::BrokenPipe)?;
            Ok(bytes.len())
        }
    }

    /// A child's output. An anonymous pipe cannot be polled, so a thread reads it.
    pub struct Pipe {
        pieces: Receiver<io::Result<Vec<u8>>>,
        piece: VecDeque<u8>,
    }

    impl Pipe {
        pub fn new(mut stdout: ChildStdout) -> Self {
            let (sender, pieces) = mpsc::sync_channel(1);
            thread::spawn(move || {
                let mut buffer = [0; 8 << 10];
                while sender.send(stdout.read(&mut buffer).map(|n| buffer[..n].to_vec())).is_ok() {}
            });
            Self { pieces, piece: VecDeque::new() }
        }

        /// As `read`, or `None` if nothing came in time.
        pub fn read_within(
            &mut self,
            buffer: &mut [u8],
            wait: Duration,
        ) -> io::Result<Option<usize>> {
            if self.piece.is_empty() {
                self.piece = match self.pieces.recv_timeout(wait) {
                    Ok(piece) => piece?.into(),
                    Err(RecvTimeoutError::Timeout) => return Ok(None),
                    Err(gone) => return Err(io::Error::other(gone)),
                };
            }
            self.piece.read(buffer).map(Some)
        }
    }
}
