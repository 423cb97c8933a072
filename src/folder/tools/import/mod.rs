//! Importing other stores: what the `merge` command does. All that the others add is staged in new files,
//! and one manifest publishes them.

mod bitmaps;
mod catalog;
mod entries;
mod exact;
mod keys;
#[cfg(any(feature = "cli", feature = "internals"))]
mod target;

#[cfg(any(feature = "cli", feature = "internals"))]
pub use target::config_to_import;

use std::fmt::Display;
use std::path::Path;

use crate::disk::Folder;
use crate::error::{Error, Result};
use crate::folder::engine::{Contents, Engine, View};
use crate::model::key::Normalization;
use crate::model::{Settings, Sizing};

/// What [`Store::merge_from`](crate::Store::merge_from) added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeReport {
    /// The keys that were new to the store. In bitmap mode, an estimate from the bits set.
    pub keys: u64,
    /// The entries to fetch.
    pub pending: u64,
    /// The entries parked as failed.
    pub failed: u64,
}

/// Adds other stores to an open one, in one atomic step.
pub fn import<P: AsRef<Path>>(engine: &Engine, others: &[P]) -> Result<MergeReport> {
    let writer = engine.writer()?;
    let space = &writer.state.space;
    let others = Others::find(&space.files.folder, &space.settings, others)?;
    let guard = writer.lock()?;
    match &writer.state.contents {
        Contents::Bitmap(own) => bitmaps::import(writer, own, &others),
        Contents::Exact(own) => exact::import(&guard, own, &others),
    }
}

/// The stores to take in. They are opened one at a time, so that any number can be.
struct Others<'a> {
    target: &'a Path,
    settings: &'a Settings,
    folders: Vec<Folder>,
}

impl<'a> Others<'a> {
    fn find<P: AsRef<Path>>(
        target: &'a Folder,
        settings: &'a Settings,
        paths: &[P],
    ) -> Result<Self> {
        let folders = paths.iter().map(|path| target.on_same_disk(path.as_ref()));
        let others =
            Self { target: target.path(), settings, folders: folders.collect::<Result<_>>()? };
        others.views().try_for_each(|view| view.map(drop))?;
        Ok(others)
    }

    fn views(&self) -> impl Iterator<Item = Result<(&Folder, View)>> {
        self.folders.iter().map(|folder| {
            let view = View::open(folder)?;
            self.require_like(folder.path(), &view.manifest.settings)?;
            Ok((folder, view))
        })
    }

    /// The order of leases may differ: entries take the target's.
    fn require_like(&self, other: &Path, theirs: &Settings) -> Result<()> {
        fn or_none(value: Option<impl Display>) -> String {
            value.map_or_else(|| "none".to_owned(), |value| value.to_string())
        }
        let ours = self.settings;
        let refuse = |setting, show: fn(&Settings) -> String| {
            let requested = format!("{} as {} was", show(ours), self.target.display());
            Err(Error::Mismatch {
                path: other.to_owned(),
                setting,
                stored: show(theirs),
                requested,
            })
        };
        let lane_words = |settings: &Settings| settings.sizing.map(|sizing| sizing.lane_words);
        if theirs.mode() != ours.mode() {
            refuse("mode", |settings| settings.mode().to_string())
        } else if lane_words(theirs) != lane_words(ours) {
            refuse("bitmap size", |settings| {
                or_none(settings.sizing.map(|sizing| {
                    let Sizing { capacity, error_rate, lane_words } = sizing;
                    format!("{lane_words} words (capacity {capacity}, error rate {error_rate})")
                }))
            })
        } else if theirs.key_scheme != ours.key_scheme {
            refuse("key scheme", |settings| settings.key_scheme.clone())
        } else if !Normalization::can_merge(
            theirs.normalization.as_ref(),
            ours.normalization.as_ref(),
        ) {
            refuse("normalize", |settings| or_none(settings.normalization.as_ref()))
        } else if theirs.group_by != ours.group_by {
            refuse("group-by", |settings| settings.group_by.to_string())
        } else if theirs.expire_after_ms != ours.expire_after_ms {
            refuse("expire-after", |settings| {
                or_none(settings.expire_after().map(|lifetime| format!("{lifetime:?}")))
            })
        } else {
            Ok(())
        }
    }
}
