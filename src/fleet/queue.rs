//! Retrying entries, dropping them, and changing their priorities.

use roaring::RoaringTreemap;

use super::history::{Event, Outcome, Record};
use super::policy::Policy;
use super::row::{self, Place, Row};
use super::shards::{Answer, Call, Shards};
use super::{Fleet, listing, scripts};
use crate::model::{Filter, List, Sweep, UrlState};
use crate::{Digest, Result};

/// What `amend.lua` takes for an entry.
pub(super) struct Amendment {
    pub place: Place,
    /// The time at which it is due, its hold, or its new priority.
    pub number: u64,
    pub event: Option<Event>,
}

impl Fleet {
    pub(super) fn sweep(&self, sweep: Sweep, filter: &Filter) -> Result<u64> {
        self.shards.forward_all()?;
        let policy = self.shards.read_policy(0)?.0;
        let action = match sweep {
            Sweep::Retry => "retry",
            Sweep::Drop => "drop",
            Sweep::Prioritize(_) => "prioritize",
        };
        let (mut picked, mut amended, mut moved) = (Vec::new(), 0, RoaringTreemap::new());
        for list in List::or_all(sweep.list()) {
            for row in self.candidates(sweep, filter, list)? {
                let row = row?;
                // An entry that is moved back would be met again.
                let is_moved = matches!(sweep, Sweep::Prioritize(_));
                if filter.includes(&row.entry) && (!is_moved || moved.insert(row.entry.id())) {
                    picked.push(self.amendment(sweep, list, &row));
                }
                if picked.len() == scripts::AMEND.max_items {
                    amended += self.shards.amend(&policy, action, &std::mem::take(&mut picked))?;
                }
            }
        }
        amended += self.shards.amend(&policy, action, &picked)?;
        self.lessee.announce_change();
        Ok(amended)
    }

    /// The history knows where a key's entry is, so one URL's priority takes no pass over the queue.
    fn candidates(
        &self,
        sweep: Sweep,
        filter: &Filter,
        list: List,
    ) -> Result<Box<dyn Iterator<Item = Result<Row>>>> {
        if let (Sweep::Prioritize(_), &Filter::Key(key)) = (sweep, filter) {
            let spot = self.shards.locate(Digest::from_bytes(key));
            let record = self.shards.read_records(&[spot])?.remove(0);
            if !record.is_none() {
                let queued = self.shards.follow([(spot, record)])?.remove(0).queued;
                return Ok(Box::new(queued.map(|it| Ok(it.row)).into_iter()));
            }
        }
        Ok(Box::new(listing::rows(&self.shards, list)?))
    }

    fn amendment(&self, sweep: Sweep, list: List, row: &Row) -> Amendment {
        let (entry, changed) = (row.entry.fields(), || Record::of_change(&row.entry));
        let dropped = || Record::of(Outcome::of(entry, UrlState::Dropped), &[]);
        let event = match sweep {
            // A page that only waits for its revisit stays done.
            Sweep::Drop if list != List::Revisits || entry.interval_ms == 0 => {
                self.shards.event(entry.digest, dropped)
            }
            Sweep::Prioritize(priority) if priority == entry.priority => None,
            _ => self.shards.event(entry.digest, changed),
        };
        let number = match sweep {
            Sweep::Prioritize(priority) => row::rank_of(priority).into(),
            Sweep::Retry | Sweep::Drop => row.due_ms(),
        };
        Amendment { place: row.place, number, event }
    }
}

impl Shards {
    /// Counts the entries that it found.
    pub fn amend(&self, policy: &Policy, action: &str, entries: &[Amendment]) -> Result<u64> {
        let add = |call: &mut Call<'_>, Amendment { place, number, event }: &Amendment| {
            call.arg((&place.bytes[..], number));
            self.add_event(call, place.shard, event.as_ref());
        };
        let (job, start) = (scripts::AMEND.under(policy), |call: &mut Call<'_>| call.arg(action));
        let sent = self.send_each(job, entries, |it| it.place.shard, start, add)?;
        Ok(sent.answers.into_iter().filter(|&answer| answer != Some(Answer::No)).count() as u64)
    }
}
