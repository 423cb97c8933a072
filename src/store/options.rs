use std::path::Path;
use std::time::Duration;

use super::handle::Store;
use crate::error::Result;
use crate::folder::engine::Setup;
use crate::model::key::Normalization;
use crate::model::{Durability, GroupBy, Mode, Order};

/// How to open a [`Store`], and what to create if there is none.
///
/// The settings marked *at creation* are kept with the store. Left unset, they take the store's
/// value; set to something else, they are refused with [`Error::Mismatch`](crate::Error::Mismatch).
///
/// ```
/// use seenlog::{Durability, Mode, Options};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("crawl.seen");
/// let store = Options::new()
///     .mode(Mode::Bitmap)
///     .capacity(1_000_000)
///     .durability(Durability::Process)
///     .open(&path)?;
/// store.close()?;
/// assert!(Options::new().mode(Mode::Exact).open(&path).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options(pub(crate) Setup);

impl Options {
    /// The defaults: an exact store, synced, created if there is none.
    pub fn new() -> Self {
        Self::default()
    }

    /// *At creation:* exact (the default) or bitmap.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.0.config.mode = Some(mode);
        self
    }

    /// *At creation:* how many keys to size the bitmaps for. Bitmap mode needs it.
    pub fn capacity(mut self, keys: u64) -> Self {
        self.0.config.capacity = Some(keys);
        self
    }

    /// *At creation:* the share of new keys that bitmap mode may call seen when at its capacity.
    /// The default is 0.01.
    pub fn error_rate(mut self, rate: f64) -> Self {
        self.0.config.error_rate = Some(rate);
        self
    }

    /// Lets a bitmap store go on however many new keys it calls seen. By default it answers with
    /// [`Error::Overfull`](crate::Error::Overfull) once that share is three times its error rate, which takes about 1.4
    /// times its capacity. In a shared store, the writer's choice holds for all.
    pub fn overfill(mut self, overfill: bool) -> Self {
        self.0.config.may_overfill = overfill;
        self
    }

    /// *At creation:* normalises URLs before they are hashed.
    pub fn normalize(mut self, rules: Normalization) -> Self {
        self.0.config.normalize = Some(rules);
        self
    }

    /// *At creation:* names what the keys are, so that a program with other keys is refused.
    /// The default is [`URL_KEY_SCHEME`](crate::URL_KEY_SCHEME).
    pub fn key_scheme(mut self, name: impl Into<String>) -> Self {
        self.0.config.key_scheme = Some(name.into());
        self
    }

    /// *At creation:* calls a key new again this long after it was last new or forced.
    pub fn expire_after(mut self, lifetime: Duration) -> Self {
        self.0.config.expire_after = Some(lifetime);
        self
    }

    /// *At creation:* the order of leases among entries of equal priority.
    pub fn order(mut self, order: Order) -> Self {
        self.0.config.order = Some(order);
        self
    }

    /// *At creation:* what shares a delay, a limit of leases and a quota. The default is a host.
    pub fn group_by(mut self, group_by: GroupBy) -> Self {
        self.0.config.group_by = Some(group_by);
        self
    }

    /// The budget for recent keys and entries: 256 MiB by default, and at least 1 MiB. It is
    /// taken only as needed.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.0.config.memory = Some(bytes);
        self
    }

    /// What a change has survived by the time that its call returns.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.0.config.durability = durability;
        self
    }

    /// Whether to create the store if there is none. The default is to.
    pub fn create(mut self, create: bool) -> Self {
        self.0.config.must_exist = !create;
        self
    }

    /// Opens a fixed view of the store as it now stands. That works beside a live writer without
    /// holding it up, and creates and changes nothing.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.0.config.read_only = read_only;
        self
    }

    /// Lets any number of processes use one folder. The first is its writer, and the others make
    /// their calls through it. When the writer ends or is killed, another takes over.
    ///
    /// If it is read-only too, it gives the writer's live figures while there is a writer. A fleet
    /// is always shared.
    pub fn shared(mut self, shared: bool) -> Self {
        self.0.config.is_shared = shared;
        self
    }

    /// Whether a writer listens on a local socket, so that other processes can steer and share the
    /// store. The default is to. Only those who may write to the store can connect.
    pub fn listen(mut self, listen: bool) -> Self {
        self.0.config.refuses_clients = !listen;
        self
    }

    /// The most leases that one host may have out. A host's own setting wins over this, and
    /// this over the store's default. Without any of them, there is no limit.
    pub fn per_host(mut self, leases: u32) -> Self {
        self.0.config.leasing.per_host = Some(leases);
        self
    }

    /// The least time between the starts of two leases of one host. A host's own setting wins
    /// over this, and this over the store's default. Without any of them, there is none.
    pub fn host_delay(mut self, delay: Duration) -> Self {
        self.0.config.leasing.host_delay = Some(delay);
        self
    }

    /// Once this many different pages of a host have failed in a row, the host takes the blame, and
    /// its failures cost no attempts. It rests, and is probed with one page at a time until a page is
    /// done. The default is 5. With 0, [`fail`](crate::Store::fail) always blames the page.
    pub fn rest_after_failures(mut self, pages: u32) -> Self {
        self.0.config.leasing.rest_after_failures = Some(pages).filter(|&pages| pages > 0);
        self
    }

    /// How long a failing host is waited for: ten minutes by default. After that it is
    /// [down](crate::HostState::Down), and its entries no longer keep the crawl from being drained.
    pub fn max_outage(mut self, time: Duration) -> Self {
        self.0.config.leasing.max_outage = time;
        self
    }

    /// After this many failed attempts an entry is parked as failed. The default is 3.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.0.config.leasing.max_attempts = attempts;
        self
    }

    /// The wait after a first failed attempt: a second by default. It doubles with each further
    /// one, up to an hour.
    pub fn backoff(mut self, wait: Duration) -> Self {
        self.0.config.leasing.backoff = wait;
        self
    }

    /// How long a lease lasts unless renewed: ten minutes by default; `Duration::MAX` for ever.
    pub fn lease_timeout(mut self, timeout: Duration) -> Self {
        self.0.config.leasing.lease_timeout = timeout;
        self
    }

    /// Prefers the hosts with the fewest leases out, and only then goes by priority.
    pub fn least_busy_first(mut self, least_busy_first: bool) -> Self {
        self.0.config.leasing.least_busy_first = least_busy_first;
        self
    }

    /// Swaps the disk, the clock and the background threads.
    #[cfg(feature = "internals")]
    #[doc(hidden)]
    pub fn environment(mut self, environment: crate::folder::engine::Environment) -> Self {
        self.0.environment = environment;
        self
    }

    /// For the tools that work on a closed store.
    #[cfg(feature = "internals")]
    #[doc(hidden)]
    pub fn setup(&self) -> &Setup {
        &self.0
    }

    /// Opens the store in a folder, recovering from a crash if there was one, or the fleet at an
    /// address such as `redis://host:6379/0#name`.
    pub fn open(&self, location: impl AsRef<Path>) -> Result<Store> {
        Store::open_with(location.as_ref(), self)
    }
}
