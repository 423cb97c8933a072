//! What becomes of an entry when its lease ends.

use std::time::Duration;

use crate::fleet::history::Event;
use crate::fleet::row;
use crate::fleet::scripts::span_ms;
use crate::fleet::shards::{Call, Shards};
use crate::model::key::Digest;
use crate::model::{Done, ERROR_LIMIT_BYTES, Entry, List, Reader, Requeue, Setback, clip};

pub(super) enum Outcome {
    Done,
    /// Retired as if it were done, and not counted.
    Replaced,
    /// Done, and due again after this long, with this body.
    Revisit(Duration, Vec<u8>),
    /// As the completion within, and its host gets its turn back.
    Unasked(Box<Self>),
    /// As the outcome within, of which the history hears.
    Noted(Event, Box<Self>),
    /// Pending again after `wait`, or else parked. `error` is for the host's record.
    SetBack {
        wait: Option<Duration>,
        note: String,
        error: String,
    },
    /// Pending again, just as it was.
    Untried,
    /// A rule refuses it, with this hold, so it was never handed out.
    Blocked(u64),
    /// Its worker crashed.
    Lost {
        is_excused: bool,
    },
}

impl Outcome {
    pub const RETURNED: Self =
        Self::SetBack { wait: Some(Duration::ZERO), note: String::new(), error: String::new() };

    pub fn of_setback(setback: Setback<&str>, Requeue { attempts, reason, wait }: Requeue) -> Self {
        if let Setback::Untried { .. } = setback {
            return Self::Untried;
        }
        let note = reason.map(|reason| row::note(attempts, reason)).unwrap_or_default();
        let error = clip(reason.unwrap_or_default(), ERROR_LIMIT_BYTES).to_owned();
        Self::SetBack { wait, note, error }
    }

    pub fn of_completion(entry: &Entry, done: &Done) -> Self {
        let outcome = match done.revisit_of(entry.fields()) {
            // Its tag follows from the turn that the server gives it.
            Some(next) => Self::Revisit(
                Duration::from_millis(next.interval_ms),
                row::body(&next, List::Revisits),
            ),
            None if done.is_replaced => Self::Replaced,
            None => Self::Done,
        };
        if done.is_unasked { Self::Unasked(outcome.into()) } else { outcome }
    }

    pub fn noted(self, event: Option<Event>) -> Self {
        match event {
            Some(event) => Self::Noted(event, self.into()),
            None => self,
        }
    }

    pub fn event(&self) -> Option<&Event> {
        if let Self::Noted(event, _) = self { Some(event) } else { None }
    }

    /// A completion, as it is kept while its page is finishing: its event, and its revisit.
    pub fn to_note(&self) -> Vec<u8> {
        let record = self.event().map_or(&[][..], Event::record);
        [&(record.len() as u32).to_le_bytes(), record, &self.revisit_note()].concat()
    }

    fn revisit_note(&self) -> Vec<u8> {
        match self {
            Self::Revisit(after, body) => [&span_ms(*after).to_be_bytes()[..], body].concat(),
            Self::Unasked(outcome) | Self::Noted(_, outcome) => outcome.revisit_note(),
            _ => Vec::new(),
        }
    }

    pub fn of_note(shards: &Shards, key: Digest, note: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(note);
        let record = reader.u32().and_then(|length| reader.bytes(length as usize))?;
        let outcome = if reader.is_empty() {
            Self::Done
        } else {
            let after = Duration::from_millis(u64::from_be_bytes(reader.array()?));
            Self::Revisit(after, reader.rest().to_vec())
        };
        Some(outcome.noted(Event::restore(shards, key, record)))
    }

    /// Adds the outcome, delay, text and reason that `settle.lua` takes.
    pub fn add_to(&self, call: &mut Call<'_>) {
        match self {
            Self::Done => call.arg(("done", 0, "", "")),
            Self::Replaced => call.arg(("replaced", 0, "", "")),
            Self::Revisit(after, body) => call.arg(("revisit", span_ms(*after), body, "")),
            Self::Unasked(outcome) => {
                call.arg("unasked");
                outcome.add_to(call);
            }
            Self::Noted(_, outcome) => outcome.add_to(call),
            Self::SetBack { wait, note, error } => {
                let outcome = if wait.is_some() { "pending" } else { "failed" };
                call.arg((outcome, span_ms(wait.unwrap_or_default()), note, error));
            }
            Self::Untried => call.arg(("untried", 0, "", "")),
            Self::Blocked(hold) => call.arg(("blocked", 0, hold, "")),
            Self::Lost { is_excused: true } => call.arg(("excused", 0, "", "")),
            Self::Lost { is_excused: false } => call.arg(("lost", 0, "", "")),
        }
    }
}
