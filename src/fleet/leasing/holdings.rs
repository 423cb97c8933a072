//! What one handle has leased. No I/O.

use std::collections::HashMap;
use std::time::Instant;

use crate::Entry;
use crate::fleet::row::Place;
use crate::model::{LeaseId, is_suspect};

/// What the server knows a lease by: a handle's id, and a number of that handle's. A later lease of
/// the same entry has another.
pub(super) type Ticket = [u8; 16];

/// One lease that is out.
#[derive(Clone)]
pub(super) struct Holding {
    pub place: Place,
    pub ticket: Ticket,
    pub entry: Entry,
    pub crashes: u32,
    /// When the work has taken too long, unless it is renewed first.
    pub overdue_at: Option<Instant>,
}

impl Holding {
    /// What a script knows it by.
    pub fn names(&self) -> (&[u8], &[u8]) {
        (&self.place.bytes, &self.ticket)
    }
}

#[derive(Default)]
pub(super) struct Holdings {
    pub by_id: HashMap<LeaseId, Holding>,
    pub closed: bool,
}

impl Holdings {
    pub fn remove_where(&mut self, picks: impl Fn(&Holding) -> bool) -> Vec<Holding> {
        self.by_id.extract_if(|_, holding| picks(holding)).map(|(_, holding)| holding).collect()
    }

    pub fn has_suspect(&self) -> bool {
        self.by_id.values().any(|holding| is_suspect(holding.crashes))
    }
}
