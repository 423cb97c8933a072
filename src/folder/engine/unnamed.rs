//! The files in a store's folder that its manifest does not name.

use crate::damage::Damage;
use crate::disk::{Access, FileName, Folder, Kind};
use crate::error::{Error, Result};
use crate::folder::format::{JournalReader, owner_of_sealed};

/// The data and temporary files other than `named`, in order. One whose header or footer is sound
/// comes with the id of its store.
pub fn unnamed_files(
    folder: &Folder,
    named: impl Iterator<Item = FileName>,
) -> Result<Vec<(FileName, Option<u128>)>> {
    let named: Vec<_> = named.chain(FileName::FIXED).collect();
    let names = folder.list()?.into_iter().filter_map(|name| FileName::parse(&name));
    let mut names: Vec<_> = names.filter(|name| !named.contains(name)).collect();
    names.sort();
    names.into_iter().map(|name| owner_of(folder, &name).map(|owner| (name, owner))).collect()
}

fn owner_of(folder: &Folder, name: &FileName) -> Result<Option<u128>> {
    let &FileName::Numbered(kind, number) = name else { return Ok(None) };
    let file = match folder.open(name, Access::Read) {
        // A live writer has removed it.
        Err(error) if error.io_kind() == Some(std::io::ErrorKind::NotFound) => return Ok(None),
        file => file?,
    };
    let owner = match kind {
        Kind::Journal => {
            JournalReader::open(file).map(|reader| (reader.header.store_id, reader.header.number))
        }
        _ => owner_of_sealed(&file, kind),
    };
    Ok(match owner {
        // What a power cut left of a file can pass for a newer format.
        Err(Error::NewerFormat { .. }) => None,
        owner => Damage::catch(owner)?.ok().filter(|owner| owner.1 == number).map(|owner| owner.0),
    })
}
