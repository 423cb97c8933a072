//! One thing that became of a URL.

use crate::clock::time_of;
use crate::model::{FORGOTTEN, Fields, Firmness, Remains, Stamp, Status, UrlState, keeps_payload};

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
    #[inline]
    pub fn of(entry: Fields<'a>, state: UrlState, time_ms: u64) -> Self {
        let is_payload_lost = !has_row(state) && !keeps_payload(state, entry.payload);
        let payload = if has_row(state) || is_payload_lost { &[] } else { entry.payload };
        let entry = Fields { payload, ..entry };
        Self { state, time_ms, entry, is_payload_lost, ..Self::default() }
    }

    /// A refused link has no mark to expire with, so it goes by its own time.
    pub fn has_expired(&self, horizon: Stamp) -> bool {
        self.state == UrlState::Refused && horizon != FORGOTTEN && self.time_ms <= horizon
    }

    /// Without its payload and its referrer.
    pub fn shrunk(&self) -> Self {
        let is_payload_lost = self.is_payload_lost || !self.entry.payload.is_empty();
        Self { entry: Fields { payload: &[], via: &[], ..self.entry }, is_payload_lost, ..*self }
    }

    /// Overwrites a status, and uses its buffers again.
    pub fn report(&self, status: &mut Status) {
        let Fields { url, via, depth, attempts, reason, .. } = self.entry;
        url.clone_into(&mut status.url);
        (status.state, status.time) = (self.state, time_of(self.time_ms));
        (status.depth, status.attempts) = (Some(depth), attempts);
        for (own, bytes) in [(&mut status.via, via), (&mut status.result, self.result)] {
            match bytes {
                [] => *own = None,
                _ => bytes.clone_into(own.get_or_insert_default()),
            }
        }
        status.reason = (!reason.is_empty()).then(|| reason.into());
        status.remains = Remains::of(&self.entry, self.is_payload_lost, self.links);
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

    #[inline]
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
