//! Carries entries from the shard that marked their keys to the shard of their host, and the
//! history's events back.
//!
//! `scripts/lib/transit.lua` tells why no entry is lost on the way. A fleet on one server has one
//! shard, so its outbox stays empty.

use std::time::Duration;

use super::net::{Patience, Reply};
use super::row::{Place, Row};
use super::scripts::{self, span_ms};
use super::shards::{Answer, Call, Job, Shards};
use crate::Result;
use crate::model::{List, Reader};

/// A batch this old is taken to have lost its sender. If it has not, a page may be fetched twice.
pub(super) const ABANDONED_AFTER: Duration = Duration::from_secs(10);
/// In the place of an entry's state, for a parcel that holds an event.
pub(super) const EVENT: u8 = b'h';

/// What a script that sends entries returns: a digit an item, the shard's key count, a batch's name
/// and parcels, and the version of a policy that the caller has yet to hear of.
type Dispatch = (String, u64, Vec<u8>, Vec<u8>, u64);

/// The entries that one script left in its shard's outbox.
pub(super) struct Batch {
    source: usize,
    name: Vec<u8>,
    parcels: Vec<u8>,
}

/// One entry or event on its way. `bytes` is all of it.
pub(super) struct Parcel<'a> {
    bytes: &'a [u8],
    /// With the shard that it goes to.
    pub place: Place,
    pub letter: u8,
    due_ms: u64,
    crashes: u8,
    /// Of an entry's host, or of an event's page.
    name: &'a [u8],
    note: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Parcel<'a> {
    /// Reads the first parcel, as `PARCEL` in `transit.lua` lays it out.
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let place = Place { shard: reader.u8()?.into(), bytes: reader.array()? };
        let (letter, due_ms) = (reader.u8()?, f64::from_be_bytes(reader.array()?) as u64);
        let (crashes, mut length) = (reader.u8()?, 1 + place.bytes.len() + 1 + 8 + 1);
        let mut text = || {
            let text_bytes = u32::from_be_bytes(reader.array()?) as usize;
            length += 4 + text_bytes;
            reader.bytes(text_bytes)
        };
        let (name, note, body) = (text()?, text()?, text()?);
        Some(Self { bytes: &bytes[..length], place, letter, due_ms, crashes, name, note, body })
    }

    pub fn is_of(&self, list: List) -> bool {
        [self.letter] == list.letter().as_bytes()
    }

    pub fn row(&self, shards: &Shards) -> Result<Row> {
        let Self { place, crashes, due_ms, note, body, .. } = *self;
        Row::assemble(&shards.settings, place, crashes, due_ms, note, body)
            .ok_or_else(|| shards.damaged())
    }
}

/// What came of sending some items.
pub(super) struct Sent {
    /// `None` for an item that its shard turned away, because it knows of a newer policy.
    pub answers: Vec<Option<Answer>>,
    pub newer_policy: u64,
    /// Whether an item that was turned away may have been taken before, by a call whose reply was lost.
    pub is_in_doubt: bool,
}

