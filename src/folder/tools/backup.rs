//! Copying a store, live or not.

use std::path::Path;

use super::destination::Destination;
use super::verify::check_file;
use crate::disk::{File, Folder, Kind};
use crate::error::Result;
use crate::folder::engine::{LastJournal, Setup, State, View};
use crate::folder::format::{Files, Frame, Journal, Part};

const COPY_BYTES: u64 = 1 << 20;
/// As for any long file: one large sync would hold up those of a live writer on the same disk.
const SYNC_EVERY_BYTES: u64 = 8 << 20;

/// Copies a store into the folder `dest`, which must be absent or empty. It works beside a live
/// writer, and changes nothing in the store.
///
/// The copy is a cleanly closed store with all that was acknowledged before the call began, and
/// no part of an operation. Entries that were leased are pending in it. It is durable once the
/// call returns, and is no store before it is whole.
///
/// ```
/// use seenlog::Store;
///
/// # let folder = tempfile::tempdir()?;
/// # let (path, dest) = (folder.path().join("crawl.seen"), folder.path().join("copy.seen"));
/// let store = Store::open(&path)?;
/// store.insert("https://example.com/")?;
/// seenlog::backup(&path, &dest)?;
/// assert!(Store::open(&dest)?.contains("https://example.com/")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// [`Error::Damaged`](crate::Error::Damaged) if any byte of the store, or of the copy, fails its
/// check.
pub fn backup(path: impl AsRef<Path>, dest: impl AsRef<Path>) -> Result<()> {
    backup_with(path.as_ref(), dest.as_ref(), &Setup::default())
}

/// [`backup`], with the memory budget and the environment of `setup`.
pub fn backup_with(path: &Path, dest: &Path, setup: &Setup) -> Result<()> {
    let source = setup.folder(path)?;
    let view = View::open(&source)?;
    let folder = Destination::check(&source, dest)?;
    let (last, mut releases) = find_end(&source, &view, setup)?;
    let mut manifest = view.manifest.clone();
    if let Some((journal, last)) = manifest.journals.last_mut().zip(last.as_ref()) {
        journal.bytes = last.ending.valid;
    }
    // Journals go last. They hold the settings, without which not even a repair makes a store
    // of an unfinished copy.
    let sealed = || view.parts.iter().filter(|part| part.kind != Kind::Journal);
    // Opening the store has read the journals.
    sealed().try_for_each(|part| check_file(&view, part))?;

    let (mut dest, mut last_copy) = (Destination::claim(&source, folder)?, None);
    sealed().try_for_each(|part| copy(part, part.name.bytes, &mut dest).map(drop))?;
    for (part, name) in view.parts(Kind::Journal).zip(&manifest.journals) {
        last_copy = Some(copy(part, name.bytes, &mut dest)?);
    }
    if let (Some(last), Some(file), Some(name)) = (last, last_copy, manifest.journals.last_mut())
        && !releases.is_empty()
    {
        let files = Files::new(dest.folder.clone(), manifest.store_id, manifest.next_number, 0);
        let journal = Journal::resume(&files, file, &last.reader.header, name.bytes)?;
        journal.append(&mut releases, 0)?;
        name.bytes = journal.finish()?;
    }
    // What was read for the copy need not be what was read for the check.
    let copied = View::of(&dest.folder, manifest)?;
    copied.parts.iter().try_for_each(|part| check_file(&copied, part))?;
    dest.publish(&copied.manifest)
}

/// Where the store's journal ends, and the frame that closing the store there would add.
fn find_end(source: &Folder, view: &View, setup: &Setup) -> Result<(Option<LastJournal>, Frame)> {
    let (state, last) = State::load(source, view, setup)?;
    let mut releases = Frame::default();
    if let Some(exact) = state.as_exact() {
        exact.with_rows(|rows| rows.ledger.release_all(&mut releases));
    }
    Ok((last, releases))
}

/// Copies and syncs the first `size` bytes of a file.
fn copy(part: &Part, size: u64, dest: &mut Destination) -> Result<File> {
    let (original, (file, draft)) = (part.file()?, dest.folder.create(&part.file_name())?);
    dest.drafts.push(draft);
    let mut buffer = vec![0; size.min(COPY_BYTES) as usize];
    for offset in (0..size).step_by(COPY_BYTES as usize) {
        if offset > 0 && offset.is_multiple_of(SYNC_EVERY_BYTES) {
            file.sync()?;
        }
        let bytes = &mut buffer[..(size - offset).min(COPY_BYTES) as usize];
        original.read_exact(bytes, offset)?;
        file.write_all(bytes, offset)?;
    }
    file.sync()?;
    Ok(file)
}
