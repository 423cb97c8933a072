//! Saving the hosts, rules and values that are sound.

use super::Repair;
use super::replay::Replay;
use crate::damage::Damage;
use crate::disk::Kind;
use crate::error::Result;
use crate::folder::dictionary::{Dictionary, Item};
use crate::folder::frontier::{Catalog, HOST_KEY_START, decode_host};
use crate::folder::tools::new_catalog::NewCatalog;

const LOST_SETTINGS: &str =
    "lost counts of pages done, and any settings of hosts, rules or values that were there";
const LOST_COUNTS: &str =
    "lost some hosts' counts of pages done and their rests, or some of the text that was met";

impl<'a> Repair<'a> {
    /// The catalog of the last checkpoint, as far as it can be read.
    pub(super) fn read_catalog(&mut self) -> Result<NewCatalog<'a>> {
        let mut catalog = NewCatalog::new(self.space, Catalog::new(self.old.manifest.store_id));
        let mut losses = self.read_dictionaries(&mut catalog)?;
        if let Some(part) = self.old.parts(Kind::Catalog).next_back() {
            let saved_settings = catalog.hosts.totals.settings;
            let salvaged = Damage::catch(catalog.salvage(part))?;
            // The catalog has the totals as they should be.
            if catalog.hosts.totals.settings != saved_settings {
                losses.iter_mut().for_each(|(_, has_lost_settings)| *has_lost_settings = true);
            }
            losses.extend(salvaged.unwrap_or_else(|it| Some((it, true))));
        }
        for (damage, has_lost_settings) in losses {
            self.report.has_lost_settings |= has_lost_settings;
            self.report.note(damage, if has_lost_settings { LOST_SETTINGS } else { LOST_COUNTS });
        }
        Ok(catalog)
    }

    /// Where an item is lost, an older one of its key may take its place. Returns the damage in each
    /// file, and whether any value went with it.
    fn read_dictionaries(&self, catalog: &mut NewCatalog) -> Result<Vec<(Damage, bool)>> {
        let (mut files, mut losses) = (Vec::new(), Vec::new());
        for part in self.old.parts(Kind::Dictionary) {
            match Damage::catch(Dictionary::open(part))? {
                Ok(file) => files.push(file),
                Err(damage) => losses.push((damage, true)),
            }
        }
        if !self.has_manifest {
            files.sort_by_key(|file| file.footer.age);
        }
        for file in files {
            let lost = file.salvage(|Item { key, value }| {
                match (value.and_then(|value| decode_host(key, value)), str::from_utf8(key)) {
                    (Some(host), _) => catalog.put_host(host),
                    (_, Ok(name)) => catalog.set_value((name, value)),
                    _ => Ok(()),
                }
            })?;
            let has_lost_values = lost.is_some_and(|[first, ..]| first != HOST_KEY_START);
            losses.extend(Damage::catch(file.check())?.err().map(|it| (it, has_lost_values)));
        }
        Ok(losses)
    }

    /// Writes the new store's catalog, in which the saved entries have been counted.
    pub(super) fn save_catalog(&mut self, Replay { gaps, catalog, .. }: &mut Replay) -> Result<()> {
        catalog.hosts.totals = catalog.add_hosts_up()?;
        self.report.has_lost_settings |=
            gaps.settings || (gaps.anything && catalog.is_steered()?);
        catalog.finish(&[], &mut self.edit)
    }
}
