//! The folder that a backup or a repair fills.
//!
//! Its manifest comes last. Until then it holds data and no manifest, which every open refuses,
//! so an interrupted copy cannot pass for a store.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::disk::{Draft, FileName, Folder, Lock};
use crate::error::{Error, Result};
use crate::folder::format::{Manifest, Poison};

/// A folder that was empty, and is locked. Dropping it removes what was written.
pub struct Destination {
    pub folder: Folder,
    pub drafts: Vec<Draft>,
    _lock: Box<dyn Lock>,
}

impl Destination {
    /// Finds the folder at `path`, and refuses it unless it is absent or empty. Creates nothing.
    pub fn check(source: &Folder, path: &Path) -> Result<Folder> {
        let folder = source.on_same_disk(path)?;
        if folder.path().starts_with(source.path()) {
            return Err(occupied(&folder, "it lies in the store that is to be read".to_owned()));
        }
        require_empty(&folder)?;
        Ok(folder)
    }

    /// Those who can use `source` will be able to use the new store, and nobody else.
    pub fn claim(source: &Folder, mut folder: Folder) -> Result<Self> {
        let is_new = folder.make()?;
        let lock = folder.lock()?;
        // Another process may have got there first.
        require_empty(&folder)?;
        folder.disk().copy_rights(source.path(), folder.path(), is_new);
        Ok(Self { folder, drafts: Vec::new(), _lock: lock })
    }

    /// Makes the folder a store. Its files must be synced.
    pub fn publish(self, manifest: &Manifest) -> Result<()> {
        self.folder.disk().hide_from_git(self.folder.path());
        manifest.publish(&self.folder, self.drafts, &Poison::new(self.folder.path()))
    }
}

fn require_empty(folder: &Folder) -> Result<()> {
    let names = match folder.list() {
        Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => return Ok(()),
        Err(error) if error.io_kind() == Some(ErrorKind::NotADirectory) => {
            return Err(occupied(folder, "a file is in the way".to_owned()));
        }
        names => names?,
    };
    // A failed attempt leaves its lock file, and the folder may have a file system to itself.
    let is_contents = |name: &&std::ffi::OsString| {
        !matches!(FileName::parse(name), Some(FileName::Lock | FileName::GitIgnore))
            && *name != "lost+found"
    };
    match names.iter().filter(is_contents).min() {
        Some(name) => {
            Err(occupied(folder, format!("it exists and is not empty: it holds {name:?}")))
        }
        None => Ok(()),
    }
}

fn occupied(folder: &Folder, cause: String) -> Error {
    Error::io("make a new store at", folder.path(), io::Error::new(ErrorKind::AlreadyExists, cause))
}
