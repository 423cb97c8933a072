//! Saving the keys that are sound, in both modes.

use super::Repair;
use super::replay::Replay;
use crate::damage::Damage;
use crate::disk::{Kind, drafted};
use crate::error::Result;
use crate::folder::index::{BitmapIndex, Snapshot, SnapshotSalvage, Source, Union};
use crate::folder::tools::sorter::SCRATCH;
use crate::model::FORGOTTEN;

impl Repair<'_> {
    /// Writes the new store's bitmaps, from the sound frames and the sound pages.
    pub(super) fn save_bitmaps(&mut self, mut index: BitmapIndex) -> Result<()> {
        self.replay_journals(&mut index)?;
        let (sizing, Self { old, has_manifest, space, edit, report }) = (index.sizing, self);
        let mut counted = has_manifest.then(|| old.manifest.keys + index.keys());
        for part in old.parts(Kind::Bitmaps) {
            let (damage, cost) = match Damage::catch(BitmapIndex::open_file(sizing, part))? {
                Ok(file) => {
                    (index.salvage(&file)?, "keys with a bit on a damaged page are new again")
                }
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
        edit.bitmaps =
            drafted(Some(BitmapIndex::write(&space.files, || &index)?), &mut edit.drafts);
        Ok(())
    }

    /// Writes the new store's snapshot, from the old ones and the marks in `replay`.
    pub(super) fn save_snapshot(&mut self, replay: &Replay) -> Result<()> {
        let (mut passes, has_lost_newer) = self.open_snapshots()?;
        let Self { old, space, edit, report, .. } = self;
        let has_forgets =
            replay.has_forgets || passes.iter().any(|pass| pass.snapshot.contents.forgotten > 0);
        report.has_revived_keys =
            replay.gaps.forgets || (has_forgets && (replay.gaps.anything || has_lost_newer));

        let mut sources = replay.index.sources();
        sources.extend(passes.iter_mut().rev().map(|pass| Box::new(pass) as Box<dyn Source>));
        // Expired keys are left to the new store: a repair should not depend on the clock.
        let marks = Union::new(sources, space.limits.section_marks, FORGOTTEN, false);
        edit.add_snapshot(marks.write(&space.files, old.manifest.next_number, |_| Ok(()))?);
        report.keys = edit.snapshots.iter().map(|snapshot| snapshot.marks).sum();

        for (older, pass) in passes.into_iter().enumerate() {
            let mut cost = match pass.lost_marks() {
                0 => "no key was lost".to_owned(),
                lost => {
                    format!("lost {lost} of its {} keys, which are new again", pass.snapshot.marks)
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
    fn open_snapshots(&mut self) -> Result<(Vec<SnapshotSalvage>, bool)> {
        let (mut snapshots, mut has_lost_newer) = (Vec::new(), false);
        for part in self.old.parts(Kind::Snapshot) {
            match Damage::catch(Snapshot::open(part))? {
                Ok(snapshot) => snapshots.push(snapshot),
                Err(damage) if snapshots.is_empty() && self.has_manifest => {
                    self.report.note(damage, "lost all its keys, which are new again");
                }
                Err(damage) => {
                    has_lost_newer = true;
                    let cost = "lost all its keys: those first seen there are new again, and any \
                            forgotten there may be seen again";
                    self.report.note(damage, cost);
                }
            }
        }
        if !self.has_manifest {
            snapshots.retain(|snapshot| snapshot.contents.last_journal != SCRATCH);
            snapshots.sort_by_key(|snapshot| snapshot.contents.last_journal);
        }
        Ok((snapshots.into_iter().map(SnapshotSalvage::new).collect(), has_lost_newer))
    }
}
