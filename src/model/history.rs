//! The rules of the history, which hold in a folder and in a fleet alike.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::push::Push;
use super::row::Fields;
use super::rules::Rule;
use super::status::{Status, UrlState};
use crate::model::key::Digest;

const KEPT_PAYLOAD_LIMIT_BYTES: usize = 16 << 10;
/// Each link repeats its page's URL, so a longer one is not kept as a referrer.
const REFERRER_LIMIT_BYTES: usize = 8 << 10;
/// A key, and how much deeper the link is than its page.
const KEPT_LINK_BYTES: usize = 17;
/// In the place of that step: the link makes no path.
const NO_STEP: u8 = u8::MAX;

/// What the links of the page at this URL keep of it.
pub fn referrer(url: &[u8]) -> &[u8] {
    if url.len() <= REFERRER_LIMIT_BYTES { url } else { &[] }
}

/// Whether an outcome keeps this payload. A large one goes with its entry, so that a drained queue
/// gives its space back. A refused link has yet to be fetched, and has its payload nowhere else.
pub fn keeps_payload(state: UrlState, payload: &[u8]) -> bool {
    state == UrlState::Refused || payload.len() <= KEPT_PAYLOAD_LIMIT_BYTES
}

/// Which of two reasons a refused link keeps. The firmer is the one whose lifting lets it in: a link
/// that a rule refused had passed the client's checks, and one page's `nofollow` binds no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Firmness {
    Nofollow,
    Client,
    Rule,
}

impl Firmness {
    pub fn of(reason: &str) -> Self {
        match reason {
            "nofollow" => Self::Nofollow,
            _ if Rule::is_reason(reason) => Self::Rule,
            _ => Self::Client,
        }
    }
}

/// Which of a key's two outcomes a merge keeps: the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    /// The firmer, and then the shallower.
    Refusal(Firmness, Reverse<u32>),
    /// Done or dropped.
    Ending { time_ms: u64 },
}

impl Precedence {
    pub fn of(state: UrlState, time_ms: u64, entry: &Fields) -> Self {
        match state {
            UrlState::Refused => Self::Refusal(Firmness::of(entry.reason), Reverse(entry.depth)),
            _ => Self::Ending { time_ms },
        }
    }
}

/// A page's links as the history keeps them: each key once, in the page's order, with its least step.
pub fn keep_links(links: impl Iterator<Item = (Digest, Option<u8>)>) -> Vec<u8> {
    let (mut bytes, mut step_places) = (Vec::new(), HashMap::default());
    for (key, step) in links {
        let place = *step_places.entry(key).or_insert_with(|| {
            bytes.extend(key.to_bytes().into_iter().chain([NO_STEP]));
            bytes.len() - 1
        });
        bytes[place] = bytes[place].min(step.unwrap_or(NO_STEP));
    }
    bytes
}

pub fn kept_links(bytes: &[u8]) -> impl Iterator<Item = (Digest, Option<u8>)> {
    bytes.as_chunks::<KEPT_LINK_BYTES>().0.iter().map(|&[key @ .., step]| {
        (Digest::from_bytes(key), Some(step).filter(|&step| step != NO_STEP))
    })
}

/// What the history keeps of a URL beyond what a [`Status`] shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remains {
    /// `None` if it follows from the URL.
    pub digest: Option<[u8; 16]>,
    pub priority: i32,
    pub group: Option<ByteBuf>,
    pub is_exempt: bool,
    /// Empty while the entry is in the queue, which has it. `None` if it was too large to keep.
    pub payload: Option<ByteBuf>,
    pub links: ByteBuf,
    /// When the entry's wait ends, or the page's revisit is due. 0 if it has none.
    pub not_before_ms: u64,
}

impl Remains {
    pub fn of(entry: &Fields, is_payload_lost: bool, links: &[u8]) -> Self {
        Self {
            digest: (!entry.is_keyed_by_url).then(|| entry.digest.to_bytes()),
            priority: entry.priority,
            group: entry.group.map(ByteBuf::from),
            is_exempt: entry.is_exempt,
            payload: (!is_payload_lost).then(|| ByteBuf::from(entry.payload)),
            links: ByteBuf::from(links),
            not_before_ms: entry.not_before_ms,
        }
    }
}

impl Status {
    /// If it is in the queue, its entry, but for the id, the visit and the payload.
    #[cfg(feature = "cli")]
    pub(crate) fn to_entry(&self) -> Option<super::Entry> {
        use super::Entry;

        let Remains { not_before_ms, is_exempt, priority, ref group, .. } = self.remains;
        let is_queued =
            matches!(self.state, UrlState::Pending | UrlState::Leased | UrlState::Failed);
        let (reason, group) = (self.reason.as_deref(), group.as_ref().map(|group| &group[..]));
        let fields = Fields { not_before_ms, is_exempt, priority, group, ..Fields::default() };
        let (url, depth, attempts) = (&self.url, self.depth?, self.attempts);
        let fields = Fields { url, depth, attempts, reason: reason.unwrap_or_default(), ..fields };
        (is_queued || not_before_ms > 0).then(|| Entry::from_fields(&fields))
    }

    /// The push that it came from. `None` if its payload was not kept.
    pub(crate) fn to_push(&self) -> Option<Push<'_>> {
        let Remains { digest, priority, group, is_exempt, payload, .. } = &self.remains;
        let push = Push::new(&self.url).priority(*priority).exempt(*is_exempt);
        Some(Push {
            digest: digest.map(Digest::from_bytes),
            via: self.via.as_deref().unwrap_or_default(),
            group: group.as_ref().map(|group| &group[..]),
            depth: self.depth,
            ..push.payload(payload.as_ref()?)
        })
    }
}
