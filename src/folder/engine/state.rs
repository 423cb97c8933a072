//! What a store holds in memory, and how records and edits change it.

use parking_lot::Mutex;

use super::bitmap::BitmapState;
use super::edit::{Cause, Edit, FrozenState};
use super::environment::Setup;
use super::exact::ExactState;
use super::mode::ModeState;
use super::view::View;
use super::workspace::Workspace;
use crate::disk::{File, FileName, Folder, Kind};
use crate::error::{Error, Result};
use crate::folder::format::{Ending, JournalReader, Manifest, Record, Records};
use crate::model::key::Digest;
use crate::model::{Counters, SEEN, Stamp};

pub struct State {
    pub space: Workspace,
    /// The one place that knows the mode.
    pub contents: Contents,
    pub(super) counters: Counters,
    /// What awaits its checkpoint. Whoever writes it out holds this lock meanwhile.
    pub(super) frozen: Mutex<Option<FrozenState>>,
    tally: Mutex<Tally>,
    /// As last published.
    pub(super) manifest: Mutex<Manifest>,
}

pub enum Contents {
    Exact(Box<ExactState>),
    Bitmap(Box<BitmapState>),
}

/// What the records since the last rotation add up to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub has_records: bool,
    pub first_stamp: Option<Stamp>,
    pub greatest_stamp: Stamp,
    /// The last that was ever given.
    pub latest_stamp: Stamp,
}

/// The last journal, and what replaying it found.
pub struct LastJournal {
    pub reader: JournalReader,
    pub ending: Ending,
}

impl State {
    /// Reads the last checkpoint and replays the journals. It writes nothing.
    pub fn load(
        folder: &Folder,
        view: &View,
        setup: &Setup,
    ) -> Result<(Self, Option<LastJournal>)> {
        let state = Self::at_checkpoint(folder, view, setup)?;
        let mut journals = view.parts(Kind::Journal);
        let Some(last) = journals.next_back() else { return Ok((state, None)) };
        for (journal, count) in journals.zip(1..) {
            let file = journal.file()?;
            view.replay_journal(journal, |offset, records| state.replay(records, &file, offset))?;
            if count == view.manifest.frozen_journals {
                state.mode().prepare_freeze()?;
                *state.frozen.lock() = Some(state.freeze(journal.name.number));
            }
        }
        let (mut reader, file) = (JournalReader::open_as(last)?, last.file()?);
        let replay = |offset, records: Records| state.replay(records, &file, offset);
        let ending = reader.replay_last(last.name.bytes, replay)?;
        Ok((state, Some(LastJournal { reader, ending })))
    }

    fn at_checkpoint(folder: &Folder, view: &View, setup: &Setup) -> Result<Self> {
        let manifest = view.manifest.clone();
        let space = Workspace::new(folder, &manifest, setup);
        let contents = match manifest.settings.sizing {
            Some(sizing) => Contents::Bitmap(
                BitmapState::at_checkpoint(view, &space, sizing, setup.config.may_overfill)?.into(),
            ),
            None => Contents::Exact(
                ExactState::at_checkpoint(view, &space, setup.config.leasing)?.into(),
            ),
        };
        let tally = Mutex::new(Tally { latest_stamp: manifest.latest_stamp, ..Tally::default() });
        let (counters, frozen) = Default::default();
        Ok(Self { space, contents, counters, frozen, tally, manifest: Mutex::new(manifest) })
    }

    pub fn mode(&self) -> &dyn ModeState {
        match &self.contents {
            Contents::Exact(exact) => &**exact,
            Contents::Bitmap(bitmap) => &**bitmap,
        }
    }

    pub fn as_exact(&self) -> Option<&ExactState> {
        if let Contents::Exact(exact) = &self.contents { Some(exact) } else { None }
    }

    /// The way in for an operation that bitmap mode does not offer.
    pub fn exact(&self, operation: &'static str) -> Result<&ExactState> {
        self.as_exact().ok_or_else(|| Error::Unsupported {
            path: self.space.path().to_owned(),
            operation,
            cause: "it is in mode bitmap, and that needs mode exact",
        })
    }

