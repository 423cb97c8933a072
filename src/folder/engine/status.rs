//! What became of a URL: its newest event, held against what the store has now.
//!
//! Forgetting, expiry and a repair leave the history as it is. So an event counts only while its
//! key is as seen as it implies, or its row is live.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::handle::Engine;
use crate::clock::time_of;
use crate::error::{Error, Result};
use crate::folder::frontier::Ledger;
use crate::folder::history::{Event, Layers};
use crate::model::key::Digest;
use crate::model::{Entries, Status, UrlState};

/// For each key, whether an event of its state can still hold.
pub fn still_hold(states: &[UrlState], are_seen: Vec<bool>) -> Vec<bool> {
    let holds = |(state, is_seen): (&UrlState, bool)| match state {
        UrlState::Refused => !is_seen,
        UrlState::Done | UrlState::Dropped => is_seen,
        _ => true,
    };
    states.iter().zip(are_seen).map(holds).collect()
}

/// Turns events into statuses.
struct Reporter {
    layers: Layers,
    leased: BTreeSet<u64>,
    /// The last referrer. The links of one page follow each other.
    via: Option<([u8; 16], Option<Vec<u8>>)>,
}

impl Reporter {
    /// `None` if the event tells of a row that is gone.
    fn report(&mut self, event: Event, is_live: impl Fn(u64) -> bool) -> Result<Option<Status>> {
        let state = match event.state {
            UrlState::Pending | UrlState::Failed if !is_live(event.serial) => return Ok(None),
            UrlState::Pending if self.leased.contains(&event.serial) => UrlState::Leased,
            state => state,
        };
        Ok(Some(Status {
            url: event.url.into(),
            state,
            time: time_of(event.time_ms),
            depth: Some(event.depth),
            attempts: event.attempts,
            via: event.via.map(|key| self.url_of(key)).transpose()?.flatten(),
            reason: (!event.reason.is_empty()).then(|| event.reason.into()),
            result: (!event.result.is_empty()).then(|| event.result.into()),
        }))
    }

    fn url_of(&mut self, key: [u8; 16]) -> Result<Option<Vec<u8>>> {
        if self.via.as_ref().is_none_or(|(last, _)| *last != key) {
            let url = self.layers.read(Digest::from_bytes(key), |event| event.url.to_vec())?;
            self.via = Some((key, url));
        }
        Ok(self.via.as_ref().and_then(|(_, url)| url.clone()))
    }
}

impl Engine {
    fn reporter(&self, layers: Layers, ledger: &Ledger) -> Reporter {
        let leased = ledger.out().into_keys().filter(|_| self.has_live_writer).collect();
        Reporter { layers, leased, via: None }
    }

    pub(super) fn status_of(&self, key: Digest) -> Result<Status> {
        let state = self.read()?;
        let Some(exact) = state.as_exact() else {
            return Ok(Status::bare(state.contains(&[key])?[0]));
        };
        // No change comes between these reads, and none has to copy the recent events for them.
        let frontier = exact.frontier.lock();
        let (layers, ledger) = (frontier.history.layers(), &frontier.rows.ledger);
        let is_seen = state.contains(&[key])?[0];
        let mut reporter = self.reporter(layers.clone(), ledger);
        let status = layers.read(key, |event| reporter.report(event, |row| ledger.is_live(row)))?;
        let status = status.transpose()?.flatten();
        let status = status.filter(|status| still_hold(&[status.state], vec![is_seen])[0]);
        Ok(status.unwrap_or(Status::bare(is_seen)))
    }

    pub(super) fn all_statuses(&self) -> Result<Entries<Status>> {
        let (state, exact) = (Arc::clone(&self.state), self.read()?.exact("a history")?);
        if state.space.settings.is_without_history {
            let (path, cause) = (state.space.path().into(), "it was created without one");
            return Err(Error::Unsupported { path, operation: "a history", cause });
        }
        let frontier = exact.frontier.lock();
        let (layers, ledger) = (frontier.history.layers(), frontier.rows.ledger.clone());
        drop(frontier);
        let mut reporter = self.reporter(layers.clone(), &ledger);
        let newest = layers.newest(|keys, states| Ok(still_hold(states, state.contains(keys)?)))?;
        Ok(Entries::new(newest.blocks().flat_map(move |block| {
            let mut statuses = Vec::new();
            let outcome = newest.visit(block, |event| {
                statuses.extend(reporter.report(event, |row| ledger.is_live(row))?.map(Ok));
                Ok(())
            });
            statuses.into_iter().chain(outcome.err().map(Err))
        })))
    }
}
