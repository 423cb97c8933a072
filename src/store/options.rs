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

/// Each is a method that sets one field of the configuration.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($arg:ident: $type:ty) => $($field:ident).+ = $value:expr;)*) => {
        impl Options {$(
            $(#[$doc])*
            pub fn $name(mut self, $arg: $type) -> Self {
                self.0.config.$($field).+ = $value;
                self
            }
        )*}
    };
}

impl Options {
    /// The defaults: an exact store, synced, created if there is none.
    pub fn new() -> Self {
        Self::default()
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

setters! {
    /// *At creation:* exact (the default) or bitmap.
    mode(mode: Mode) => mode = Some(mode);

    /// *At creation:* how many keys to size the bitmaps for. Bitmap mode needs it.
    capacity(keys: u64) => capacity = Some(keys);

    /// *At creation:* the share of new keys that bitmap mode may call seen when at its capacity.
    /// The default is 0.01.
    error_rate(rate: f64) => error_rate = Some(rate);

    /// Lets a bitmap store go on however many new keys it calls seen. By default it answers with
    /// [`Error::Overfull`](crate::Error::Overfull) once that share is three times its error rate, which takes about 1.4
    /// times its capacity. In a shared store, the writer's choice holds for all.
    overfill(overfill: bool) => may_overfill = overfill;

    /// *At creation:* normalises URLs before they are hashed.
    normalize(rules: Normalization) => normalize = Some(rules);

    /// *At creation:* names what the keys are, so that a program with other keys is refused.
    /// The default is [`URL_KEY_SCHEME`](crate::URL_KEY_SCHEME).
    key_scheme(name: impl Into<String>) => key_scheme = Some(name.into());

    /// *At creation:* calls a key new again this long after it was last new or forced.
    expire_after(lifetime: Duration) => expire_after = Some(lifetime);

    /// *At creation:* the order of leases among entries of equal priority.
    order(order: Order) => order = Some(order);

    /// *At creation:* what shares a delay, a limit of leases and a quota. The default is a host.
    group_by(group_by: GroupBy) => group_by = Some(group_by);

    /// *At creation:* whether a folder keeps [what became of each URL](Store::status). The default is to.
    history(history: bool) => history = Some(history);

    /// The budget for recent keys and entries: 256 MiB by default, and at least 1 MiB. It is
    /// taken only as needed.
    memory(bytes: u64) => memory = Some(bytes);

    /// What a change has survived by the time that its call returns.
    durability(durability: Durability) => durability = durability;

    /// Whether to create the store if there is none. The default is to.
    create(create: bool) => must_exist = !create;

    /// Opens a fixed view of the store as it now stands. That works beside a live writer without
    /// holding it up, and creates and changes nothing.
    read_only(read_only: bool) => read_only = read_only;

    /// Lets any number of processes use one folder. The first is its writer, and the others make
    /// their calls through it. When the writer ends or is killed, another takes over.
    ///
    /// If it is read-only too, it gives the writer's live figures while there is a writer. A fleet
    /// is always shared.
    shared(shared: bool) => is_shared = shared;

    /// Whether a writer listens on a local socket, so that other processes can steer and share the
    /// store. The default is to. Only those who may write to the store can connect.
    listen(listen: bool) => refuses_clients = !listen;

    /// The most leases that one host may have out. A host's own setting wins over this, and
    /// this over the store's default. Without any of them, there is no limit.
    per_host(leases: u32) => leasing.per_host = Some(leases);

    /// The least time between the starts of two leases of one host. A host's own setting wins
    /// over this, and this over the store's default. Without any of them, there is none.
    host_delay(delay: Duration) => leasing.host_delay = Some(delay);

    /// Once this many different pages of a host have failed in a row, the host takes the blame, and
    /// its failures cost no attempts. It rests, and is probed with one page at a time until a page is
    /// done. The default is 5. With 0, [`fail`](crate::Store::fail) always blames the page.
    rest_after_failures(pages: u32) => leasing.rest_after_failures = Some(pages).filter(|&pages| pages > 0);

    /// How long a failing host is waited for: ten minutes by default. After that it is
    /// [down](crate::HostState::Down), and its entries no longer keep the crawl from being drained.
    max_outage(time: Duration) => leasing.max_outage = time;

    /// After this many failed attempts an entry is parked as failed. The default is 3.
    max_attempts(attempts: u32) => leasing.max_attempts = attempts;

    /// The wait after a first failed attempt: a second by default. It doubles with each further
    /// one, up to an hour.
    backoff(wait: Duration) => leasing.backoff = wait;

    /// How long a lease lasts unless renewed: ten minutes by default; `Duration::MAX` for ever.
    lease_timeout(timeout: Duration) => leasing.lease_timeout = timeout;

    /// Prefers the hosts with the fewest leases out, and only then goes by priority.
    least_busy_first(least_busy_first: bool) => leasing.least_busy_first = least_busy_first;
}
