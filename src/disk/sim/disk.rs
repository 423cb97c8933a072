//! The simulated side of the disk seam.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::cut::PowerCut;
use super::file::File;
use super::image::Image;
use crate::disk::{
    Access, Disk, DiskDir, DiskFile, Identity, Lock, Mapping, TEMPORARY_PREFIX, TEMPORARY_SUFFIX,
};

/// A file system in memory that knows what was synced. Paths are absolute, and `/` exists.
///
/// Clones share one disk. [`after_kill`](Self::after_kill) and
/// [`after_power_cut`](Self::after_power_cut) make a separate one, cheaply, and leave this one
/// running: one run of a workload yields the crashes at all of its calls.
#[derive(Clone, Default)]
pub struct SimDisk(Arc<Mutex<State>>);

type Hook = dyn Fn(Call<'_>) -> Option<Fault> + Send + Sync;

#[derive(Default)]
struct State {
    image: Image,
    capacity_bytes: Option<u64>,
    /// They take room and hold nothing, so they are no part of the image.
    reserves: BTreeMap<PathBuf, u64>,
    hook: Option<Arc<Hook>>,
    locked: BTreeSet<PathBuf>,
    mapped_inodes: BTreeSet<usize>,
}

/// A call that is about to take effect.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// Which method was called.
    pub kind: CallKind,
    /// The path given, or the one by which the file was opened. For a rename, the new one.
    pub path: &'a Path,
}

/// A method of [`Disk`] or [`DiskFile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant is named after its method")]
pub enum CallKind {
    CreateDir,
    List,
    SyncDir,
    Create,
    Open,
    Rename,
    Remove,
    Lock,
    FreeBytes,
    SetReserve,
    Size,
    Read,
    Write,
    Truncate,
    Sync,
    Map,
}

impl CallKind {
    /// Whether a crash after such a call can leave anything that a crash before it cannot.
    pub fn changes_disk(self) -> bool {
        use CallKind::*;
        !matches!(self, List | Open | FreeBytes | SetReserve | Size | Read | Map)
    }
}

/// How a call goes wrong.
///
/// A file's failed sync loses its unsynced writes for good, though they still read back.
/// Any other call that fails has no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// `EIO`.
    Io,
    /// `ENOSPC`.
    NoSpace,
    /// A read or a write moves half of its bytes, rounded up. Other calls succeed.
    Short,
}

impl SimDisk {
    /// An empty disk without a limit on its size.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `hook` before each call, to watch it or fail it. The hook may itself use the disk.
    pub fn set_hook(&self, hook: impl Fn(Call<'_>) -> Option<Fault> + Send + Sync + 'static) {
        // The old hook is dropped with the disk unlocked: it may own a store.
        let _old = self.0.lock().hook.replace(Arc::new(hook));
    }

    /// Removes the hook.
    pub fn clear_hook(&self) {
        let _old = self.0.lock().hook.take();
    }

    /// Limits the total size of the files, or lifts the limit.
    pub fn set_capacity(&self, capacity_bytes: Option<u64>) {
        self.0.lock().capacity_bytes = capacity_bytes;
    }

    /// The total size of the files.
    pub fn used_bytes(&self) -> u64 {
        self.0.lock().used_bytes()
    }

    /// Whether a power cut would change nothing.
    pub fn is_synced(&self) -> bool {
        self.0.lock().image.is_synced()
    }

    /// The disk as the next process would find it after `kill -9` now: the locks are free, and
    /// what was not synced reads back but is still at the mercy of a power cut.
    pub fn after_kill(&self) -> Self {
        Self::holding(self.0.lock().image.clone())
    }

    /// The disk as it would come back from a power cut now.
    pub fn after_power_cut(&self, cut: PowerCut) -> Self {
        Self::holding(self.0.lock().image.after(cut))
    }

    fn holding(image: Image) -> Self {
        Self(Arc::new(Mutex::new(State { image, ..State::default() })))
    }

    /// Every file's path and contents. The hook is not called.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.0.lock();
        state.image.named_files().map(|(path, file)| (path, file.contents().to_vec())).collect()
    }

