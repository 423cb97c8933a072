//! Sharing the lookups of a large batch with a second thread.
//!
//! A lookup in a snapshot mostly waits for memory, and each core can wait for only so much at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{panic, thread};

use parking_lot::Mutex;

use crate::error::Result;

/// Does each job on whichever thread is free. Where there is no second thread to be had, the caller's
/// does them all.
pub fn on_two_threads<Job>(
    jobs: impl Iterator<Item = Job> + Send,
    work: impl Fn(Job) -> Result<()> + Sync,
) -> Result<()> {
    let jobs = Mutex::new(jobs);
    let serve = || std::iter::from_fn(|| jobs.lock().next()).try_for_each(&work);
    thread::scope(|scope| {
        let start =
            || thread::Builder::new().name("seenlog-lookup".into()).spawn_scoped(scope, serve);
        let helper = (cores() > 1).then(start).and_then(|started| started.ok());
        let own = serve();
        let joined = helper.map_or(Ok(Ok(())), |helper| helper.join());
        own.and(joined.unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}

/// Asking is slow. The answer is kept without a lock, which a forked child might find taken.
fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(thread::available_parallelism().map_or(1, usize::from), Relaxed);
    }
    CORES.load(Relaxed)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::error::Error;

    #[test]
    fn each_job_is_done_once_and_an_error_on_either_thread_is_returned() {
        for failing in 0..=20 {
            let mut counts = [0; 20];
            let outcome = on_two_threads(counts.iter_mut().zip(0..), |(count, index)| {
                // Long enough for both threads to get some.
                thread::sleep(Duration::from_micros(200));
                *count += 1;
                if index == failing { Err(Error::invalid("job", "it failed")) } else { Ok(()) }
            });
            assert_eq!(outcome.is_ok(), failing == counts.len());
            assert_eq!(counts[..failing], vec![1; failing]);
        }
    }
}
