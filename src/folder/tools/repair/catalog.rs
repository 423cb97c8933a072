//! Saving the hosts, rules and values that are sound.

use super::Repair;
use super::replay::Replay;
use crate::damage::Damage;
use crate::disk::{Kind, drafted};
use crate::error::Result;
use crate::folder::frontier::Catalog;

impl Repair<'_> {
    /// The catalog of the last checkpoint, as far as it can be read.
    pub(super) fn read_catalog(&mut self) -> Result<Catalog> {
        let mut catalog = Catalog::new(self.old.manifest.store_id);
        if let Some(part) = self.old.parts(Kind::Catalog).next_back() {
            let salvaged = Damage::catch(catalog.salvage(part))?;
            if let Some((damage, has_lost_settings)) =
                salvaged.unwrap_or_else(|it| Some((it, true)))
            {
                self.report.has_lost_settings = has_lost_settings;
                self.report.note(damage, match has_lost_settings {
                    true => "lost counts of pages done, and any settings of hosts, rules or values that were there",
                    false => "lost some hosts' counts of pages done and their rests, or some of the text that was met",
                });
            }
        }
        Ok(catalog)
    }

    /// Writes the new store's catalog, in which the saved entries have been counted.
    pub(super) fn save_catalog(&mut self, Replay { gaps, catalog, .. }: &Replay) -> Result<()> {
        self.report.has_lost_settings |= gaps.settings || (gaps.anything && catalog.is_steered());
        let image = Some(catalog.encode()).filter(|image| !image.body.is_empty());
        let written = image.map(|image| image.write(&self.space.files)).transpose()?;
        self.edit.catalog = drafted(written, &mut self.edit.drafts);
        Ok(())
    }
}
