//! Keeps the index of a growing archive close behind it, on a thread that no page waits for.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Each round writes the whole index anew. So it rests at least so long, and so many times as long
/// as the last round took.
const REST: Duration = Duration::from_secs(1);
const REST_FACTOR: u32 = 50;
/// The rest ends early once the file has grown by these bytes and by this part of itself, since pages
/// do wait for what is left when it is full.
const BACKLOG_BYTES: u64 = 16 << 20;
const BACKLOG_DIVISOR: u64 = 8;

/// Adds a stretch of a file to the index of what comes before it, durably if it is the last.
pub type AddToIndex = fn(&Path, Range<u64>, bool) -> io::Result<()>;

#[derive(Default)]
pub struct Indexer {
    /// How much of the file is in its index, and how much the last round was to bring there.
    indexed: u64,
    tried: u64,
    rest_end: Option<Instant>,
    /// It gives whether it succeeded, and when the rest after it ends.
    round: Option<JoinHandle<(bool, Instant)>>,
}

impl Indexer {
    /// Starts a round if one is due. The file's first `length` bytes must be there to stay.
    pub fn follow(&mut self, path: &Path, length: u64, add: AddToIndex) {
        if self.round.as_ref().is_some_and(|round| !round.is_finished()) {
            return;
        }
        let (stretch, started) = (self.wait()..length, Instant::now());
        let is_behind = length > self.tried + self.tried / BACKLOG_DIVISOR + BACKLOG_BYTES;
        if stretch.is_empty() || !is_behind && self.rest_end.is_some_and(|end| started < end) {
            return;
        }
        let path = path.to_owned();
        // Whatever is wrong will show at the next append, or when the file is finished.
        let round = move || {
            let is_added = add(&path, stretch, false).is_ok();
            (is_added, started + REST.max(REST_FACTOR * started.elapsed()))
        };
        self.round = thread::Builder::new().name("seenlog-index".into()).spawn(round).ok();
        self.tried = length;
    }

    /// Waits for the round that is under way, and returns how much of the file is in its index.
    pub fn wait(&mut self) -> u64 {
        if let Some(Ok((is_added, rest_end))) = self.round.take().map(JoinHandle::join) {
            self.indexed = if is_added { self.tried } else { self.indexed };
            self.rest_end = Some(rest_end);
        }
        self.indexed
    }
}

impl Drop for Indexer {
    /// Only the process that has the file locked may write its index.
    fn drop(&mut self) {
        self.wait();
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[test]
    fn a_slow_round_holds_up_no_caller_and_a_stretch_that_failed_is_added_later() {
        static STRETCHES: Mutex<Vec<Range<u64>>> = Mutex::new(Vec::new());
        let add: AddToIndex = |path, stretch, _| {
            STRETCHES.lock().push(stretch);
            path.metadata().map(drop)
        };
        let (mut indexer, large, stall) = (Indexer::default(), 2 * BACKLOG_BYTES, STRETCHES.lock());
        indexer.follow(".".as_ref(), 10, add);
        indexer.follow(".".as_ref(), large, add);
        drop(stall);
        assert_eq!(indexer.wait(), 10);
        indexer.follow("absent".as_ref(), large, add);
        assert_eq!(indexer.wait(), 10);
        indexer.follow(".".as_ref(), 2 * large, add);
        assert_eq!(indexer.wait(), 2 * large);
        assert_eq!(*STRETCHES.lock(), [0..10, 10..large, 10..2 * large]);
    }
}
