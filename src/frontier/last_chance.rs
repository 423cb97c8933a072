//! Leasing a suspect ahead of its turn, when one more crash would park it.
//!
//! In its turn, it might be out at any moment of the run, and take the blame for a crash that has
//! another cause. Leased first, an innocent page is done before the run has had much time to crash.

use super::hosts::HostSlot;
use super::reclaim::DEEPEST_SEARCH;
use super::state::Frontier;
use crate::error::Result;
use crate::model::{Entry, Queue, is_on_last_chance};

/// A row that this handle has counted its last crash but one against.
#[derive(Clone, Copy)]
pub struct LastChance {
    pub serial: u64,
    pub queue: Queue,
}

impl Frontier {
    /// Takes that row off offer, if its host is ready and no other suspect is out.
    pub(super) fn take_last_chance(&mut self) -> Result<Option<(HostSlot, Entry)>> {
        let Some(LastChance { serial, queue }) = self.last_chance else { return Ok(None) };
        let Some(host) = self.catalog.hosts.find(queue) else { return Ok(None) };
        let may_go = is_on_last_chance(self.rows.ledger.crashes(serial))
            && self.suspect.is_none()
            && self.schedule.is_ready(&self.catalog.hosts, host);
        if !may_go {
            return Ok(None);
        }
        self.last_chance = None;
        std::mem::take(&mut self.held_back).into_values().for_each(|entry| self.put_back(entry));
        let mut passed = Vec::new();
        let found = self.take_until(queue, serial, &mut passed);
        passed.into_iter().for_each(|entry| self.put_back(entry));
        Ok(found?.map(|entry| (host, entry)))
    }

    /// A source gives up its rows only in order, so those that come before this one are taken too.
    fn take_until(
        &mut self,
        queue: Queue,
        serial: u64,
        passed: &mut Vec<Entry>,
    ) -> Result<Option<Entry>> {
        while passed.len() < DEEPEST_SEARCH
            && let Some(head) = self.rows.first_of(queue)?
        {
            let is_wanted = head.key.serial == serial;
            let entry = self.rows.take(head)?;
            if is_wanted {
                return Ok(Some(entry));
            }
            passed.push(entry);
        }
        Ok(None)
    }
}
