//! What is chosen when a store is created, and kept for its life.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::push::Push;
use crate::error::{Error, Result};
use crate::model::key::{Normalization, domain_of, host_of};

/// The key scheme of a store whose keys are URLs. It is the default.
pub const URL_KEY_SCHEME: &str = "url";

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

/// The order in which entries of equal priority are leased. A store that is created with one keeps to
/// it, whatever its [patterns](crate::Store::patterns) yield.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Order {
    /// First in, first out: breadth first.
    #[default]
    Fifo,
    /// Last in, first out: depth first.
    Lifo,
}

/// What shares a delay, a limit of leases and a quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GroupBy {
    /// The URLs of one host.
    #[default]
    Host,
    /// The URLs of one registered domain, such as all under `example.co.uk`.
    Domain,
}

impl GroupBy {
    pub(crate) fn group_of(self, host: &[u8]) -> &[u8] {
        if self == Self::Domain { domain_of(host) } else { host }
    }

    /// The group to write into a push's entry: its own, or else its domain unless that is its host.
    /// Written down, it outlasts any change to the list of public suffixes.
    pub(crate) fn written_group<'a>(self, push: &Push<'a>) -> Option<Cow<'a, [u8]>> {
        if push.group.is_some() || self == Self::Host {
            return push.group.map(Cow::Borrowed);
        }
        let host = host_of(push.url);
        Some(domain_of(&host))
            .filter(|domain| domain.len() < host.len())
            .map(|it| it.to_vec().into())
    }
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
spelled!(GroupBy, "group-by": Host = "host", Domain = "domain");
spelled!(Order, "order": Fifo = "fifo", Lifo = "lifo");

/// What a store was created with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// The size of the bitmaps, in bitmap mode alone.
    pub sizing: Option<Sizing>,
    /// What the keys are.
    pub key_scheme: String,
    /// How URLs become keys, if not as they stand.
    pub normalization: Option<Normalization>,
    /// How long a key stays seen, if not for ever.
    pub expire_after_ms: Option<u64>,
    /// The frontier's order.
    pub order: Order,
    /// Whether that order was asked for, and so goes before the yield of patterns.
    pub has_chosen_order: bool,
    /// What counts as one host.
    pub group_by: GroupBy,
    /// Whether it keeps nothing of what became of its URLs.
    pub is_without_history: bool,
}

/// What a store in bitmap mode was sized for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizing {
    pub capacity: u64,
    pub error_rate: f64,
    /// Stored, so that a better formula cannot move the bits of an old store.
    pub lane_words: u64,
}

impl Settings {
    /// The mode.
    pub fn keeps_history(&self) -> bool {
        !self.is_without_history && self.mode() == Mode::Exact
    }

    pub fn mode(&self) -> Mode {
        if self.sizing.is_some() { Mode::Bitmap } else { Mode::Exact }
    }

    /// Whether its order holds whatever its patterns yield. An older store's was chosen if it is not
    /// the default.
    pub fn keeps_order(&self) -> bool {
        self.has_chosen_order || self.order != Order::default()
    }

    /// How long a key stays seen.
    pub fn expire_after(&self) -> Option<Duration> {
        self.expire_after_ms.map(Duration::from_millis)
    }
}
