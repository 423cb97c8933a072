//! One thing that became of a URL, and its record in a journal.

use crate::clock::time_of;
use crate::folder::format::{Frame, Record};
use crate::model::{
    FAILED, Fields, Firmness, Reader, Remains, Row, Status, UrlState, keeps_payload,
};

/// The state [`UrlState::New`] hides a key's older events, as after `forget`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Event<'a> {
    pub state: UrlState,
    pub time_ms: u64,
    /// The row of an entry that is pending or failed, or of a page's revisit. The ledger knows whether
    /// that is live, or out.
    pub serial: u64,
    /// What it takes to push the URL again. A block leaves out a digest that follows from the URL.
    pub entry: Fields<'a>,
    pub is_payload_lost: bool,
    pub result: &'a [u8],
    /// As [`kept_links`](crate::model::kept_links) reads them.
    pub links: &'a [u8],
}

impl<'a> Event<'a> {
    pub fn of(entry: Fields<'a>, state: UrlState, time_ms: u64) -> Self {
        let is_payload_lost = !has_row(state) && !keeps_payload(state, entry.payload);
        let payload = if has_row(state) || is_payload_lost { &[] } else { entry.payload };
        let entry = Fields { payload, ..entry };
        Self { state, time_ms, entry, is_payload_lost, ..Self::default() }
    }

    /// Without its payload and its referrer.
    pub fn shrunk(&self) -> Self {
        let is_payload_lost = self.is_payload_lost || !self.entry.payload.is_empty();
        Self { entry: Fields { payload: &[], via: &[], ..self.entry }, is_payload_lost, ..*self }
    }

    /// An event that follows from a new row needs no record of its own.
    pub fn add_to(&self, frame: &mut Frame, buffer: &mut Vec<u8>) {
        buffer.clear();
        buffer.extend([self.state as u8, self.is_payload_lost.into()]);
        buffer.extend(self.time_ms.to_le_bytes());
        buffer.extend((self.result.len() as u32).to_le_bytes());
        buffer.extend_from_slice(self.result);
        self.entry.encode(self.serial, FAILED, buffer);
        buffer.extend_from_slice(self.links);
        frame.push(Record::Outcome(buffer));
    }

    pub fn parse(record: &'a [u8]) -> Option<Self> {
        let mut fields = Reader::new(record);
        let ([state, is_payload_lost], time_ms) = (fields.array()?, fields.u64()?);
        let result = fields.u32().and_then(|length| fields.bytes(length as usize))?;
        let row = Row::parse(fields.rest())?;
        Some(Self {
            state: state_of(state.into())?,
            time_ms,
            serial: row.header.serial,
            entry: row.fields(),
            is_payload_lost: is_payload_lost != 0,
            result,
            links: &fields.rest()[row.bytes.len()..],
        })
    }

    pub fn to_status(self) -> Status {
        let Fields { url, via, depth, attempts, reason, .. } = self.entry;
        let some = |bytes: &[u8]| (!bytes.is_empty()).then(|| bytes.to_vec());
        Status {
            url: url.into(),
            state: self.state,
            time: time_of(self.time_ms),
            depth: Some(depth),
            attempts,
            via: some(via),
            reason: (!reason.is_empty()).then(|| reason.into()),
            result: some(self.result),
            remains: Remains::of(&self.entry, self.is_payload_lost, self.links),
        }
    }
}

pub fn has_row(state: UrlState) -> bool {
    matches!(state, UrlState::Pending | UrlState::Failed)
}

/// `None` for a number that stands for no state of an event.
pub fn state_of(number: u64) -> Option<UrlState> {
    let (state, _) = *UrlState::NAMES.get(usize::try_from(number).ok()?)?;
    (!matches!(state, UrlState::Seen | UrlState::Leased)).then_some(state)
}

/// Where in one part of a history a key's event is, and as much of it as a link that is met again
/// must be compared with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slot(pub u64);

impl Slot {
    const ORDINAL_SHIFT: u32 = 13;

    pub fn new(ordinal: u64, event: &Event) -> Self {
        let is_refused = event.state == UrlState::Refused;
        let firmness = if is_refused { Firmness::of(event.entry.reason) as u64 } else { 0 };
        let depth = u64::from(event.entry.depth.min(u8::MAX.into()));
        Self(depth << 5 | firmness << 3 | event.state as u64).at(ordinal)
    }

    pub fn at(self, ordinal: u64) -> Self {
        Self((ordinal << Self::ORDINAL_SHIFT) | (self.0 % (1 << Self::ORDINAL_SHIFT)))
    }

    /// How many events come before it.
    pub fn ordinal(self) -> u64 {
        self.0 >> Self::ORDINAL_SHIFT
    }

    pub fn state(self) -> UrlState {
        UrlState::NAMES[self.0 as usize % 8].0
    }

    /// Of a refusal.
    pub fn firmness(self) -> Firmness {
        [Firmness::Nofollow, Firmness::Client, Firmness::Rule, Firmness::Rule]
            [(self.0 >> 3) as usize % 4]
    }

    /// `None` if only the event can tell.
    pub fn depth(self) -> Option<u32> {
        Some((self.0 >> 5) as u8).filter(|&depth| depth < u8::MAX).map(Into::into)
    }
}
