//! Importing exact stores. Each adds at most one snapshot and one run.

use super::entries::EntryIntake;
use super::keys::KeyIntake;
use super::{MergeReport, Others, history};
use crate::disk::drafted;
use crate::error::Result;
use crate::folder::engine::{Cause, Edit, ExactState, Imported, Setup, State, WriteGuard};
use crate::folder::frontier::Catalog;
use crate::folder::tools::new_catalog::NewCatalog;
use crate::model::{FORGOTTEN, RuleBook};

pub fn import(guard: &WriteGuard, own: &ExactState, others: &Others) -> Result<MergeReport> {
    let (writer, space) = (guard.writer, &guard.writer.state.space);
    let compactor = writer.compactor().expect("the store is exact");
    // The others' allow rules may let in what was set aside here. If not, that happens again.
    guard.frontier().map_or(Ok(()), |frontier| frontier.unblock(&RuleBook::default()))?;
    // With the journal empty, new files are the newest of all, and the ledger on disk is current.
    guard.rotate_if_used()?;
    writer.checkpoint()?;
    writer.state.free_empty_tables();
    // A compaction that drops an expired mark counts on any older mark of its key being earlier.
    // One that a tombstone hides could be later than the mark taken in, so those go first.
    if space.keys_expire() && own.snapshots().iter().any(|file| file.contents.forgotten > 0) {
        compactor.run_all()?;
    }
    compactor.alone(|| {
        let mut setup = Setup::default();
        setup.environment.tuning.table_keys = Some(space.limits.table_keys);
        let mut keys = KeyIntake::new(&writer.state, own)?;
        let mut entries = own.with_rows(|rows| EntryIntake::new(space, rows));
        let before = entries.ledger.clone();
        let mut catalog = NewCatalog::new(space, own.with_catalog(Catalog::clone));
        let (mut edit, catalog_before) = (Edit::default(), catalog.encode());
        for other in others.views() {
            let (folder, view) = other?;
            let (other, _) = State::load(folder, &view, &setup)?;
            other.free_empty_tables();
            let theirs = other.exact("its entries")?;
            // Before the entries, which would found their patterns anew.
            theirs.with_catalog(|theirs| super::catalog::take_in(&mut catalog, theirs))?;
            let keeps_history = !space.settings.is_without_history;
            let keeps_numbers = theirs.with_rows(|rows| entries.keeps_numbers_of(&rows.ledger));
            if keeps_history {
                let (own, theirs) = ((own, &mut entries), (&other, theirs));
                history::take_events(space, own, theirs, keeps_numbers, &mut edit)?;
            }
            if let Some(run) = theirs
                .with_frontier(|theirs| entries.take_in(theirs, folder.path(), &mut catalog))?
            {
                if keeps_history {
                    let (rows, past) = ((run.0.clone(), &entries.ledger), theirs.history());
                    history::take_rows(space, rows, &past, keeps_numbers, &mut edit)?;
                }
                edit.add_run(Some(run));
                // Entries are durable first, so that not even a repair without the manifest, from
                // the files that a crash left here, finds a key without its entry.
                writer.poison().unless(space.files.folder.sync())?;
            }
            edit.add_snapshot(
                theirs.with_index(|index| keys.take_in(index, view.manifest.store_id))?,
            );
        }
        let (new_keys, ledger) = (keys.new_keys, entries.ledger);
        let failed = ledger.failed().len() - before.failed().len();
        let pending = ledger.live().len() - before.live().len() - failed;
        catalog.finish(&catalog_before, &mut edit)?;
        if !edit.drafts.is_empty() {
            edit.ledger = drafted(ledger.write(&space.files)?, &mut edit.drafts);
            let stamps = edit.snapshots.iter().map(|file| file.contents.latest_stamp);
            let latest_stamp = stamps.max().unwrap_or(FORGOTTEN);
            let fleet_hashes = catalog.fleet_hashes()?;
            let frontier = Some((ledger, catalog.into_inner(), fleet_hashes));
            let imported = Imported { new_keys, latest_stamp, frontier, bitmaps: None };
            writer.install(Edit { cause: Cause::Import(imported.into()), ..edit })?;
        }
        Ok(MergeReport { keys: new_keys, pending, failed })
    })
}
