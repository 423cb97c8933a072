//! An open store: its state, and its writer and threads if it has them.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use super::compaction::Compactor;
use super::environment::{Background, Setup};
use super::queue::FrontierWriter;
use super::receipt::Receipt;
use super::recovery::{lock_or_create, recover};
use super::state::State;
use super::view::View;
use super::writer::{WriteGuard, Writer};
use crate::disk::{Folder, Lock, Reserve};
use crate::error::{Error, Result};
use crate::frontier::{Catalog, Census, Entries, Frontier};
use crate::model::{Durability, Host, Leasing, Queue, Stats};

pub struct Engine {
    pub state: Arc<State>,
    writer: Option<Arc<Writer>>,
    threads: Vec<JoinHandle<()>>,
    pub has_live_writer: bool,
    dropped_bytes: u64,
    /// `None` for the terms that the store was opened with.
    terms: Option<Terms>,
    /// Last, so that it is released once all else is. Only its holder closes the store.
    lock: Option<Box<dyn Lock>>,
}

/// What each process that shares a store may choose for itself.
#[derive(Clone, Copy)]
pub struct Terms {
    pub durability: Durability,
    pub leasing: Leasing,
}

impl Engine {
    /// `on_lock` is called once the store is this process's, before the wait for its recovery.
    pub fn open(path: &Path, setup: &Setup, on_lock: impl FnOnce(&Folder)) -> Result<Self> {
        let mut folder = setup.folder(path)?;
        if setup.config.read_only {
            return Self::open_read_only(&folder, setup);
        }
        let lock = lock_or_create(&mut folder, setup)?;
        on_lock(&folder);
        let reserve = Arc::new(Reserve::new(&folder));
        let (writer, dropped_bytes) = reserve.lend_to(|| recover(&folder, setup, &reserve))?;
        let writer = Arc::new(writer);
        writer.size_reserve();
        let mut engine = Self {
            state: writer.state.clone(),
            writer: Some(writer.clone()),
            threads: Vec::new(),
            has_live_writer: true,
            dropped_bytes,
            terms: None,
            lock: Some(lock),
        };
        if setup.environment.background == Background::Threads {
            writer.spawn(&mut engine.threads)?;
        }
        Ok(engine)
    }

    fn open_read_only(folder: &Folder, setup: &Setup) -> Result<Self> {
        let view = View::open(folder)?;
        setup.config.check_against(&view.manifest.settings, folder.path())?;
        let (mut state, last) = State::load(folder, &view, setup)?;
        state.free_empty_tables();
        let ending = last.map(|last| last.ending);
        if let Some((journal, ending)) = state.manifest.get_mut().journals.last_mut().zip(ending) {
            journal.bytes = ending.valid;
        }
        let has_live_writer = folder.has_live_writer();
        // Beside a live writer, half a frame is merely one that is being written.
        let torn = ending.filter(|_| !has_live_writer);
        Ok(Self {
            state: Arc::new(state),
            writer: None,
            threads: Vec::new(),
            has_live_writer,
            dropped_bytes: torn.map_or(0, |ending| ending.dropped_bytes),
            terms: None,
            lock: None,
        })
    }

    /// Another way in to the same open store. Dropping it closes nothing.
    pub fn guest(&self, terms: Option<Terms>) -> Self {
        let (state, writer) = (self.state.clone(), self.writer.clone());
        Self { state, writer, threads: Vec::new(), terms, lock: None, ..*self }
    }

    pub fn writer(&self) -> Result<&Arc<Writer>> {
        self.writer.as_ref().ok_or_else(|| Error::ReadOnly { path: self.state.space.path().into() })
    }

    /// The state, for reading. A forked child is refused, since a lock may have been held.
    pub fn read(&self) -> Result<&State> {
        self.writer.as_ref().map_or(Ok(()), |writer| writer.check_process())?;
        Ok(&self.state)
    }

    /// Makes one change to the frontier, and returns once it is as durable as the store promises.
    pub fn change<T>(&self, change: impl FnOnce(FrontierWriter) -> Result<T>) -> Result<T> {
        let (value, receipt) = self.submit(change)?;
        receipt.wait().map(|()| value)
    }

