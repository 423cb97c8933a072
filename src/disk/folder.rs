//! The seam as the store uses it: whole reads and writes, and errors that name their path.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::claim::Claim;
use super::{Access, Disk, DiskFile, FileName, Identity, Lock, Mapping};
use crate::error::{Error, Result};

/// A store's folder on some disk.
#[derive(Clone, Debug)]
pub struct Folder {
    disk: Arc<dyn Disk>,
    path: Arc<Path>,
    /// A writer's. With it, nothing is changed in a folder that is no longer the writer's own.
    claim: Option<Arc<Claim>>,
}

impl Folder {
    pub fn new(disk: Arc<dyn Disk>, path: &Path) -> Result<Self> {
        crate::location::require_folder(path)?;
        let path = disk.anchor(path).map_err(failed("find", path))?.into();
        Ok(Self { disk, path, claim: None })
    }

    pub fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    pub fn on_same_disk(&self, path: &Path) -> Result<Self> {
        Self::new(self.disk.clone(), path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn path_of(&self, name: &FileName) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// Makes the folder and any missing parents, durably. Returns false if it was there already, and
    /// so keeps its mode. A new one is private: a store may hold cookies and passwords.
    pub fn make(&self) -> Result<bool> {
        let is_new = self.make_dir(&self.path)?;
        // Any folder on the way may have been made by a process that died before syncing it.
        for parent in self.path.ancestors().skip(1) {
            match self.disk.open_dir(parent).and_then(|dir| dir.sync()) {
                Err(error) if !is_out_of_reach(&error) => {
                    return Err(Error::io("sync", parent, error));
                }
                _ => {}
            }
        }
        Ok(is_new)
    }

    fn make_dir(&self, path: &Path) -> Result<bool> {
        let Some(parent) = path.parent() else { return Ok(false) };
        let create = if path == self.path() { Disk::create_private_dir } else { Disk::create_dir };
        let mut made = create(&*self.disk, path);
        if made.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            self.make_dir(parent)?;
            made = create(&*self.disk, path);
        }
        match made {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            made => made.map(|()| true).map_err(failed("create", path)),
        }
    }

    pub fn list(&self) -> Result<Vec<OsString>> {
        self.disk.list(&self.path).map_err(failed("list", &self.path))
    }

    fn claim(&self) -> &Claim {
        self.claim.as_ref().expect("a folder is locked before it is changed")
    }

    /// Fails if the folder has been deleted, moved or replaced since it was locked.
    pub fn check_claim(&self) -> Result<()> {
        self.claim().check()
    }

    /// Fails unless a name still stands for this file, at one of these sizes.
    pub fn check_file(
        &self,
        name: &FileName,
        file: Identity,
        sizes: RangeInclusive<u64>,
    ) -> Result<()> {
        let is_same = |found: Identity| found.file == file.file && sizes.contains(&found.size);
        self.claim().require(name, |found| found.is_some_and(is_same))
    }

    pub fn identify(&self, name: &FileName) -> Result<Identity> {
        let path = self.path_of(name);
        self.disk.identify(&path).map_err(failed("look at", &path))
    }

    pub fn sync(&self) -> Result<()> {
        self.claim().dir.sync().map_err(failed("sync", &self.path))
    }

    pub fn create(&self, name: &FileName) -> Result<(File, Draft)> {
        self.check_claim()?;
        let path = self.path_of(name);
        let file = self.disk.create(&path).map_err(failed("create", &path))?;
        Ok(self.drafted(path, file))
    }

    pub fn create_temporary(&self) -> Result<(File, Draft)> {
        self.check_claim()?;
        let created = self.disk.create_temporary(&self.path);
        let (path, file) = created.map_err(failed("create a file in", &self.path))?;
        Ok(self.drafted(path, file))
    }

    fn drafted(&self, path: PathBuf, file: Box<dyn DiskFile>) -> (File, Draft) {
        let file = File { path: path.as_path().into(), inner: file.into() };
        (file, Draft { folder: self.clone(), path: Some(path) })
    }

    pub fn open(&self, name: &FileName, access: Access) -> Result<File> {
        let path = self.path_of(name);
        let file = self.disk.open(&path, access).map_err(failed("open", &path))?;
        Ok(File { path: path.into(), inner: file.into() })
    }

    /// Makes a temporary file the manifest. It is closed first, since that may change its time.
    pub fn replace_manifest(&self, file: File) -> Result<()> {
        let (from, to) = (file.path.clone(), self.path_of(&FileName::Manifest));
        drop(file);
        self.claim()
            .replace_manifest(|| self.disk.rename(&from, &to).map_err(failed("replace", &to)))
    }

    /// Removes files that nothing names any more. The next open sweeps up any that resist.
    pub fn discard(&self, names: impl IntoIterator<Item = FileName>) {
        names.into_iter().for_each(|name| self.remove(&self.path_of(&name)));
    }

    fn remove(&self, path: &Path) {
        let removed = self
            .check_claim()
            .and_then(|()| self.disk.remove(path).map_err(failed("remove", path)));
        if let Err(error) = removed {
            log::debug!("{error}");
        }
    }

    pub fn reserve_bytes(&self) -> u64 {
        self.identify(&FileName::Reserve).map_or(0, |file| file.size)
    }

    pub fn set_reserve(&self, bytes: u64) -> Result<()> {
        self.check_claim()?;
        let path = self.path_of(&FileName::Reserve);
        self.disk.set_reserve(&path, bytes).map_err(failed("resize", &path))
    }

    /// Takes the writer's lock, which lets the folder be changed.
    pub fn lock(&mut self) -> Result<Box<dyn Lock>> {
        let path = self.path_of(&FileName::Lock);
        let mut patience = 20;
        loop {
            if let Some(lock) = self.disk.try_lock(&path).map_err(failed("lock", &path))? {
                self.claim = Some(Arc::new(Claim::new(self.disk.clone(), self.path.clone())?));
                return Ok(lock);
            }
            let pid = self.disk.lock_holder(&path);
            if pid.is_some() || patience == 0 {
                let path = self.path.to_path_buf();
                return Err(Error::Locked { path, pid, is_unreachable: false });
            }
            // The holder is between locking and signing, or on its way out.
            patience -= 1;
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn has_live_writer(&self) -> bool {
        self.disk.lock_holder(&self.path_of(&FileName::Lock)).is_some()
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.disk.free_bytes(&self.path).map_err(failed("measure", &self.path))
    }

    /// Fails as a full disk would, unless there is room for this much more.
    pub fn require_room(&self, bytes: u64) -> Result<()> {
        let free = self.free_bytes()?;
        if free >= bytes {
            return Ok(());
        }
        let cause = format!("{bytes} bytes are needed and {free} are free");
        Err(Error::io("find room in", &*self.path, io::Error::new(ErrorKind::StorageFull, cause)))
    }
}

/// A new file that no manifest names yet. Dropping this removes it.
#[derive(Debug)]
#[must_use]
pub struct Draft {
    folder: Folder,
    path: Option<PathBuf>,
}

impl Draft {
    pub fn keep(mut self) {
        self.path = None;
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            self.folder.remove(path);
        }
    }
}

/// Adds a new file's draft, if there is a file, to those to be published.
pub fn drafted<T>(written: Option<(T, Draft)>, drafts: &mut Vec<Draft>) -> Option<T> {
    let (file, draft) = written?;
    drafts.push(draft);
    Some(file)
}

/// An open file that knows its path.
#[derive(Clone)]
pub struct File {
    path: Arc<Path>,
    inner: Arc<dyn DiskFile>,
}

impl File {
    pub fn outside_store(file: Box<dyn DiskFile>, path: &Path) -> Self {
        Self { path: path.into(), inner: file.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn damaged(&self, offset: u64, cause: impl Into<String>) -> Error {
        Error::damaged(self.path(), offset, cause)
    }

    pub fn size(&self) -> Result<u64> {
        self.inner.size().map_err(failed("measure", &self.path))
    }

    /// Fills as much of the buffer as the file has bytes for, and returns how much that is.
    pub fn read_up_to(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.inner.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(bytes) => filled += bytes,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::io("read", self.path(), error)),
            }
        }
        Ok(filled)
    }

    /// Reads bytes that must be there: a file that ends first is damaged.
    pub fn read_exact(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        match self.read_up_to(buffer, offset)? {
            filled if filled == buffer.len() => Ok(()),
            filled => Err(self.damaged(offset + filled as u64, "the file ends too soon")),
        }
    }

    pub fn write_all(&self, mut bytes: &[u8], mut offset: u64) -> Result<()> {
        while !bytes.is_empty() {
            match self.inner.write_at(bytes, offset) {
                Ok(0) => return Err(Error::io("write", self.path(), ErrorKind::WriteZero.into())),
                Ok(written) => (bytes, offset) = (&bytes[written..], offset + written as u64),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::io("write", self.path(), error)),
            }
        }
        Ok(())
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.inner.truncate(size).map_err(failed("truncate", &self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.inner.sync().map_err(failed("sync", &self.path))
    }

    pub fn map(&self) -> Result<Box<dyn Mapping>> {
        self.inner.map().map_err(failed("map", &self.path))
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::io(action, path, source)
}

/// Whether a folder cannot be synced at all: it is not ours to open, or its file system (such as
/// a container's read-only root) has no such call.
fn is_out_of_reach(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported)
}
