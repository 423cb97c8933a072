use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::options::Options;
use crate::disk::{Disk, RealDisk};
use crate::error::{Error, Result};
use crate::location::{display, is_fleet};
use crate::model::{Driver, Lease, Leasing, Setback, Stats, WriteBatch, Written};
use crate::share::{Client, Role, Served, open_shared};

/// A durable seen-set and frontier: in a folder, in a folder that is [shared](Options::shared)
/// between processes, or on Redis or Valkey as a fleet.
///
/// It is cheap to clone, and `Send + Sync`. Threads that commit together share their syncs.
///
/// ```
/// use seenlog::Store;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("crawl.seen");
/// let store = Store::open(&path)?;
/// assert!(store.insert("https://example.com/")?);
/// store.close()?;
///
/// let store = Store::open(&path)?;
/// assert!(!store.insert("https://example.com/")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store(Arc<Handle>);

struct Handle {
    location: Location,
    path: PathBuf,
    leasing: Leasing,
    is_aborted: AtomicBool,
    has_leased: AtomicBool,
}

pub(super) enum Location {
    Folder(Served),
    /// A folder that another process had open first.
    Client(Client),
    #[cfg(feature = "fleet")]
    Fleet(crate::fleet::Fleet),
}

/// # Opening and closing
impl Store {
    /// Opens a store with the default [`Options`], creating an exact one if there is none. The
    /// location is a folder, or a fleet's address such as `redis://host:6379/0#name`.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(location)
    }

    /// Opens a store only to read it. See [`Options::read_only`].
    pub fn open_read_only(location: impl AsRef<Path>) -> Result<Self> {
        Options::new().read_only(true).open(location)
    }

    pub(super) fn open_with(path: &Path, Options(setup): &Options) -> Result<Self> {
        if is_fleet(path) {
            #[cfg(feature = "fleet")]
            return crate::fleet::Fleet::open(&path.to_string_lossy(), &setup.config).map(
                |fleet| {
                    Self::at(Location::Fleet(fleet), display(path).into(), setup.config.leasing)
                },
            );
            #[cfg(not(feature = "fleet"))]
            return Err(Error::Unsupported {
                path: display(path).into(),
                operation: "a fleet",
                cause: "seenlog was built without its `fleet` feature; turn that on, or name a folder",
            });
        }
        let role = match setup.config.is_shared {
            true => open_shared(path, setup)?,
            false => Role::Opener(Served::open(path, setup, false)?),
        };
        let location = match role {
            Role::Opener(served) => Location::Folder(served),
            Role::Client(writer) => Location::Client(Client::new(path, setup, writer)?),
        };
        Ok(Self::at(location, setup.folder(path)?.path().into(), setup.config.leasing))
    }

    fn at(location: Location, path: PathBuf, leasing: Leasing) -> Self {
        let (is_aborted, has_leased) = Default::default();
        Self(Arc::new(Handle { location, path, leasing, is_aborted, has_leased }))
    }

    /// The store's folder as an absolute path, or its fleet's address without the password.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// What [`Options::max_attempts`] was when it was opened.
    pub fn max_attempts(&self) -> u32 {
        self.0.leasing.max_attempts
    }

    /// What [`Options::host_delay`] was when it was opened, if that was set.
    pub fn host_delay(&self) -> Option<Duration> {
        self.0.leasing.host_delay
    }

    /// Makes every change so far survive a power cut, whatever the store's durability. In a fleet,
    /// the server's settings decide that.
    pub fn sync(&self) -> Result<()> {
        self.driver().sync()
    }

    /// The store's settings and sizes.
    pub fn stats(&self) -> Result<Stats> {
        self.driver().stats()
    }

    /// Empties the journal into the snapshots, and makes one of them, without what is
    /// forgotten, expired or done. It needs room for a second copy of the store meanwhile. With
    /// less, it frees what it can, and then fails.
    ///
    /// A store does enough of this by itself. Compact it to have it as small and quick to open as
    /// can be. A fleet does not offer it.
    pub fn compact(&self) -> Result<()> {
        self.driver().compact()
    }

    /// Syncs the store and releases it. Leases still out are pending again.
    ///
    /// Dropping a store does the same, but can only log a failure. If it has clones, it is synced
    /// now, and released when the last of them goes.
    pub fn close(self) -> Result<()> {
        match Arc::try_unwrap(self.0) {
            Ok(mut handle) => handle.close(),
            Err(handle) => match Self(handle).sync() {
                Err(Error::ReadOnly { .. }) => Ok(()),
                synced => synced,
            },
        }
    }

    /// As [`close`](Self::close), but counts a crash against the leases still out. Call it when an
    /// error ends the crawl, so that a page which causes that error every time is parked in the end.
    pub fn abort(self) -> Result<()> {
        self.0.is_aborted.store(true, Ordering::Relaxed);
        self.close()
    }
}

