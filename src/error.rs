use std::io;
use std::path::{Path, PathBuf};

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message names the path, the cause and what to do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a call.
    #[error("cannot {action} {}: {source}{}", path.display(), advise_on(source))]
    #[non_exhaustive]
    Io {
        /// What was tried, such as "write".
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
        /// See [`Error::answers`].
        answers: Vec<bool>,
    },

    /// Another writer has the store open.
    #[error("{} is locked by {}", path.display(), describe_holder(*pid, *is_unreachable))]
    #[non_exhaustive]
    Locked {
        /// The store.
        path: PathBuf,
        /// The writer's process id, where it could be read.
        pid: Option<u32>,
        /// Whether the store was to be shared, and its writer did not answer.
        is_unreachable: bool,
    },

    /// A file is missing, or holds bytes that no crash explains. Nothing was changed.
    #[error(
        "{} is damaged at offset {offset}: {cause}; `seenlog verify` lists all the damage, and \
         `seenlog repair` saves what is sound",
        path.display()
    )]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// Where the part that failed its check starts.
        offset: u64,
        /// What is wrong there.
        cause: String,
    },

    /// A later version of seenlog wrote the store. Nothing was changed.
    #[error(
        "{} has {what} version {found}, and this seenlog reads up to version {supported}: upgrade seenlog",
        path.display()
    )]
    #[non_exhaustive]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// What carries the version: the format, or the normalising rules.
        what: &'static str,
        /// The version in the file.
        found: u32,
        /// The latest version that this build reads.
        supported: u32,
    },

    /// There is no store at the path, and none was to be created.
    #[error("there is no store at {}: check the name, or create the store first", path.display())]
    #[non_exhaustive]
    NotFound {
        /// Where the store was sought.
        path: PathBuf,
    },

    /// The path holds something other than a store.
    #[error("{} is not a store: {cause}; name a store, or a folder that is new or empty", path.display())]
    #[non_exhaustive]
    NotAStore {
        /// The path given.
        path: PathBuf,
        /// What is there.
        cause: String,
    },

    /// An option contradicts what the store was created with.
    #[error("{} was created with {setting} {stored}, not {requested}", path.display())]
    #[non_exhaustive]
    Mismatch {
        /// The store.
        path: PathBuf,
        /// The option's name.
        setting: &'static str,
        /// The store's value.
        stored: String,
        /// The value asked for.
        requested: String,
    },

    /// An option or argument has an impossible value.
    #[error("invalid {what}: {cause}")]
    #[non_exhaustive]
    Invalid {
        /// The option's or argument's name.
        what: &'static str,
        /// What is wrong with it.
        cause: String,
    },

    /// An input is past a stated limit. Nothing of the call was recorded.
    #[error("{what} of {bytes} bytes is over the limit of {limit_bytes}: make it smaller")]
    #[non_exhaustive]
    TooLarge {
        /// The input, such as "a payload".
        what: &'static str,
        /// Its size.
        bytes: u64,
        /// The most that is allowed.
        limit_bytes: u64,
    },

    /// A bitmap store holds so many keys that its answers are far worse than was asked for.
    /// Nothing of the call was recorded. See [`Options::overfill`](crate::Options::overfill).
    #[error(
        "{} is overfull: it would call {}% of new keys seen, and was sized for {capacity} keys; \
         go on in an exact store or a larger one, or accept that loss with --overfill (`overfill` \
         in a program)",
        path.display(),
        show_percent(*rate)
    )]
    #[non_exhaustive]
    Overfull {
        /// The store.
        path: PathBuf,
        /// The share of new keys that it would call seen.
        rate: f64,
        /// The number of keys that it was sized for.
        capacity: u64,
    },

    /// This kind of store does not offer the operation.
    #[error("{} does not offer {operation}: {cause}", path.display())]
    #[non_exhaustive]
    Unsupported {
        /// The store.
        path: PathBuf,
        /// What was asked for.
        operation: &'static str,
        /// Why not.
        cause: &'static str,
    },

    /// A change was asked of a store opened read-only.
    #[error("{} is open read-only: open it as a writer to change it", path.display())]
    #[non_exhaustive]
    ReadOnly {
        /// The store.
        path: PathBuf,
    },

    /// A thread asked for a change while its own batch was open, and would have waited for ever.
    #[error("this thread has a batch open on {}: commit or drop it first", path.display())]
    #[non_exhaustive]
    BatchOpen {
        /// The store.
        path: PathBuf,
    },

    /// A sync failed, so this handle cannot know what the disk holds. Reopening is safe.
    #[error("{} takes no more changes: {cause}; it is safe to go on once it is reopened", path.display())]
    #[non_exhaustive]
    Poisoned {
        /// The store.
        path: PathBuf,
        /// The first failure.
        cause: String,
        /// See [`Error::answers`].
        answers: Vec<bool>,
    },

    /// The store's folder was deleted, moved or replaced while this handle had it open. The handle
    /// changes nothing more, since what is at the path now may be another store.
    #[error(
        "{} was deleted, moved or replaced while it was open ({cause}): this writer has stopped; \
         check that the folder holds the store that you want, and open it again",
        path.display()
    )]
    #[non_exhaustive]
    Replaced {
        /// The store.
        path: PathBuf,
        /// What showed it.
        cause: String,
    },

    /// The handle was opened before a `fork`, by the parent process.
    #[error(
        "{} was opened by a parent process and cannot be used after a fork: fork first, and open \
         the store in each process",
        path.display()
    )]
    #[non_exhaustive]
    Forked {
        /// The store.
        path: PathBuf,
    },

    /// An output file is not as the store remembers it, or is in use.
    #[error("cannot write output to {}: {cause}", path.display())]
    #[non_exhaustive]
    Output {
        /// The file.
        path: PathBuf,
        /// What is wrong with it, and what to do.
        cause: String,
    },

    /// A fleet's server could not be reached, or refused a request.
    #[error("{address}: {cause}")]
    #[non_exhaustive]
    Fleet {
        /// The fleet's address, without its password.
        address: String,
        /// What went wrong.
        cause: String,
        /// See [`Error::answers`].
        answers: Vec<bool>,
    },
}

