//! A change to the set of live files, as one value.

use std::ops::Range;
use std::sync::Arc;

use crate::disk::{Draft, drafted};
use crate::folder::dictionary::Dictionary;
use crate::folder::format::{FileRef, Manifest, Version};
use crate::folder::frontier::{Catalog, Ledger, Run};
use crate::folder::history::HistoryFile;
use crate::folder::index::{BitmapIndex, Snapshot};
use crate::model::{FleetHash, Stamp};

/// Files to add and files to remove. [`State::install`](super::State::install) makes it so, in the
/// manifest and in memory.
#[derive(Default)]
pub struct Edit {
    pub cause: Cause,
    /// Of the new files, which must be synced.
    pub drafts: Vec<Draft>,
    /// Neighbours among the files of one kind. New files take their place; without
    /// any, new files are the newest.
    pub removed: Vec<FileRef>,
    pub snapshots: Vec<Arc<Snapshot>>,
    pub runs: Vec<Arc<Run>>,
    pub histories: Vec<Arc<HistoryFile>>,
    pub dictionaries: Vec<Arc<Dictionary>>,
    pub bitmaps: Option<FileRef>,
    pub ledger: Option<FileRef>,
    pub catalog: Option<FileRef>,
    /// The newest journals: new ones, or the last at a new size.
    pub journals: Vec<FileRef>,
    /// Whether it names only journals of the store's own format. Any other edit upgrades the store.
    pub keeps_format: bool,
}

#[derive(Default)]
pub enum Cause {
    /// The files change, and what they hold does not.
    #[default]
    Upkeep,
    /// The journals so far are frozen.
    Rotation,
    /// The new files hold the frozen state, and replace its journals.
    Checkpoint(FrozenState),
    /// The new files hold what other stores did.
    Import(Box<Imported>),
}

/// The totals at the moment when the journal was rotated. The index and the frontier each keep
/// their own part of that moment.
#[derive(Clone, Copy)]
pub struct FrozenState {
    pub keys: u64,
    pub latest_stamp: Stamp,
    pub last_journal: u64,
    pub are_hosts_counted: bool,
}

#[derive(Default)]
pub struct Imported {
    pub new_keys: u64,
    pub latest_stamp: Stamp,
    pub frontier: Option<(Ledger, Catalog, Vec<FleetHash>)>,
    pub bitmaps: Option<BitmapIndex>,
}

impl Edit {
    pub fn add_snapshot(&mut self, written: Option<(impl Into<Arc<Snapshot>>, Draft)>) {
        self.snapshots.extend(drafted(written, &mut self.drafts).map(Into::into));
    }

    pub fn add_run(&mut self, written: Option<(impl Into<Arc<Run>>, Draft)>) {
        self.runs.extend(drafted(written, &mut self.drafts).map(Into::into));
    }

    pub fn add_history(&mut self, written: Option<(HistoryFile, Draft)>) {
        self.histories.extend(drafted(written, &mut self.drafts).map(Arc::new));
    }

    pub fn add_dictionary(&mut self, written: Option<(Dictionary, Draft)>) {
        self.dictionaries.extend(drafted(written, &mut self.drafts).map(Arc::new));
    }

    /// Where in a list of files the new ones go.
    pub fn place_among(&self, files: impl Iterator<Item = FileRef>) -> Range<usize> {
        let is_removed: Vec<_> = files.map(|file| self.removed.contains(&file)).collect();
        match is_removed.iter().position(|&is_removed| is_removed) {
            Some(first) => first..first + self.removed.len(),
            None => is_removed.len()..is_removed.len(),
        }
    }

    pub fn apply_to(&self, manifest: &mut Manifest) {
        match &self.cause {
            Cause::Upkeep => {}
            Cause::Rotation => manifest.frozen_journals = manifest.journals.len(),
            Cause::Checkpoint(frozen) => {
                manifest.journals.drain(..std::mem::take(&mut manifest.frozen_journals));
                (manifest.keys, manifest.latest_stamp) = (frozen.keys, frozen.latest_stamp);
                manifest.are_hosts_counted = frozen.are_hosts_counted;
            }
            Cause::Import(imported) => {
                manifest.keys += imported.new_keys;
                manifest.are_hosts_counted |= self.catalog.is_some();
                manifest.latest_stamp = manifest.latest_stamp.max(imported.latest_stamp);
            }
        }
        for &journal in &self.journals {
            manifest.journals.pop_if(|last| last.number == journal.number);
            manifest.journals.push(journal);
        }
        let place = self.place_among(manifest.snapshots.iter().copied());
        manifest.snapshots.splice(place, self.snapshots.iter().map(|file| file.name()));
        let place = self.place_among(manifest.runs.iter().copied());
        manifest.runs.splice(place, self.runs.iter().map(|file| file.name()));
        let place = self.place_among(manifest.histories.iter().copied());
        manifest.histories.splice(place, self.histories.iter().map(|file| file.name()));
        let place = self.place_among(manifest.dictionaries.iter().copied());
        manifest.dictionaries.splice(place, self.dictionaries.iter().map(|file| file.name()));
        manifest.bitmaps = self.bitmaps.or(manifest.bitmaps);
        manifest.ledger = self.ledger.or(manifest.ledger);
        manifest.catalog = self.catalog.or(manifest.catalog);
        if !self.keeps_format {
            manifest.version = Version::LATEST;
        }
    }
}
