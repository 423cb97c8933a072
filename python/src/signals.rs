//! Signals that ask the program to stop, which is no crash.
//!
//! Python's default for SIGTERM ends the process on the spot, with its leases out. A handler written
//! in Python would run only when the main thread got to it, and could be caught. So a thread closes
//! the stores, and the signal then does what it would have done.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;
use pyo3::prelude::*;
use seenlog::cli::{before_termination, interrupt_stalls_when, is_terminating};

use crate::backend::Backend;
use crate::handle::Handle;
use crate::logging;

type Store = Handle<Backend>;

/// Until a signal comes it is locked only with the GIL, so no fork finds it taken.
static STORES: Mutex<Vec<Weak<Store>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
enum Doing {
    Other,
    Call,
    /// Python's handlers are running in the middle of a call.
    Handlers,
}

thread_local! {
    static DOING: Cell<Doing> = const { Cell::new(Doing::Other) };
    /// What a handler raised, for the call that it ended to raise in its turn.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub fn install() {
    interrupt_stalls_when(is_interrupted);
}

pub fn close_on_termination(store: &Arc<Store>) {
    let mut stores = STORES.lock();
    stores.retain(|store| store.strong_count() > 0);
    stores.push(Arc::downgrade(store));
    if let Err(error) = before_termination(close_stores) {
        log::warn!(target: "seenlog", "cannot watch for SIGTERM, so it will count as a crash: {error}");
    }
}

fn close_stores() {
    let stores: Vec<_> = STORES.lock().iter().filter_map(Weak::upgrade).collect();
    // Side by side, since one may have to wait for a writer or a server.
    thread::scope(|scope| {
        for store in stores.iter().filter(|store| !store.is_inherited()) {
            let close = || store.take_detached().map(|store| store.close(false));
            let _ = thread::Builder::new().spawn_scoped(scope, close);
        }
    });
}

/// Never returns once the process is ending, so that the program sees no closed store.
pub fn halt_if_terminating() {
    while is_terminating() {
        thread::park();
    }
}

/// The same, for a thread that has the GIL.
pub fn halt_with_gil(py: Python<'_>) {
    if is_terminating() {
        py.detach(halt_if_terminating);
    }
}

/// Runs a call for a Python thread that has let go of the GIL.
pub fn during_call<T>(call: impl FnOnce() -> T) -> T {
    let before = DOING.replace(Doing::Call);
    let result = call();
    DOING.set(before);
    halt_if_terminating();
    result
}

/// If so, this thread holds the locks of the call that waits.
pub fn is_inside_a_call() -> bool {
    DOING.get() == Doing::Handlers
}

pub fn take_raised() -> Option<PyErr> {
    RAISED.take()
}

/// Lets Python log and handle its signals while a call waits for a stalled writer.
fn is_interrupted() -> bool {
    if is_terminating() || DOING.get() != Doing::Call {
        return is_terminating();
    }
    DOING.set(Doing::Handlers);
    let raised = Python::try_attach(|py| {
        logging::deliver(py);
        py.check_signals().err()
    });
    DOING.set(Doing::Call);
    raised.flatten().map(|raised| RAISED.set(Some(raised))).is_some()
}
