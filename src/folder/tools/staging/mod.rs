//! Making a store of the lines of an export, so that a merge can take it in.
//!
//! Nothing reaches the target before the last line has been read, and from there on an import is as
//! safe as a merge. The store lies in the target's folder, where a live writer can find it.

mod keys;
mod loader;
mod pages;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use super::import::STAGING;
use crate::disk::{FileName, Folder, Lock};
use crate::error::{Error, Result};
use crate::folder::engine::{Setup, Workspace, find_manifest};
use crate::folder::format::Manifest;
use crate::model::Settings;
use crate::model::export::{Header, Sink};
use loader::Loader;

/// Keys, entries, the entries' keys and the history are sorted side by side.
const SORTS: u64 = 4;

/// The folder of that store. Dropping this removes it, and so does the next import after a kill.
pub struct Staging {
    folder: Folder,
    pub store_id: u128,
    /// The target's folder, if it was made for this.
    new_parent: Option<PathBuf>,
    lock: Option<Box<dyn Lock>>,
}

impl Staging {
    pub fn begin(target: &Path, setup: &Setup) -> Result<Self> {
        let target = setup.folder(target)?;
        // It refuses a folder that holds something else.
        find_manifest(&target)?;
        let new_parent = target.make()?.then(|| target.path().to_owned());
        let mut folder = target.on_same_disk(&target.path().join(STAGING))?;
        let is_new = folder.make()?;
        // A lock holds its folder to the manifest that it found, so it is taken anew without that.
        folder.lock().and_then(|_lock| remove_files(&folder))?;
        let lock = Some(folder.lock()?);
        folder.disk().copy_rights(target.path(), folder.path(), is_new);
        let random = || RandomState::new().hash_one(std::process::id()).into();
        let store_id = setup.environment.store_id.unwrap_or_else(random);
        Ok(Self { folder, store_id, new_parent, lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Makes the store of the lines that `read` hands over.
    pub fn fill(
        &self,
        (header, settings): (&Header, Settings),
        setup: &Setup,
        read: impl FnOnce(Sink) -> Result<()>,
    ) -> Result<()> {
        let (mut manifest, mut setup) = (Manifest::new(self.store_id, settings), setup.clone());
        setup.config.memory = Some(setup.config.memory_bytes() / SORTS);
        let space = Workspace::new(&self.folder, &manifest, &setup);
        let mut loader = Loader::new(&space, header)?;
        read(&mut |line| loader.add(line))?;
        let (edit, keys) = loader.finish()?;
        edit.apply_to(&mut manifest);
        (manifest.keys, manifest.next_number) = (keys, space.files.next_number());
        manifest.publish(&self.folder, edit.drafts, &space.files.poison)
    }
}

/// All but the lock. The manifest goes first, so that what a kill leaves passes for no store.
fn remove_files(folder: &Folder) -> Result<()> {
    let mut names: Vec<_> = folder.list()?.iter().filter_map(|it| FileName::parse(it)).collect();
    names.retain(|name| *name != FileName::Lock);
    names.sort();
    names.iter().map(|name| folder.path_of(name)).try_for_each(|path| {
        folder.disk().remove(&path).map_err(|error| Error::io("remove", path, error))
    })
}

impl Drop for Staging {
    fn drop(&mut self) {
        if let Err(error) = remove_files(&self.folder) {
            log::warn!("{error}");
        }
        let _ = self.folder.disk().remove(&self.folder.path_of(&FileName::Lock));
        self.lock = None;
        // Only a real disk removes folders, and then only those that are empty.
        if self.folder.disk().has_sockets() {
            let folders = [self.folder.path()].into_iter().chain(self.new_parent.as_deref());
            folders.for_each(|folder| _ = std::fs::remove_dir(folder));
        }
    }
}
