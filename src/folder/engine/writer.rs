//! The writing half of a store. Every change takes the write lock, decides, writes one frame and
//! applies it; then it gives the lock up, and only then waits for its sync.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use event_listener::Event;
use parking_lot::{Mutex, ReentrantMutex, ReentrantMutexGuard};

use super::edit::{Cause, Edit};
use super::environment::Step;
use super::mode::Pressure;
use super::signals::Signals;
use super::state::State;
use crate::disk::Reserve;
use crate::error::{Error, Result};
use crate::folder::format::{Frame, Journal, Poison, Record, Records};
use crate::folder::frontier::Dropped;
use crate::memory;
use crate::model::{Durability, Receipt, Stamp};

/// Changes that follow each other more closely than this share one look at the folder. No restore
/// is that quick, and a look costs as much as a small change.
const CLAIM_INTERVAL: Duration = Duration::from_micros(100);
/// Applying this many rows takes longer than handing their sync to another thread.
const EARLY_SYNC_ROWS: usize = 256;
/// Enough to open and close a store.
const LEAST_RESERVE_BYTES: u64 = 12 << 10;
/// The least that a checkpoint of the frontier takes: a page or more for each of its files.
const LEAST_REWRITE_BYTES: u64 = 12 << 10;

pub struct Writer {
    pub state: Arc<State>,
    /// Notified when something may have become ready to lease. Threads and futures can wait on it.
    pub changes: Event,
    pub(super) reserve: Arc<Reserve>,
    pub(super) signals: Signals,
    durability: Durability,
    /// Never taken twice: it is of the kind that knows its owner, so as to refuse that. It
    /// holds when the claim was last checked.
    write_lock: ReentrantMutex<Cell<Option<Instant>>>,
    /// Held by whoever is compacting.
    pub(super) compacting: Mutex<()>,
    /// Inputs that a compaction found damaged. No later one in the background reads them.
    pub(super) damaged: Mutex<BTreeSet<PathBuf>>,
    pub(super) current: Mutex<Current>,
    pub(super) is_closed: AtomicBool,
    /// Not yet in the journal.
    pub(super) dropped: Mutex<Vec<Dropped>>,
}

/// The journals since the last rotation.
#[derive(Clone)]
pub struct Current {
    pub journal: Arc<Journal>,
    /// Each crash leaves one more.
    pub earlier_journals: usize,
    pub earlier_bytes: u64,
}

impl Current {
    pub fn journal_bytes(&self) -> u64 {
        self.earlier_bytes + self.journal.end()
    }
}

/// The right to change the store. Frames are in the order in which it was held.
pub struct WriteGuard<'a> {
    pub writer: &'a Writer,
    claim_checked: ReentrantMutexGuard<'a, Cell<Option<Instant>>>,
}

impl Writer {
    pub fn new(
        state: Arc<State>,
        journal: Journal,
        reserve: Arc<Reserve>,
        durability: Durability,
    ) -> Self {
        memory::keep_freed(state.space.limits.buffer_bytes);
        let manifest = state.manifest();
        let earlier = &manifest.journals[manifest.frozen_journals..manifest.journals.len() - 1];
        Self {
            state,
            reserve,
            signals: Signals::default(),
            durability,
            write_lock: ReentrantMutex::default(),
            compacting: Mutex::new(()),
            damaged: Mutex::default(),
            current: Mutex::new(Current {
                journal: Arc::new(journal),
                earlier_journals: earlier.len(),
                earlier_bytes: earlier.iter().map(|journal| journal.bytes).sum(),
            }),
            is_closed: AtomicBool::new(false),
            dropped: Mutex::default(),
            changes: Event::new(),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.state.space.path().to_owned()
    }

    pub fn poison(&self) -> &Poison {
        &self.state.space.files.poison
    }

    pub fn check_process(&self) -> Result<()> {
        self.poison().check_process()
    }

    pub fn journal(&self) -> Arc<Journal> {
        self.current.lock().journal.clone()
    }

    /// Waits for the write lock.
    pub fn lock(&self) -> Result<WriteGuard<'_>> {
        self.check_process()?;
        if self.write_lock.is_owned_by_current_thread() {
            return Err(Error::BatchOpen { path: self.path() });
        }
        let guard = WriteGuard { writer: self, claim_checked: self.write_lock.lock() };
        self.poison().check()?;
        if self.is_closed.load(Ordering::Acquire) {
            return Err(Error::ReadOnly { path: self.path() });
        }
        guard.check_claim()?;
        Ok(guard)
    }

