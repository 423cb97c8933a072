//! A row: the bytes of an entry, the same in the journal, in memory and in a run.
//!
//! Rows never change. An entry that fails, waits or is requeued has its row retired, and gets a
//! new one with a new serial number, in whichever queue it now belongs to.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use super::host::clip_name;
use super::pattern::LaneId;
use super::reader::Reader;
use super::visit::{VisitTag, tag_of};
use crate::model::key::{Digest, host_of};

/// The size of a row's fixed fields.
pub const ROW_HEADER_BYTES: usize = 72;
/// A header, and a URL of the usual length: as much of a row as is worth prefetching.
pub const USUAL_ROW_BYTES: usize = 192;
/// The group length of an entry whose group is its host.
const NO_GROUP: u32 = u32::MAX;

/// A row ends in a trailer, which holds the depth, the interval, the visit's tag, whether it is
/// exempt, its lanes if it has any, and its referrer, up to the last that is not 0. Its length shares a word with the
/// reason's, so that a row of format 1 is one of every later format as it stands. From the lowest
/// bit up, that word has the reason's length, a flag, and the trailer's length but for its low byte,
/// which comes last.
const KEYED_BY_URL: u32 = 1 << 13;
const TRAILER_HIGH_SHIFT: u32 = 14;
const TRAILER_LOW_SHIFT: u32 = 24;
/// What a trailer has up to its flags.
const TRAILER_FIXED_BYTES: u32 = 21;
const IS_EXEMPT: u8 = 1;
const HAS_LANES: u8 = 2;
const LANES_BYTES: u32 = 12;

/// A host's queue, named by a hash of the host, or one of the four below.
pub type Queue = u64;
/// Entries parked as failed.
pub const FAILED: Queue = 0;
/// Entries that may not be leased before some time.
pub const WAITING: Queue = 1;
/// Entries that wait for their next visit. Unlike those that merely wait, they keep no run alive.
pub const REVISITS: Queue = 2;
/// Pending entries that a rule refused when their turn came.
pub const BLOCKED: Queue = 3;
/// The least name of a host's queue.
pub const FIRST_HOST: Queue = 4;

/// The queues of the entries that are neither failed nor waiting for a revisit.
pub const PENDING: [RangeInclusive<Queue>; 2] = [WAITING..=WAITING, BLOCKED..=Queue::MAX];

/// The queue of a group. Groups whose hashes collide merely share their limits.
pub fn queue_of(group: &[u8], store_id: u128) -> Queue {
    xxhash_rust::xxh3::xxh3_64_with_seed(clip_name(group), store_id as u64).max(FIRST_HOST)
}

/// All that an entry holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fields<'a> {
    pub id: u64,
    pub digest: Digest,
    pub priority: i32,
    pub attempts: u32,
    /// When it may be leased, in milliseconds since the Unix epoch; 0 for at once.
    pub not_before_ms: u64,
    pub url: &'a [u8],
    pub group: Option<&'a [u8]>,
    pub payload: &'a [u8],
    pub reason: &'a str,
    pub depth: u32,
    /// The wait before its latest revisit; 0 if it has had none.
    pub interval_ms: u64,
    pub visit: VisitTag,
    /// From the allow rules and the limit on depth.
    pub is_exempt: bool,
    /// The URL of the page that led to it, as [`referrer`](super::referrer) gives it, or nothing.
    pub via: &'a [u8],
    /// Whether its digest is known to follow from its URL.
    pub is_keyed_by_url: bool,
    /// Where among its host's patterns it waits for its turn.
    pub lane: LaneId,
    /// The queue of the lane whose page led to it, or 0.
    pub source: Queue,
}

impl<'a> Fields<'a> {
    /// What limits and delays apply to.
    pub fn group(&self) -> Cow<'a, [u8]> {
        self.group.map_or_else(|| host_of(self.url), Cow::Borrowed)
    }

    pub fn host_queue(&self, store_id: u128) -> Queue {
        queue_of(&self.group(), store_id)
    }

    /// The queue in which it waits for its turn: its lane's, or else its host's.
    pub fn queue(&self, store_id: u128) -> Queue {
        self.lane.queue(self.host_queue(store_id))
    }

    /// Appends the row.
    pub fn encode(&self, serial: u64, queue: Queue, out: &mut Vec<u8>) {
        let texts =
            [self.url, self.group.unwrap_or_default(), self.reason.as_bytes(), self.payload];
        let mut lengths = texts.map(|text| text.len() as u32);
        if self.group.is_none() {
            lengths[1] = NO_GROUP;
        }
        let has_lanes = self.lane != LaneId::NONE || self.source != 0;
        let trailer_bytes = match self {
            _ if has_lanes => TRAILER_FIXED_BYTES + LANES_BYTES,
            Self { via: [_, ..], .. } | Self { is_exempt: true, .. } => TRAILER_FIXED_BYTES,
            Self { visit: 1.., .. } => 20,
            Self { interval_ms: 1.., .. } => 12,
            _ => 4 * u32::from(self.depth > 0),
        };
        let with_via = trailer_bytes + self.via.len() as u32;
        lengths[2] |= with_via << TRAILER_LOW_SHIFT | (with_via >> 8) << TRAILER_HIGH_SHIFT;
        lengths[2] |= if self.is_keyed_by_url { KEYED_BY_URL } else { 0 };
        for word in [serial, queue, self.not_before_ms] {
            out.extend(word.to_le_bytes());
        }
        out.extend(self.priority.to_le_bytes());
        out.extend(self.attempts.to_le_bytes());
        out.extend_from_slice(lengths.map(u32::to_le_bytes).as_flattened());
        out.extend(self.id.to_le_bytes());
        out.extend(self.digest.to_bytes());
        texts.iter().for_each(|text| out.extend_from_slice(text));
        let end = out.len() + trailer_bytes as usize;
        out.extend(self.depth.to_le_bytes());
        out.extend_from_slice([self.interval_ms, self.visit].map(u64::to_le_bytes).as_flattened());
        out.push((u8::from(self.is_exempt) * IS_EXEMPT) | (u8::from(has_lanes) * HAS_LANES));
        if has_lanes {
            out.extend(self.lane.0.to_le_bytes());
            out.extend(self.source.to_le_bytes());
        }
        out.truncate(end);
        out.extend_from_slice(self.via);
    }
}

