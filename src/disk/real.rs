use std::borrow::Borrow;
use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{
    Access, Disk, DiskDir, DiskFile, FileName, Identity, Lock, Mapping, TEMPORARY_PREFIX,
    TEMPORARY_SUFFIX, lock, map, rights,
};
use crate::disk::platform::{file as platform, removal, sync};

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

    #[cfg(unix)]
    fn create_private_dir(&self, path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o700).create(path)
    }

    fn copy_rights(&self, store: &Path, copy: &Path, is_folder_new: bool) {
        rights::copy(store, copy, is_folder_new);
    }

    fn hide_from_git(&self, dir: &Path) {
        if let Ok(file) = rights::create(&dir.join(FileName::GitIgnore.to_string())) {
            let _ = platform::write_at(&file, b"*\n", 0);
        }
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
        let file = rights::create(path)?;
        removal::hold(&file);
        Ok(plain(file))
    }

    #[cfg(unix)]
    fn create_with_mode(&self, path: &Path, mode: u32) -> io::Result<Box<dyn DiskFile>> {
        let mut options = OpenOptions::new();
        Ok(plain(options.read(true).write(true).create_new(true).mode(mode).open(path)?))
    }

    fn create_temporary(&self, dir: &Path) -> io::Result<(PathBuf, Box<dyn DiskFile>)> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(TEMPORARY_PREFIX).suffix(TEMPORARY_SUFFIX);
        let (file, path) = builder.make_in(dir, rights::create)?.keep()?;
        Ok((path, plain(file)))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let open = || OpenOptions::new().read(true).write(access == Access::Write).open(path);
        let mut file = open()?;
        if !removal::hold(&file) {
            // It was removed, and this fails; or it was a manifest, and this opens a later one.
            file = open()?;
            removal::hold(&file);
        }
        Ok(plain(file))
    }

    fn open_output(&self, path: &Path, may_create: bool) -> io::Result<Box<dyn DiskFile>> {
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other(
                "it is not a regular file, so it cannot be cut back after a crash",
            ));
        }
        let mut options = OpenOptions::new();
        // Windows keeps other writers out, and cannot shorten a file that is open for appending.
        options.read(true).write(true).append(cfg!(unix)).create(may_create).truncate(false);
        let file = platform::open_locked(&mut options, path)?.ok_or(io::ErrorKind::WouldBlock)?;
        Ok(Box::new(RealFile(file, cfg!(unix))))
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
        rights::create_if_absent(path)?;
        let file = OpenOptions::new().write(true).open(path)?;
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

/// An open file, and whether it is open for appending.
struct RealFile<F>(F, bool);

fn plain(file: fs::File) -> Box<dyn DiskFile> {
    Box::new(RealFile(file, false))
}

impl<F: Borrow<fs::File> + Send + Sync> DiskFile for RealFile<F> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.borrow().metadata()?.len())
    }

    #[cfg(unix)]
    fn mode(&self) -> io::Result<u32> {
        Ok(self.0.borrow().metadata()?.mode() & 0o666)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        platform::read_at(self.0.borrow(), buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        match self {
            // Systems differ on where a write at an offset would go.
            Self(file, true) => io::Write::write(&mut file.borrow(), bytes),
            Self(file, false) => platform::write_at(file.borrow(), bytes, offset),
        }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.borrow().set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        sync::sync_file(self.0.borrow())
    }

    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(map::finished_file(self.0.borrow())?))
    }
}
