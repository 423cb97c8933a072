//! From a key's record to its entry, and from the two to its status.

use std::collections::HashMap;

use super::record::{Outcome, Pointer, Record};
use crate::Result;
use crate::clock::time_of;
use crate::fleet::layout::Spot;
use crate::fleet::row::{RawRow, Row};
use crate::fleet::scripts;
use crate::fleet::shards::{Call, Shards};
use crate::fleet::transit::EVENT;
use crate::model::{Fields, List, Remains, Status, UrlState};

/// All that the fleet has of a key, but for its mark.
pub struct Known {
    pub spot: Spot,
    pub record: Record,
    pub queued: Option<Queued>,
}

/// The entry that a record points to.
pub struct Queued {
    pub row: Row,
    /// As its set has it. Empty while it is between shards.
    pub bytes: Vec<u8>,
    pub list: List,
    pub is_leased: bool,
}

impl Known {
    /// The pointer whose entry is yet to be found.
    fn sought(&self) -> Option<Pointer> {
        self.record.pointer.filter(|_| self.queued.is_none())
    }

    /// `None` if it has no history. An outcome holds only while the key is as seen as it implies.
    pub(super) fn status(&self, shards: &Shards) -> Result<Option<Status>> {
        let Self { record, queued, .. } = self;
        let tell = |Outcome { state, time_ms, entry, is_payload_lost, result }: Outcome<'_>| {
            let entry = record.shortened(entry);
            let is_keyed_by_url = shards.keying().digests(&[entry.url]) == [entry.digest];
            let not_before_ms = queued.as_ref().map_or(0, |it| it.row.due_ms());
            let links = if state == UrlState::Done { &record.links[..] } else { &[] };
            let kept = Fields { is_keyed_by_url, not_before_ms, ..entry };
            let some = |bytes: &[u8]| (!bytes.is_empty()).then(|| bytes.to_vec());
            Status {
                url: entry.url.into(),
                state,
                time: time_of(time_ms),
                depth: Some(entry.depth),
                attempts: entry.attempts,
                via: some(entry.via),
                reason: (!entry.reason.is_empty()).then(|| entry.reason.into()),
                result: some(result),
                remains: Remains::of(&kept, is_payload_lost, links),
            }
        };
        match queued.as_ref().zip(record.pointer).filter(|(it, _)| !it.is_waiting_revisit()) {
            Some((Queued { row, list, is_leased, .. }, Pointer { time_ms, due_ms, .. })) => {
                let (state, time_ms) = match list {
                    List::Failed => (UrlState::Failed, time_ms.max(due_ms)),
                    List::Pending if *is_leased => (UrlState::Leased, time_ms.max(due_ms)),
                    List::Pending => (UrlState::Pending, time_ms.max(due_ms)),
                    List::Revisits => (UrlState::Pending, time_ms),
                };
                let entry = Fields { payload: &[], ..row.entry.fields() };
                Ok(Some(tell(Outcome { time_ms, ..Outcome::of(entry, state) })))
            }
            None if record.outcome.is_empty() => Ok(None),
            None => record.read_outcome(tell).map(Some).ok_or_else(|| shards.damaged()),
        }
    }
}

impl Queued {
    /// Its page is done, unlike that of a first visit that was put off.
    fn is_waiting_revisit(&self) -> bool {
        self.list == List::Revisits && self.row.entry.fields().interval_ms > 0
    }
}

impl Shards {
    /// Finds the entries that records point to.
    pub fn follow(&self, records: impl IntoIterator<Item = (Spot, Record)>) -> Result<Vec<Known>> {
        let unfollowed = |(spot, record)| Known { spot, record, queued: None };
        let mut all: Vec<_> = records.into_iter().map(unfollowed).collect();
        let mut open = self.find_entries(all.iter_mut().collect())?;
        // An entry goes from an outbox to its queue, and its outcome from there through another outbox
        // to its record. Looking in that order, one cannot miss both.
        while !open.is_empty() {
            self.find_in_transit(&mut open)?;
            let missed = self.find_entries(open)?;
            open = self.catch_up(missed)?;
        }
        Ok(all)
    }

    /// Returns those whose entries are not in their queues.
    fn find_entries<'a>(&self, mut open: Vec<&'a mut Known>) -> Result<Vec<&'a mut Known>> {
        open.retain(|known| known.sought().is_some());
        let pointers: Vec<_> = open.iter().filter_map(|known| known.sought()).collect();
        let add = |call: &mut Call<'_>, it: &Pointer| call.arg((&it.place.bytes[..], it.due_ms));
        for round in self.rounds(scripts::FIND.job(), &pointers, |it| it.place.shard, |_| (), add) {
            let replies = self.servers.exchange::<Vec<(String, RawRow)>>(&round.requests)?;
            for ((shard, roster), reply) in round.rosters.into_iter().zip(replies) {
                let found = roster.into_iter().zip(reply.value);
                for (index, (state, raw)) in found.filter(|(_, (state, _))| !state.is_empty()) {
                    let list = List::or_all(None).into_iter().find(|list| list.name() == state);
                    let (bytes, is_leased) = (raw.0.clone(), state == "leased");
                    let row = Row::decode(&self.settings, shard, raw);
                    let (row, list) =
                        (row.ok_or_else(|| self.damaged())?, list.unwrap_or(List::Pending));
                    open[index].queued = Some(Queued { row, bytes, list, is_leased });
                }
            }
        }
        open.retain(|known| known.queued.is_none());
        Ok(open)
    }

    fn find_in_transit(&self, open: &mut [&mut Known]) -> Result<()> {
        let batches = self.read_outboxes()?;
        let entries = self.unpack(&batches)?.into_iter().filter(|it| it.letter != EVENT);
        let entries: HashMap<_, _> = entries.map(|parcel| (parcel.place, parcel)).collect();
        for known in open {
            if let Some(parcel) = known.sought().and_then(|it| entries.get(&it.place)) {
                let list = List::or_all(None).into_iter().find(|&list| parcel.is_of(list));
                let (row, list) = (parcel.row(self)?, list.unwrap_or(List::Pending));
                known.queued = Some(Queued { row, bytes: Vec::new(), list, is_leased: false });
            }
        }
        Ok(())
    }

    /// Brings up to date the records of entries that are gone, also by the events that are still on
    /// their way. Returns those that now point elsewhere.
    fn catch_up<'a>(&self, missed: Vec<&'a mut Known>) -> Result<Vec<&'a mut Known>> {
        if missed.is_empty() {
            return Ok(missed);
        }
        let (batches, mut events) = (self.read_outboxes()?, HashMap::new());
        for parcel in self.unpack(&batches)?.into_iter().filter(|it| it.letter == EVENT) {
            let event = self.decode_record(parcel.body)?;
            if event.pointer.is_none_or(|next| next.place.bytes != parcel.place.bytes) {
                events.insert(parcel.place.bytes, event);
            }
        }
        let spots: Vec<_> = missed.iter().map(|known| known.spot).collect();
        let mut moved = Vec::new();
        for (known, mut record) in missed.into_iter().zip(self.read_records(&spots)?) {
            while let Some(event) = record.pointer.and_then(|it| events.remove(&it.place.bytes)) {
                record.pointer = event.pointer;
                if !event.outcome.is_empty() {
                    (record.links, record.outcome) = (event.links, event.outcome);
                }
            }
            let missed_place = known.sought().map(|it| it.place);
            known.record = record;
            if known.sought().is_some_and(|it| Some(it.place) != missed_place) {
                moved.push(known);
            }
        }
        Ok(moved)
    }
}