    /// Gives back the memory that was kept for more keys.
    pub fn free_empty_tables(&self) {
        // Not between the two steps of a freeze.
        let _frozen = self.frozen.lock();
        if let Some(exact) = self.as_exact() {
            exact.index.write().free_empty_tables();
        }
    }

    pub fn manifest(&self) -> Manifest {
        self.manifest.lock().clone()
    }

    pub fn tally(&self) -> Tally {
        *self.tally.lock()
    }

    /// The stamp for a key seen now.
    pub fn stamp(&self) -> Stamp {
        self.space.expiry().stamp_after(self.tally().latest_stamp)
    }

    pub fn contains(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        self.mode().contains(digests, self.space.expiry().horizon)
    }

    fn replay(&self, records: Records, file: &File, offset: u64) -> Result<()> {
        self.mode().reserve(records)?;
        self.as_exact().map_or(Ok(()), |exact| exact.frontier.lock().catalog.load_for(records))?;
        self.count(records);
        let fits = self.mode().apply(records);
        fits.then_some(()).ok_or_else(|| file.damaged(offset, "a record does not fit the store"))
    }

    /// Adds records to the tally.
    pub(super) fn count(&self, records: Records) {
        let mut tally = self.tally.lock();
        tally.has_records = true;
        for record in records.take_while(|_| records.counts.marked_digests > 0) {
            if let Record::Mark { stamp, .. } = record
                && (stamp > SEEN || (stamp == SEEN && !self.space.keys_expire()))
            {
                tally.first_stamp.get_or_insert(stamp);
                tally.greatest_stamp = tally.greatest_stamp.max(stamp);
                tally.latest_stamp = stamp;
            }
        }
    }

    /// Sets all that is recent aside for a checkpoint.
    pub(super) fn freeze(&self, last_journal: u64) -> FrozenState {
        self.mode().freeze();
        let latest_stamp = self.tally().latest_stamp;
        *self.tally.lock() = Tally { latest_stamp, ..Tally::default() };
        let are_hosts_counted =
            self.as_exact().is_none_or(|it| it.frontier.lock().catalog.hosts.is_counted);
        FrozenState { keys: self.mode().keys(), latest_stamp, last_journal, are_hosts_counted }
    }

    /// The one way in which the set of live files changes: in the manifest, then in memory, and
    /// then the files that nothing names any more are deleted.
    pub(super) fn install(&self, mut edit: Edit, is_stopping: &dyn Fn() -> bool) -> Result<()> {
        let obsolete = self.publish(&mut edit)?;
        if let Cause::Import(imported) = &edit.cause {
            let mut tally = self.tally.lock();
            tally.latest_stamp = tally.latest_stamp.max(imported.latest_stamp);
        }
        self.mode().install(edit, is_stopping);
        self.space.files.folder.discard(obsolete);
        Ok(())
    }

    /// The first step of [`Self::install`], and all that new journals need. Returns the files that
    /// nothing names any more.
    pub(super) fn publish(&self, edit: &mut Edit) -> Result<Vec<FileName>> {
        let files = &self.space.files;
        let mut published = self.manifest.lock();
        let mut manifest = Manifest { next_number: files.next_number(), ..published.clone() };
        edit.apply_to(&mut manifest);
        manifest.publish(&files.folder, std::mem::take(&mut edit.drafts), &files.poison)?;
        if manifest.version != published.version {
            let (store, old, new) =
                (self.space.path().display(), published.version as u32, manifest.version as u32);
            log::warn!(
                "{store} was upgraded from format {old} to {new}, which an older seenlog cannot open"
            );
        }
        let live: Vec<_> = manifest.names().collect();
        let obsolete: Vec<_> = published.names().filter(|name| !live.contains(name)).collect();
        *published = manifest;
        Ok(obsolete)
    }
}
