//! Keeps pages and values in step where one script cannot change both.
//!
//! The script that changes the values also notes the pages as finishing. The worker then retires
//! them, and clears the notes. If it dies first, its leases run out, and whoever gets such a page
//! next finds the note and retires the page without fetching it. So an output file whose length is
//! a value never gets a page's lines twice.
//!
//! A worker that stalls before that script may lose its leases, in shards that the script cannot
//! see. So it renews them first, and gives the script a deadline by which none can have run out.

use super::Lessee;
use super::holdings::{Holding, Ticket};
use super::outcome::Outcome;
use crate::Result;
use crate::fleet::net::{Patience, Request};
use crate::fleet::row::Row;
use crate::fleet::scripts::span_ms;
use crate::fleet::shards::FIRST_SHARD;
use crate::fleet::values::FINISHING;

impl Lessee {
    /// Renews leases, and returns a time on the first shard's clock until which they are ours.
    /// `None` if one is lost.
    pub(super) fn secure(&self, held: &[Holding]) -> Result<Option<u64>> {
        // Read before the renewal, so that it does not matter how the shards' clocks differ.
        let time = Request::new(self.shards.space(FIRST_SHARD).slot, &redis::cmd("TIME"));
        let (seconds, micros): (u64, u64) = self.shards.servers.ask(time)?;
        let has_all = !self.extend(held, Patience::Full)?.contains(&false);
        Ok(has_all.then(|| seconds * 1000 + micros / 1000 + span_ms(self.term())))
    }

    /// Retires pages that are noted as finishing. One whose lease was lost keeps its note.
    pub(super) fn finish(&self, endings: &[(Holding, Outcome)]) -> Result<()> {
        let retired = endings.iter().zip(self.settle(endings, Patience::Full)?);
        let places = retired.filter(|&(_, is_retired)| is_retired);
        let places: Vec<_> = places.map(|((held, _), _)| held.place.lasting_name()).collect();
        if !places.is_empty() {
            // A note that is left behind does no harm, since no place is used twice.
            let clear = [self.on_notes("HDEL", &places)];
            self.shards.servers.exchange_with::<()>(Patience::OneTry, &clear)?;
        }
        Ok(())
    }

    /// Retires the newly leased rows that their last worker left finishing, and returns the others.
    pub(super) fn without_finished(&self, rows: Vec<Row>, ticket: Ticket) -> Result<Vec<Row>> {
        let lost = rows.iter().filter(|row| row.was_lost);
        let lost: Vec<_> = lost.map(|row| row.place.lasting_name()).collect();
        if lost.is_empty() {
            return Ok(rows);
        }
        let notes: Vec<Option<Vec<u8>>> = self.shards.servers.ask(self.on_notes("HMGET", &lost))?;
        let (mut notes, mut endings, mut others) = (notes.into_iter(), Vec::new(), Vec::new());
        for row in rows {
            match row.was_lost.then(|| notes.next()).flatten().flatten() {
                Some(note) => {
                    let outcome = Outcome::of_note(&self.shards, row.entry.digest(), &note);
                    let outcome = outcome.ok_or_else(|| self.shards.damaged())?;
                    endings.push((self.holding(&row, ticket), outcome));
                }
                None => others.push(row),
            }
        }
        self.finish(&endings).map(|()| others)
    }

    fn on_notes(&self, command: &str, places: &[Vec<u8>]) -> Request {
        self.shards.space(FIRST_SHARD).request(command, FINISHING, places)
    }
}
