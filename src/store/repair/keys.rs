//! Saving the keys that are sound, in both modes.

use super::RepairReport;
use super::journals::Replay;
use super::remains::Remains;
use crate::damage::Damage;
use crate::disk::{Draft, Kind};
use crate::error::Result;
use crate::index::{BitmapIndex, Index};
use crate::journal::FORGOTTEN;
use crate::manifest::Manifest;
use crate::settings::Sizing;
use crate::snapshot::{Merge, Snapshot, SnapshotSalvage, Source};
use crate::store::sorter::{SCRATCH, Workspace};

/// Writes the new store's snapshot or bitmaps, from the old ones and the marks in `replay`.
pub fn save(
    remains: &Remains,
    replay: &mut Replay,
    space: Workspace,
    manifest: &mut Manifest,
    report: &mut RepairReport,
) -> Result<Option<Draft>> {
    let draft = match (&mut replay.index, remains.settings.sizing) {
        (Index::Bitmap(index), Some(sizing)) => {
            manifest.keys = load_bitmaps(remains, index, sizing, report)?;
            let (name, draft) =
                BitmapIndex::write_file(space.files, sizing, |words| index.copy(words))?;
            manifest.bitmaps = Some(name);
            Some(draft)
        }
        _ => write_snapshot(remains, replay, space, report)?.map(|(snapshot, draft)| {
            manifest.snapshots.push(snapshot.name());
            manifest.keys = snapshot.marks();
            manifest.latest_stamp = snapshot.contents().latest_stamp;
            draft
        }),
    };
    report.keys = manifest.keys;
    Ok(draft)
}

/// Turns on the bits of every sound page, and returns the count of keys.
fn load_bitmaps(
    remains: &Remains,
    index: &mut BitmapIndex,
    sizing: Sizing,
    report: &mut RepairReport,
) -> Result<u64> {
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
    Ok(counted.unwrap_or_else(|| index.estimate_keys()))
}

fn write_snapshot(
    remains: &Remains,
    replay: &Replay,
    space: Workspace,
    report: &mut RepairReport,
) -> Result<Option<(Snapshot, Draft)>> {
    let (mut passes, has_lost_newer) = open_snapshots(remains, report)?;
    let has_forgets =
        replay.has_forgets || passes.iter().any(|pass| pass.snapshot().contents().forgotten > 0);
    report.has_revived_keys =
        replay.gaps.forgets || (has_forgets && (replay.gaps.anything || has_lost_newer));

    let mut sources = replay.index.exact().map_or_else(Vec::new, |index| index.sources());
    sources.extend(passes.iter_mut().rev().map(|pass| Box::new(pass) as Box<dyn Source>));
    // Expired keys are left to the new store: a repair should not depend on the clock.
    let marks = Merge::new(sources, space.limits.section_marks, FORGOTTEN, false);
    let written = marks.write(space.files, remains.next_number, |_| Ok(()))?;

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
    Ok(written)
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