impl Shards {
    /// As [`Self::ask_each`], for a script that sends entries. It delivers them too.
    pub fn send_each<T>(
        &self,
        job: Job<'_>,
        items: &[T],
        shard_of: impl Fn(&T) -> usize,
        start: impl Fn(&mut Call<'_>),
        add: impl Fn(&mut Call<'_>, &T),
    ) -> Result<Sent> {
        let mut sent =
            Sent { answers: vec![None; items.len()], newer_policy: 0, is_in_doubt: false };
        for round in self.rounds(job, items, shard_of, start, add) {
            let mut batches = Vec::new();
            let replies = self.servers.exchange_with::<Dispatch>(job.patience, &round.requests)?;
            for ((source, roster), reply) in round.rosters.into_iter().zip(replies) {
                let Some(Reply { value, resent }) = reply else {
                    roster.iter().for_each(|&index| sent.answers[index] = Some(Answer::Unsure));
                    continue;
                };
                let (digits, keys, name, parcels, newer) = value;
                if newer > 0 {
                    sent.newer_policy = sent.newer_policy.max(newer);
                    sent.is_in_doubt |= resent;
                    continue;
                }
                let reply = Reply { value: (digits, keys), resent };
                self.record(source, &roster, reply, &mut sent.answers)?;
                batches.extend((!name.is_empty()).then_some(Batch { source, name, parcels }));
            }
            self.deliver(&batches, job.patience)?;
        }
        Ok(sent)
    }

    /// Delivers what others have left in a shard's outbox, if that can be done at once.
    pub fn forward_abandoned(&self, source: usize) {
        let claim = self.request(&scripts::OUTBOX, source, ("claim", span_ms(ABANDONED_AFTER)));
        let forwarded = self.servers.ask_with(Patience::OneTry, claim).and_then(|claimed| {
            let batches: Vec<_> = batches_of(source, claimed.unwrap_or_default()).collect();
            self.deliver(&batches, Patience::OneTry)
        });
        if let Err(error) = forwarded {
            log::warn!("entries are waiting to be moved to their hosts' shards: {error}");
        }
    }

    /// Delivers all that is in the outboxes, whoever left it there.
    pub fn forward_all(&self) -> Result<()> {
        self.deliver(&self.read_outboxes()?, Patience::Full)
    }

    /// The entries of a list that are in an outbox. Some may have been delivered already.
    pub fn rows_in_transit(&self, list: List) -> Result<Vec<Row>> {
        let batches = self.read_outboxes()?;
        let parcels = self.unpack(&batches)?.into_iter();
        parcels.filter(|parcel| parcel.is_of(list)).map(|parcel| parcel.row(self)).collect()
    }

    pub fn read_outboxes(&self) -> Result<Vec<Batch>> {
        if self.count() == 1 {
            return Ok(Vec::new());
        }
        let outboxes = self.run_on_all(&scripts::OUTBOX, |call| call.arg("read"))?.into_iter();
        Ok(outboxes.enumerate().flat_map(|(source, outbox)| batches_of(source, outbox)).collect())
    }

    pub fn unpack<'a>(&self, batches: &'a [Batch]) -> Result<Vec<Parcel<'a>>> {
        let mut parcels = Vec::new();
        for mut rest in batches.iter().map(|batch| &batch.parcels[..]) {
            while !rest.is_empty() {
                let parcel = Parcel::parse(rest).filter(|parcel| parcel.place.shard < self.count());
                let parcel = parcel.ok_or_else(|| self.damaged())?;
                rest = &rest[parcel.bytes.len()..];
                parcels.push(parcel);
            }
        }
        Ok(parcels)
    }

    /// Queues the batches' entries, and then, if all were taken, clears the batches.
    fn deliver(&self, batches: &[Batch], patience: Patience) -> Result<()> {
        if batches.is_empty() {
            return Ok(());
        }
        let (job, parcels) = (Job { patience, ..scripts::DELIVER.job() }, self.unpack(batches)?);
        let add = |call: &mut Call<'_>, parcel: &Parcel<'_>| {
            call.arg(parcel.bytes);
            if parcel.letter == EVENT {
                call.key(String::from_utf8_lossy(parcel.name));
            }
        };
        for round in self.rounds(job, &parcels, |parcel| parcel.place.shard, |_| (), add) {
            let replies = self.servers.exchange_with::<()>(patience, &round.requests)?;
            if replies.iter().any(Option::is_none) {
                return Ok(());
            }
        }
        let clear = |it: &Batch| self.request(&scripts::OUTBOX, it.source, ("clear", &it.name));
        let requests: Vec<_> = batches.iter().map(clear).collect();
        self.servers.exchange_with::<()>(patience, &requests).map(drop)
    }
}

fn batches_of(source: usize, outbox: Vec<(Vec<u8>, Vec<u8>)>) -> impl Iterator<Item = Batch> {
    outbox.into_iter().map(move |(name, parcels)| Batch { source, name, parcels })
}
