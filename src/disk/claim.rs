//! A writer's claim on its folder.
//!
//! The lock keeps other writers out, but not `rm`, `mv` or a backup that is copied over the store.
//! A path then names another store, which must not be touched. So the writer remembers which files
//! are its own, and looks again before it changes anything.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Disk, DiskDir, FileName, Identity};
use crate::error::{Error, Result};

#[derive(Debug)]
pub struct Claim {
    disk: Arc<dyn Disk>,
    path: Arc<Path>,
    /// Kept open, so that a process that has run out of descriptors can still sync it.
    pub dir: Box<dyn DiskDir>,
    lock: Option<Identity>,
    manifest: Mutex<Manifest>,
    /// What showed that the claim is lost. It is never won back.
    lost: OnceLock<String>,
}

#[derive(Debug, Default)]
struct Manifest {
    identity: Option<Identity>,
    /// The writer itself is replacing it, so a change proves nothing.
    is_changing: bool,
}

impl Claim {
    /// Claims a folder whose lock was just taken.
    pub fn new(disk: Arc<dyn Disk>, path: Arc<Path>) -> Result<Self> {
        let dir = disk.open_dir(&path).map_err(|error| Error::io("open", &*path, error))?;
        let (manifest, lost) = Default::default();
        let mut claim = Self { disk, path, dir, lock: None, manifest, lost };
        claim.lock = claim.identify(&FileName::Lock)?;
        claim.manifest.get_mut().identity = claim.identify(&FileName::Manifest)?;
        Ok(claim)
    }

    /// Fails unless the lock and the manifest are still the ones that this writer knows.
    pub fn check(&self) -> Result<()> {
        let manifest = self.manifest.lock();
        let lock_file = self.lock.map(|lock| lock.file);
        self.require(&FileName::Lock, |found| found.map(|lock| lock.file) == lock_file)?;
        self.require(&FileName::Manifest, |found| {
            manifest.is_changing || found == manifest.identity
        })
    }

    /// Runs the writer's own replacement of the manifest.
    pub fn replace_manifest(&self, replace: impl FnOnce() -> Result<()>) -> Result<()> {
        self.check()?;
        self.manifest.lock().is_changing = true;
        let replaced = replace();
        let identity = self.identify(&FileName::Manifest)?;
        *self.manifest.lock() = Manifest { identity, is_changing: false };
        replaced
    }

    /// Fails, from now on, unless a name stands for what the writer expects.
    pub fn require(
        &self,
        name: &FileName,
        is_ours: impl Fn(Option<Identity>) -> bool,
    ) -> Result<()> {
        if self.lost.get().is_none() {
            let found = self.identify(name)?;
            if is_ours(found) {
                return Ok(());
            }
            let fate = if found.is_some() { "was changed by something else" } else { "is gone" };
            self.lost.get_or_init(|| format!("{name} {fate}"));
        }
        let cause = self.lost.get().cloned().unwrap_or_default();
        Err(Error::Replaced { path: self.path.to_path_buf(), cause })
    }

    fn identify(&self, name: &FileName) -> Result<Option<Identity>> {
        let path = self.path.join(name.to_string());
        // Only the manifest is known by its time, and a journal is looked at between its syncs.
        let found = match name {
            FileName::Manifest => self.disk.identify(&path),
            _ => self.disk.identify_busy(&path),
        };
        match found {
            Ok(identity) => Ok(Some(identity)),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(error) => Err(Error::io("look at", path, error)),
        }
    }
}
