//! Waiting for a writer that gives no sign of life, as one that was stopped with Ctrl-Z.
//!
//! A client cannot take over from it, since it may go on at any moment. So the client says that it
//! is waiting, and gives up only when its own process is asked to stop.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use crate::disk::platform::socket::{self, Stream};
use crate::disk::{FileName, Folder};
use crate::error::Error;

/// A writer that is silent for this long has stalled. One that is merely busy answers the watcher.
const STALL: Duration = Duration::from_secs(3);
/// How often a waiting call looks up.
pub const TICK: Duration = Duration::from_millis(100);
/// A longer gap between two looks means that this process was stopped itself.
const LONGEST_GAP: Duration = Duration::from_millis(1500);

static IS_INTERRUPTED: RwLock<fn() -> bool> = RwLock::new(|| false);

/// Has each call that waits for a stalled writer ask this, on its own thread, whether to give up.
/// Like signals, it is for the whole process.
#[cfg(feature = "cli")]
pub fn interrupt_stalls_when(is_interrupted: fn() -> bool) {
    *IS_INTERRUPTED.write().unwrap_or_else(PoisonError::into_inner) = is_interrupted;
}

/// What the threads of one client know of their writer.
pub struct Patience {
    folder: Folder,
    signs_of_life: AtomicU64,
    has_warned: AtomicBool,
    has_run_out: AtomicBool,
}

impl Patience {
    pub fn new(folder: &Folder) -> Arc<Self> {
        let (signs_of_life, has_warned, has_run_out) = Default::default();
        Arc::new(Self { folder: folder.clone(), signs_of_life, has_warned, has_run_out })
    }

    pub fn hear(&self) {
        self.signs_of_life.fetch_add(1, SeqCst);
        self.has_warned.store(false, SeqCst);
    }

    /// Fails once a call has given up. That is final: the writer may still make its change.
    pub fn check(&self) -> Result<(), Error> {
        if !self.has_run_out.load(SeqCst) {
            return Ok(());
        }
        let cause = "a signal ended the wait; open the store again once its writer answers";
        let cause = io::Error::new(ErrorKind::Interrupted, cause);
        Err(Error::io("wait for the writer of", self.folder.path(), cause))
    }

    /// Begins a wait. Call what it returns after each try that brought nothing.
    pub fn begin(&self) -> impl FnMut() -> Result<(), Error> {
        let (mut signs, mut looked) = (self.signs_of_life.load(SeqCst), Instant::now());
        let mut silence = Duration::ZERO;
        move || {
            let earlier = std::mem::replace(&mut signs, self.signs_of_life.load(SeqCst));
            let gap = std::mem::replace(&mut looked, Instant::now()).elapsed().min(LONGEST_GAP);
            silence = if signs == earlier { silence + gap } else { Duration::ZERO };
            if silence >= STALL {
                self.meet_stall();
            }
            self.check()
        }
    }

    /// Takes a lock that another thread may hold while it waits for the writer. Only a thread that
    /// looks up itself can say so in time, or be ended by a signal.
    pub fn lock<Guard>(&self, try_for: impl Fn(Duration) -> Option<Guard>) -> Result<Guard, Error> {
        let mut look_up = self.begin();
        loop {
            match try_for(TICK) {
                Some(guard) => return Ok(guard),
                None => look_up()?,
            }
        }
    }

    fn meet_stall(&self) {
        if !self.has_warned.swap(true, SeqCst) {
            let pid = self.folder.disk().lock_holder(&self.folder.path_of(&FileName::Lock));
            log::warn!(
                "waiting for the writer of {}{}, which does not answer: if it is stopped, as by \
                 Ctrl-Z, continue it or kill it",
                self.folder.path().display(),
                pid.map(|pid| format!(" (process {pid})")).unwrap_or_default()
            );
        }
        let is_interrupted = *IS_INTERRUPTED.read().unwrap_or_else(PoisonError::into_inner);
        self.has_run_out.fetch_or(is_interrupted(), SeqCst);
    }

    fn persist(&self, mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
        use ErrorKind::{Interrupted, TimedOut, WouldBlock};
        let mut look_up = self.begin();
        loop {
            match call() {
                Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => {
                    look_up().map_err(io::Error::other)?;
                }
                outcome => return outcome,
            }
        }
    }
}

/// A connection whose reads and writes wait for as long as the patience lasts.
pub struct Patient(Stream, Arc<Patience>);

impl Patient {
    pub fn new(stream: Stream, patience: &Arc<Patience>) -> io::Result<Self> {
        socket::set_patience(&stream, Some(TICK)).map(|()| Self(stream, patience.clone()))
    }
}

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.persist(|| self.0.read(buffer)).inspect(|_| self.1.hear())
    }
}

impl Write for Patient {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.persist(|| self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
