//! SIGINT, SIGTERM and SIGHUP, as requests to stop that a command polls for.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::failure::{Failure, Outcome};
use crate::disk::platform::process;

/// The number of a signal that was not counted yet, or 0. The handlers write it.
static UNCOUNTED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static RECEIVED: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// From now on these signals do not end the process: [`check`] and [`count`] report them.
pub fn catch() -> Outcome {
    for signal in [SIGINT, SIGTERM].into_iter().chain(process::hangup_signal()) {
        signal_hook::flag::register_usize(signal, Arc::clone(&UNCOUNTED), signal as usize)
            .map_err(cannot_handle)?;
    }
    crate::share::interrupt_stalls_when(|| count() > 0);
    Ok(())
}

/// Makes a write past `ulimit -f` an error like a full disk, instead of the end of the process.
pub fn survive_file_size_limit() -> Outcome {
    process::survive_file_size_limit().map_err(cannot_handle)
}

/// How many signals came. Several between two polls count as one.
pub fn count() -> usize {
    let mut received = RECEIVED.lock();
    // A terminal that closes may send two hang-ups, and nobody means "stop at once" by that.
    if let signal @ 1.. = UNCOUNTED.swap(0, SeqCst) as i32
        && (received.is_empty() || matches!(signal, SIGINT | SIGTERM))
    {
        received.push(signal as u8);
    }
    received.len()
}

/// Fails with [`Failure::Interrupted`] once a signal has come.
pub fn check() -> Outcome {
    match count() {
        0 => Ok(()),
        count => Err(Failure::Interrupted(RECEIVED.lock()[count - 1])),
    }
}

fn cannot_handle(error: io::Error) -> Failure {
    Failure::Failed(format!("cannot handle signals: {error}"))
}
