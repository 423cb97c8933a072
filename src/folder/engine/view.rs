//! Finding a store in a folder, and opening the files that its manifest names.

use std::io::ErrorKind;
use std::path::PathBuf;

use crate::damage::Damage;
use crate::disk::{Access, FileName, Folder, Kind};
use crate::error::{Error, Result};
use crate::folder::format::{JournalReader, Manifest, Part, Records};
use crate::folder::index::BitmapIndex;

/// A manifest with all its files open. A writer may delete them now; they stay readable.
pub struct View {
    pub manifest: Manifest,
    /// Those of one kind are oldest first.
    pub parts: Vec<Part>,
}

impl View {
    pub fn open(folder: &Folder) -> Result<Self> {
        let view = Self::open_what_is_there(folder)?;
        view.require_all_files()?;
        Ok(view)
    }

    /// A view whose files may be missing. Each [`Part`] says whether it is.
    pub fn open_what_is_there(folder: &Folder) -> Result<Self> {
        let mut view = Self::of(folder, require_manifest(folder)?)?;
        while view.require_all_files().is_err() {
            // A writer deletes a file only after publishing a manifest without it.
            let latest = require_manifest(folder)?;
            if latest == view.manifest {
                break;
            }
            view = Self::of(folder, latest)?;
        }
        Ok(view)
    }

    /// Opens those of a manifest's files that are there.
    pub fn of(folder: &Folder, manifest: Manifest) -> Result<Self> {
        let open = |((kind, name), file_name)| {
            let file = match folder.open(&file_name, Access::Read) {
                Err(Error::Io { path, source, .. }) if source.kind() == ErrorKind::NotFound => {
                    Err(Damage::from_error(missing(path))?)
                }
                opened => Ok(opened?),
            };
            Ok(Part { store_id: manifest.store_id, kind, name, file })
        };
        let parts = manifest.files().zip(manifest.names()).map(open).collect::<Result<_>>()?;
        Ok(Self { manifest, parts })
    }

    fn require_all_files(&self) -> Result<()> {
        self.parts.iter().try_for_each(|part| part.file().map(drop))
    }

    pub fn parts(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.kind == kind)
    }

    /// Turns on the bits of the last checkpoint, in bitmap mode.
    pub fn load_bitmaps(&self, index: &mut BitmapIndex) -> Result<()> {
        let mut parts = self.parts(Kind::Bitmaps);
        parts.try_for_each(|part| index.load(&BitmapIndex::open_file(index.sizing, part)?))
    }

    /// Visits every frame of one of the manifest's journals.
    pub fn replay_journal(
        &self,
        part: &Part,
        visit: impl FnMut(u64, Records) -> Result<()>,
    ) -> Result<()> {
        let (mut reader, name) = (JournalReader::open_as(part)?, part.name);
        if self.manifest.journals.last() == Some(&name) {
            return reader.replay_last(name.bytes, visit).map(drop);
        }
        reader.replay(reader.first_frame..name.bytes, visit)
    }
}

pub fn missing(path: PathBuf) -> Error {
    Error::damaged(path, 0, "the file is missing")
}

pub fn require_manifest(folder: &Folder) -> Result<Manifest> {
    find_manifest(folder)?.ok_or_else(|| Error::NotFound { path: folder.path().to_owned() })
}

/// `None` if a store could be created here: there is no folder, or an empty one, or one that
/// holds only what a crash during creation leaves.
pub fn find_manifest(folder: &Folder) -> Result<Option<Manifest>> {
    let not_a_store = |cause: String| Error::NotAStore { path: folder.path().to_owned(), cause };
    let unread = match Manifest::read(folder) {
        Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => None,
        Err(error) if error.io_kind() == Some(ErrorKind::NotADirectory) => None,
        Err(error @ Error::Damaged { .. }) => Some(error),
        outcome => return outcome.map(Some),
    };
    let names = match folder.list() {
        Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => return Ok(None),
        Err(error) if error.io_kind() == Some(ErrorKind::NotADirectory) => {
            return Err(not_a_store("it is a file, and a store is a folder".to_owned()));
        }
        outcome => outcome?,
    };
    let ours: Vec<_> = names.iter().filter_map(|name| FileName::parse(name)).collect();
    let has_data = ours.iter().any(|name| matches!(name, FileName::Numbered(..)));
    // A store may have a file system to itself.
    let stranger =
        names.iter().find(|&name| FileName::parse(name).is_none() && name != "lost+found");
    match (unread, stranger) {
        // Another process has just created the store.
        (None, _) if ours.contains(&FileName::Manifest) => Manifest::read(folder).map(Some),
        // Data is written only once a manifest is durable, so no crash leaves data without one.
        (None, _) if has_data => Err(missing(folder.path_of(&FileName::Manifest))),
        (_, Some(name)) if !has_data => {
            Err(not_a_store(format!("the folder holds other files, such as {name:?}")))
        }
        (Some(damage), _) => Err(damage),
        (None, _) => Ok(None),
    }
}
