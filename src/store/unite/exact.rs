//! Uniting exact stores. Each other store adds at most one snapshot and one run.

use std::sync::Arc;

use super::entries::EntryIntake;
use super::keys::KeyIntake;
use super::{MergeReport, Others};
use crate::disk::Draft;
use crate::error::Result;
use crate::frontier::{Ledger, Run};
use crate::journal::Stamp;
use crate::snapshot::Snapshot;
use crate::store::checkpoint::drafted;
use crate::store::state::State;
use crate::store::writer::Turn;
use crate::store::{Options, Step};

/// The files that the others add, not yet published.
#[derive(Default)]
struct Staged {
    snapshots: Vec<Arc<Snapshot>>,
    runs: Vec<Arc<Run>>,
    drafts: Vec<Draft>,
}

pub fn unite(turn: &Turn, others: &Others) -> Result<MergeReport> {
    let (writer, state) = (turn.writer, &turn.writer.state);
    // With the journal empty, new files are the newest of all, and the ledger on disk is current.
    if state.tally.lock().has_records {
        turn.rotate()?;
    }
    writer.checkpoint()?;
    // A merge that drops an expired mark counts on any older mark of its key being earlier. One
    // that a tombstone hides could be later than the mark taken in, so those go first.
    let has_tombstones = state.index.read().exact().is_some_and(|index| {
        index.snapshots().iter().any(|snapshot| snapshot.contents().forgotten > 0)
    });
    if has_tombstones && state.settings.expire_after_ms.is_some() {
        writer.merge_all()?;
    }
    let _merging = writer.merging.lock();

    let space = state.workspace();
    let mut options = Options::new();
    options.environment.tuning.table_keys = Some(state.limits.table_keys);
    let mut keys = KeyIntake::new(state)?;
    let mut entries = EntryIntake::new(space, &state.frontier.lock().backlog);
    let mut staged = Staged::default();
    for other in others.views() {
        let (folder, view) = other?;
        let (other, _) = State::load(folder, &view, &options)?;
        if let Some(run) = drafted(entries.take_in(&other)?, &mut staged.drafts) {
            // Entries are durable first, so that not even a repair without the manifest, from the
            // files that a crash left here, finds a key without its entry.
            writer.poison.unless(state.files.folder.sync())?;
            staged.runs.push(run);
        }
        staged.snapshots.extend(drafted(keys.take_in(&other)?, &mut staged.drafts));
    }
    let (ledger, pending, failed) = entries.finish();
    if !staged.drafts.is_empty() {
        publish(turn, staged, ledger, keys.new_keys)?;
    }
    Ok(MergeReport { keys: keys.new_keys, pending, failed })
}

fn publish(turn: &Turn, staged: Staged, ledger: Ledger, new_keys: u64) -> Result<()> {
    let (writer, state) = (turn.writer, &turn.writer.state);
    let Staged { snapshots, runs, mut drafts } = staged;
    let ledger_name = drafted(ledger.write(&state.files)?, &mut drafts);
    let stamps = snapshots.iter().map(|snapshot| snapshot.contents().latest_stamp);
    let latest_stamp = stamps.fold(state.tally.lock().latest_stamp, Stamp::max);

    let obsolete = state.publish(drafts, &writer.poison, |manifest| {
        manifest.snapshots.extend(snapshots.iter().map(|snapshot| snapshot.name()));
        manifest.runs.extend(runs.iter().map(|run| run.name()));
        manifest.ledger = ledger_name;
        manifest.keys += new_keys;
        manifest.latest_stamp = latest_stamp;
    })?;
    let mut frontier = state.frontier.lock();
    frontier.backlog.adopt(runs, ledger);
    if let Some(index) = state.index.write().exact_mut() {
        index.adopt(snapshots, new_keys);
    }
    state.tally.lock().latest_stamp = latest_stamp;
    drop(frontier);
    state.files.folder.discard(obsolete);
    writer.frontier_changed.notify_all();
    writer.signals.wake(Step::Merge);
    Ok(())
}
