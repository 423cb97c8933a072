//! Leasing a suspect ahead of its turn, when one more crash would park it.
//!
//! In its turn, it might be out at any moment of the run, and take the blame for a crash that has
//! another cause. Leased first, an innocent page is done before the run has had much time to crash.

use super::hosts::HostSlot;
use super::state::{Frontier, LastChance};
use crate::error::Result;
use crate::model::{Entry, Queue, RowHeader, is_on_last_chance};

/// A row was first in its queue when it was leased. One that is now behind more than this many
/// others is not worth the search, and merely waits for its turn again.
const DEEPEST_SEARCH: usize = 1 << 16;

impl Frontier {
    /// Takes that row off offer, if its host is ready and no other suspect is out.
    pub(super) fn take_last_chance(&mut self) -> Result<Option<(HostSlot, Entry)>> {
        let Some(LastChance { serial, queue }) = self.last_chance else { return Ok(None) };
        self.catalog.load(&[queue])?;
        let Some(host) = self.catalog.hosts.find(queue) else { return Ok(None) };
        let may_go = is_on_last_chance(self.rows.ledger.crashes(serial))
            && self.suspect.is_none()
            && self.schedule.is_ready(&self.catalog.hosts, host);
        if !may_go {
            return Ok(None);
        }
        self.last_chance = None;
        std::mem::take(&mut self.held_back).into_values().for_each(|entry| self.put_back(entry));
        let mut found = Vec::new();
        self.take_out_of_turn(queue, 1, |row| row.serial == serial, &mut found)?;
        Ok(found.pop().map(|entry| (host, entry)))
    }

    /// Takes up to `count` wanted rows into `found`. A source gives up its rows only in order, so those
    /// that come before them are taken too, and put back.
    pub(super) fn take_out_of_turn(
        &mut self,
        queue: Queue,
        count: usize,
        is_wanted: impl Fn(RowHeader) -> bool,
        found: &mut Vec<Entry>,
    ) -> Result<()> {
        let (mut passed, end) = (Vec::new(), found.len() + count);
        let mut search = || {
            while found.len() < end
                && passed.len() < DEEPEST_SEARCH
                && let Some(head) = self.rows.first_of(queue)?
            {
                let entry = self.rows.take(head)?;
                if is_wanted(entry.row().header) { found.push(entry) } else { passed.push(entry) }
            }
            Ok(())
        };
        let searched = search();
        passed.into_iter().for_each(|entry| self.put_back(entry));
        searched
    }
}