    /// Creates or replaces a file, durably. The hook is not called.
    pub fn put_file(&self, path: &Path, contents: Vec<u8>) -> io::Result<()> {
        let image = &mut self.0.lock().image;
        if image.inode(path).is_ok() {
            image.remove(path)?;
        }
        let inode = image.create_file(path)?;
        *image.file(inode) = File::durable(contents);
        image.parent(path)?.0.sync();
        Ok(())
    }

    /// Makes a folder's entries durable.
    pub fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.enter(CallKind::SyncDir, dir)?.image.folder(dir)?.sync();
        Ok(())
    }

    /// Runs the hook, and gives the error that it chose or how many of `bytes` may move.
    fn admit(&self, kind: CallKind, path: &Path, bytes: usize) -> io::Result<usize> {
        let hook = self.0.lock().hook.clone();
        match hook.and_then(|hook| hook(Call { kind, path })) {
            None => Ok(bytes),
            Some(Fault::Short) => Ok(bytes.div_ceil(2)),
            Some(Fault::Io) => Err(io::Error::other("input/output error (simulated)")),
            Some(Fault::NoSpace) => Err(no_space()),
        }
    }

    fn enter(&self, kind: CallKind, path: &Path) -> io::Result<MutexGuard<'_, State>> {
        self.admit(kind, path, 0)?;
        Ok(self.0.lock())
    }

    fn handle(&self, path: &Path, inode: usize, access: Access) -> Box<dyn DiskFile> {
        Box::new(Handle { disk: self.clone(), path: path.into(), inode, access, appends: false })
    }
}

fn no_space() -> io::Error {
    io::Error::new(ErrorKind::StorageFull, "no space left on device (simulated)")
}

impl State {
    fn used_bytes(&self) -> u64 {
        self.image.used_bytes() + self.reserves.values().sum::<u64>()
    }

    fn free_bytes(&self) -> u64 {
        let Some(capacity_bytes) = self.capacity_bytes else { return u64::MAX / 2 };
        capacity_bytes.saturating_sub(self.used_bytes())
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.0.lock();
        let sizes = state.image.named_files().map(|(path, file)| (path, file.contents().len()));
        formatter.debug_map().entries(sizes).finish()
    }
}

