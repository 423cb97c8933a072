//! The names of a store's files.

use std::ffi::OsStr;
use std::fmt;

use super::{TEMPORARY_PREFIX, TEMPORARY_SUFFIX};

/// What a numbered file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Changes since a checkpoint.
    Journal,
    /// Sorted digests with their bitmaps, in exact mode.
    Snapshot,
    /// The four bitmaps, in bitmap mode.
    Bitmaps,
    /// Sorted rows of the frontier.
    Run,
    /// Which of the frontier's rows are live.
    Ledger,
    /// The rules, the patterns, and the totals of the hosts.
    Catalog,
    /// What became of some URLs.
    History,
    /// Some hosts and values, by their keys.
    Dictionary,
}

impl Kind {
    const ALL: [Self; 8] = [
        Self::Journal,
        Self::Snapshot,
        Self::Bitmaps,
        Self::Run,
        Self::Ledger,
        Self::Catalog,
        Self::History,
        Self::Dictionary,
    ];

    fn spelling(self) -> (&'static str, &'static [u8; 8]) {
        match self {
            Self::Journal => ("journal", b"seenlogJ"),
            Self::Snapshot => ("snapshot", b"seenlogS"),
            Self::Bitmaps => ("bitmaps", b"seenlogB"),
            Self::Run => ("run", b"seenlogR"),
            Self::Ledger => ("ledger", b"seenlogL"),
            Self::Catalog => ("catalog", b"seenlogC"),
            Self::History => ("history", b"seenlogH"),
            Self::Dictionary => ("dictionary", b"seenlogD"),
        }
    }

    /// What marks a file of this kind.
    pub fn magic(self) -> &'static [u8; 8] {
        self.spelling().1
    }
}

/// A name that belongs in a store's folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileName {
    /// The settings, and which files are live.
    Manifest,
    /// The writer's lock.
    Lock,
    /// Room that is held back for making the store smaller on a full disk.
    Reserve,
    /// Where a live writer listens.
    Socket,
    /// Keeps the store out of a Git repository.
    GitIgnore,
    /// A manifest on its way to being published.
    Temporary(String),
    /// A file of data. All kinds draw their numbers from one counter.
    Numbered(Kind, u64),
}

impl FileName {
    /// The names that every store may have.
    pub const FIXED: [Self; 5] =
        [Self::Manifest, Self::Lock, Self::Reserve, Self::Socket, Self::GitIgnore];

    /// `None` for a name that seenlog never gives.
    pub fn parse(name: &OsStr) -> Option<Self> {
        let name = name.to_str()?;
        if name.starts_with(TEMPORARY_PREFIX) && name.ends_with(TEMPORARY_SUFFIX) {
            return Some(Self::Temporary(name.to_owned()));
        }
        let number = name.split('.').next()?.parse().ok();
        let numbered =
            number.into_iter().flat_map(|n| Kind::ALL.map(|kind| Self::Numbered(kind, n)));
        Self::FIXED.into_iter().chain(numbered).find(|known| known.to_string() == name)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest => f.write_str("MANIFEST"),
            Self::Lock => f.write_str("LOCK"),
            Self::Reserve => f.write_str("RESERVE"),
            Self::Socket => f.write_str("SOCKET"),
            Self::GitIgnore => f.write_str(".gitignore"),
            Self::Temporary(name) => f.write_str(name),
            Self::Numbered(kind, number) => write!(f, "{number:06}.{}", kind.spelling().0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_spellings_are_ours() {
        let parse = |name: &str| FileName::parse(name.as_ref());
        assert_eq!(parse("000007.run"), Some(FileName::Numbered(Kind::Run, 7)));
        assert_eq!(parse("1234567.journal"), Some(FileName::Numbered(Kind::Journal, 1_234_567)));
        for foreign in ["7.run", "+00007.run", "000007.run.bak", "notes.tmp", "manifest"] {
            assert_eq!(parse(foreign), None, "{foreign}");
        }
    }
}
