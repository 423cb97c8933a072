//! All the folders and files of a simulated disk at one moment.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::cut::PowerCut;
use super::file::File;
use super::folder::{Folder, Node};

#[derive(Clone, Debug)]
pub(super) struct Image {
    folders: BTreeMap<PathBuf, Folder>,
    /// By inode. A file outlives its name, for the sake of open handles and of undone removals.
    files: BTreeMap<usize, File>,
    /// Inodes are never reused, which makes this a source of unused names too.
    pub next_inode: usize,
}

impl Default for Image {
    fn default() -> Self {
        let folders = [("/".into(), Folder::default())].into();
        Self { folders, files: BTreeMap::new(), next_inode: 0 }
    }
}

impl Image {
    pub fn folder(&mut self, path: &Path) -> io::Result<&mut Folder> {
        if !self.folders.contains_key(path) && self.node(path).is_ok() {
            return Err(ErrorKind::NotADirectory.into());
        }
        self.folders.get_mut(path).ok_or(ErrorKind::NotFound.into())
    }

    /// The folder that holds a path, and the path's name in it.
    pub fn parent<'p>(&mut self, path: &'p Path) -> io::Result<(&mut Folder, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
        Ok((self.folder(parent)?, name))
    }

    fn node(&mut self, path: &Path) -> io::Result<Node> {
        let (folder, name) = self.parent(path)?;
        folder.entries().get(name).copied().ok_or(ErrorKind::NotFound.into())
    }

    pub fn inode(&mut self, path: &Path) -> io::Result<usize> {
        match self.node(path)? {
            Node::File { inode } => Ok(inode),
            Node::Folder => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn file(&mut self, inode: usize) -> &mut File {
        self.files.get_mut(&inode).expect("a file lasts until the power is cut")
    }

    pub fn create_folder(&mut self, path: &Path) -> io::Result<()> {
        if self.folders.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.link(path, Node::Folder)?;
        self.folders.insert(path.into(), Folder::default());
        Ok(())
    }

    pub fn create_file(&mut self, path: &Path) -> io::Result<usize> {
        let inode = self.next_inode;
        self.link(path, Node::File { inode })?;
        self.files.insert(inode, File::default());
        self.next_inode += 1;
        Ok(inode)
    }

    fn link(&mut self, path: &Path, node: Node) -> io::Result<()> {
        let (folder, name) = self.parent(path)?;
        if folder.entries().contains_key(name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        folder.change(None, Some((name, node)));
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let inode = self.inode(from)?;
        let new_name = to.file_name().filter(|_| from.parent() == to.parent());
        let (folder, name) = self.parent(from)?;
        let link = (new_name.ok_or(ErrorKind::CrossesDevices)?, Node::File { inode });
        folder.change(Some(name), Some(link));
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.inode(path)?;
        let (folder, name) = self.parent(path)?;
        folder.change(Some(name), None);
        Ok(())
    }

    /// The files that have a name.
    pub fn named_files(&self) -> impl Iterator<Item = (PathBuf, &File)> {
        self.folders.iter().flat_map(move |(path, folder)| {
            folder.entries().iter().filter_map(move |(name, node)| match node {
                Node::File { inode } => Some((path.join(name), &self.files[inode])),
                Node::Folder => None,
            })
        })
    }

    pub fn used_bytes(&self) -> u64 {
        self.named_files().map(|(_, file)| file.contents().len() as u64).sum()
    }

    pub fn is_synced(&self) -> bool {
        self.folders.values().all(Folder::is_synced)
            && self.named_files().all(|(_, file)| file.is_synced())
    }

    pub fn after(&self, cut: PowerCut) -> Self {
        let mut rng = Rng::with_seed(if let PowerCut::Random(seed) = cut { seed } else { 0 });
        let mut image = Self { next_inode: self.next_inode, ..Self::default() };
        // Walking down from the root leaves out all that is in a folder whose own name was lost.
        let mut reachable = vec![PathBuf::from("/")];
        while let Some(path) = reachable.pop() {
            let folder = self.folders[&path].after(cut, &mut rng);
            for (name, node) in folder.entries() {
                match *node {
                    Node::Folder => reachable.push(path.join(name)),
                    Node::File { inode } => {
                        image.files.insert(inode, self.files[&inode].after(cut, &mut rng));
                    }
                }
            }
            image.folders.insert(path, folder);
        }
        image
    }
}
