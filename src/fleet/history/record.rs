//! What the history keeps of one key. `scripts/lib/history.lua` reads and writes the same bytes.

use bincode::config::standard;

use crate::fleet::row::{self, Place};
use crate::model::{
    Entry, Fields, Firmness, List, REASON_LIMIT_BYTES, Reader, UrlState, clip, keeps_payload,
};

/// The ranks of outcomes. Those of refusals, which are their firmness, are lower.
const DONE: u8 = 3;
const DROPPED: u8 = 4;
const TIME_BYTES: usize = 6;
/// A revisit's time, as its set has it.
const DUE_BYTES: usize = 7;

/// One with neither a pointer nor an outcome stands for none.
#[derive(Clone, Default)]
pub struct Record {
    pub depth: u32,
    /// To the key's entry. While that is in the queue, it says what state the URL is in.
    pub pointer: Option<Pointer>,
    /// The referrer of a shorter path than the entry or the outcome may know of.
    pub via: Option<Vec<u8>>,
    /// As [`kept_links`](crate::model::kept_links) reads them.
    pub links: Vec<u8>,
    /// An [`Outcome`], or nothing.
    pub outcome: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Pointer {
    pub place: Place,
    /// When the entry was queued, or last changed.
    pub time_ms: u64,
    /// For an entry that was put among the revisits, when it is due. Otherwise 0.
    pub due_ms: u64,
}

/// How a URL ended: done, dropped or refused.
pub struct Outcome<'a> {
    pub state: UrlState,
    /// A script that is given an event or a refusal sets it.
    pub time_ms: u64,
    pub entry: Fields<'a>,
    pub is_payload_lost: bool,
    pub result: &'a [u8],
}

impl Record {
    /// The event of an entry that has changed or gone, and leaves no outcome.
    pub fn of_change(entry: &Entry) -> Self {
        Self { depth: entry.depth(), ..Self::default() }
    }

    pub fn of(outcome: Outcome, links: &[u8]) -> Self {
        let (depth, links) = (outcome.entry.depth, links.into());
        Self { depth, links, outcome: outcome.encode(), ..Self::default() }
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let depth = u32::from_be_bytes(reader.array()?);
        let mut part = |length_bytes| {
            let length = row::big_endian(reader.bytes(length_bytes)?);
            reader.bytes(length as usize)
        };
        let (pointer, path, links) = (part(1)?, part(2)?, part(4)?.into());
        let pointer = if pointer.is_empty() { None } else { Some(Pointer::decode(pointer)?) };
        let via = path.get(1..).map(Into::into);
        Some(Self { depth, pointer, via, links, outcome: reader.rest().into() })
    }

    /// As an event, which is something even with no pointer and no outcome.
    pub fn encode(&self) -> Vec<u8> {
        let pointer = self.pointer.map(Pointer::encode).unwrap_or_default();
        // A seed's path has no referrer, and is a path all the same.
        let path = self.via.as_ref().map(|via| [&[1], &via[..]].concat()).unwrap_or_default();
        let mut bytes = self.depth.to_be_bytes().to_vec();
        for (part, length_bytes) in [(&pointer, 1), (&path, 2), (&self.links, 4)] {
            add_number(&mut bytes, part.len() as u64, length_bytes);
            bytes.extend_from_slice(part);
        }
        bytes.extend_from_slice(&self.outcome);
        bytes
    }

    pub fn is_none(&self) -> bool {
        self.pointer.is_none() && self.outcome.is_empty()
    }

    /// The state and the time of its outcome.
    pub fn ending(&self) -> Option<(UrlState, u64)> {
        let state = match *self.outcome.first()? {
            DONE => UrlState::Done,
            DROPPED => UrlState::Dropped,
            _ => UrlState::Refused,
        };
        Some((state, row::big_endian(self.outcome.get(1..=TIME_BYTES)?)))
    }

    /// Reads its outcome. `None` if it has none, or one that seenlog did not write.
    pub fn read_outcome<T>(&self, read: impl FnOnce(Outcome) -> T) -> Option<T> {
        let (state, time_ms) = self.ending()?;
        let mut reader = Reader::new(&self.outcome[1 + TIME_BYTES..]);
        let reason_bytes = u16::from_be_bytes(reader.array()?);
        let reason = str::from_utf8(reader.bytes(reason_bytes.into())?).ok()?;
        let ((priority, attempts, is_payload_lost, result), length) =
            bincode::borrow_decode_from_slice(reader.rest(), standard()).ok()?;
        let rest = Fields { priority, attempts, reason, ..Fields::default() };
        let entry = row::parse_body(0, &reader.rest()[length..], rest)?;
        Some(read(Outcome { state, time_ms, entry: entry.fields(), is_payload_lost, result }))
    }

    /// The entry with the shorter path that this record has, if it has one.
    pub fn shortened<'a>(&'a self, entry: Fields<'a>) -> Fields<'a> {
        match &self.via {
            Some(via) if self.depth < entry.depth => Fields { depth: self.depth, via, ..entry },
            _ => entry,
        }
    }
}

impl Pointer {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let place = Place { shard: reader.u8()?.into(), bytes: reader.array()? };
        let time_ms = row::big_endian(reader.bytes(TIME_BYTES)?);
        Some(Self { place, time_ms, due_ms: row::big_endian(reader.rest()) })
    }

    fn encode(self) -> Vec<u8> {
        let mut bytes = [&[self.place.shard as u8], &self.place.bytes[..]].concat();
        add_number(&mut bytes, self.time_ms, TIME_BYTES);
        add_number(&mut bytes, self.due_ms, if self.due_ms > 0 { DUE_BYTES } else { 0 });
        bytes
    }
}

impl<'a> Outcome<'a> {
    pub fn of(entry: Fields<'a>, state: UrlState) -> Self {
        Self { state, time_ms: 0, entry, is_payload_lost: false, result: &[] }
    }

    fn encode(self) -> Vec<u8> {
        let Self { state, time_ms, entry, is_payload_lost, result } = self;
        let reason = clip(entry.reason, REASON_LIMIT_BYTES);
        let mut bytes = vec![match state {
            UrlState::Done => DONE,
            UrlState::Dropped => DROPPED,
            _ => Firmness::of(reason) as u8,
        }];
        add_number(&mut bytes, time_ms, TIME_BYTES);
        add_number(&mut bytes, reason.len() as u64, 2);
        bytes.extend_from_slice(reason.as_bytes());

        let is_payload_lost = is_payload_lost || !keeps_payload(state, entry.payload);
        let numbers = (entry.priority, entry.attempts, is_payload_lost, result);
        bincode::encode_into_std_write(numbers, &mut bytes, standard())
            .expect("a Vec takes any bytes");
        let payload = if is_payload_lost { &[] } else { entry.payload };
        let kept = Fields { payload, interval_ms: 0, visit: 0, ..entry };
        bytes.extend(row::body(&kept, List::Pending));
        bytes
    }
}

/// Big-endian, in this many bytes. One that is too large for them becomes the largest that fits.
fn add_number(bytes: &mut Vec<u8>, number: u64, length: usize) {
    let number = number.min((1 << (8 * length)) - 1);
    bytes.extend_from_slice(&number.to_be_bytes()[8 - length..]);
}
