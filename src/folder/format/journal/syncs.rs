//! Sharing syncs between the threads that wait for them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::Result;

/// However slow the disk, a commit waits no longer than this for others to join it.
const LONGEST_GATHERING: Duration = Duration::from_millis(1);

/// A file that is appended to.
pub trait Syncable {
    /// How much has been written.
    fn end(&self) -> u64;
    fn sync_file(&self) -> Result<()>;
}

/// The syncs of one file. They never overlap: the system reports a lost write to just one of them.
pub struct Syncs {
    /// How much is durable.
    synced: AtomicU64,
    round: Mutex<Round>,
    /// The standard library's wakes all its waiters at once, and not one after another.
    ended: Condvar,
}

type Locked<'a> = MutexGuard<'a, Round>;

#[derive(Default)]
struct Round {
    is_syncing: bool,
    /// Where the latest sync reaches, or will.
    covered: u64,
    /// The commits that are waiting, and those of them that need the next sync.
    waiting: usize,
    gathered: usize,
    /// How many were waiting when the last sync ended, and how long it took.
    expected: usize,
    took: Duration,
}

impl Syncs {
    pub fn new(synced: u64) -> Self {
        Self { synced: AtomicU64::new(synced), round: Mutex::default(), ended: Condvar::new() }
    }

    pub fn synced(&self) -> u64 {
        self.synced.load(Ordering::Acquire)
    }

    /// Syncs, even if no frame is waiting for that.
    pub fn force(&self, file: &impl Syncable) -> Result<()> {
        self.lead(self.wait_for_turn(self.lock(), u64::MAX), file)
    }

    /// Returns once the file is durable up to `offset`.
    pub fn reach(&self, offset: u64, file: &impl Syncable) -> Result<()> {
        if self.synced() >= offset { Ok(()) } else { self.reach_from(self.lock(), offset, file) }
    }

    /// As [`Self::reach`], but waits a little for the threads that shared the last sync. They are
    /// likely to be back at once, and would otherwise take turns in two groups of half the size.
    pub fn commit(&self, offset: u64, file: &impl Syncable) -> Result<()> {
        if self.synced() >= offset {
            return Ok(());
        }
        let mut round = self.lock();
        round.waiting += 1;
        round.gathered += usize::from(offset > round.covered);
        round = self.wait_for_turn(round, offset);
        if self.synced() < offset && round.gathered < round.expected {
            // The last to come leads the sync, so that nobody need be woken for it.
            let patience = round.took.min(LONGEST_GATHERING);
            (round, _) =
                self.ended.wait_timeout(round, patience).unwrap_or_else(PoisonError::into_inner);
        }
        let outcome = self.reach_from(round, offset, file);
        self.lock().waiting -= 1;
        outcome
    }

    fn reach_from(&self, round: Locked, offset: u64, file: &impl Syncable) -> Result<()> {
        let round = self.wait_for_turn(round, offset);
        if self.synced() >= offset { Ok(()) } else { self.lead(round, file) }
    }

    /// Waits until no sync is under way, or `offset` is durable.
    fn wait_for_turn<'a>(&self, round: Locked<'a>, offset: u64) -> Locked<'a> {
        let must_wait = |round: &mut Round| round.is_syncing && self.synced() < offset;
        self.ended.wait_while(round, must_wait).unwrap_or_else(PoisonError::into_inner)
    }

    fn lead(&self, mut round: Locked, file: &impl Syncable) -> Result<()> {
        let (end, started) = (file.end(), Instant::now());
        (round.is_syncing, round.covered, round.gathered) = (true, end, 0);
        drop(round);
        let outcome = file.sync_file().map(|()| self.synced.store(end, Ordering::Release));
        let mut round = self.lock();
        (round.is_syncing, round.expected, round.took) = (false, round.waiting, started.elapsed());
        drop(round);
        self.ended.notify_all();
        outcome
    }

    fn lock(&self) -> Locked<'_> {
        self.round.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[derive(Default)]
    struct SlowFile {
        end: AtomicU64,
        syncing: Mutex<()>,
    }

    impl Syncable for SlowFile {
        fn end(&self) -> u64 {
            self.end.load(Ordering::SeqCst)
        }

        fn sync_file(&self) -> Result<()> {
            let _alone = self.syncing.try_lock().expect("syncs never overlap");
            thread::sleep(Duration::from_millis(1));
            Ok(())
        }
    }

    #[test]
    fn each_commit_is_covered_by_one_sync_at_a_time_and_none_is_left_waiting() {
        let (syncs, file) = (Syncs::new(0), SlowFile::default());
        let commit = |_| {
            let end = file.end.fetch_add(1, Ordering::SeqCst) + 1;
            syncs.commit(end, &file).unwrap();
            assert!(syncs.synced() >= end);
        };
        thread::scope(|scope| {
            scope.spawn(|| (0..20).for_each(|_| syncs.force(&file).unwrap()));
            (0..4).for_each(|_| _ = scope.spawn(|| (0..20).for_each(commit)));
        });
        assert_eq!(syncs.lock().waiting, 0);
    }
}
