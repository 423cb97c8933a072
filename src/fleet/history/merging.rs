//! Taking in the history of another store.

use std::time::UNIX_EPOCH;

use super::record::{Outcome, Pointer, Record};
use crate::clock::whole_ms;
use crate::fleet::Fleet;
use crate::model::{Fields, Precedence, Status, UrlState, referrer};
use crate::{Digest, Result};

impl Fleet {
    /// Writes the statuses that say more than what the fleet knows. An entry in the queue says most.
    /// It can be repeated.
    ///
    /// The entries must have been queued first. The status of one only gives it its time.
    pub(crate) fn take_history(&self, statuses: &[Status]) -> Result<()> {
        self.refuse_if_read_only()?;
        self.upgrade_if(|| Ok(true))?;
        let key_of = |status: &Status| match status.remains.digest {
            Some(digest) => Digest::from_bytes(digest),
            None => self.keying().digests(&[&status.url])[0],
        };
        let keyed: Vec<_> = statuses.iter().map(|status| (key_of(status), status)).collect();
        self.shards.change_records(
            &keyed,
            |it| it.0,
            |&(key, status), own| merged(own, key, status),
        )
    }
}

fn merged(own: &Record, digest: Digest, theirs: &Status) -> Option<Record> {
    let time_ms = whole_ms(theirs.time?.duration_since(UNIX_EPOCH).ok()?);
    match theirs.state {
        UrlState::New | UrlState::Seen => return None,
        UrlState::Pending | UrlState::Leased | UrlState::Failed => {
            let pointer = own.pointer.filter(|own| time_ms < own.time_ms)?;
            return Some(Record { pointer: Some(Pointer { time_ms, ..pointer }), ..own.clone() });
        }
        UrlState::Refused if own.pointer.is_some() => return None,
        _ => {}
    }
    let Status { url, state, depth, attempts, via, reason, result, remains, .. } = theirs;
    let entry = Fields {
        digest,
        url,
        depth: depth.unwrap_or(0),
        attempts: *attempts,
        via: referrer(via.as_deref().unwrap_or_default()),
        reason: reason.as_deref().unwrap_or_default(),
        priority: remains.priority,
        group: remains.group.as_ref().map(|group| &group[..]),
        is_exempt: remains.is_exempt,
        payload: remains.payload.as_ref().map_or(&[], |payload| payload),
        ..Fields::default()
    };
    let (is_payload_lost, result) = (remains.payload.is_none(), result.as_deref().unwrap_or(&[]));
    let outcome = Outcome { state: *state, time_ms, entry, is_payload_lost, result };
    // The record has the depth of any shorter path that was found since its outcome.
    let precedence = |it: Outcome| {
        Precedence::of(it.state, it.time_ms, &Fields { depth: own.depth, ..it.entry })
    };
    let says_more = own.read_outcome(precedence) < Some(Precedence::of(*state, time_ms, &entry));
    let new = says_more.then(|| Record::of(outcome, &remains.links))?;
    Some(match own.pointer {
        Some(_) => Record { links: new.links, outcome: new.outcome, ..own.clone() },
        None => new,
    })
}
