//! Opening a store for writing. Recovery reads, decides, and only then writes, and what it writes
//! takes effect in one publish: a crash in the middle merely means recovering again.

use std::sync::Arc;

use super::background::put_off;
use super::edit::Edit;
use super::environment::{Setup, Step};
use super::queue::FrontierWriter;
use super::state::{LastJournal, State};
use super::unnamed::unnamed_files;
use super::view::{View, find_manifest};
use super::workspace::Workspace;
use super::writer::Writer;
use crate::disk::{Access, Draft, FileName, Folder, Kind, Lock, Reserve};
use crate::error::{Error, Result};
use crate::folder::format::{Ending, FileRef, Files, Frame, Journal, Manifest, Poison, Version};
use crate::model::{Config, Stats};

/// The records of a copied tail are gathered into frames of about this size.
const COPY_FRAME_BYTES: usize = 256 << 10;

/// Returns the writer, and how many bytes of a torn write were dropped.
pub fn recover(
    folder: &Folder,
    setup: &Setup,
    reserve: &Arc<Reserve>,
    counts_crash: bool,
) -> Result<(Writer, u64)> {
    let mut view = View::open(folder)?;
    setup.config.check_against(&view.manifest.settings, folder.path())?;
    if setup.config.renews_normalization && is_only_prepared(&State::load(folder, &view, setup)?.0)?
    {
        view.manifest.settings.normalization = setup.config.new_normalization();
    }
    let (state, last) = State::load(folder, &view, setup)?;
    let ending = last.as_ref().map(|last| last.ending);

    // After format 1 this reads every row, so a store that is damaged is never upgraded.
    state.as_exact().map_or(Ok(()), |exact| exact.with_frontier(|_| Ok(())))?;
    sweep(&state.space.files, &view.manifest)?;
    let (journal, draft) = continue_journal(&state.space, view.manifest.version, last)?;
    // Even unchanged, the manifest is published anew: the last writer may have failed to sync it.
    let old = view.manifest.journals.last().zip(ending);
    let old = old.map(|(old, ending)| FileRef { bytes: ending.synced_to, ..*old });
    let journals = old.into_iter().chain([journal.name()]).collect();
    let drafts = draft.into_iter().collect();
    state.install(Edit { drafts, journals, keeps_format: true, ..Edit::default() }, &|| false)?;

    let dropped_bytes = ending.map_or(0, |ending| ending.dropped_bytes);
    if dropped_bytes > 0 {
        let store = folder.path().display();
        log::warn!("{store}: dropped {dropped_bytes} bytes of a write that a crash had cut short");
    }
    let writer = Writer::new(Arc::new(state), journal, reserve.clone(), setup.config.durability);
    let guard = writer.lock()?;
    guard.frontier().filter(|_| counts_crash).map_or(Ok(()), FrontierWriter::count_crash)?;
    if writer.has_unsaved_counts()
        && let Err(error) = guard.rotate().and_then(|()| writer.checkpoint())
    {
        put_off(Step::Checkpoint, &error);
    }
    drop(guard);
    Ok((writer, dropped_bytes))
}

/// Whether a store has the normalising rules that nobody chose, and nothing that depends on them.
fn is_only_prepared(state: &State) -> Result<bool> {
    let unchosen = Config { normalizes_by_default: true, ..Config::default() }.new_normalization();
    if state.as_exact().is_none() || state.space.settings.normalization != unchosen {
        return Ok(false);
    }
    let mut stats = Stats::default();
    state.mode().describe(&mut stats, false)?;
    let Stats { pending, leased, failed, revisits, done, .. } = stats;
    Ok([state.mode().keys(), pending, leased, failed, revisits, done] == [0; 6])
}

/// Looks before it locks, since locking leaves a file: a refusal must leave nothing.
pub fn lock_or_create(folder: &mut Folder, setup: &Setup) -> Result<Box<dyn Lock>> {
    if let Some(manifest) = find_manifest(folder)? {
        setup.config.check_against(&manifest.settings, folder.path())?;
        return folder.lock();
    }
    if setup.config.must_exist {
        return Err(Error::NotFound { path: folder.path().to_owned() });
    }
    let manifest = Manifest::new(setup.environment.new_store_id(), setup.config.settings()?);
    folder.make()?;
    let lock = folder.lock()?;
    // Another process may have created the store before we had the lock.
    if find_manifest(folder)?.is_none() {
        folder.disk().hide_from_git(folder.path());
        manifest.publish(folder, Vec::new(), &Poison::new(folder.path()))?;
    }
    Ok(lock)
}

/// Removes the files of ours that a crash left unpublished, or undeleted.
fn sweep(files: &Files, manifest: &Manifest) -> Result<()> {
    let (folder, mut leftovers) = (&files.folder, Vec::new());
    for (name, owner) in unnamed_files(folder, manifest.names())? {
        match (&name, owner) {
            (&FileName::Numbered(_, number), Some(owner)) if owner != manifest.store_id => {
                let path = folder.path_of(&name);
                log::warn!(
                    "{} is a file of another store: `seenlog repair` can save it",
                    path.display()
                );
                files.pass_number(number);
            }
            _ => leftovers.push(name),
        }
    }
    // A kill between a rename and its sync leaves a manifest that a power cut could still undo.
    // The one before it needs these files; and if there was none, a new journal would be left
    // without any, which is damage.
    if !leftovers.is_empty() || manifest.journals.is_empty() {
        files.poison.unless(folder.sync())?;
    }
    // They go before anything new is written, since they may be what filled the disk.
    folder.discard(leftovers);
    Ok(())
}

/// The journal to write from now on, with its draft if it is a new file.
fn continue_journal(
    space: &Workspace,
    version: Version,
    last: Option<LastJournal>,
) -> Result<(Journal, Option<Draft>)> {
    // After a clean close, every byte is known to be synced.
    if let Some(LastJournal { reader, ending }) = &last
        && ending.synced_to == reader.size()
        && reader.header.version == version
        // A repair that lacks the manifest takes the settings from the last journal.
        && reader.header.settings == space.settings
    {
        let name = FileName::Numbered(Kind::Journal, reader.header.number);
        let file = space.files.folder.open(&name, Access::Write)?;
        return Ok((Journal::resume(&space.files, file, &reader.header, ending.synced_to)?, None));
    }
    // Frames that read well but that nothing vouches for may exist only in the page cache, marked
    // clean by a sync that failed. Syncing them again would prove nothing, so they are copied.
    let (journal, draft) = space.create_journal(version)?;
    if let Some(LastJournal { mut reader, ending: Ending { synced_to, valid, .. } }) = last {
        let mut frame = Frame::default();
        reader.replay(synced_to..valid, |_, records| {
            if frame.payload_bytes() >= COPY_FRAME_BYTES {
                journal.append(&mut std::mem::take(&mut frame), 0)?;
            }
            records.for_each(|record| frame.push(record));
            Ok(())
        })?;
        if !frame.is_empty() {
            journal.append(&mut frame, 0)?;
        }
    }
    journal.sync()?;
    Ok((journal, Some(draft)))
}
