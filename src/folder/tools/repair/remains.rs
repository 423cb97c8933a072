//! Finding the files of a damaged store: by its manifest, or else by listing its folder.

use std::collections::BTreeMap;

use super::report::{RepairReport, Strays};
use crate::damage::Damage;
use crate::disk::{Access, FileName, Folder, Kind};
use crate::error::{Error, Result};
use crate::folder::engine::{View, require_manifest, unnamed_files};
use crate::folder::format::{FileRef, JournalHeader, JournalReader, Manifest, NUMBER_LIMIT, Part};
use crate::model::Settings;

pub struct Remains {
    /// Without a manifest of the store's own, its files come by number, each at the size that it has.
    pub view: View,
    pub has_manifest: bool,
}

impl Remains {
    pub fn find(folder: &Folder, report: &mut RepairReport) -> Result<Self> {
        let damage = match Damage::catch(View::open_what_is_there(folder))? {
            Ok(view) => return Ok(Self { view, has_manifest: true }),
            Err(damage) => damage,
        };
        let parts = list_parts(folder)?;
        let Some(JournalHeader { store_id, settings, .. }) = newest_header(&parts)? else {
            let cause = format!("{}, and no journal is left to tell the settings", damage.cause);
            return Err(Damage { cause, ..damage }.into_error());
        };
        report.note(
            damage,
            "the files in the folder were taken for the store's. If one of them is missing too, \
             so is what it held, and keys forgotten there may be seen again",
        );
        Ok(Self::of_parts(parts, store_id, settings))
    }

    /// The files of one store, whatever the manifest says.
    pub fn of_store(folder: &Folder, store_id: u128) -> Result<Self> {
        let owners = unnamed_files(folder, std::iter::empty())?;
        let mut parts = list_parts(folder)?;
        parts.retain(|part| owners.contains(&(part.file_name(), Some(store_id))));
        if parts.is_empty() {
            let cause =
                format!("{} holds no file of store {store_id:032x}", folder.path().display());
            return Err(Error::invalid("store id", cause));
        }
        let settings = match newest_header(&parts)? {
            Some(header) => header.settings,
            None => {
                log::warn!(
                    "no journal of that store is left, so it gets the settings in the MANIFEST"
                );
                require_manifest(folder)?.settings
            }
        };
        if parts.iter().any(|part| match part.kind {
            Kind::Journal => false,
            kind => (kind == Kind::Bitmaps) != settings.sizing.is_some(),
        }) {
            let cause = "no journal is left to tell that store's mode";
            return Err(Error::damaged(folder.path(), 0, cause));
        }
        Ok(Self::of_parts(parts, store_id, settings))
    }

    fn of_parts(mut parts: Vec<Part>, store_id: u128, settings: Settings) -> Self {
        parts.iter_mut().for_each(|part| part.store_id = store_id);
        let next_number = parts.last().map_or(1, |part| part.name.number + 1);
        let manifest = Manifest { next_number, ..Manifest::new(store_id, settings) };
        Self { view: View { manifest, parts }, has_manifest: false }
    }

    /// The sound files that a repair of these remains leaves behind. The store's own are a crash's
    /// leftovers, unless the manifest names files that are not there.
    pub fn strays(&self, folder: &Folder) -> Result<Vec<Strays>> {
        let mut owned = unnamed_files(folder, std::iter::empty())?;
        let is_whole = self.view.parts.iter().all(|part| part.file.is_ok());
        owned.retain(|(name, owner)| {
            let is_saved = self.view.parts.iter().any(|part| part.file_name() == *name);
            *owner != Some(self.view.manifest.store_id) || !(is_saved || is_whole)
        });
        let mut stores: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, owner) in owned.into_iter().filter_map(|(name, owner)| Some((name, owner?))) {
            stores.entry(owner).or_default().push(folder.path_of(&name));
        }
        Ok(stores.into_iter().map(|(store_id, paths)| Strays { store_id, paths }).collect())
    }
}

/// Their store is not known yet.
fn list_parts(folder: &Folder) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for name in folder.list()?.iter().filter_map(|name| FileName::parse(name)) {
        if let FileName::Numbered(kind, number @ ..NUMBER_LIMIT) = name {
            let file = folder.open(&name, Access::Read)?;
            let name = FileRef { number, bytes: file.size()? };
            parts.push(Part { store_id: 0, kind, name, file: Ok(file) });
        }
    }
    parts.sort_by_key(|part| part.name.number);
    Ok(parts)
}

fn newest_header(parts: &[Part]) -> Result<Option<JournalHeader>> {
    for part in parts.iter().rev().filter(|part| part.kind == Kind::Journal) {
        let header = JournalReader::open(part.file()?).map(|reader| reader.header);
        if let Ok(header) = Damage::catch(header)? {
            return Ok(Some(header));
        }
    }
    Ok(None)
}
