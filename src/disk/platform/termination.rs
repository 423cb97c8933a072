//! A last step before SIGTERM or SIGHUP ends a program that does not handle them.
//!
//! `signal-hook` does not fit: its handlers stay for good, and a forked child would ignore the signal.
#![allow(unsafe_code)]

pub use imp::{before_termination, is_terminating};

#[cfg(unix)]
mod imp {
    use std::ffi::c_int;
    use std::io::{self, Read};
    use std::os::fd::IntoRawFd;
    use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};
    use std::sync::mpsc;
    use std::time::Duration;
    use std::{mem, process, ptr, thread};

    /// Half of what Docker allows before it kills.
    const LONGEST_STEP: Duration = Duration::from_secs(5);

    /// The process whose thread reads the pipe. A forked child has no such thread.
    static WATCHED: AtomicU32 = AtomicU32::new(0);
    static PIPE: AtomicI32 = AtomicI32::new(-1);
    /// The process that got a signal.
    static SIGNALLED: AtomicU32 = AtomicU32::new(0);

    /// Has a thread run `step` when one of the signals comes, which then ends the process as it
    /// would have. A signal that the program handles or ignores, now or later, is left to it.
    pub fn before_termination(step: fn()) -> io::Result<()> {
        if WATCHED.load(SeqCst) != process::id() {
            let (mut reader, writer) = io::pipe()?;
            thread::Builder::new().name("seenlog-signals".into()).spawn(move || {
                let mut signal = [0];
                if reader.read_exact(&mut signal).is_ok() {
                    run_in_time(step);
                    die_of(signal[0].into());
                }
            })?;
            PIPE.store(writer.into_raw_fd(), SeqCst);
            WATCHED.store(process::id(), SeqCst);
        }
        for signal in [libc::SIGTERM, libc::SIGHUP] {
            if handler_of(signal) == libc::SIG_DFL {
                set_handler(signal, our_handler());
            }
        }
        Ok(())
    }

    /// Whether such a signal has come, so that the process is about to end.
    pub fn is_terminating() -> bool {
        let signalled = SIGNALLED.load(SeqCst);
        signalled != 0 && signalled == process::id()
    }

    fn run_in_time(step: fn()) {
        let (running, ended) = mpsc::channel::<()>();
        let _ = thread::Builder::new().spawn(move || {
            step();
            drop(running);
        });
        let _ = ended.recv_timeout(LONGEST_STEP);
    }

    fn our_handler() -> libc::sighandler_t {
        on_signal as extern "C" fn(c_int) as libc::sighandler_t
    }

    extern "C" fn on_signal(signal: c_int) {
        // Some handlers call the one that they replaced. The program then has its own plan.
        if handler_of(signal) != our_handler() {
            return;
        }
        let own = process::id();
        if WATCHED.load(SeqCst) != own {
            die_of(signal);
        }
        if SIGNALLED.swap(own, SeqCst) == own {
            return;
        }
        // SAFETY: a handler may call `write`, and the buffer is one byte long.
        if unsafe { libc::write(PIPE.load(SeqCst), [signal as u8].as_ptr().cast(), 1) } != 1 {
            die_of(signal);
        }
    }

    fn handler_of(signal: c_int) -> libc::sighandler_t {
        // SAFETY: zeros are a valid `sigaction`, and without a new one the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action.sa_sigaction
        }
    }

    fn set_handler(signal: c_int, handler: libc::sighandler_t) {
        // SAFETY: zeros are a valid `sigaction`. The handler is the default or `on_signal`, which
        // uses only atomics and calls that a handler may make.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = handler;
            action.sa_flags = libc::SA_RESTART | libc::SA_NODEFER;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }

    fn die_of(signal: c_int) -> ! {
        set_handler(signal, libc::SIG_DFL);
        // SAFETY: a handler may make both calls, and neither takes a pointer.
        unsafe {
            libc::raise(signal);
            // The first process of a container survives a signal that it does not handle.
            libc::_exit(128 + signal)
        }
    }
}

#[cfg(windows)]
mod imp {
    /// Windows has no such signals.
    pub fn before_termination(_step: fn()) -> std::io::Result<()> {
        Ok(())
    }

    /// It never is.
    pub fn is_terminating() -> bool {
        false
    }
}
