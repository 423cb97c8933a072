//! Finding the files of a damaged store: by its manifest, or else by listing its folder.

use std::collections::BTreeMap;

use super::report::{RepairReport, Strays};
use crate::damage::Damage;
use crate::disk::{Access, File, FileName, Folder, Kind};
use crate::error::{Error, Result};
use crate::folder::engine::{View, require_manifest, unnamed_files};
use crate::folder::format::{
    FileRef, JournalHeader, JournalReader, Manifest, NUMBER_LIMIT, Version,
};
use crate::model::Settings;

pub struct Remains {
    pub store_id: u128,
    pub settings: Settings,
    pub next_number: u64,
    /// The manifest's count of keys. Without a manifest, `None`.
    pub keys: Option<u64>,
    /// Those of one kind are oldest first, if there is a manifest, and else by number.
    parts: Vec<Part>,
}

/// A file of the store.
pub struct Part {
    kind: Kind,
    /// Its size is the manifest's if there is one, and else the file's.
    pub name: FileRef,
    file: Result<File, Damage>,
}

impl Part {
    fn file_name(&self) -> FileName {
        FileName::Numbered(self.kind, self.name.number)
    }

    pub fn file(&self) -> Result<File> {
        self.file.clone().map_err(Damage::into_error)
    }
}

impl Remains {
    pub fn find(folder: &Folder, report: &mut RepairReport) -> Result<Self> {
        let damage = match Damage::catch(View::open_what_is_there(folder))? {
            Ok(view) => return Self::named_in(view),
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
        let next_number = parts.last().map_or(1, |part| part.name.number + 1);
        Ok(Self { store_id, settings, next_number, keys: None, parts })
    }

    /// The files of one store, whatever the manifest says.
    pub fn of_store(folder: &Folder, store_id: u128) -> Result<Self> {
        let owners = unnamed_files(folder, std::iter::empty())?;
        let mut parts = list_parts(folder)?;
        parts.retain(|part| owners.contains(&(part.file_name(), Some(store_id))));
        let Some(last) = parts.last() else {
            let cause =
                format!("{} holds no file of store {store_id:032x}", folder.path().display());
            return Err(Error::invalid("store id", cause));
        };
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
            return Err(Error::damaged(
                folder.path(),
                0,
                "no journal is left to tell that store's mode",
            ));
        }
        Ok(Self { store_id, settings, next_number: last.name.number + 1, keys: None, parts })
    }

    /// The sound files that a repair of these remains leaves behind. The store's own are a crash's
    /// leftovers, unless the manifest names files that are not there.
    pub fn strays(&self, folder: &Folder) -> Result<Vec<Strays>> {
        let mut owned = unnamed_files(folder, std::iter::empty())?;
        let is_whole = self.parts.iter().all(|part| part.file.is_ok());
        owned.retain(|(name, owner)| {
            let is_saved = self.parts.iter().any(|part| part.file_name() == *name);
            *owner != Some(self.store_id) || !(is_saved || is_whole)
        });
        let mut stores: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, owner) in owned.into_iter().filter_map(|(name, owner)| Some((name, owner?))) {
            stores.entry(owner).or_default().push(folder.path_of(&name));
        }
        Ok(stores.into_iter().map(|(store_id, paths)| Strays { store_id, paths }).collect())
    }

    fn named_in(view: View) -> Result<Self> {
        let part =
            |(kind, name)| Ok(Part { kind, name, file: Damage::catch(view.try_file(name))? });
        let parts = view.manifest.files().map(part).collect::<Result<_>>()?;
        let Manifest { store_id, settings, next_number, keys, .. } = view.manifest;
        Ok(Self { store_id, settings, next_number, keys: Some(keys), parts })
    }

    pub fn has_manifest(&self) -> bool {
        self.keys.is_some()
    }

    pub fn parts(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.kind == kind)
    }

    /// What the journal of this number starts with.
    pub fn journal_header(&self, number: u64) -> JournalHeader {
        JournalHeader {
            version: Version::LATEST,
            store_id: self.store_id,
            number,
            settings: self.settings.clone(),
        }
    }
}

fn list_parts(folder: &Folder) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for name in folder.list()?.iter().filter_map(|name| FileName::parse(name)) {
        if let FileName::Numbered(kind, number @ ..NUMBER_LIMIT) = name {
            let file = folder.open(&name, Access::Read)?;
            parts.push(Part {
                kind,
                name: FileRef { number, bytes: file.size()? },
                file: Ok(file),
            });
        }
    }
    parts.sort_by_key(|part| part.name.number);
    Ok(parts)
}

fn newest_header(parts: &[Part]) -> Result<Option<JournalHeader>> {
    for part in parts.iter().rev().filter(|part| part.kind == Kind::Journal) {
        let header = JournalReader::open(part.file()?).map(|reader| reader.header().clone());
        if let Ok(header) = Damage::catch(header)? {
            return Ok(Some(header));
        }
    }
    Ok(None)
}