    /// Fails if the folder or the journal is no longer this writer's own.
    pub fn check_claim(&self) -> Result<()> {
        let folder = &self.state.space.files.folder;
        folder.check_claim()?;
        // Held, or a checkpoint could remove this journal meanwhile.
        self.current.lock().journal.check_claim(folder)
    }

    pub fn install(&self, edit: Edit) -> Result<()> {
        if edit.bitmaps.is_some() {
            // The file may hold bits of keys inserted while it was written. They must not be
            // durable as seen before their records are, or a crash would leave more than a prefix.
            self.journal().sync()?;
        }
        let is_import = matches!(edit.cause, Cause::Import(_));
        self.state.install(edit, &|| self.signals.is_stopping())?;
        if is_import {
            self.state.mode().warn(&self.state.space);
            self.changes.notify(usize::MAX);
            self.signals.wake(Step::Compaction);
        }
        Ok(())
    }

    pub(super) fn pressure(&self, digests: usize) -> Pressure {
        self.state.mode().pressure(digests, &self.state.space.limits)
    }

    pub(super) fn size_reserve(&self) {
        self.size_reserve_for(self.pressure(0));
    }

    /// Holds back enough room to write the frontier once more, which is what dropping a part of it
    /// may take.
    pub(super) fn size_reserve_for(&self, pressure: Pressure) {
        let bytes = match pressure.rewrite_bytes {
            0 => LEAST_RESERVE_BYTES,
            rows => LEAST_RESERVE_BYTES + LEAST_REWRITE_BYTES + rows,
        };
        self.reserve.follow(bytes, self.state.space.tuning.reserve_limit_bytes);
    }
}

impl WriteGuard<'_> {
    pub fn check_claim(&self) -> Result<()> {
        if self.claim_checked.get().is_none_or(|checked| checked.elapsed() >= CLAIM_INTERVAL) {
            self.writer.check_claim()?;
            self.claim_checked.set(Some(Instant::now()));
        }
        Ok(())
    }

    /// Stamps digests. If that fails, nothing has changed.
    pub fn mark(&self, stamp: Stamp, digests: &[[u8; 16]]) -> Result<()> {
        let (mut frame, state) = (Frame::default(), &self.writer.state);
        frame.push(Record::Mark { stamp, digests });
        self.commit(&mut frame, |records| state.mode().apply(records))?;
        state.mode().warn(&state.space);
        Ok(())
    }

    /// Writes a frame and applies it. If that fails, nothing has changed.
    pub(super) fn commit(
        &self,
        frame: &mut Frame,
        apply: impl FnOnce(Records) -> bool,
    ) -> Result<()> {
        if frame.is_empty() {
            return Ok(());
        }
        let Writer { state, durability, signals, .. } = self.writer;
        let padding =
            if *durability == Durability::Sync { state.space.tuning.padding_bytes } else { 0 };
        state.mode().reserve(frame.records())?;
        self.journal_for(frame)?.append(frame, padding)?;
        let counts = frame.records().counts;
        if *durability == Durability::Sync
            && counts.added_rows + counts.removed_rows >= EARLY_SYNC_ROWS
        {
            signals.wake(Step::Sync);
        }
        assert!(apply(frame.records()), "a writer's own records fit its store");
        state.count(frame.records());
        Ok(())
    }

    /// Gives the lock up. The receipt covers all that was written so far, not this guard's frames
    /// alone: an answer of "seen" may rest on another thread's frame, whose sync is still due.
    pub fn finish(self, durability: Durability) -> Receipt {
        let journal = (durability == Durability::Sync).then(|| self.writer.journal());
        Receipt(journal.map(|journal| (journal.clone() as _, journal.end())))
    }
}
