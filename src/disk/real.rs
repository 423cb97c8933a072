use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use super::{
    Access, Disk, DiskDir, DiskFile, Identity, Lock, Mapping, TEMPORARY_PREFIX, TEMPORARY_SUFFIX,
    lock, map,
};
use crate::platform::{file as platform, removal, sync};

/// The operating system's file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn has_sockets(&self) -> bool {
        true
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        match fs::read_dir(dir) {
            // Windows may say only that the path was not found.
            Err(_) if dir.is_file() => Err(io::ErrorKind::NotADirectory.into()),
            entries => entries?.map(|entry| Ok(entry?.file_name())).collect(),
        }
    }

    fn open_dir(&self, dir: &Path) -> io::Result<Box<dyn DiskDir>> {
        Ok(Box::new(platform::open_dir(dir)?))
    }

    fn identify(&self, path: &Path) -> io::Result<Identity> {
        let (metadata, file) = platform::identify(path)?;
        Ok(Identity { file, size: metadata.len(), modified: metadata.modified().ok() })
    }

    fn identify_busy(&self, path: &Path) -> io::Result<Identity> {
        let (size, file) = platform::identify_untimed(path)?;
        Ok(Identity { file, size, modified: None })
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let file = OpenOptions::new().read(true).write(true).create_new(true).open(path)?;
        removal::hold(&file);
        Ok(Box::new(file))
    }

    fn create_temporary(&self, dir: &Path) -> io::Result<(PathBuf, Box<dyn DiskFile>)> {
        let mut builder = tempfile::Builder::new();
        platform::honour_umask(builder.prefix(TEMPORARY_PREFIX).suffix(TEMPORARY_SUFFIX));
        let (file, path) = builder.tempfile_in(dir)?.keep()?;
        Ok((path, Box::new(file)))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let open = || OpenOptions::new().read(true).write(access == Access::Write).open(path);
        let mut file = open()?;
        if !removal::hold(&file) {
            // It was removed, and this fails; or it was a manifest, and this opens a later one.
            file = open()?;
            removal::hold(&file);
        }
        Ok(Box::new(file))
    }

    fn open_output(&self, path: &Path, may_create: bool) -> io::Result<Box<dyn DiskFile>> {
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other(
                "it is not a regular file, so it cannot be cut back after a crash",
            ));
        }
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(may_create).truncate(false);
        Ok(Box::new(platform::open_locked(&mut options, path)?.ok_or(io::ErrorKind::WouldBlock)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        platform::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        removal::remove(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Lock>>> {
        Ok(lock::FileLock::try_take(path)?.map(|lock| Box::new(lock) as _))
    }

    fn lock_holder(&self, path: &Path) -> Option<u32> {
        lock::holder(path)
    }

    fn free_bytes(&self, dir: &Path) -> io::Result<u64> {
        fs2::available_space(dir)
    }

    fn set_reserve(&self, path: &Path, bytes: u64) -> io::Result<()> {
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        if bytes <= file.metadata()?.len() {
            return file.set_len(bytes);
        }
        fs2::FileExt::allocate(&file, bytes)
    }

    fn anchor(&self, path: &Path) -> io::Result<PathBuf> {
        std::path::absolute(path)
    }
}

impl DiskDir for fs::File {
    fn sync(&self) -> io::Result<()> {
        sync::sync_folder(self)
    }
}

impl DiskFile for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        platform::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        platform::write_at(self, bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        sync::sync_file(self)
    }

    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(map::finished_file(self)?))
    }
}
