use std::path::Path;
use std::sync::Arc;

use super::environment::{Setup, Tuning};
use super::limits::Limits;
use crate::clock::Clock;
use crate::disk::{Draft, Folder};
use crate::error::Result;
use crate::folder::format::{Files, Journal, JournalHeader, Manifest, Version};
use crate::folder::index::{ExactIndex, Snapshot};
use crate::model::{Expiry, Keying, Settings};

/// Where a store's new files go, what they must be like, and how much memory their making may take.
pub struct Workspace {
    pub files: Files,
    pub settings: Settings,
    pub limits: Limits,
    pub tuning: Tuning,
    pub clock: Arc<dyn Clock>,
}

impl Workspace {
    pub fn new(folder: &Folder, manifest: &Manifest, setup: &Setup) -> Self {
        let Manifest { store_id, next_number, ref settings, .. } = *manifest;
        let limits = Limits::new(setup, settings);
        Self {
            files: Files::new(folder.clone(), store_id, next_number, limits.buffer_bytes),
            settings: settings.clone(),
            limits,
            tuning: setup.environment.tuning,
            clock: setup.environment.clock.clone(),
        }
    }

    pub fn path(&self) -> &Path {
        self.files.folder.path()
    }

    pub fn expiry(&self) -> Expiry {
        let at_present = |lifetime| Expiry::at(self.clock.wall_ms(), lifetime);
        self.settings.expire_after_ms.map_or(Expiry::NEVER, at_present)
    }

    pub fn keying(&self) -> Keying<'_> {
        Keying(self.settings.normalization.as_ref())
    }

    pub fn keys_expire(&self) -> bool {
        self.settings.expire_after_ms.is_some()
    }

    pub fn exact_index(&self, snapshots: Vec<Arc<Snapshot>>, keys: u64) -> Result<ExactIndex> {
        let (store_id, table_keys) = (self.files.store_id, self.limits.table_keys);
        ExactIndex::new(self.path(), store_id, table_keys, self.keys_expire(), snapshots, keys)
    }

    pub fn create_journal(&self, version: Version) -> Result<(Journal, Draft)> {
        let (store_id, number) = (self.files.store_id, self.files.take_number());
        let header = JournalHeader { version, store_id, number, settings: self.settings.clone() };
        Journal::create(&self.files, &header)
    }
}
