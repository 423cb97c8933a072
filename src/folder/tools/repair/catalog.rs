//! Saving the hosts, rules and values that are sound.

use super::remains::Remains;
use super::replay::Replay;
use super::report::RepairReport;
use crate::damage::Damage;
use crate::disk::{Kind, drafted};
use crate::error::Result;
use crate::folder::engine::{Edit, Workspace};
use crate::folder::frontier::Catalog;

/// The catalog of the last checkpoint, as far as it can be read.
pub fn read(remains: &Remains, report: &mut RepairReport) -> Result<Catalog> {
    let mut catalog = Catalog::new(remains.store_id);
    if let Some(part) = remains.parts(Kind::Catalog).next_back() {
        let salvaged =
            Damage::catch(part.file().and_then(|file| catalog.salvage(file, part.name)))?;
        if let Some((damage, has_lost_settings)) =
            salvaged.unwrap_or_else(|damage| Some((damage, true)))
        {
            report.has_lost_settings = has_lost_settings;
            report.note(damage, match has_lost_settings {
                true => "lost counts of pages done, and any settings of hosts, rules or values that were there",
                false => "lost some hosts' counts of pages done, and their rests",
            });
        }
    }
    Ok(catalog)
}

/// Writes the new store's catalog, in which the saved entries have been counted.
pub fn save(
    replay: &Replay,
    space: &Workspace,
    edit: &mut Edit,
    report: &mut RepairReport,
) -> Result<()> {
    report.has_lost_settings |=
        replay.gaps.settings || (replay.gaps.anything && replay.catalog.is_steered());
    let image = Some(replay.catalog.encode()).filter(|image| !image.body.is_empty());
    edit.catalog =
        drafted(image.map(|image| image.write(&space.files)).transpose()?, &mut edit.drafts);
    Ok(())
}
