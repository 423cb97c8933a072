//! What became of a URL.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::history::{Remains, kept_links};
use crate::error::{Error, Result};
use crate::model::key::{Digest, glob_matches};

/// The most that a page's [result](crate::Completion::result) may take.
pub const RESULT_LIMIT_BYTES: usize = 4096;

/// How many URLs of a history are worked on in one step, and about how many bytes of them.
const GROUP_URLS: usize = 1000;
const GROUP_BYTES: usize = 16 << 20;

/// Where a URL stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum UrlState {
    /// The store knows nothing of it, or has forgotten it.
    #[default]
    New,
    /// It is marked seen, and has no history.
    Seen,
    /// It is still to fetch.
    Pending,
    /// A worker has it.
    Leased,
    /// It was completed. It may be waiting for a revisit.
    Done,
    /// It is parked as failed.
    Failed,
    /// A link to it was met, and not followed. It is not marked seen.
    Refused,
    /// Its entry was dropped.
    Dropped,
}

impl UrlState {
    /// A folder stores a state by its place here.
    pub(crate) const NAMES: [(Self, &str); 8] = [
        (Self::New, "new"),
        (Self::Seen, "seen"),
        (Self::Pending, "pending"),
        (Self::Leased, "leased"),
        (Self::Done, "done"),
        (Self::Failed, "failed"),
        (Self::Refused, "refused"),
        (Self::Dropped, "dropped"),
    ];
}

impl fmt::Display for UrlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for UrlState {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::NAMES.into_iter().find(|(_, name)| text.eq_ignore_ascii_case(name));
        found.map(|(state, _)| state).ok_or_else(|| {
            let names = Self::NAMES.map(|(_, name)| name).join(", ");
            Error::invalid("state", format!("{text:?} is none of {names}"))
        })
    }
}

/// The last thing that became of a URL. One that is new, or only seen, has just its state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// As it was pushed, or else as it was asked about.
    #[serde(with = "serde_bytes")]
    pub url: Vec<u8>,
    /// Where it stands.
    pub state: UrlState,
    /// Since when. For a URL that is leased, when it was queued.
    pub time: Option<SystemTime>,
    /// How many links lead from a seed to it, by the shortest path that is known.
    pub depth: Option<u32>,
    /// How many attempts at it have failed.
    pub attempts: u32,
    /// The URL of the page that led to it.
    #[serde(with = "serde_bytes")]
    pub via: Option<Vec<u8>>,
    /// Why it was refused, or why its last attempt failed.
    pub reason: Option<String>,
    /// What its completion [gave](crate::Completion::result).
    #[serde(with = "serde_bytes")]
    pub result: Option<Vec<u8>>,
    pub(crate) remains: Remains,
}

impl Status {
    /// The digests of the keys of the page's links, followed or refused, if those were
    /// [kept](crate::Completion::keep_links).
    pub fn links(&self) -> impl Iterator<Item = Digest> {
        kept_links(&self.remains.links).map(|(key, _)| key)
    }

    /// Whether its whole URL matches a glob, of the kind that a [`Rule`](crate::Rule) takes.
    pub fn matches(&self, glob: impl AsRef<[u8]>) -> bool {
        glob_matches(glob.as_ref(), &self.url)
    }

    /// Takes as many as suit one step. Empty at the end.
    pub(crate) fn next_group(from: &mut impl Iterator<Item = Result<Self>>) -> Result<Vec<Self>> {
        let (mut group, mut bytes) = (Vec::new(), 0);
        while group.len() < GROUP_URLS
            && bytes < GROUP_BYTES
            && let Some(status) = from.next().transpose()?
        {
            let Remains { group: name, payload, .. } = &status.remains;
            bytes +=
                status.url.len() + name.iter().chain(payload).map(|it| it.len()).sum::<usize>();
            group.push(status);
        }
        Ok(group)
    }

    /// For a key without a history.
    pub(crate) fn bare(is_seen: bool) -> Self {
        Self { state: if is_seen { UrlState::Seen } else { UrlState::New }, ..Self::default() }
    }
}
