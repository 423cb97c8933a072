//! STORE and its flags: [`ReadArgs`] to look, [`WriteArgs`] to change, [`CreateArgs`] to add keys.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};

use super::term::{Failure, Outcome, message, signals, units, worse};
use crate::disk::platform::process::POLL_INTERVAL;
use crate::{
    Durability, Error, GroupBy, Mode, Normalization, Options, Order, Store, URL_KEY_SCHEME,
    location,
};

/// Below this rate, four bitmaps take more RAM than an exact store's 2 bytes a key.
const EXACT_IS_SMALLER_BELOW_RATE: f64 = 0.0024;

/// What a command does with keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    /// It hashes lines, which would match nothing in a store keyed by something else.
    FromLines,
    /// It makes no keys, so any key scheme will do.
    Any,
}

#[derive(clap::Args)]
pub struct ReadArgs {
    /// The store: a folder, or a fleet's address such as redis://host:6379/0#name
    #[arg(value_name = "STORE", value_parser = location_parser())]
    pub location: PathBuf,

    /// RAM for recent keys, buffers and a crawl's requests. An exact store takes about 2 bytes a key
    /// besides
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = units::parse_size)]
    pub memory: u64,

    /// Set by the commands that have such a flag.
    #[arg(skip)]
    pub overfill: bool,
}

impl ReadArgs {
    /// Opens a fixed view of the store, beside any writer.
    pub fn open(&self, keys: Keys) -> Outcome<Store> {
        Ok(self.options(keys).read_only(true).open(&self.location)?)
    }

    /// As [`Self::open`], but asks a live writer where there is one. Only that knows its run's limits.
    pub fn open_live(&self, keys: Keys) -> Outcome<Store> {
        Ok(self.options(keys).read_only(true).shared(true).open(&self.location)?)
    }

    pub fn options(&self, keys: Keys) -> Options {
        let options = Options::new().memory(self.memory).overfill(self.overfill).create(false);
        match keys {
            Keys::FromLines => options.key_scheme(URL_KEY_SCHEME),
            Keys::Any => options,
        }
    }
}

#[derive(clap::Args)]
pub struct WriteArgs {
    #[command(flatten)]
    pub read: ReadArgs,

    /// What a recorded key survives: a power cut (sync), or only the end of the process
    #[arg(long, value_name = "LEVEL", default_value = "sync", ignore_case = true)]
    #[arg(value_parser = one_of([("sync", Durability::Sync), ("process", Durability::Process)]))]
    pub durability: Durability,

    /// If the store is locked, wait this long for it, such as 30s
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = units::parse_duration)]
    wait: Duration,

    /// Make no socket, so that other processes cannot steer or share the store meanwhile
    #[arg(long)]
    no_listen: bool,
}

impl WriteArgs {
    /// Opens a store that exists to change it, through its writer if it has one.
    pub fn open(&self, keys: Keys) -> Outcome<Store> {
        self.open_with(&self.options(keys).shared(true))
    }

    fn open_with(&self, options: &Options) -> Outcome<Store> {
        self.when_unlocked(|| options.open(&self.read.location))
    }

