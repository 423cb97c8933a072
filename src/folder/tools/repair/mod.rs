//! Saving what is sound of a damaged store into a new one.

mod catalog;
mod entries;
mod history;
mod journals;
mod keys;
mod remains;
mod replay;
mod report;

use std::path::Path;

pub use report::{Loss, RepairReport, Strays};

use super::destination::Destination;
use crate::disk::Folder;
use crate::error::Result;
use crate::folder::engine::{Edit, Setup, View, Workspace};
use crate::folder::format::{Manifest, Version};
use crate::folder::index::BitmapIndex;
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
    let (source, mut report) = (setup.folder(path)?, RepairReport::default());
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

/// A repair under way: what is left of the old store, and the files of the new one so far.
struct Repair<'a> {
    old: &'a View,
    has_manifest: bool,
    space: &'a Workspace,
    edit: Edit,
    report: RepairReport,
}

fn save(
    &Remains { view: ref old, has_manifest }: &Remains,
    source: &Folder,
    into: &Path,
    setup: &Setup,
    report: RepairReport,
) -> Result<RepairReport> {
    let mut dest = Destination::claim(source, Destination::check(source, into)?)?;
    // Under the same id, keys and rows keep their order. The numbers go on from the old store's,
    // so that no file of one passes for a file of the other.
    let empty = Manifest::new(old.manifest.store_id, old.manifest.settings.clone());
    let mut manifest = Manifest { next_number: old.manifest.next_number, ..empty };
    let space = &Workspace::new(&dest.folder, &manifest, setup);

    let mut repair = Repair { old, has_manifest, space, edit: Edit::default(), report };
    if let Some(sizing) = space.settings.sizing {
        repair.save_bitmaps(BitmapIndex::new(sizing, 0)?)?;
    } else {
        let mut replay = Replay::new(space.exact_index(Vec::new(), 0)?, repair.read_catalog()?);
        repair.replay_journals(&mut replay)?;
        repair.save_entries(&mut replay)?;
        repair.save_catalog(&mut replay)?;
        repair.save_snapshot(&replay)?;
        repair.save_history(replay.history)?;
    }

    let Repair { mut edit, report, .. } = repair;
    let (journal, draft) = space.create_journal(Version::LATEST)?;
    edit.drafts.push(draft);
    journal.sync()?;
    edit.journals.push(journal.name());

    edit.apply_to(&mut manifest);
    manifest.keys = report.keys;
    manifest.latest_stamp = edit.snapshots.first().map_or(0, |file| file.contents.latest_stamp);
    manifest.next_number = space.files.next_number();
    dest.drafts = edit.drafts;
    dest.publish(&manifest)?;
    Ok(report)
}
