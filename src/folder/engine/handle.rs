//! An open store: its state, and its writer and threads if it has them.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use super::environment::{Background, Setup};
use super::queue::FrontierWriter;
use super::recovery::{lock_or_create, recover};
use super::state::State;
use super::view::View;
use super::writer::Writer;
use crate::disk::{Folder, Lock, Reserve};
use crate::error::{Error, Result};
use crate::folder::frontier::Catalog;
use crate::model::{Config, Durability, Leasing, Receipt};

pub struct Engine {
    pub state: Arc<State>,
    writer: Option<Arc<Writer>>,
    threads: Vec<JoinHandle<()>>,
    pub has_live_writer: bool,
    pub(super) dropped_bytes: u64,
    pub terms: Terms,
    /// Last, so that it is released once all else is. Only its holder closes the store.
    lock: Option<Box<dyn Lock>>,
}

/// What each process that shares a store may choose for itself.
#[derive(Clone, Copy)]
pub struct Terms {
    pub durability: Durability,
    pub leasing: Leasing,
}

impl Terms {
    pub fn of(config: &Config) -> Self {
        Self { durability: config.durability, leasing: config.leasing }
    }
}

impl Engine {
    /// `on_lock` is called once the store is this process's, before the wait for its recovery.
    /// If it returns true, the rows that are out stay so until [`Self::count_crash`]: their workers
    /// may be alive in other processes.
    pub fn open(path: &Path, setup: &Setup, on_lock: impl FnOnce(&Folder) -> bool) -> Result<Self> {
        let mut folder = setup.folder(path)?;
        if setup.config.read_only {
            return Self::open_read_only(&folder, setup);
        }
        let lock = lock_or_create(&mut folder, setup)?;
        let counts_crash = !on_lock(&folder);
        let reserve = Arc::new(Reserve::new(&folder));
        let (writer, dropped_bytes) =
            reserve.lend_to(|| recover(&folder, setup, &reserve, counts_crash))?;
        let writer = Arc::new(writer);
        writer.size_reserve();
        let mut engine = Self {
            state: writer.state.clone(),
            writer: Some(writer.clone()),
            threads: Vec::new(),
            has_live_writer: true,
            dropped_bytes,
            terms: Terms::of(&setup.config),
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
            terms: Terms::of(&setup.config),
            lock: None,
        })
    }

    pub fn has_rows_out(&self) -> bool {
        self.state.as_exact().is_some_and(|it| it.with_rows(|rows| rows.ledger.leased_rows() > 0))
    }

    /// Counts a crash against the rows that the last writer had out, and nobody has reclaimed.
    pub fn count_crash(&self) -> Result<()> {
        let writer = self.writer()?;
        let count = || writer.lock()?.frontier().map_or(Ok(()), FrontierWriter::count_crash);
        writer.reserve.lend_to(count)
    }

    /// Another way in to the same open store. Dropping it closes nothing.
    pub fn guest(&self, terms: Terms) -> Self {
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

    /// Makes one change to the frontier, and leaves the wait for its sync to the caller.
    pub fn submit<T>(
        &self,
        change: impl FnOnce(FrontierWriter) -> Result<T>,
    ) -> Result<(T, Receipt)> {
        let exact = self.state.exact("a frontier")?;
        let guard = self.writer()?.lock()?;
        let value =
            change(FrontierWriter { guard: &guard, exact, terms: Some(self.terms.leasing) })?;
        Ok((value, guard.finish(self.terms.durability)))
    }

    pub fn with_catalog<T>(&self, read: impl FnOnce(&Catalog) -> T) -> Result<T> {
        Ok(self.read()?.exact("rules and values")?.with_catalog(read))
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
