//! The owner, group and mode of a store's files.
//!
//! A new file gets those of the manifest, whoever makes it. So a command that root runs, or that
//! runs under another umask, changes nothing about who can use the store.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::FileName;
use crate::disk::platform::rights::{Rights, make_private};

/// Until there is a manifest, the lock stands in for it.
fn of_files_in(store: &Path) -> Option<Rights> {
    let names = [FileName::Manifest, FileName::Lock];
    names.iter().find_map(|name| Rights::of(&store.join(name.to_string())))
}

/// Makes a file of a store, for reading and writing. Fails with `AlreadyExists`.
pub fn create(path: &Path) -> io::Result<File> {
    let store = path.parent().unwrap_or(path);
    let (rights, mut options) = (of_files_in(store), OpenOptions::new());
    if rights.is_some() {
        make_private(&mut options);
    }
    let file = options.read(true).write(true).create_new(true).open(path)?;
    if let Some(rights) = rights.or_else(|| Rights::for_first(&file, store)) {
        rights.give_to(&file);
    }
    Ok(file)
}

pub fn create_if_absent(path: &Path) -> io::Result<()> {
    match create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created.map(drop),
    }
}

/// Gives the rights of a store to the folder of its copy, which holds only a lock so far.
pub fn copy(store: &Path, copy: &Path, is_folder_new: bool) {
    let Some((folder, files)) = Rights::of(store).zip(of_files_in(store)) else { return };
    // A folder that was there keeps its mode, so the files must keep out whom the store's folder did.
    let files = if is_folder_new { files } else { files.behind(folder) };
    files.give_to_path(&copy.join(FileName::Lock.to_string()));
    if is_folder_new {
        folder.give_to_path(copy);
    }
}
