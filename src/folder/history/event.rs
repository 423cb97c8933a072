//! One thing that became of a URL, and its bytes.

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::folder::format::{Frame, Record, decode_value, encode_value};
use crate::model::key::Digest;
use crate::model::{Fields, UrlState};

/// Each event leaves out what it shares with the one before it in its block.
pub const BLOCK_EVENTS: u64 = 64;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Event<'a> {
    pub state: UrlState,
    pub time_ms: u64,
    pub depth: u32,
    pub attempts: u32,
    /// For an entry that is pending or failed, its row. The ledger knows whether that is out.
    pub serial: u64,
    #[serde(with = "serde_bytes")]
    pub url: &'a [u8],
    /// The key of the page that led to it.
    pub via: Option<[u8; 16]>,
    pub reason: &'a str,
    #[serde(with = "serde_bytes")]
    pub result: &'a [u8],
}

impl<'a> Event<'a> {
    pub fn of(entry: &Fields<'a>, state: UrlState, time_ms: u64) -> Self {
        let Fields { depth, attempts, url, reason, .. } = *entry;
        let via = entry.via.map(Digest::to_bytes);
        Self { state, time_ms, depth, attempts, url, via, reason, ..Self::default() }
    }
}

/// An event as a journal holds it, with its key. Those of entries in the queue follow from their rows.
#[derive(Serialize, Deserialize)]
pub struct Outcome<'a>(pub [u8; 16], #[serde(borrow)] pub Event<'a>);

impl<'a> Outcome<'a> {
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let is_final = |Self(_, event): &Self| {
            matches!(event.state, UrlState::Done | UrlState::Refused | UrlState::Dropped)
        };
        decode_value(&mut bytes).filter(|outcome| bytes.is_empty() && is_final(outcome))
    }

    pub fn add_to(&self, frame: &mut Frame, buffer: &mut Vec<u8>) {
        buffer.clear();
        encode_value(self, buffer);
        frame.push(Record::Outcome(buffer));
    }
}

/// The state; the steps in time and in the serial number; the depth; the attempts; how much of the
/// last URL is kept, and the rest; the referrer and the reason, if they differ; the result.
type Stored<'a> = (
    UrlState,
    (i64, i64),
    u32,
    u32,
    (usize, &'a Bytes),
    Option<Option<[u8; 16]>>,
    Option<&'a str>,
    &'a Bytes,
);

/// What the last event of a block has left for the next.
#[derive(Clone, Default)]
pub struct Coder {
    time_ms: u64,
    serial: u64,
    url: Vec<u8>,
    via: Option<[u8; 16]>,
    reason: String,
}

impl Coder {
    pub fn encode(&mut self, event: &Event, out: &mut Vec<u8>) {
        let kept = self.url.iter().zip(event.url).take_while(|(last, next)| last == next).count();
        let serial = if has_row(event.state) { event.serial } else { self.serial };
        let steps = [(event.time_ms, self.time_ms), (serial, self.serial)];
        let stored: Stored = (
            event.state,
            steps.map(|(next, last)| next.wrapping_sub(last) as i64).into(),
            event.depth,
            event.attempts,
            (kept, Bytes::new(&event.url[kept..])),
            (event.via != self.via).then_some(event.via),
            (event.reason != self.reason).then_some(event.reason),
            Bytes::new(event.result),
        );
        encode_value(&stored, out);
        self.advance(stored);
    }

    /// Takes an event off the front of a block.
    pub fn decode<'a, 'b: 'a>(&'a mut self, block: &mut &'b [u8]) -> Option<Event<'a>> {
        let stored: Stored = decode_value(block)?;
        (stored.4.0 <= self.url.len()).then(|| self.advance(stored))
    }

    fn advance<'a>(&'a mut self, stored: Stored<'a>) -> Event<'a> {
        let (state, (time_step, serial_step), depth, attempts, (kept, rest), via, reason, result) =
            stored;
        self.time_ms = self.time_ms.wrapping_add_signed(time_step);
        self.serial = self.serial.wrapping_add_signed(serial_step);
        self.url.truncate(kept);
        self.url.extend_from_slice(rest);
        self.via = via.unwrap_or(self.via);
        if let Some(reason) = reason {
            reason.clone_into(&mut self.reason);
        }
        let Self { time_ms, serial, ref url, via, ref reason } = *self;
        Event { state, time_ms, depth, attempts, serial, url, via, reason, result }
    }
}

pub fn has_row(state: UrlState) -> bool {
    matches!(state, UrlState::Pending | UrlState::Failed)
}

/// Where in one part of a history a key's event is, and its state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slot(pub u64);

impl Slot {
    pub fn new(ordinal: u64, state: UrlState) -> Self {
        Self(ordinal << 3 | state as u64)
    }

    /// How many events come before it.
    pub fn ordinal(self) -> u64 {
        self.0 >> 3
    }

    pub fn state(self) -> UrlState {
        UrlState::NAMES[self.0 as usize % 8].0
    }
}
