//! What is chosen when a store is created, and kept for its life.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::codec;
use crate::error::{Error, Result};
use crate::key::Normalization;

/// The key scheme of a store whose keys are URLs. It is the default.
pub const URL_KEY_SCHEME: &str = "url";

/// The most 32-bit words in a lane: one bit for each of its values.
const LANE_LIMIT_WORDS: u64 = 1 << 27;

/// How a store remembers keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// Keeps every digest: no false "seen", and no capacity to choose.
    #[default]
    Exact,
    /// Keeps the four bitmaps alone: smaller, but some new keys are called seen.
    Bitmap,
}

/// What a change has survived by the time that its call returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// A power cut.
    #[default]
    Sync,
    /// The death of the process at once, and a power cut within a second.
    Process,
}

/// The order in which entries of equal priority are leased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Order {
    /// First in, first out: breadth first.
    #[default]
    Fifo,
    /// Last in, first out: depth first.
    Lifo,
}

macro_rules! spelled {
    ($type:ty, $what:literal: $first:ident = $one:literal, $second:ident = $other:literal) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    Self::$first => $one,
                    Self::$second => $other,
                })
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text {
                    $one => Ok(Self::$first),
                    $other => Ok(Self::$second),
                    _ => Err(Error::invalid(
                        $what,
                        format!("{text:?} is neither {} nor {}", $one, $other),
                    )),
                }
            }
        }
    };
}

spelled!(Mode, "mode": Exact = "exact", Bitmap = "bitmap");
spelled!(Durability, "durability": Sync = "sync", Process = "process");
spelled!(Order, "order": Fifo = "fifo", Lifo = "lifo");

/// A store's settings, as its manifest and each of its journals hold them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The size of the bitmaps, in bitmap mode alone.
    pub sizing: Option<Sizing>,
    /// What the keys are.
    #[serde(with = "codec::text")]
    pub key_scheme: String,
    /// How URLs become keys, if not as they stand.
    pub rules: Option<Rules>,
    /// How long a key stays seen, if not for ever.
    pub expire_after_ms: Option<u64>,
    /// The frontier's order.
    pub order: Order,
}

/// What a store in bitmap mode was sized for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sizing {
    pub capacity: u64,
    pub error_rate: f64,
    /// Stored, so that a better formula cannot move the bits of an old store.
    pub lane_words: u64,
}

/// A [`Normalization`], with the version of the code that applies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    version: u32,
    sort_query: bool,
    strip_params: Vec<Glob>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Glob(#[serde(with = "codec::text")] String);

impl From<&Normalization> for Rules {
    fn from(normalization: &Normalization) -> Self {
        Self {
            version: Normalization::VERSION,
            sort_query: normalization.sorts_query(),
            strip_params: normalization.stripped_params().iter().cloned().map(Glob).collect(),
        }
    }
}

impl Settings {
    /// The mode.
    pub fn mode(&self) -> Mode {
        if self.sizing.is_some() { Mode::Bitmap } else { Mode::Exact }
    }

    /// The normalising rules, ready to apply.
    pub fn normalization(&self) -> Option<Normalization> {
        let rules = self.rules.as_ref()?;
        let plain = Normalization::new().sort_query(rules.sort_query);
        Some(rules.strip_params.iter().fold(plain, |so_far, glob| so_far.strip_param(&*glob.0)))
    }

    /// How long a key stays seen.
    pub fn expire_after(&self) -> Option<Duration> {
        self.expire_after_ms.map(Duration::from_millis)
    }

    /// Refuses settings, read from `path`, that this build cannot follow.
    pub fn check(&self, path: &Path) -> Result<()> {
        if let Some(rules) = &self.rules
            && rules.version > Normalization::VERSION
        {
            return Err(Error::NewerFormat {
                path: path.to_owned(),
                what: "normalising rules",
                found: rules.version,
                supported: Normalization::VERSION,
            });
        }
        let possible = self.sizing.is_none_or(|sizing| {
            (1..=LANE_LIMIT_WORDS).contains(&sizing.lane_words) && self.expire_after_ms.is_none()
        });
        if possible { Ok(()) } else { Err(Error::damaged(path, 0, "the settings are impossible")) }
    }
}
