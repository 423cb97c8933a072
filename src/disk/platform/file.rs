//! The file calls of the store that the standard library does not make portable.

use std::io;
use std::path::Path;

pub use imp::*;

/// A file's size, and the numbers that [`identify`] gives.
///
/// Once Linux has been asked for a file's times, it stamps the next write with a finer clock. That
/// changes the inode, which on some file systems costs the next sync a second write to the disk.
pub fn identify_untimed(path: &Path) -> io::Result<(u64, (u64, u64))> {
    // Old kernels and some sandboxes refuse this call.
    #[cfg(target_os = "linux")]
    if let Ok(found) = {
        use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
        statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE)
    } {
        let device = rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor);
        return Ok((found.stx_size, (device, found.stx_ino)));
    }
    identify(path).map(|(metadata, numbers)| (metadata.len(), numbers))
}

#[cfg(unix)]
mod imp {
    use std::fs::{self, File, Metadata, OpenOptions};
    use std::io;
    use std::os::unix::fs::{FileExt, MetadataExt};
    use std::path::Path;

    use rustix::io::Errno;
    use rustix::process::{Pid, test_kill_process};

    use crate::disk::platform::uninherited::Uninherited;

    pub type LockedFile = Uninherited<File>;

    pub use std::fs::rename;

    pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.read_at(buffer, offset)
    }

    pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
        file.write_at(bytes, offset)
    }

    pub fn open_dir(dir: &Path) -> io::Result<File> {
        File::open(dir)
    }

    /// A file's metadata, and the numbers of its device and of the file itself.
    pub fn identify(path: &Path) -> io::Result<(Metadata, (u64, u64))> {
        let metadata = fs::metadata(path)?;
        let numbers = (metadata.dev(), metadata.ino());
        Ok((metadata, numbers))
    }

    /// Opens a file for one writer, while anyone may read it. `None` if another writer has it.
    pub fn open_locked(options: &mut OpenOptions, path: &Path) -> io::Result<Option<LockedFile>> {
        let file = Uninherited::open(|| options.open(path))?;
        match fs2::FileExt::try_lock_exclusive(&*file) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            locked => locked.map(|()| Some(file)),
        }
    }

    /// Closing the file would not do while a child that is being started shares it.
    pub fn unlock(file: &File) {
        let _ = fs2::FileExt::unlock(file);
    }

    /// Whether the writer that signed a locked file with this process id still runs.
    pub fn holder_is_alive(_path: &Path, pid: u32) -> bool {
        let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
        pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
    }
}

#[cfg(windows)]
mod imp {
    use std::fs::{File, Metadata, OpenOptions};
    use std::io;
    use std::os::windows::fs::{FileExt, OpenOptionsExt};
    use std::path::Path;
    use std::time::{Duration, Instant};

    pub type LockedFile = File;

    /// Without this flag a folder cannot be opened.
    const BACKUP_SEMANTICS: u32 = 0x0200_0000;
    /// `FILE_SHARE_READ | FILE_SHARE_DELETE`.
    const SHARE_ALL_BUT_WRITING: u32 = 0x1 | 0x4;
    const ERROR_ACCESS_DENIED: i32 = 5;
    const ERROR_SHARING_VIOLATION: i32 = 32;
    const RENAME_PATIENCE: Duration = Duration::from_secs(5);

    /// A file that is open may refuse to be replaced. Readers and virus scanners soon close it.
    pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
        let started = Instant::now();
        loop {
            let outcome = std::fs::rename(from, to);
            let code = outcome.as_ref().err().and_then(io::Error::raw_os_error);
            let is_in_use = matches!(code, Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION));
            if !is_in_use || started.elapsed() > RENAME_PATIENCE {
                return outcome;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.seek_read(buffer, offset)
    }

    pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
        file.seek_write(bytes, offset)
    }

    pub fn open_dir(dir: &Path) -> io::Result<File> {
        OpenOptions::new().write(true).custom_flags(BACKUP_SEMANTICS).open(dir)
    }

    /// A file's metadata, and the numbers of its volume and of the file itself.
    pub fn identify(path: &Path) -> io::Result<(Metadata, (u64, u64))> {
        let file = OpenOptions::new().access_mode(0).custom_flags(BACKUP_SEMANTICS).open(path)?;
        let numbers = winapi_util::file::information(&file)?;
        Ok((file.metadata()?, (numbers.volume_serial_number(), numbers.file_index())))
    }

    /// Opens a file for one writer, while anyone may read it. `None` if another writer has it.
    ///
    /// A lock here would keep readers out too, so the handle refuses to share writing instead.
    pub fn open_locked(options: &mut OpenOptions, path: &Path) -> io::Result<Option<File>> {
        match options.share_mode(SHARE_ALL_BUT_WRITING).open(path) {
            Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Closing the file does it.
    pub fn unlock(_file: &File) {}

    /// Whether a writer has this file open. Windows soon gives a dead process's id to another, so
    /// the id would prove little. A writer that comes during the look is turned away, and retries.
    pub fn holder_is_alive(path: &Path, _pid: u32) -> bool {
        matches!(open_locked(OpenOptions::new().read(true), path), Ok(None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_look_without_the_times_finds_the_same_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        assert_eq!(identify_untimed(&path).unwrap_err().kind(), io::ErrorKind::NotFound);
        std::fs::write(&path, "frames").unwrap();
        assert_eq!(identify_untimed(&path).unwrap(), (6, identify(&path).unwrap().1));
    }
}
