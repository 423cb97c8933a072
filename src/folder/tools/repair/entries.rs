//! Saving the entries that are sound, and accounting for the rest.
//!
//! Serial numbers are given without gaps, and the ledger says which were live. So every row that
//! should be there is saved, or named by an index and has its key forgotten, or is known to be
//! untraced.

use roaring::RoaringTreemap;

use super::Repair;
use super::replay::{Replay, Suspicion};
use super::report::RepairReport;
use crate::damage::Damage;
use crate::disk::{Kind, drafted};
use crate::error::Result;
use crate::folder::frontier::{Catalog, Ledger, Remnant, Run};
use crate::folder::index::ExactIndex;
use crate::folder::tools::sorter::RowSorter;
use crate::model::key::Digest;
use crate::model::{BLOCKED, FORGOTTEN, Row};

impl Repair<'_> {
    /// Writes the new store's run and ledger, and forgets in `replay` the keys of lost entries.
    pub(super) fn save_entries(&mut self, replay: &mut Replay) -> Result<()> {
        let checkpointed = self.read_ledger()?;
        let Self { space, edit, report, .. } = self;
        // With neither a manifest nor a ledger, a whole run could be missing and nothing show it.
        let is_uncounted = !self.has_manifest && checkpointed.is_none();
        replay.catalog.forget_entries()?;
        let mut rescue = Rescue {
            has_nameless_rows: is_uncounted,
            checkpointed,
            retired: &replay.retired,
            index: &mut replay.index,
            catalog: &mut replay.catalog,
            sorter: RowSorter::new(space),
            accounted: RoaringTreemap::new(),
            saved_ids: RoaringTreemap::new(),
            next_serial: 0,
            forgotten: 0,
        };
        // Newest first: where the retiring of an entry's old row is lost, its latest row is kept.
        let addresses: Vec<_> = replay.rows.rows().map(|(address, _)| address).collect();
        for &address in addresses.iter().rev() {
            rescue.save(replay.rows.row(address))?;
        }
        for part in self.old.parts(Kind::Run).rev() {
            match Damage::catch(Run::open(part))? {
                Ok(run) => rescue.salvage(&run, report)?,
                Err(damage) => {
                    rescue.has_nameless_rows = true;
                    report.note(damage, "lost all its entries");
                }
            }
        }
        report.forgotten_entries = rescue.forgotten;
        report.has_untraced_entries =
            is_uncounted || rescue.has_untraced(replay.gaps, replay.last_gaps);

        let mut ledger = Ledger::starting_at(rescue.next_serial());
        edit.add_run(rescue.sorter.finish(&mut ledger)?);
        edit.ledger = drafted(ledger.write(&space.files)?, &mut edit.drafts);
        report.failed = ledger.failed().len();
        report.pending = ledger.live().len() - report.failed;
        Ok(())
    }

    /// The ledger of the last checkpoint, unless it is lost.
    fn read_ledger(&mut self) -> Result<Option<Ledger>> {
        let Some(part) = self.old.parts(Kind::Ledger).next_back() else {
            return Ok(self.old.parts(Kind::Run).next().is_none().then(Ledger::default));
        };
        let cost = "lost the record of which entries were done: some may be back";
        Ok(Damage::catch(Ledger::read(part))?.map_err(|it| self.report.note(it, cost)).ok())
    }
}

struct Rescue<'a> {
    checkpointed: Option<Ledger>,
    retired: &'a RoaringTreemap,
    index: &'a mut ExactIndex,
    /// With every host in memory.
    catalog: &'a mut Catalog,
    sorter: RowSorter<'a>,
    /// The live rows that were saved, or whose keys were forgotten.
    accounted: RoaringTreemap,
    saved_ids: RoaringTreemap,
    /// Above every serial number met.
    next_serial: u64,
    forgotten: u64,
    /// Whether any row, live or not, may have left nothing behind.
    has_nameless_rows: bool,
}

impl Rescue<'_> {
    /// Counts a row as dealt with. Returns false if it is not live, or was met before.
    fn account_for(&mut self, serial: u64) -> bool {
        self.next_serial = self.next_serial.max(serial.saturating_add(1));
        let was_live = |ledger: &Ledger| serial >= ledger.next_serial() || ledger.is_live(serial);
        self.checkpointed.as_ref().is_none_or(was_live)
            && !self.retired.contains(serial)
            && self.accounted.insert(serial)
    }

    fn save(&mut self, row: Row) -> Result<()> {
        if !self.account_for(row.header.serial) || !self.saved_ids.insert(row.fields().id) {
            return Ok(());
        }
        let mut bytes = Vec::new();
        // The rule that set it aside may be lost. If not, it will do so again.
        if row.header.queue == BLOCKED {
            row.fields().encode(
                row.header.serial,
                row.fields().queue(self.catalog.hosts.store_id),
                &mut bytes,
            );
        }
        let row = Row::parse(&bytes).unwrap_or(row);
        if !self.sorter.add(row)? {
            return self.forget(row.header.digest);
        }
        self.catalog.hosts.add_row(row);
        Ok(())
    }

    fn forget(&mut self, digest: Digest) -> Result<()> {
        self.forgotten += 1;
        self.index.mark_now(&[digest.to_bytes()], FORGOTTEN)
    }

    fn salvage(&mut self, run: &Run, report: &mut RepairReport) -> Result<()> {
        let (forgotten_before, mut nameless) = (self.forgotten, 0u64);
        let damage = run.salvage(|remnant| match remnant {
            Remnant::Whole(row) => self.save(row),
            Remnant::Named { serial, digest } if self.account_for(serial) => self.forget(digest),
            Remnant::Named { .. } => Ok(()),
            Remnant::Nothing => {
                nameless += 1;
                Ok(())
            }
        })?;
        self.has_nameless_rows |= nameless > 0;
        let cost = match (self.forgotten - forgotten_before, nameless) {
            (0, 0) => "no entry was lost".to_owned(),
            (named, 0) => format!("lost {named} of its entries, and forgot their keys"),
            (named, _) => format!(
                "lost {named} of its entries and forgot their keys, and lost up to {nameless} \
                 whose keys are not known"
            ),
        };
        damage.into_iter().for_each(|damage| report.note(damage, &cost));
        Ok(())
    }

    fn next_serial(&self) -> u64 {
        self.next_serial.max(self.checkpointed.as_ref().map_or(0, Ledger::next_serial))
    }

    fn has_untraced(&self, gaps: Suspicion, last_gaps: Suspicion) -> bool {
        let Some(ledger) = &self.checkpointed else {
            return self.has_nameless_rows || gaps.entries || gaps.anything;
        };
        let settled = &self.accounted | self.retired;
        let settled_below = |end: u64| end.checked_sub(1).map_or(0, |last| settled.rank(last));
        let (first, end) = (ledger.next_serial(), self.next_serial());
        let has_frontier = end > 0 || !self.retired.is_empty();
        !ledger.live().is_subset(&settled)
            || settled_below(end) - settled_below(first) < end - first
            || last_gaps.entries
            || (last_gaps.anything && has_frontier)
    }
}
