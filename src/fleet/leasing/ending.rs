//! A fleet's calls that end leases.

use super::outcome::Outcome;
use crate::fleet::history::{self, Record};
use crate::fleet::net::Patience;
use crate::fleet::pushing::Page;
use crate::fleet::{Fleet, scripts};
use crate::model::{Blame, Done, Ending, Fields, Setback, UrlState, WriteBatch};
use crate::{Lease, Result};

impl Fleet {
    /// Pushes the links, changes the values and retires the pages, in that order: a page that
    /// outlives its links is only fetched again.
    ///
    /// `None` if the batch needs a lease that is lost. Then only its links have been pushed.
    pub fn record(&self, leases: &mut [Lease], batch: &WriteBatch) -> Result<Option<Vec<bool>>> {
        let values = &batch.values()[..];
        let (enqueued, pages) = self.push_links(leases, batch)?;

        let ending = |((lease, ending), page): ((&mut Lease, &Ending), &Page)| {
            let Ending::Done(done) = ending else { return None };
            let event =
                self.shards.event(lease.digest(), || record_of(page, done, batch.result(done)));
            let outcome = Outcome::of_completion(&page.entry, done).noted(event);
            Some((self.lessee.release(lease)?, outcome))
        };
        let endings = leases.iter_mut().zip(&batch.endings).zip(&pages);
        let endings: Vec<_> = endings.filter_map(ending).collect();
        let fits_one_script =
            self.shards.count() == 1 && (1..=scripts::SETTLE.max_items).contains(&endings.len());
        if !batch.needs_leases && (values.is_empty() || fits_one_script) {
            self.lessee.settle_under(scripts::SETTLE.job(), &endings, values, None)?;
        } else {
            let held: Vec<_> = endings.iter().map(|(held, _)| held.clone()).collect();
            let deadline_ms = match batch.needs_leases {
                true if held.len() < leases.len() => None,
                true => self.lessee.secure(&held)?,
                false => Some(scripts::NEVER),
            };
            let notes = endings.iter().map(|(held, outcome)| (held.place, outcome.to_note()));
            let change = |deadline_ms| self.change_values_by(deadline_ms, values, notes);
            if !deadline_ms.map_or(Ok(false), change)? {
                return self.lessee.hand_back(&held, false).map(|()| None);
            }
            self.lessee.finish(&endings)?;
        }
        if !endings.is_empty() {
            *self.lessee.blame.lock() = Blame::AFTER_SUCCESS;
        }
        Ok(Some(enqueued))
    }

    pub fn set_back(&self, lease: &mut Lease, setback: Setback<&str>) -> Result<bool> {
        let Some(held) = self.lessee.release(lease) else { return Ok(false) };
        self.lessee.set_back(held, setback, Patience::Full)
    }
}

fn record_of(page: &Page, done: &Done, result: &[u8]) -> Record {
    let old = page.entry.fields();
    let payload = done.payload.as_ref().map_or(old.payload, |new| new);
    let outcome = history::Outcome::of(Fields { reason: "", payload, ..old }, UrlState::Done);
    Record::of(history::Outcome { result, ..outcome }, &page.links)
}
