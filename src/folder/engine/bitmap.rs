//! The contents of a store in bitmap mode.

use std::path::PathBuf;

use parking_lot::RwLock;

use super::edit::{Cause, Edit, FrozenState};
use super::mode::ModeState;
use super::view::View;
use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::folder::format::Records;
use crate::folder::index::BitmapIndex;
use crate::model::key::Digest;
use crate::model::{Sizing, Stamp, Stats};

pub struct BitmapState {
    index: RwLock<BitmapIndex>,
    path: PathBuf,
    may_overfill: bool,
}

impl BitmapState {
    pub fn at_checkpoint(
        view: &View,
        space: &Workspace,
        sizing: Sizing,
        may_overfill: bool,
    ) -> Result<Self> {
        let mut index = BitmapIndex::new(sizing, view.manifest.keys)?;
        view.load_bitmaps(&mut index)?;
        Ok(Self { index: RwLock::new(index), path: space.path().to_owned(), may_overfill })
    }

    /// Changes wait meanwhile.
    pub fn with_index<T>(&self, read: impl FnOnce(&BitmapIndex) -> T) -> T {
        read(&self.index.read())
    }
}

impl ModeState for BitmapState {
    fn contains(&self, digests: &[Digest], _horizon: Stamp) -> Result<Vec<bool>> {
        let index = self.index.read();
        if !self.may_overfill
            && let Some(rate) = index.overfull_rate()
        {
            let capacity = index.sizing.capacity;
            return Err(Error::Overfull { path: self.path.clone(), rate, capacity });
        }
        Ok(index.contains(digests))
    }

    fn keys(&self) -> u64 {
        self.index.read().keys()
    }

    fn describe(&self, stats: &mut Stats, _has_live_writer: bool) -> Result<()> {
        let index = self.index.read();
        stats.false_positive_rate = index.bitmap.false_positive_rate();
        stats.bitmap_bytes = BitmapIndex::bytes(index.sizing);
        Ok(())
    }

    fn apply(&self, records: Records) -> bool {
        self.index.write().apply(records)
    }

    fn warn(&self, space: &Workspace) {
        let index = self.index.read();
        let (passed, Sizing { error_rate, capacity, .. }) =
            (index.newly_passed_rate(), index.sizing);
        drop(index);
        if let Some(rate) = passed {
            log::warn!(
                "{}: the false-positive rate is now {rate:.3e}, past the error rate of \
                 {error_rate} that was asked for at a capacity of {capacity} keys; ever more new \
                 keys will be called seen",
                space.path().display(),
            );
        }
    }

    fn write_frozen(&self, space: &Workspace, _: FrozenState, _: Stamp) -> Result<Edit> {
        let (name, draft) = BitmapIndex::write(&space.files, || self.index.read())?;
        Ok(Edit { bitmaps: Some(name), drafts: vec![draft], ..Edit::default() })
    }

    fn install(&self, edit: Edit, _is_stopping: &dyn Fn() -> bool) {
        if let Cause::Import(imported) = edit.cause
            && let Some(bitmaps) = &imported.bitmaps
        {
            self.index.write().import(bitmaps, imported.new_keys);
        }
    }
}
