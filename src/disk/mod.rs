//! The one seam to the file system.
//!
//! Each method is one call with one effect: nothing syncs behind the caller's back, so a
//! simulated disk can fail or cut the power between any two of them.

mod claim;
mod folder;
mod lock;
pub mod map;
mod names;
pub mod platform;
mod real;
mod reserve;
mod rights;
#[cfg(feature = "internals")]
pub mod sim;

use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use folder::{Draft, File, Folder, drafted};
pub use names::{FileName, Kind};
pub use real::RealDisk;
pub use reserve::Reserve;

/// What the names of temporary files start with.
pub const TEMPORARY_PREFIX: &str = "seenlog-";
/// What the names of temporary files end with.
pub const TEMPORARY_SUFFIX: &str = ".tmp";

/// A file system.
pub trait Disk: Debug + Send + Sync {
    /// Makes one folder, whose parent must exist. Fails with `AlreadyExists`.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// As [`Self::create_dir`], for a folder that only its owner may enter.
    fn create_private_dir(&self, path: &Path) -> io::Result<()> {
        self.create_dir(path)
    }
    /// Gives the owner, group and modes of a store to the locked folder that is to hold its copy.
    fn copy_rights(&self, _store: &Path, _copy: &Path, _is_folder_new: bool) {}
    /// Tells Git to ignore a folder, unless that has a `.gitignore`. Nothing depends on it.
    fn hide_from_git(&self, _dir: &Path) {}
    /// The names in a folder. Fails with `NotFound` or `NotADirectory`.
    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>>;
    /// Opens a folder, to sync it.
    fn open_dir(&self, dir: &Path) -> io::Result<Box<dyn DiskDir>>;
    /// What a name stands for now. Fails with `NotFound` or `NotADirectory`.
    fn identify(&self, path: &Path) -> io::Result<Identity>;
    /// The same without [`Identity::modified`], for a file that is written and synced often.
    fn identify_busy(&self, path: &Path) -> io::Result<Identity> {
        Ok(Identity { modified: None, ..self.identify(path)? })
    }
    /// Makes an empty file of a store, for reading and writing. Fails with `AlreadyExists`.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    /// As [`Self::create`], with no more than these Unix permissions.
    fn create_with_mode(&self, path: &Path, _mode: u32) -> io::Result<Box<dyn DiskFile>> {
        self.create(path)
    }
    /// Makes an empty file with an unused temporary name. It stays until renamed or removed.
    fn create_temporary(&self, dir: &Path) -> io::Result<(PathBuf, Box<dyn DiskFile>)>;
    /// Opens a file that exists.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// Opens a regular file outside the store for this writer alone. Fails with `WouldBlock`.
    ///
    /// Where another program could change its length, each write goes to its end, whatever the
    /// offset. So none overwrites a byte, or leaves a hole.
    fn open_output(&self, path: &Path, may_create: bool) -> io::Result<Box<dyn DiskFile>>;
    /// Renames a file, replacing `to` atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file's name. Open handles and mappings keep working.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Takes the writer's lock, creating its file if needed. `None` if someone holds it.
    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Lock>>>;
    /// The process id of the lock's holder, if there is a live one. Takes no lock.
    fn lock_holder(&self, path: &Path) -> Option<u32>;
    /// The room left on the file system that holds a folder.
    fn free_bytes(&self, dir: &Path) -> io::Result<u64>;
    /// Has a file hold this much room, with nothing of worth in it. Creates it if needed.
    fn set_reserve(&self, path: &Path, bytes: u64) -> io::Result<()>;
    /// A spelling of the path that outlasts a change of the working directory.
    fn anchor(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.to_owned())
    }
    /// Whether its paths are the system's own, so that a socket can lie among them.
    fn has_sockets(&self) -> bool {
        false
    }
}

/// An open folder.
pub trait DiskDir: Debug + Send + Sync {
    /// Makes its entries durable.
    fn sync(&self) -> io::Result<()>;
}

/// Enough to tell a file from another, and from itself after a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The device and the inode, where the system has them.
    pub file: (u64, u64),
    /// The file's length.
    pub size: u64,
    /// When it was last written.
    pub modified: Option<SystemTime>,
}

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading only.
    Read,
    /// Reading and writing.
    Write,
}

/// An open file.
pub trait DiskFile: Send + Sync {
    /// The file's length.
    fn size(&self) -> io::Result<u64>;
    /// Its Unix permissions.
    fn mode(&self) -> io::Result<u32> {
        Ok(0o666)
    }
    /// Reads some bytes, and returns how many: 0 at the end of the file.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes some bytes, and returns how many.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    /// Shortens the file.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes the file's contents and length durable, but not its name.
    fn sync(&self) -> io::Result<()>;
    /// Maps the whole of a finished file, which must never change again.
    fn map(&self) -> io::Result<Box<dyn Mapping>>;
}

/// A finished file, in memory.
pub trait Mapping: Send + Sync {
    /// The file's contents.
    fn bytes(&self) -> &[u8];
    /// Starts to read a range from the disk, without waiting for it.
    fn will_need(&self, _range: Range<usize>) {}
    /// Turns read-ahead off, so that a probe reads one page.
    fn expect_random_access(&self) {}
}

/// The writer's lock, held until dropped.
pub trait Lock: Send + Sync {}