    /// As [`Self::change`], but leaves the waiting to the caller.
    pub fn submit<T>(
        &self,
        change: impl FnOnce(FrontierWriter) -> Result<T>,
    ) -> Result<(T, Receipt)> {
        let exact = self.state.exact("a frontier")?;
        let guard = self.writer()?.lock()?;
        let terms = self.terms.map(|terms| terms.leasing);
        let value = change(FrontierWriter { guard: &guard, exact, terms })?;
        Ok((value, self.finish(guard)))
    }

    pub(super) fn finish(&self, guard: WriteGuard) -> Receipt {
        match self.terms {
            Some(terms) => guard.finish_as(terms.durability),
            None => guard.finish(),
        }
    }

    pub fn sync(&self) -> Result<()> {
        let writer = self.writer()?;
        writer.check_process()?;
        writer.journal().sync()?;
        writer.check_claim()
    }

    pub fn compact(&self) -> Result<()> {
        let writer = self.writer()?;
        writer.check_process()?;
        writer.check_claim()?;
        let compacted = writer.reserve.lend_to(|| {
            writer.lock()?.rotate_if_used()?;
            writer.checkpoint()?;
            writer.compactor().map_or(Ok(()), Compactor::run_all)
        });
        writer.size_reserve();
        compacted
    }

    pub fn stats(&self) -> Result<Stats> {
        let state = self.read()?;
        let (mut manifest, settings) = (state.manifest(), &state.space.settings);
        if let Some((last, writer)) = manifest.journals.last_mut().zip(self.writer.as_ref()) {
            let current = writer.journal().name();
            last.bytes = if current.number == last.number { current.bytes } else { last.bytes };
        }
        let mut stats = Stats {
            keys: state.mode().keys(),
            disk_bytes: manifest.disk_bytes() + state.space.files.folder.reserve_bytes(),
            snapshots: manifest.snapshots.len() as u64,
            journal_bytes: manifest.journals.iter().map(|journal| journal.bytes).sum(),
            dropped_bytes: self.dropped_bytes,
            ..Stats::default()
        };
        state.mode().describe(&mut stats, self.has_live_writer)?;
        Ok(stats.with_settings(settings))
    }

    pub fn host(&self, name: &[u8]) -> Result<Host> {
        let group_by = self.state.space.settings.group_by;
        self.with_census(|frontier, census| Ok(census.host(&frontier.resolve(name, group_by)?)))
    }

    /// In no order.
    pub fn hosts(&self) -> Result<Vec<Host>> {
        self.with_census(|_, census| Ok(census.hosts()))
    }

    pub fn with_catalog<T>(&self, read: impl FnOnce(&Catalog) -> T) -> Result<T> {
        Ok(self.read()?.exact("rules and values")?.with_catalog(read))
    }

    /// A fixed view of the entries of some queues.
    pub fn entries<const N: usize>(&self, queues: [RangeInclusive<Queue>; N]) -> Result<Entries> {
        let exact = self.read()?.exact("a frontier")?;
        Ok(Entries::new(exact.with_rows(|rows| queues.map(|queues| rows.scan(queues)))))
    }

    fn with_census<T>(&self, read: impl FnOnce(&Frontier, Census) -> Result<T>) -> Result<T> {
        let now_ms = self.state.space.clock.wall_ms();
        let exact = self.read()?.exact("a frontier")?;
        exact
            .with_frontier(|frontier| read(frontier, frontier.census(now_ms, self.has_live_writer)))
    }

    pub fn shut_down(&mut self, by_crash: bool) -> Result<()> {
        let Some(writer) = self.writer.take().filter(|_| self.lock.is_some()) else {
            return Ok(());
        };
        let threads = std::mem::take(&mut self.threads);
        if writer.check_process().is_err() {
            // The threads and the files are the parent's.
            std::mem::forget((writer, threads));
            return Ok(());
        }
        writer.close(threads, by_crash)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Err(error) = self.shut_down(false) {
            log::warn!("{error}");
        }
    }
}
