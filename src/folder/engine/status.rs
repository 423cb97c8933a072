//! What became of a URL: its newest event, held against what the store has now.
//!
//! Expiry, `insert` and a repair leave the history as it is. So an event counts only while its key
//! is as seen as it implies, or its row is live.

use std::sync::Arc;

use super::handle::Engine;
use super::state::State;
use crate::error::{Error, Result};
use crate::folder::frontier::{Frontier, Ledger};
use crate::folder::history::Event;
use crate::model::key::Digest;
use crate::model::{Entries, Stamp, Status, UrlState};

impl State {
    /// Whether a key that was marked may be seen no longer.
    pub fn may_have_lost_keys(&self, frontier: &Frontier) -> bool {
        self.space.keys_expire() || frontier.catalog.values.last_forget != 0
    }

    /// For each key, whether an event of its state can still hold.
    pub fn still_hold(
        &self,
        keys: &[Digest],
        states: &[UrlState],
        may_have_lost_keys: bool,
    ) -> Result<Vec<bool>> {
        let must_be_seen = |state: &UrlState| match state {
            UrlState::Refused => Some(false),
            UrlState::Done | UrlState::Dropped if may_have_lost_keys => Some(true),
            _ => None,
        };
        let in_doubt = keys.iter().zip(states).filter(|(_, state)| must_be_seen(state).is_some());
        let in_doubt: Vec<_> = in_doubt.map(|(&key, _)| key).collect();
        let mut are_seen = self.contains(&in_doubt)?.into_iter();
        let holds = |state: &UrlState| match must_be_seen(state) {
            None => *state != UrlState::New,
            expected => are_seen.next() == expected,
        };
        Ok(states.iter().map(holds).collect())
    }
}

impl Engine {
    /// Brings an event up to date. Returns false if it has expired, or tells of a row that is gone.
    fn settle(event: &mut Event, ledger: &Ledger, horizon: Stamp, has_live_writer: bool) -> bool {
        match event.state {
            _ if event.has_expired(horizon) => return false,
            UrlState::Pending | UrlState::Failed if !ledger.is_live(event.serial) => return false,
            UrlState::Pending if has_live_writer && ledger.is_out(event.serial) => {
                event.state = UrlState::Leased
            }
            _ => {}
        }
        if event.entry.not_before_ms > 0 && !ledger.is_live(event.serial) {
            event.entry.not_before_ms = 0;
        }
        true
    }

    pub(super) fn status_of(&self, key: Digest) -> Result<Status> {
        let state = self.read()?;
        // No change comes between these reads.
        let frontier = state.as_exact().map(|exact| exact.frontier.lock());
        if let Some(frontier) = &frontier
            && let Some(found) = frontier.history.find(key)?
            && state.still_hold(
                &[key],
                &[found.slot.state()],
                state.may_have_lost_keys(frontier),
            )?[0]
            && let Some(status) = found.read(|mut event| {
                let (mut status, horizon) = (Status::default(), state.space.expiry().horizon);
                let holds =
                    Self::settle(&mut event, &frontier.rows.ledger, horizon, self.has_live_writer);
                event.report(&mut status);
                holds.then_some(status)
            })?
        {
            return Ok(status);
        }
        Ok(Status::bare(state.contains(&[key])?[0]))
    }

    pub(super) fn all_statuses(&self, wanted: Option<UrlState>) -> Result<Entries<Status>> {
        let (state, exact) = (Arc::clone(&self.state), self.read()?.exact("a history")?);
        if !state.space.settings.keeps_history() {
            let (path, cause) = (state.space.path().into(), "it was created without one");
            return Err(Error::Unsupported { path, operation: "a history", cause });
        }
        let frontier = exact.frontier.lock();
        let (history, ledger) = (frontier.history.clone(), frontier.rows.ledger.clone());
        let (is_lossy, has_live_writer) =
            (state.may_have_lost_keys(&frontier), self.has_live_writer);
        drop(frontier);
        // Each rule that is lifted asks for these.
        if wanted == Some(UrlState::Refused) && !history.may_have_refusals() {
            return Ok(Entries::new(std::iter::empty()));
        }
        // An entry that is leased has the event of one that is pending.
        let stored = wanted.map(|it| if it == UrlState::Leased { UrlState::Pending } else { it });
        let newest = history.newest(|keys, states| {
            let if_wanted = |&state: &UrlState| match stored {
                Some(stored) if stored != state => UrlState::New,
                _ => state,
            };
            state.still_hold(keys, &states.iter().map(if_wanted).collect::<Vec<_>>(), is_lossy)
        })?;
        let (mut search, horizon) = (newest.into_search(), state.space.expiry().horizon);
        Ok(Entries::of_source(move |status| {
            let is_found = search(&mut |event| {
                let is_wanted = Self::settle(event, &ledger, horizon, has_live_writer)
                    && wanted.is_none_or(|wanted| wanted == event.state);
                if is_wanted {
                    event.report(status.get_or_insert_default());
                }
                is_wanted
            })?;
            if !is_found {
                *status = None;
            }
            Ok(())
        }))
    }
}
