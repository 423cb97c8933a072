//! What became of each URL.
//!
//! A key's record is in the shard of its digest. While the key has an entry, the record only points to
//! that, so a lease costs the history nothing. `insert` leaves the records as they are, so an outcome
//! counts only while its key is as seen as it implies.

mod lookup;
mod merging;
mod paths;
mod record;
mod table;

use std::sync::Arc;

pub(super) use self::record::{Outcome, Record};
use self::table::Scan;
pub(super) use self::table::{Event, Swap};
use super::Fleet;
use super::layout::Spot;
use super::scripts;
use super::shards::Shards;
use crate::model::{Entries, Status, UrlState};
use crate::{Digest, Error, Result};

impl Fleet {
    pub(super) fn status_of(&self, key: Digest) -> Result<Status> {
        let (shards, spot) = (&self.shards, self.shards.locate(key));
        // The mark first, or a key that is pushed meanwhile would seem to have no history.
        let is_seen = shards.are_seen(&[spot])?[0];
        let records = shards.read_records(&[spot])?;
        let mut statuses = statuses(shards, vec![((spot, records[0].clone()), is_seen)])?;
        Ok(statuses.pop().unwrap_or(Status::bare(is_seen)))
    }

    pub(super) fn all_statuses(&self, wanted: Option<UrlState>) -> Result<Entries<Status>> {
        if !self.shards.keeps_history() {
            let (path, cause) = (self.shards.servers.location(), "it was created without one");
            return Err(Error::Unsupported { path, operation: "a history", cause });
        }
        let (shards, mut scan, mut unread) =
            (Arc::clone(&self.shards), Scan::default(), Vec::new());
        let mut read_some = move || {
            while unread.is_empty() {
                let Some(records) = scan.advance(&shards)? else { return Ok(None) };
                unread.extend(records.into_iter().filter(|(_, it)| may_be_in(it, wanted)));
            }
            // A few at a time, since entries come with their payloads.
            let some = unread.split_off(unread.len().saturating_sub(scripts::FIND.max_items));
            statuses(&shards, with_marks(&shards, some)?).map(Some)
        };
        let all = std::iter::from_fn(move || read_some().transpose()).flat_map(|some| match some {
            Ok(some) => some.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        let is_wanted = move |status: &Status| wanted.is_none_or(|wanted| wanted == status.state);
        Ok(Entries::new(all.filter(move |status| status.as_ref().map_or(true, is_wanted))))
    }

    /// Erases the outcomes of these keys. An entry that one of them has stays in the history.
    pub(super) fn erase_outcomes(&self, keys: &[Digest]) -> Result<()> {
        let erase = |_: &Digest, old: &Record| {
            let is_erased = !old.outcome.is_empty();
            is_erased.then(|| Record { links: Vec::new(), outcome: Vec::new(), ..old.clone() })
        };
        self.shards.change_records(keys, |&key| key, erase)
    }
}

/// A record, and whether its key is seen.
type Marked = ((Spot, Record), bool);

fn may_be_in(record: &Record, wanted: Option<UrlState>) -> bool {
    let ending = record.ending().map(|(state, _)| state);
    match wanted {
        None => true,
        Some(UrlState::Refused) => ending == wanted,
        // The outcome of its entry may be on its way.
        Some(_) => record.pointer.is_some() || ending == wanted,
    }
}

fn with_marks(shards: &Shards, records: Vec<(Spot, Record)>) -> Result<Vec<Marked>> {
    let spots: Vec<_> = records.iter().map(|&(spot, _)| spot).collect();
    let (doubtful, mut marked): (Vec<_>, Vec<_>) =
        records.into_iter().zip(shards.are_seen(&spots)?).partition(|((_, record), is_seen)| {
            *is_seen && matches!(record.ending(), Some((UrlState::Refused, _)))
        });
    // These may have been queued since their records were read.
    let spots: Vec<_> = doubtful.into_iter().map(|((spot, _), _)| spot).collect();
    let records = shards.read_records(&spots)?;
    marked.extend(spots.into_iter().zip(records).map(|record| (record, true)));
    Ok(marked)
}

/// Those that have a history.
fn statuses(shards: &Shards, marked: Vec<Marked>) -> Result<Vec<Status>> {
    let ((records, are_seen), mut statuses): ((Vec<_>, Vec<_>), _) =
        (marked.into_iter().unzip(), Vec::new());
    for (known, is_seen) in shards.follow(records)?.into_iter().zip(are_seen) {
        statuses.extend(known.status(shards)?.filter(|status| match status.state {
            UrlState::Refused => !is_seen,
            UrlState::Done | UrlState::Dropped => is_seen,
            _ => true,
        }));
    }
    Ok(statuses)
}
