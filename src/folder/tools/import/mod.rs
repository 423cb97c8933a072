//! Importing other stores: what the `merge` command does. All that the others add is staged in new files,
//! and one manifest publishes them.

mod bitmaps;
mod catalog;
pub(super) mod entries;
mod exact;
mod history;
mod keys;
#[cfg(any(feature = "export", feature = "internals"))]
mod target;

#[cfg(any(feature = "export", feature = "internals"))]
pub use target::config_to_import;

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::disk::Folder;
use crate::error::{Error, Result};
use crate::folder::engine::{Contents, Engine, View};
use crate::model::key::Normalization;
use crate::model::{Settings, Sizing};

/// The folder, within a store's own, in which an export waits to be merged. Its name is that of a
/// temporary file, so that a store can be created around it.
pub const STAGING: &str = "seenlog-import.tmp";

/// What [`Store::merge_from`](crate::Store::merge_from) added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

/// Adds the store that an export was read into.
pub fn import_staged(engine: &Engine) -> Result<MergeReport> {
    import(engine, &[engine.state.space.path().join(STAGING)])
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
        let ours = self.settings;
        let lane_words = |settings: &Settings| settings.sizing.map(|sizing| sizing.lane_words);
        let is_alike = |setting| match setting {
            "bitmap size" => lane_words(theirs) == lane_words(ours),
            "normalize" => {
                Normalization::can_merge(theirs.normalization.as_ref(), ours.normalization.as_ref())
            }
            _ => false,
        };
        for ((setting, stored), (_, own)) in describe(theirs).into_iter().zip(describe(ours)) {
            if stored != own && !is_alike(setting) {
                let requested = format!("{own} as {} was", self.target.display());
                return Err(Error::Mismatch { path: other.to_owned(), setting, stored, requested });
            }
        }
        Ok(())
    }
}

fn describe(settings: &Settings) -> [(&'static str, String); 6] {
    let size = settings.sizing.map(|Sizing { capacity, error_rate, lane_words }| {
        format!("{lane_words} words (capacity {capacity}, error rate {error_rate})")
    });
    let none = || "none".to_owned();
    [
        ("mode", settings.mode().to_string()),
        ("bitmap size", size.unwrap_or_else(none)),
        ("key scheme", settings.key_scheme.clone()),
        ("normalize", settings.normalization.as_ref().map_or_else(none, ToString::to_string)),
        ("group-by", settings.group_by.to_string()),
        ("expire-after", settings.expire_after().map_or_else(none, |time| format!("{time:?}"))),
    ]
}
