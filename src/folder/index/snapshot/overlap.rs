//! Overlapping the disk reads of a batch.
//!
//! Announcing a read costs a system call, which is worth making only for pages that are not in the
//! page cache. The system does not say which are, so the reads are timed.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Reads that take longer than this on average have waited for the disk.
const READ_IN_MEMORY: Duration = Duration::from_micros(4);
/// The most reads that are announced after some that waited for the disk.
const MOST_COLD_READS: u32 = 16 << 10;

/// For how many more reads a part of a file is taken to be out of the page cache.
pub struct Overlap(AtomicU32);

impl Overlap {
    pub fn warm() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Until the first batch shows otherwise.
    pub fn cold() -> Self {
        Self(AtomicU32::new(1))
    }

    /// How many of these reads to announce before they are made: all or none.
    pub fn to_announce(&self, reads: usize) -> usize {
        let cold_reads = self.0.load(Relaxed);
        if cold_reads == 0 || reads < 2 {
            return 0;
        }
        self.0.store(cold_reads.saturating_sub(reads as u32), Relaxed);
        reads
    }

    /// Makes the reads, and notes whether they were slow. The longer they took, the more are
    /// announced: so a thread that was merely kept from the processor loses little.
    pub fn time<T>(&self, reads: usize, read: impl FnOnce() -> T) -> T {
        let started = (reads >= 2).then(Instant::now);
        let outcome = read();
        let time_for_reads =
            started.map_or(0.0, |at| at.elapsed().div_duration_f32(READ_IN_MEMORY));
        if time_for_reads as usize > reads + 4 {
            self.0.fetch_max(MOST_COLD_READS.min(time_for_reads as u32), Relaxed);
        }
        outcome
    }
}