impl Disk for SimDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.enter(CallKind::CreateDir, path)?.image.create_folder(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        Ok(self.enter(CallKind::List, dir)?.image.folder(dir)?.entries().keys().cloned().collect())
    }

    fn open_dir(&self, dir: &Path) -> io::Result<Box<dyn DiskDir>> {
        Ok(Box::new(OpenDir { disk: self.clone(), path: dir.into() }))
    }

    /// The hook is not called: how often a writer asks this depends on the real time.
    fn identify(&self, path: &Path) -> io::Result<Identity> {
        let mut state = self.0.lock();
        if let Some(&size) = state.reserves.get(path) {
            return Ok(Identity { size, ..Identity::default() });
        }
        let inode = state.image.inode(path)?;
        let size = state.image.file(inode).contents().len() as u64;
        Ok(Identity { file: (0, inode as u64), size, modified: None })
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let inode = self.enter(CallKind::Create, path)?.image.create_file(path)?;
        Ok(self.handle(path, inode, Access::Write))
    }

    fn create_temporary(&self, dir: &Path) -> io::Result<(PathBuf, Box<dyn DiskFile>)> {
        let image = &mut self.enter(CallKind::Create, dir)?.image;
        let path = dir.join(format!("{TEMPORARY_PREFIX}{:06}{TEMPORARY_SUFFIX}", image.next_inode));
        let file = self.handle(&path, image.create_file(&path)?, Access::Write);
        Ok((path, file))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let inode = self.enter(CallKind::Open, path)?.image.inode(path)?;
        Ok(self.handle(path, inode, access))
    }

    fn open_output(&self, path: &Path, may_create: bool) -> io::Result<Box<dyn DiskFile>> {
        let found = self.enter(CallKind::Open, path)?.image.inode(path);
        let inode = match found {
            Err(error) if may_create && error.kind() == ErrorKind::NotFound => {
                self.enter(CallKind::Create, path)?.image.create_file(path)?
            }
            found => found?,
        };
        let (disk, path) = (self.clone(), path.into());
        Ok(Box::new(Handle { disk, path, inode, access: Access::Write, appends: true }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.enter(CallKind::Rename, to)?.image.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.enter(CallKind::Remove, path)?.image.remove(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Lock>>> {
        let mut state = self.enter(CallKind::Lock, path)?;
        if state.image.inode(path).is_err() {
            state.image.create_file(path)?;
        }
        let taken = state.locked.insert(path.into());
        Ok(taken.then(|| Box::new(HeldLock { disk: self.clone(), path: path.into() }) as _))
    }

    fn lock_holder(&self, path: &Path) -> Option<u32> {
        self.0.lock().locked.contains(path).then(std::process::id)
    }

    fn free_bytes(&self, dir: &Path) -> io::Result<u64> {
        Ok(self.enter(CallKind::FreeBytes, dir)?.free_bytes())
    }

    fn set_reserve(&self, path: &Path, bytes: u64) -> io::Result<()> {
        let mut state = self.enter(CallKind::SetReserve, path)?;
        if bytes > state.free_bytes() + state.reserves.get(path).unwrap_or(&0) {
            return Err(no_space());
        }
        state.reserves.insert(path.into(), bytes);
        Ok(())
    }
}

#[derive(Debug)]
struct OpenDir {
    disk: SimDisk,
    path: PathBuf,
}

impl DiskDir for OpenDir {
    fn sync(&self) -> io::Result<()> {
        self.disk.sync_dir(&self.path)
    }
}

struct Handle {
    disk: SimDisk,
    path: PathBuf,
    inode: usize,
    access: Access,
    /// Whether each write goes to the end of the file.
    appends: bool,
}

impl Handle {
    fn lock_for_change(&self) -> io::Result<MutexGuard<'_, State>> {
        if self.access == Access::Read {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let state = self.disk.0.lock();
        let path = self.path.display();
        assert!(!state.mapped_inodes.contains(&self.inode), "{path} changed after it was mapped");
        Ok(state)
    }
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        let mut state = self.disk.enter(CallKind::Size, &self.path)?;
        Ok(state.image.file(self.inode).contents().len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let wanted = self.disk.admit(CallKind::Read, &self.path, buffer.len())?;
        let mut state = self.disk.0.lock();
        let contents = state.image.file(self.inode).contents();
        let rest = contents.get(offset as usize..).unwrap_or_default();
        let read = wanted.min(rest.len());
        buffer[..read].copy_from_slice(&rest[..read]);
        Ok(read)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let wanted = self.disk.admit(CallKind::Write, &self.path, bytes.len())?;
        let mut state = self.lock_for_change()?;
        let free_bytes = state.free_bytes();
        let file = state.image.file(self.inode);
        let offset = if self.appends { file.contents().len() as u64 } else { offset };
        let room_bytes = (file.contents().len() as u64 + free_bytes).saturating_sub(offset);
        let written = room_bytes.min(wanted as u64) as usize;
        if written > 0 {
            file.write(offset as usize, &bytes[..written]);
        } else if wanted > 0 {
            return Err(no_space());
        }
        Ok(written)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.admit(CallKind::Truncate, &self.path, 0)?;
        self.lock_for_change()?.image.file(self.inode).truncate(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let version = self.disk.0.lock().image.file(self.inode).version;
        let admitted = self.disk.admit(CallKind::Sync, &self.path, 0);
        let mut state = self.disk.0.lock();
        let file = state.image.file(self.inode);
        match admitted {
            Ok(_) => file.sync(version),
            Err(_) => file.fail_sync(),
        }
        admitted.map(drop)
    }

    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        let mut state = self.disk.enter(CallKind::Map, &self.path)?;
        state.mapped_inodes.insert(self.inode);
        Ok(Box::new(state.image.file(self.inode).contents().to_vec()))
    }
}

impl Mapping for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }
}

struct HeldLock {
    disk: SimDisk,
    path: PathBuf,
}

impl Lock for HeldLock {}

impl Drop for HeldLock {
    fn drop(&mut self) {
        self.disk.0.lock().locked.remove(&self.path);
    }
}
