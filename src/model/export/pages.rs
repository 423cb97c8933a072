//! The lines of entries, and of the history.

use std::borrow::Cow;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::declare_line;
use super::spelling::{Bytes, Hex, Named};
use crate::error::{Error, Result};
use crate::model::key::Digest;
use crate::model::pattern::LaneId;
use crate::model::push::{PAYLOAD_LIMIT_BYTES, RECORD_LIMIT_BYTES};
use crate::model::status::RESULT_LIMIT_BYTES;
use crate::model::{
    Fields, Keying, List, REASON_LIMIT_BYTES, Status, TAGGED, UrlState, keep_links, kept_links,
    referrer, within,
};

declare_line! {
    #[serde(bound(deserialize = "'de: 'a"))]
    EntryLine<'a> {
        url: Bytes<'a>, #[serde(with = "ListName")] list: List, turn: u64, key: Hex<16>;
        /// Whether the key is something else than the URL.
        own_key: bool,
        /// Unless it is the turn.
        id: Option<u64>,
        /// Unless it is the key.
        visit: Option<Hex<16>>,
        priority: i32,
        depth: u32,
        attempts: u32,
        reason: Cow<'a, str>,
        not_before_ms: u64,
        interval_ms: u64,
        lane: LaneId,
        /// Of the page that led to it, if that is of its host.
        source_lane: LaneId,
        exempt: bool,
        group: Option<Bytes<'a>>,
        via: Bytes<'a>,
        payload: Bytes<'a>,
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "List", rename_all = "snake_case")]
enum ListName {
    Pending,
    Failed,
    Revisits,
}

impl<'a> EntryLine<'a> {
    pub fn of(entry: Fields<'a>, list: List, turn: u64) -> Self {
        let visit = u128::from_be_bytes(entry.digest.to_bytes()) ^ u128::from(entry.visit);
        Self {
            url: entry.url.into(),
            list,
            turn,
            key: entry.digest.into(),
            own_key: !entry.is_keyed_by_url,
            id: Some(entry.id).filter(|&id| id != turn),
            visit: (entry.visit > 0).then(|| Hex(visit.to_be_bytes())),
            priority: entry.priority,
            depth: entry.depth,
            attempts: entry.attempts,
            reason: entry.reason.into(),
            not_before_ms: entry.not_before_ms,
            interval_ms: entry.interval_ms,
            lane: entry.lane,
            source_lane: LaneId::NONE,
            exempt: entry.is_exempt,
            group: entry.group.map(Into::into),
            via: entry.via.into(),
            payload: entry.payload.into(),
        }
    }

    pub fn fields(&self) -> Result<Fields<'_>> {
        let [key, visit] = [self.key, self.visit.unwrap_or(self.key)].map(|hex| hex.0);
        let tag = u64::try_from(u128::from_be_bytes(key) ^ u128::from_be_bytes(visit));
        let Ok(visit @ (0 | TAGGED..)) = tag else {
            return Err(Error::invalid("visit", "it is the id of no visit to this key"));
        };
        if self.lane != LaneId::NONE && self.lane.kind().is_none() {
            return Err(Error::invalid("lane", "it is of no pattern; leave it out"));
        }
        if self.id > Some(self.turn) {
            return Err(Error::invalid("id", "it is greater than the turn"));
        }
        within_limits(Fields {
            id: self.id.unwrap_or(self.turn),
            digest: self.key.into(),
            is_keyed_by_url: !self.own_key,
            visit,
            url: &self.url,
            priority: self.priority,
            depth: self.depth,
            attempts: self.attempts,
            reason: &self.reason,
            not_before_ms: self.not_before_ms,
            interval_ms: self.interval_ms,
            lane: self.lane,
            source: 0,
            is_exempt: self.exempt,
            group: self.group.as_deref(),
            via: &self.via,
            payload: &self.payload,
        })
    }
}

declare_line! {
    #[serde(bound(deserialize = "'de: 'a"))]
    HistoryLine<'a> {
        url: Bytes<'a>, state: Named<UrlState>, time_ms: u64;
        /// Unless it follows from the URL.
        key: Option<Hex<16>>,
        priority: i32,
        depth: u32,
        attempts: u32,
        reason: Cow<'a, str>,
        not_before_ms: u64,
        exempt: bool,
        group: Option<Bytes<'a>>,
        via: Bytes<'a>,
        payload: Bytes<'a>,
        payload_lost: bool,
        result: Bytes<'a>,
        links: Vec<(Hex<16>, Option<u8>)>,
        /// It was done or queued while the export ran, which may lack its links or its entry.
        unsettled: bool,
        /// If a reader has hashed it already, beside others.
        #[serde(skip)]
        url_digest: Option<Digest>,
    }
}

impl<'a> HistoryLine<'a> {
    pub fn of(status: &'a Status) -> Self {
        let bytes = |bytes: &'a Option<Vec<u8>>| bytes.as_deref().unwrap_or_default().into();
        let (remains, time) = (&status.remains, status.time.unwrap_or(UNIX_EPOCH));
        let is_leased = status.state == UrlState::Leased;
        Self {
            url: status.url[..].into(),
            state: Named(if is_leased { UrlState::Pending } else { status.state }),
            time_ms: time.duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64),
            key: remains.digest.map(Hex),
            priority: remains.priority,
            depth: status.depth.unwrap_or(0),
            attempts: status.attempts,
            reason: status.reason.as_deref().unwrap_or_default().into(),
            not_before_ms: remains.not_before_ms,
            exempt: remains.is_exempt,
            group: remains.group.as_ref().map(|group| group[..].into()),
            via: bytes(&status.via),
            payload: remains.payload.as_ref().map_or(&[][..], |payload| payload).into(),
            payload_lost: remains.payload.is_none(),
            result: bytes(&status.result),
            links: kept_links(&remains.links).map(|(key, step)| (key.into(), step)).collect(),
            unsettled: false,
            url_digest: None,
        }
    }

    pub fn digest(&self, keying: Keying) -> Digest {
        let known = self.key.map(Into::into).or(self.url_digest);
        known.unwrap_or_else(|| Digest::of(keying.key(&self.url)))
    }

    pub fn fields(&self, keying: Keying) -> Result<Fields<'_>> {
        if matches!(self.state.0, UrlState::New | UrlState::Seen | UrlState::Leased) {
            return Err(Error::invalid("state", format!("no history is {}", self.state.0)));
        }
        within("a result", self.result.len(), RESULT_LIMIT_BYTES)?;
        within_limits(Fields {
            digest: self.digest(keying),
            is_keyed_by_url: self.key.is_none(),
            url: &self.url,
            priority: self.priority,
            depth: self.depth,
            attempts: self.attempts,
            reason: &self.reason,
            not_before_ms: self.not_before_ms,
            is_exempt: self.exempt,
            group: self.group.as_deref(),
            via: &self.via,
            payload: &self.payload,
            ..Fields::default()
        })
    }

    pub fn kept_links(&self) -> Vec<u8> {
        keep_links(self.links.iter().map(|&(key, step)| (key.into(), step)))
    }
}

fn within_limits(fields: Fields) -> Result<Fields> {
    let group_bytes = fields.group.map_or(0, <[u8]>::len);
    within("a URL with its group", fields.url.len() + group_bytes, RECORD_LIMIT_BYTES)?;
    within("a payload", fields.payload.len(), PAYLOAD_LIMIT_BYTES)?;
    within("a reason", fields.reason.len(), REASON_LIMIT_BYTES)?;
    Ok(Fields { via: referrer(fields.via), ..fields })
}
