//! Removing a large file without holding up the disk.
//!
//! Freeing a gigabyte at once can delay every sync on the disk by tens of milliseconds or more, so a
//! removed file is cut down in steps. That must not befall one that is still being read: each
//! handle holds a shared lock, and a file is cut only once it has no name and no such holder.

pub use imp::*;

#[cfg(target_os = "linux")]
mod imp {
    use std::fs::{self, File, OpenOptions};
    use std::io;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    pub(super) const STEP_BYTES: u64 = 8 << 20;

    /// Keeps a file whole for as long as this handle lasts. Returns false if that comes too late,
    /// because it has lost its name since it was opened.
    pub fn hold(file: &File) -> bool {
        // Only a file without a name is ever locked against this. Where there are no locks, none
        // is cut.
        let _ = fs2::FileExt::try_lock_shared(file);
        !is_nameless(file)
    }

    pub fn remove(path: &Path) -> io::Result<()> {
        let size = fs::symlink_metadata(path)?.len();
        let large = (size > STEP_BYTES && !is_on_overlay(path))
            .then(|| OpenOptions::new().write(true).open(path));
        fs::remove_file(path)?;
        if let Some(Ok(file)) = large
            && is_nameless(&file)
            && fs2::FileExt::try_lock_exclusive(&file).is_ok()
        {
            // Whatever this leaves is freed at once when the file is closed.
            let _ =
                (0..size / STEP_BYTES).rev().try_for_each(|steps| file.set_len(steps * STEP_BYTES));
        }
        Ok(())
    }

    /// There, opening a file of a lower layer for writing would copy all of it first.
    pub(super) fn is_on_overlay(path: &Path) -> bool {
        const OVERLAY_MAGIC: rustix::fs::FsWord = 0x794c_7630;
        rustix::fs::statfs(path).is_ok_and(|system| system.f_type == OVERLAY_MAGIC)
    }

    fn is_nameless(file: &File) -> bool {
        file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    pub use std::fs::remove_file as remove;

    pub fn hold(_file: &std::fs::File) -> bool {
        true
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::{self, File};
    use std::path::PathBuf;

    use tempfile::TempDir;

    use super::*;
    use crate::disk::{Access, Disk, RealDisk};

    const SIZE: u64 = 3 * imp::STEP_BYTES + 1;

    /// A large file, and a handle that does not hold it.
    fn large_file() -> (TempDir, PathBuf, File) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("large");
        let file = File::create(&path).unwrap();
        file.set_len(SIZE).unwrap();
        (folder, path, file)
    }

    #[test]
    fn a_file_that_nobody_holds_is_cut_down_and_a_late_holder_is_told() {
        let (_folder, path, file) = large_file();
        let left = if imp::is_on_overlay(&path) { SIZE } else { 0 };
        remove(&path).unwrap();
        assert_eq!(file.metadata().unwrap().len(), left);
        assert!(!hold(&file));
    }

    #[test]
    fn a_file_that_is_open_stays_whole() {
        let (folder, path, _) = large_file();
        let other = folder.path().join("created");
        let created = RealDisk.create(&other).unwrap();
        created.truncate(SIZE).unwrap();
        for (file, path) in [(RealDisk.open(&path, Access::Read).unwrap(), path), (created, other)]
        {
            RealDisk.remove(&path).unwrap();
            assert!(!path.exists());
            assert_eq!(file.size().unwrap(), SIZE);
        }
    }

    #[test]
    fn a_file_with_another_name_stays_whole() {
        let (folder, path, file) = large_file();
        let [link, copy] = ["link", "copy"].map(|name| folder.path().join(name));
        std::os::unix::fs::symlink(&path, &link).unwrap();
        fs::hard_link(&path, copy).unwrap();
        remove(&link).unwrap();
        remove(&path).unwrap();
        assert_eq!(file.metadata().unwrap().len(), SIZE);
    }
}
