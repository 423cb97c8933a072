//! Saving what is sound of a damaged store into a new one.

mod catalog;
mod entries;
mod journals;
mod keys;
mod remains;
mod replay;
mod report;

use std::path::Path;
use std::sync::Arc;

pub use report::{Loss, RepairReport, Strays};

use super::destination::Destination;
use crate::disk::Folder;
use crate::error::Result;
use crate::folder::engine::{Edit, Setup, Workspace};
use crate::folder::format::{Manifest, Poison};
use crate::folder::index::BitmapIndex;
use journals::replay_journals;
use remains::Remains;
use replay::Replay;

/// Saves all that is sound of a store into a new one in the folder `into`, which must be absent or
/// empty. The original is left as it was.
///
/// Keys that are lost are new again, and so are the keys of entries that are lost, so the price of
/// damage is mostly repeated work. [`RepairReport::is_safe`] says whether it may be more.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let (path, into) = (folder.path().join("crawl.seen"), folder.path().join("saved.seen"));
/// # seenlog::Store::open(&path)?.insert("https://example.com/")?;
/// std::fs::remove_file(path.join("MANIFEST"))?;
/// let report = seenlog::repair(&path, &into)?;
/// report.losses.iter().for_each(|loss| eprintln!("{loss}"));
/// assert!(report.is_safe());
/// assert!(seenlog::Store::open(&into)?.contains("https://example.com/")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// [`Error::Damaged`](crate::Error::Damaged) if neither the manifest nor a journal is left to tell
/// the store's settings.
pub fn repair(path: impl AsRef<Path>, into: impl AsRef<Path>) -> Result<RepairReport> {
    repair_with(path.as_ref(), into.as_ref(), &Setup::default())
}

/// [`repair`], with the memory budget and the environment of `setup`.
pub fn repair_with(path: &Path, into: &Path, setup: &Setup) -> Result<RepairReport> {
    let source = setup.folder(path)?;
    let mut report = RepairReport::default();
    let remains = Remains::find(&source, &mut report)?;
    report.strays = remains.strays(&source)?;
    save(&remains, &source, into, setup, report)
}

/// Saves the files of one store among the [`RepairReport::strays`] into a new store at `into`. It
/// pays no heed to the manifest in the folder at `path`, and leaves that folder as it was.
pub fn repair_strays(
    path: impl AsRef<Path>,
    store_id: u128,
    into: impl AsRef<Path>,
) -> Result<RepairReport> {
    repair_strays_with(path.as_ref(), store_id, into.as_ref(), &Setup::default())
}

/// [`repair_strays`], with the memory budget and the environment of `setup`.
pub fn repair_strays_with(
    path: &Path,
    store_id: u128,
    into: &Path,
    setup: &Setup,
) -> Result<RepairReport> {
    let source = setup.folder(path)?;
    save(&Remains::of_store(&source, store_id)?, &source, into, setup, RepairReport::default())
}

fn save(
    remains: &Remains,
    source: &Folder,
    into: &Path,
    setup: &Setup,
    mut report: RepairReport,
) -> Result<RepairReport> {
    let mut dest = Destination::claim(source, Destination::check(source, into)?)?;
    // Under the same id, keys and rows keep their order. The numbers go on from the old store's,
    // so that no file of one passes for a file of the other.
    let empty = Manifest::new(remains.store_id, remains.settings.clone());
    let mut manifest = Manifest { next_number: remains.next_number, ..empty };
    let (space, mut edit) = (Workspace::new(&dest.folder, &manifest, setup), Edit::default());

    if let Some(sizing) = remains.settings.sizing {
        keys::save_bitmaps(remains, BitmapIndex::new(sizing, 0)?, &space, &mut edit, &mut report)?;
    } else {
        let mut replay =
            Replay::new(space.exact_index(Vec::new(), 0)?, catalog::read(remains, &mut report)?);
        replay_journals(remains, &mut replay, &mut report)?;
        entries::save(remains, &mut replay, &space, &mut edit, &mut report)?;
        catalog::save(&replay, &space, &mut edit, &mut report)?;
        keys::save_snapshot(remains, &replay, &space, &mut edit, &mut report)?;
    }
    let (journal, draft) = space.create_journal(&Arc::new(Poison::new(space.path())))?;
    edit.drafts.push(draft);
    journal.sync()?;
    edit.journals.push(journal.name());

    edit.apply_to(&mut manifest);
    manifest.keys = report.keys;
    manifest.latest_stamp = edit.snapshots.first().map_or(0, |file| file.contents().latest_stamp);
    manifest.next_number = space.files.next_number();
    dest.drafts = edit.drafts;
    dest.publish(&manifest)?;
    Ok(report)
}
