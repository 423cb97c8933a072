//! Files and sockets that a forked child does not keep open.
//!
//! Others learn that a process has died when its lock is free and its connections have ended. A
//! child that kept them would hide its parent's death for as long as it lived.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::Duration;

/// In a forked child, its descriptor stands for `/dev/null`.
pub struct Uninherited<T: AsRawFd>(Option<T>);

impl<T: AsRawFd> Uninherited<T> {
    /// No thread can fork during `open`, which therefore must not wait.
    pub fn open(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        with_list(|list| open().inspect(|it| list.push(it.as_raw_fd()))).map(|it| Self(Some(it)))
    }
}

impl<T: AsRawFd> Drop for Uninherited<T> {
    fn drop(&mut self) {
        let Some(it) = self.0.take() else { return };
        with_list(move |list| {
            list.retain(|&number| number != it.as_raw_fd());
            drop(it);
        });
    }
}

impl<T: AsRawFd> Deref for Uninherited<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is open until it is dropped")
    }
}

impl<T: AsRawFd> std::borrow::Borrow<T> for Uninherited<T> {
    fn borrow(&self) -> &T {
        self
    }
}

impl<T: AsRawFd> Read for Uninherited<T>
where
    for<'a> &'a T: Read,
{
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&**self).read(buffer)
    }
}

impl<T: AsRawFd> Write for Uninherited<T>
where
    for<'a> &'a T: Write,
{
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&**self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&**self).flush()
    }
}

/// Held across each fork, and around each use of the list. Unlike a mutex, it can be taken in
/// one call and released in another, and releasing it in a child looks for no other thread.
static GATE: AtomicBool = AtomicBool::new(false);
static LIST: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

fn with_list<T>(call: impl FnOnce(&mut Vec<RawFd>) -> T) -> T {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        // SAFETY: the child's handler allocates nothing and waits for nothing, and its system
        // calls are among those that a child may make just after a fork.
        unsafe { libc::pthread_atfork(Some(enter), Some(leave), Some(close_in_child)) };
    });
    enter();
    let outcome = call(&mut list());
    leave();
    outcome
}

fn list() -> MutexGuard<'static, Vec<RawFd>> {
    LIST.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn enter() {
    while GATE.swap(true, SeqCst) {
        thread::sleep(Duration::from_micros(20));
    }
}

extern "C" fn leave() {
    GATE.store(false, SeqCst);
}

extern "C" fn close_in_child() {
    for number in list().drain(..) {
        // SAFETY: a listed descriptor is open, and stays so for its owner to close. Only what
        // it stands for changes. If `open` fails, the other calls fail or change nothing.
        unsafe {
            let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
            libc::dup2(null, number);
            libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC);
            libc::close(null);
        }
    }
    leave();
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_forked_child_has_lost_the_socket_and_its_parent_has_not() {
        let (socket, _peer) = UnixStream::pair().unwrap();
        let socket = Arc::new(Uninherited::open(|| Ok(socket)).unwrap());
        let (mut child, in_child) = (Command::new("true"), socket.clone());
        let check =
            move || in_child.take_error().map_or(Ok(()), |_| Err(io::ErrorKind::Other.into()));
        // SAFETY: the check makes one system call, and allocates nothing.
        unsafe { child.pre_exec(check) };
        assert!(child.status().unwrap().success());
        assert!(socket.take_error().is_ok());
    }
}