impl Error {
    /// For an insert that failed after it may have marked keys: whether each of its first keys was
    /// new. The keys after those are untouched, so this is empty if nothing was marked.
    ///
    /// Act on the new ones as if the call had succeeded, because asking again may call them seen.
    /// A key whose fate is unknown counts as new, which can repeat work and never loses it.
    pub fn answers(&self) -> &[bool] {
        match self {
            Self::Io { answers, .. }
            | Self::Poisoned { answers, .. }
            | Self::Fleet { answers, .. } => answers,
            _ => &[],
        }
    }

    pub(crate) fn with_answers(mut self, known: Vec<bool>) -> Self {
        if let Self::Io { answers, .. }
        | Self::Poisoned { answers, .. }
        | Self::Fleet { answers, .. } = &mut self
        {
            *answers = known;
        }
        self
    }

    pub(crate) fn invalid(what: &'static str, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self::Invalid { what, cause }
    }

    pub(crate) fn refuse_newer(
        path: &Path,
        what: &'static str,
        found: u32,
        supported: u32,
    ) -> Result<()> {
        let error = || Self::NewerFormat { path: path.to_owned(), what, found, supported };
        (found <= supported).then_some(()).ok_or_else(error)
    }

    pub(crate) fn damaged(path: impl Into<PathBuf>, offset: u64, cause: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), offset, cause: cause.into() }
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, source: io::Error) -> Self {
        Self::Io { action, path: path.into(), source, answers: Vec::new() }
    }

    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { source, .. } => Some(source.kind()),
            _ => None,
        }
    }

    /// The file that this error shows to be bad. A read that fails counts: that is a bad sector.
    pub(crate) fn damaged_file(&self) -> Option<&Path> {
        match self {
            Self::Damaged { path, .. } | Self::Io { action: "read", path, .. } => Some(path),
            _ => None,
        }
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(self.io_kind(), Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }
}

/// The next step after a refusal by the system, where its kind points to one.
pub(crate) fn advise_on(error: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match error.kind() {
        StorageFull | QuotaExceeded => "; free some space",
        PermissionDenied => "; check its owner and permissions, and those of its folder",
        ReadOnlyFilesystem => "; mount the disk for writing, or use another",
        NotFound | NotADirectory | IsADirectory | InvalidFilename => "; check the path",
        FileTooLarge => "; raise `ulimit -f`, or use another file system",
        OutOfMemory => "; free some memory, or lower the store's memory budget",
        _ => "",
    }
}

fn describe_holder(pid: Option<u32>, is_unreachable: bool) -> String {
    let pid = pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
    let next_step = match is_unreachable {
        true => ", which does not answer on the store's socket: stop it, or wait until it ends",
        false => ": wait until it ends, or crawl beside it with --shared (`shared` in a program)",
    };
    format!("another writer{pid}{next_step}")
}

/// With two digits that count, however small the share is.
fn show_percent(share: f64) -> String {
    let decimals = (-1.0 - share.log10().floor()).clamp(0.0, 20.0) as usize;
    format!("{:.decimals$}", share * 100.0)
}
