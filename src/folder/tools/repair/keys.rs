//! Saving the keys that are sound, in both modes.

use super::journals::replay_journals;
use super::remains::Remains;
use super::replay::Replay;
use super::report::RepairReport;
use crate::damage::Damage;
use crate::disk::{Kind, drafted};
use crate::error::Result;
use crate::folder::engine::{Edit, Workspace};
use crate::folder::index::{BitmapIndex, Snapshot, SnapshotSalvage, Source, Union};
use crate::folder::tools::sorter::SCRATCH;
use crate::model::FORGOTTEN;

/// Writes the new store's bitmaps, from the sound frames and the sound pages.
pub fn save_bitmaps(
    remains: &Remains,
    mut index: BitmapIndex,
    space: &Workspace,
    edit: &mut Edit,
    report: &mut RepairReport,
) -> Result<()> {
    replay_journals(remains, &mut index, report)?;
    let sizing = index.sizing();
    let mut counted = remains.keys.map(|keys| keys + index.keys());
    for part in remains.parts(Kind::Bitmaps) {
        let file = part
            .file()
            .and_then(|file| BitmapIndex::open_file(sizing, file, remains.store_id, part.name));
        let (damage, cost) = match Damage::catch(file)? {
            Ok(file) => (index.salvage(&file)?, "keys with a bit on a damaged page are new again"),
            Err(damage) => {
                (Some(damage), "lost all its bits: the keys that set them are new again")
            }
        };
        if let Some(damage) = damage {
            report.note(damage, cost);
            counted = counted.map(|keys| keys.min(index.estimate_keys()));
        }
    }
    report.keys = counted.unwrap_or_else(|| index.estimate_keys());
    let written = BitmapIndex::write_file(&space.files, sizing, |words| index.copy(words))?;
    edit.bitmaps = drafted(Some(written), &mut edit.drafts);
    Ok(())
}

/// Writes the new store's snapshot, from the old ones and the marks in `replay`.
pub fn save_snapshot(
    remains: &Remains,
    replay: &Replay,
    space: &Workspace,
    edit: &mut Edit,
    report: &mut RepairReport,
) -> Result<()> {
    let (mut passes, has_lost_newer) = open_snapshots(remains, report)?;
    let has_forgets =
        replay.has_forgets || passes.iter().any(|pass| pass.snapshot().contents().forgotten > 0);
    report.has_revived_keys =
        replay.gaps.forgets || (has_forgets && (replay.gaps.anything || has_lost_newer));

    let mut sources = replay.index.sources();
    sources.extend(passes.iter_mut().rev().map(|pass| Box::new(pass) as Box<dyn Source>));
    // Expired keys are left to the new store: a repair should not depend on the clock.
    let marks = Union::new(sources, space.limits.section_marks, FORGOTTEN, false);
    edit.add_snapshot(marks.write(&space.files, remains.next_number, |_| Ok(()))?);
    report.keys = edit.snapshots.iter().map(|snapshot| snapshot.marks()).sum();

    for (older, pass) in passes.into_iter().enumerate() {
        let mut cost = match pass.lost_marks() {
            0 => "no key was lost".to_owned(),
            lost => {
                format!("lost {lost} of its {} keys, which are new again", pass.snapshot().marks())
            }
        };
        // A tombstone matters only while an older snapshot may hold its key.
        if let (1.., lost @ 1..) = (older, pass.lost_tombstones()) {
            cost += &format!(", but for up to {lost} forgotten ones, which are seen again");
            report.has_revived_keys = true;
        }
        pass.damage.into_iter().for_each(|damage| report.note(damage, &cost));
    }
    Ok(())
}

/// The snapshots that open, oldest first, and whether one that does not was newer than any.
fn open_snapshots(
    remains: &Remains,
    report: &mut RepairReport,
) -> Result<(Vec<SnapshotSalvage>, bool)> {
    let (mut snapshots, mut has_lost_newer) = (Vec::new(), false);
    for part in remains.parts(Kind::Snapshot) {
        let snapshot =
            part.file().and_then(|file| Snapshot::open(file, remains.store_id, part.name));
        match Damage::catch(snapshot)? {
            Ok(snapshot) => snapshots.push(snapshot),
            Err(damage) if snapshots.is_empty() && remains.has_manifest() => {
                report.note(damage, "lost all its keys, which are new again");
            }
            Err(damage) => {
                has_lost_newer = true;
                let cost = "lost all its keys: those first seen there are new again, and any \
                            forgotten there may be seen again";
                report.note(damage, cost);
            }
        }
    }
    if !remains.has_manifest() {
        snapshots.retain(|snapshot| snapshot.contents().last_journal != SCRATCH);
        snapshots.sort_by_key(|snapshot| snapshot.contents().last_journal);
    }
    Ok((snapshots.into_iter().map(SnapshotSalvage::new).collect(), has_lost_newer))
}