impl Store {
    pub(super) fn location(&self) -> &Location {
        &self.0.location
    }

    pub(super) fn has_leased(&self) -> &AtomicBool {
        &self.0.has_leased
    }

    #[inline]
    pub(super) fn driver(&self) -> &dyn Driver {
        match &self.0.location {
            Location::Folder(served) => &**served,
            Location::Client(client) => client,
            #[cfg(feature = "fleet")]
            Location::Fleet(fleet) => fleet,
        }
    }

    /// `None` unless this process has the files open itself.
    pub(crate) fn folder(&self) -> Option<&Served> {
        if let Location::Folder(served) = &self.0.location { Some(served) } else { None }
    }

    /// Whether its other handles may be on machines with other files.
    pub(crate) fn spans_machines(&self) -> bool {
        !matches!(self.0.location, Location::Folder(_) | Location::Client(_))
    }

    /// The disk that it is on, and its output files too.
    pub(crate) fn disk(&self) -> Arc<dyn Disk> {
        self.folder().map_or(Arc::new(RealDisk), |it| it.state.space.files.folder.disk())
    }

    /// Makes any change. If a limit refuses it, each of its pages fails an attempt, or a page that
    /// always meets the limit would come back for ever.
    pub(crate) fn write(&self, mut leases: Vec<Lease>, batch: &WriteBatch) -> Result<Written> {
        match batch.check(&leases).and_then(|()| self.driver().write(&mut leases, batch)) {
            Err(error @ Error::Invalid { what: "lease", .. }) => Err(error),
            Err(error @ (Error::TooLarge { .. } | Error::Invalid { .. }))
                if batch.completes_pages() =>
            {
                let reason = format!("its links or values were refused: {error}");
                for lease in leases {
                    self.set_back(lease, Setback::Rejected(&reason))?;
                }
                Err(error)
            }
            written => written,
        }
    }
}

impl Handle {
    fn close(&mut self) -> Result<()> {
        let by_crash = std::mem::take(self.is_aborted.get_mut());
        match &mut self.location {
            Location::Folder(served) => served.shut_down(by_crash),
            Location::Client(client) => client.close(by_crash),
            #[cfg(feature = "fleet")]
            Location::Fleet(fleet) => fleet.close(by_crash),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if *self.is_aborted.get_mut()
            && let Err(error) = self.close()
        {
            log::warn!("{error}");
        }
    }
}

/// For simulators.
#[cfg(feature = "internals")]
#[doc(hidden)]
impl Store {
    fn served(&self) -> &Served {
        self.folder().expect("simulators open folders")
    }

    pub fn step(&self, step: crate::folder::engine::Step) -> Result<bool> {
        self.served().writer()?.step(step)
    }

    /// Serves a connection on which a client says `input`, and returns the replies.
    pub fn serve_bytes(&self, input: &[u8]) -> Vec<u8> {
        crate::share::serve_bytes(self.served().hub.clone(), input)
    }

    pub fn is_checkpoint_due(&self, digests: usize) -> bool {
        self.served().writer().is_ok_and(|writer| writer.is_checkpoint_due(digests))
    }

    pub fn hosts_in_memory(&self) -> usize {
        self.served().writer().map_or(0, |writer| writer.hosts_in_memory())
    }

    pub fn would_wait(&self, digests: usize) -> bool {
        self.served().writer().is_ok_and(|writer| writer.would_wait(digests))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.path()).finish_non_exhaustive()
    }
}
