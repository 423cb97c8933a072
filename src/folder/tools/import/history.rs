//! Carrying the history of other stores over.

use std::sync::Arc;

use super::entries::EntryIntake;
use crate::error::Result;
use crate::folder::engine::{Edit, ExactState, State, Workspace};
use crate::folder::frontier::{Ledger, RowScan, Run};
use crate::folder::history::{Event, History, Recent};
use crate::model::{Precedence, Queue, REVISITS, Row, RowHeader, UrlState};

/// Adds a file of the outcomes in `theirs` that say more than what the store knows. An entry in
/// the queue says most. The events of entries come too if those keep their numbers.
pub fn take_events(
    space: &Workspace,
    (own, entries): (&ExactState, &mut EntryIntake),
    (other, theirs): (&State, &ExactState),
    keeps_numbers: bool,
    edit: &mut Edit,
) -> Result<()> {
    let ours = History::of_files(own.history_files().into_iter().chain(edit.histories.clone()));
    let (theirs, horizon) = (theirs.history(), space.expiry().horizon);
    let precedence = |history: &History, key| {
        let of =
            |it: Event| (!it.has_expired(horizon), Precedence::of(it.state, it.time_ms, &it.entry));
        history.read(key, of)
    };
    let mut says_more = |key, state| {
        Ok(match (ours.find(key)?.map(|found| found.slot.state()), state) {
            (_, UrlState::Pending | UrlState::Failed) => keeps_numbers,
            (Some(UrlState::Done | UrlState::Dropped), _)
            | (Some(UrlState::Refused), UrlState::Refused) => {
                precedence(&ours, key)? < precedence(&theirs, key)?
            }
            _ => !entries.has_entry(key)?,
        })
    };
    let newest = theirs.clone().newest(|keys, states| {
        let events = keys.iter().zip(states).zip(other.still_hold(keys, states, true)?);
        events.map(|((&key, &state), holds)| Ok(holds && says_more(key, state)?)).collect()
    })?;
    edit.add_history(newest.write(&space.files, space.files.next_number(), || Ok(()))?);
    Ok(())
}

/// Adds the events that the rows of a run lack, once that is taken in. Each keeps its time in `theirs`.
pub fn take_rows(
    space: &Workspace,
    (run, ledger): (Arc<Run>, &Ledger),
    theirs: &History,
    keeps_numbers: bool,
    edit: &mut Edit,
) -> Result<()> {
    let (ledger, order) = (Arc::new(ledger.clone()), space.settings.order);
    let mut rows = RowScan::new(ledger, order, 0..=Queue::MAX, [run], []);
    let (mut recent, now_ms) = (Recent::default(), space.clock.wall_ms());
    let add = |recent: &mut Recent, row: Row| {
        let RowHeader { serial, queue, digest, .. } = row.header;
        match theirs.find(digest)?.map(|found| (found, found.slot.state())) {
            Some((_, UrlState::Pending | UrlState::Failed)) if keeps_numbers => Ok(()),
            Some((found, UrlState::Pending | UrlState::Failed)) => {
                found.read(|event| recent.add_row(row, event.time_ms))
            }
            Some((_, UrlState::Done)) if queue == REVISITS && keeps_numbers => Ok(()),
            Some((found, UrlState::Done)) if queue == REVISITS => {
                found.read(|event| recent.add(&Event { serial, ..event }))
            }
            _ => {
                recent.add_row(row, now_ms);
                Ok(())
            }
        }
    };
    loop {
        let is_over = rows.next_row()?.map(|row| add(&mut recent, row)).transpose()?.is_none();
        if is_over || recent.memory_bytes() >= space.limits.memory_bytes {
            let events = History::default().with(std::mem::take(&mut recent));
            edit.add_history(events.write(&space.files)?);
        }
        if is_over {
            return Ok(());
        }
    }
}