    /// Tries to open the store until it is not locked, or `--wait` has run out.
    pub fn when_unlocked<T>(&self, open: impl Fn() -> crate::Result<T>) -> Outcome<T> {
        let started = Instant::now();
        loop {
            match open() {
                Err(Error::Locked { .. }) if started.elapsed() < self.wait => signals::check()?,
                opened => return Ok(opened?),
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// For a command that only looks, unless a flag asks for a change.
    pub fn open_to(&self, change: bool, keys: Keys) -> Outcome<Store> {
        if change { self.open(keys) } else { self.read.open_live(keys) }
    }

    pub fn options(&self, keys: Keys) -> Options {
        self.read.options(keys).durability(self.durability).listen(!self.no_listen)
    }
}

const CREATION: &str = "Settings of a new store (an old one keeps its own, and refuses others)";

#[derive(clap::Args)]
pub struct CreateArgs {
    #[command(flatten)]
    pub write: WriteArgs,

    /// exact never errs and grows as needed (the default); bitmap is fixed in size and sometimes
    /// calls a new key seen
    #[arg(long, help_heading = CREATION, ignore_case = true)]
    #[arg(value_parser = one_of([("exact", Mode::Exact), ("bitmap", Mode::Bitmap)]))]
    pub mode: Option<Mode>,

    /// The number of keys to size a bitmap store or a fleet for, such as 100M or 1e9
    #[arg(long, help_heading = CREATION, value_name = "N", value_parser = units::parse_count)]
    pub capacity: Option<u64>,

    /// How often a full bitmap store calls a new key seen [default: 0.01]
    #[arg(long, help_heading = CREATION, value_name = "P", value_parser = units::parse_rate)]
    pub error_rate: Option<f64>,

    /// Count spellings of one URL as one key: case of the host, default port, dot segments,
    /// percent escapes, fragment. Every command but dedup does so unasked, with --keep-routes
    #[arg(long, help_heading = CREATION)]
    pub normalize: bool,

    /// Count each spelling of a URL as a key of its own
    #[arg(long, help_heading = CREATION)]
    #[arg(conflicts_with_all = ["normalize", "sort_query", "keep_routes", "strip_sessions"])]
    #[arg(conflicts_with_all = ["strip_tracking", "strip_param"])]
    no_normalize: bool,

    /// Ignore the order of query parameters. Implies --normalize
    #[arg(long, help_heading = CREATION)]
    pub sort_query: bool,

    /// Keep a fragment that starts with / or !, for sites that route by it. Implies --normalize
    #[arg(long, help_heading = CREATION)]
    pub keep_routes: bool,

    /// Ignore session ids, such as ;jsessionid= and PHPSESSID. Implies --normalize
    #[arg(long, help_heading = CREATION)]
    pub strip_sessions: bool,

    /// Ignore utm_*, gclid, fbclid and their kind. Implies --normalize
    #[arg(long, help_heading = CREATION)]
    pub strip_tracking: bool,

    /// Ignore query parameters whose name matches, such as 'utm_*'. Repeatable. Implies --normalize
    #[arg(long, help_heading = CREATION, value_name = "GLOB")]
    pub strip_param: Vec<String>,

    /// Call a key new again this long after it was last new, such as 30d
    #[arg(long, help_heading = CREATION, value_name = "TIME")]
    #[arg(value_parser = units::parse_duration_with_unit)]
    pub expire_after: Option<Duration>,

    /// Which of the queued entries of one priority comes first: the oldest (the default) or the newest
    #[arg(long, help_heading = CREATION, ignore_case = true)]
    #[arg(value_parser = one_of([("fifo", Order::Fifo), ("lifo", Order::Lifo)]))]
    pub order: Option<Order>,

    /// What shares a delay, a limit and a quota: one host (the default), or all the hosts of a
    /// registered domain such as example.co.uk
    #[arg(long, help_heading = CREATION, value_name = "WHAT", ignore_case = true)]
    #[arg(value_parser = one_of([("host", GroupBy::Host), ("domain", GroupBy::Domain)]))]
    pub group_by: Option<GroupBy>,

    /// Keep nothing of what became of each URL: `seenlog list` then has nothing to show
    #[arg(long, help_heading = CREATION)]
    pub no_history: bool,
}

impl CreateArgs {
    pub fn location(&self) -> &Path {
        &self.write.read.location
    }

    pub fn memory(&self) -> u64 {
        self.write.read.memory
    }

    /// Opens the store for writing, and creates it if there is none.
    pub fn open(&self) -> Outcome<Store> {
        let store = self.open_with(&self.options())?;
        if let (Some(Mode::Bitmap), Some(rate)) = (self.mode, self.error_rate)
            && rate < EXACT_IS_SMALLER_BELOW_RATE
        {
            message::say(format_args!(
                "seenlog: note: below an error rate of about {}, exact mode needs less RAM than \
                 bitmap mode, and it never errs",
                units::show_rate(EXACT_IS_SMALLER_BELOW_RATE)
            ));
        }
        Ok(store)
    }

    /// Opens a store to push to, with [`Self::options`] as the caller has amended them. One without
    /// a frontier is refused now, and none such is created. A new one normalises unless told not to.
    pub fn open_frontier(&self, mut options: Options) -> Outcome<Store> {
        if self.mode == Some(Mode::Bitmap) {
            return Err(Failure::Usage("--mode bitmap has no frontier: use --mode exact".into()));
        }
        options.0.config.normalizes_by_default = !self.no_normalize;
        let store = match self.open_with(&options) {
            Err(Failure::Store(Error::Mismatch { setting: "normalize", .. })) => {
                self.renew_normalization(&options)?;
                self.open_with(&options)?
            }
            opened => opened?,
        };
        store.push_many(&[])?;
        Ok(store)
    }

    /// Opens a store for a setting that can come before the first seed. If there is no store, it
    /// creates the one that `push` would.
    pub fn open_to_prepare(&self) -> Outcome<Store> {
        let mut options = self.options().shared(true);
        // No line is hashed, so any key scheme will do.
        options.0.config.key_scheme = None;
        match self.open_with(&options.clone().create(false)) {
            Err(Failure::Store(Error::NotFound { .. })) => {
                let store = self.open_frontier(options)?;
                // Whoever mistypes the name must not think that their crawl has been steered.
                let location = location::display(self.location());
                message::say(format_args!("seenlog: created a new store at {location}"));
                Ok(store)
            }
            opened => opened,
        }
    }

    /// Gives a folder that has no key yet the rules that the flags ask for, since `rules` or `host`
    /// may have created it. A fleet cannot tell whether another process is using its old ones.
    fn renew_normalization(&self, options: &Options) -> Outcome {
        if location::is_fleet(self.location()) {
            return Ok(());
        }
        let mut options = options.clone().shared(false);
        options.0.config.renews_normalization = true;
        match options.open(self.location()) {
            Err(Error::Locked { .. }) => Ok(()),
            opened => Ok(opened?.close()?),
        }
    }

    fn open_with(&self, options: &Options) -> Outcome<Store> {
        let store = self.write.open_with(options)?;
        match store.normalization() {
            Some(rules) if self.no_normalize => Err(Failure::Store(Error::Mismatch {
                path: location::display(self.location()).into(),
                setting: "normalize",
                stored: rules.to_string(),
                requested: "none".into(),
            })),
            _ => Ok(store),
        }
    }

    pub fn options(&self) -> Options {
        let mut options = self.write.options(Keys::FromLines).create(true);
        options = set(options, Options::mode, self.mode);
        options = set(options, Options::capacity, self.capacity);
        options = set(options, Options::error_rate, self.error_rate);
        options = set(options, Options::normalize, self.normalization());
        options = set(options, Options::expire_after, self.expire_after);
        options = set(options, Options::history, self.no_history.then_some(false));
        options = set(options, Options::group_by, self.group_by);
        set(options, Options::order, self.order)
    }

    fn normalization(&self) -> Option<Normalization> {
        let rules = Normalization::new()
            .sort_query(self.sort_query)
            .keep_routes(self.keep_routes)
            .strip_sessions(self.strip_sessions)
            .strip_tracking(self.strip_tracking);
        let rules = self.strip_param.iter().fold(rules, |rules, glob| rules.strip_param(glob));
        (self.normalize || rules != Normalization::new()).then_some(rules)
    }
}

/// Closes a store whatever became of the work on it, and returns the outcome of both.
pub fn close<T>(store: Store, work: Result<T, impl Into<Failure>>) -> Outcome<T> {
    worse(work.map_err(Into::into), store.close().map_err(Failure::from))
}

/// Refuses a fleet's address, for a command that works on a folder.
pub fn refuse_fleet(location: &Path, command: &str) -> Outcome {
    if location::is_fleet(location) {
        let cause = "it works on the files of an embedded store";
        return Err(Failure::Failed(format!("a fleet does not offer {command}: {cause}")));
    }
    Ok(())
}

/// Applies a flag only if it was given, so that an old store keeps its own setting.
pub fn set<S, T>(settings: S, setter: fn(S, T) -> S, value: Option<T>) -> S {
    value.into_iter().fold(settings, setter)
}

/// A parser whose choices show in the help and in completions.
fn one_of<T>(choices: [(&'static str, T); 2]) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    let [(first_name, first), (second_name, second)] = choices;
    PossibleValuesParser::new([first_name, second_name])
        .map(move |name| if name.eq_ignore_ascii_case(first_name) { first } else { second })
}

pub fn location_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|location| match location.as_os_str() == "-" {
        true => Err("the store comes first, and it cannot be standard input"),
        false => Ok(location),
    })
}