/// A row's fixed fields: enough to sort it, and to step over it.
#[derive(Clone, Copy, Debug)]
pub struct RowHeader {
    pub serial: u64,
    pub queue: Queue,
    pub not_before_ms: u64,
    pub priority: i32,
    attempts: u32,
    has_group: bool,
    is_keyed_by_url: bool,
    trailer_bytes: u32,
    /// Of the URL, the group, the reason and the payload.
    lengths: [u32; 4],
    id: u64,
    pub digest: Digest,
}

impl RowHeader {
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Reader::new(bytes.get(..ROW_HEADER_BYTES)?);
        let (serial, queue, not_before_ms) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (priority, attempts) = (fields.u32()? as i32, fields.u32()?);
        let (url, group) = (fields.u32()?, fields.u32()?);
        let has_group = group != NO_GROUP;
        let (reason, payload) = (fields.u32()?, fields.u32()?);
        let lengths = [url, if has_group { group } else { 0 }, reason % KEYED_BY_URL, payload];
        let trailer_high = (reason % (1 << TRAILER_LOW_SHIFT)) >> TRAILER_HIGH_SHIFT;
        let (id, digest) = (fields.u64()?, Digest::from_bytes(fields.array()?));
        Some(Self {
            serial,
            queue,
            not_before_ms,
            priority,
            attempts,
            has_group,
            is_keyed_by_url: reason & KEYED_BY_URL != 0,
            trailer_bytes: trailer_high << 8 | reason >> TRAILER_LOW_SHIFT,
            lengths,
            id,
            digest,
        })
    }

    #[inline]
    pub fn row_bytes(&self) -> usize {
        self.lengths.iter().fold(ROW_HEADER_BYTES + self.trailer_bytes as usize, |sum, &length| {
            sum.saturating_add(length as usize)
        })
    }
}

/// A whole row.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub header: RowHeader,
    pub bytes: &'a [u8],
}

impl<'a> Row<'a> {
    /// The row that `bytes` start with.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = RowHeader::parse(bytes)?;
        Some(Self { header, bytes: bytes.get(..header.row_bytes())? })
    }

    #[inline(always)]
    pub fn fields(&self) -> Fields<'a> {
        let RowHeader { id, digest, priority, attempts, not_before_ms, .. } = self.header;
        let mut texts = Reader::new(&self.bytes[ROW_HEADER_BYTES..]);
        let mut text =
            |place: usize| texts.bytes(self.header.lengths[place] as usize).unwrap_or_default();
        let (url, group, reason, payload) = (text(0), text(1), text(2), text(3));
        let group = self.header.has_group.then_some(group);
        let reason =
            if reason.is_empty() { "" } else { str::from_utf8(reason).unwrap_or_default() };
        let (depth, interval_ms) = (texts.u32().unwrap_or(0), texts.u64().unwrap_or(0));
        // A revisit that was queued before visits had tags is still no first visit.
        let untagged = || if interval_ms > 0 { tag_of([id]) } else { 0 };
        let visit = texts.u64().unwrap_or_else(untagged);
        let flags = texts.u8().unwrap_or(0);
        let lanes = (flags & HAS_LANES != 0).then(|| texts.u32().zip(texts.u64())).flatten();
        let (lane, source) = lanes.unwrap_or_default();
        Fields {
            visit,
            is_exempt: flags & IS_EXEMPT != 0,
            lane: Some(LaneId(lane)).filter(|lane| lane.kind().is_some()).unwrap_or_default(),
            source,
            via: super::referrer(texts.rest()),
            is_keyed_by_url: self.header.is_keyed_by_url,
            id,
            digest,
            priority,
            attempts,
            not_before_ms,
            url,
            group,
            payload,
            reason,
            depth,
            interval_ms,
        }
    }

    /// The queue of its host, or that of its lane while it lies there.
    pub fn host(&self, store_id: u128) -> Queue {
        match self.header.queue {
            host @ FIRST_HOST.. => host,
            _ => self.fields().host_queue(store_id),
        }
    }
}
