//! The frontier in memory, and what the journal's records do to it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::active_leases::{ActiveLeases, Leased};
use super::catalog::{Catalog, FrozenChanges, Touched};
use super::key_index::KeyIndex;
use super::ledger::Ledger;
use super::plan::Plan;
use super::rank::{Rank, RowKey};
use super::row_store::RowStore;
use super::schedule::Schedule;
use super::turns::Turns;
use crate::clock::Moment;
use crate::error::Result;
use crate::folder::format::{Record, v2};
use crate::folder::history::History;
use crate::model::{
    Blame, Entry, FAILED, FIRST_HOST, Leasing, Queue, REVISITS, Row, Rule, WAITING,
};

/// The queues whose rows wait for a time.
pub(super) const TIMED: [Queue; 2] = [WAITING, REVISITS];

/// The queues whose rows a completion may retire.
pub(super) const INDEXED: [Queue; 2] = [FAILED, REVISITS];

/// A row that this handle has counted its last crash but one against.
#[derive(Clone, Copy)]
pub struct LastChance {
    pub serial: u64,
    pub queue: Queue,
}

#[derive(Default)]
pub struct Frontier {
    pub rows: RowStore,
    pub catalog: Catalog,
    pub history: History,
    /// Whether a record was applied since the catalog was last frozen.
    is_catalog_stale: bool,
    /// What a checkpoint is writing out: the catalog's own file, and its changes. `None` if the last
    /// files still hold.
    pub frozen_catalog: Option<Arc<(Vec<u8>, FrozenChanges)>>,
    /// It learns of rows only as their turn nears: a handle that never leases pays nothing for it.
    pub(super) schedule: Schedule,
    pub turns: Turns,
    pub(super) pages_since_sweep: u32,
    pub(super) leases: ActiveLeases,
    /// No row of each queue of `TIMED` is due before this, so most leases need not look.
    pub(super) not_before_ms: [u64; TIMED.len()],
    /// For each queue of `INDEXED`. It is read when a page is done that may have rows there.
    pub(super) indexes: [Option<KeyIndex>; INDEXED.len()],
    /// The rules by which entries are set aside, and perhaps others. `None` until a pass has shown.
    pub holding_rules: Option<BTreeSet<Rule>>,
    /// The one suspect that is out.
    pub(super) suspect: Option<u64>,
    /// The suspects whose turn came meanwhile. They are off offer, so that their hosts go on.
    pub(super) held_back: BTreeMap<Rank, Entry>,
    pub(super) last_chance: Option<LastChance>,
    /// In a cell, as setbacks are planned while their rows are borrowed.
    pub(super) blame: Cell<Blame>,
    /// The hosts that earlier runs gave up get a new chance, from this id on. `None` once all have.
    pub(super) unrevived: Option<Queue>,
}

impl Frontier {
    pub fn new(leasing: Leasing, rows: RowStore, catalog: Catalog, history: History) -> Self {
        let schedule = Schedule::new(leasing);
        Self { rows, catalog, history, schedule, unrevived: Some(0), ..Self::default() }
    }

    /// A plan on the writer's terms, or on a client's.
    pub fn plan(&self, now: Moment, terms: Option<Leasing>) -> Plan {
        let (store_id, next_serial) = (self.catalog.hosts.store_id, self.rows.ledger.next_serial());
        Plan::new(store_id, next_serial, now, terms.unwrap_or(self.schedule.leasing))
    }

    pub fn set_leasing(&mut self, leasing: Leasing) {
        if std::mem::replace(&mut self.schedule.leasing, leasing) != leasing {
            self.schedule.review_all(&self.catalog.hosts);
        }
    }

    /// Applies a record, whose host is [loaded](Catalog::load_for). Returns false if it is one that
    /// no writer would have written.
    pub fn apply(&mut self, record: Record) -> bool {
        self.is_catalog_stale |= !matches!(record, Record::Mark { .. });
        if !self.history.apply(record) {
            return false;
        }
        match record {
            Record::Mark { .. } | Record::Time(_) | Record::Outcome(_) | Record::Shortened(_) => {}
            Record::Enqueue(bytes) => {
                let row = Row::parse(bytes).filter(|row| row.bytes.len() == bytes.len());
                return row.is_some_and(|row| self.add(row));
            }
            Record::Retire(serial) => {
                self.end_lease(serial);
                self.rows.retire(serial, None);
            }
            Record::Remove { serial, host, is_done } => self.remove(serial, host, is_done),
            Record::Lease { serial, queue } => self.rows.ledger.lease(serial, queue),
            Record::Asked { host, at_ms } => self.catalog.hosts.set_asked(host, at_ms),
            Record::Release(serial) => {
                self.rows.ledger.release(serial);
                self.recall(serial);
            }
            Record::Crash(serial) => {
                self.rows.ledger.count_crash(serial);
                self.recall(serial);
            }
            Record::Change(bytes) => {
                match v2::Change::parse(bytes).map(|change| self.catalog.apply(change)) {
                    None => return false,
                    Some(Touched::Nobody) => {}
                    Some(Touched::Host(host)) => {
                        self.schedule.review_changed(&self.catalog.hosts, host)
                    }
                    Some(Touched::Lanes([one, other])) => {
                        self.review_lanes(one);
                        if other != one {
                            self.review_lanes(other);
                        }
                    }
                    Some(Touched::Everybody) => self.review_all(),
                }
            }
        }
        true
    }

    fn add(&mut self, row: Row) -> bool {
        if !self.rows.add(row) {
            return false;
        }
        let (host, hosts) = (self.catalog.hosts.add_row(row), &self.catalog.hosts);
        match row.header.queue {
            FIRST_HOST.. if self.rows.is_recent_scheduled() => {
                self.offer(host, row.header.key(self.rows.order));
            }
            queue @ FIRST_HOST.. => {
                self.turns.offer(hosts, host, queue, row.header.key(self.rows.order).rank);
            }
            queue => {
                if let Some(indexed) = INDEXED.iter().position(|&indexed| indexed == queue)
                    && let Some(index) = &mut self.indexes[indexed]
                {
                    index.add(row, hosts.record(host).id);
                }
                if let Some(timed) = TIMED.iter().position(|&timed| timed == queue) {
                    self.not_before_ms[timed] =
                        self.not_before_ms[timed].min(row.header.not_before_ms);
                }
            }
        }
        true
    }

    fn review_all(&mut self) {
        self.turns.hosts().into_iter().for_each(|host| self.review_lanes(host));
        self.schedule.review_all(&self.catalog.hosts);
    }

    fn remove(&mut self, serial: u64, queue: Queue, is_done: bool) {
        let (leased, hosts) = (self.end_lease(serial), &mut self.catalog.hosts);
        let host = match &leased {
            Some(leased) => Some(leased.host),
            None if is_done => Some(hosts.enter(queue, || b"")),
            None => hosts.find(queue),
        };
        let row_bytes = leased.map(|leased| leased.entry.row().bytes.len());
        if let Some((counted_under, host)) = self.rows.retire(serial, row_bytes).zip(host) {
            hosts.count(host, counted_under, -1);
            hosts.patterns.add(queue, -1, 0);
            hosts.add_done(host, is_done.into());
        }
    }

    /// Undoes the making of a plan that was not written.
    pub fn abandon(&mut self, plan: Plan) {
        self.not_before_ms = [0; _];
        self.unrevived = plan.revived_from.or(self.unrevived);
        plan.granted.into_iter().for_each(|serial| self.recall(serial));
        for entry in plan.taken {
            self.end_lease(entry.row().header.serial);
            self.put_back(entry);
        }
    }

    fn end_lease(&mut self, serial: u64) -> Option<Leased> {
        let leased = self.leases.remove(serial)?;
        self.suspect.take_if(|suspect| *suspect == serial);
        self.schedule.end_lease(&self.catalog.hosts, leased.host);
        self.count_lease(&leased.entry, -1);
        Some(leased)
    }

    fn recall(&mut self, serial: u64) {
        if let Some(leased) = self.end_lease(serial) {
            self.put_back(leased.entry);
        }
    }

    /// Takes the counts that are not known: those of each host's entries, by reading every row, and
    /// that of the held entries, by reading every host.
    pub fn count_hosts(&mut self) -> Result<()> {
        if !self.catalog.hosts.is_counted {
            self.catalog.forget_entries()?;
            let mut rows = self.rows.scan(0..=Queue::MAX);
            while let Some(row) = rows.next_row()? {
                self.catalog.hosts.add_row(row);
            }
            self.catalog.hosts.is_counted = true;
        }
        if self.catalog.hosts.totals.held.is_none() {
            self.catalog.hosts.totals.held = self.catalog.add_hosts_up()?.held;
        }
        Ok(())
    }

    /// Sets the recent rows and a copy of the catalog aside for a checkpoint.
    pub fn freeze(&mut self) {
        self.rows.freeze();
        self.history.freeze();
        let catalog = &mut self.catalog;
        let is_stale = std::mem::take(&mut self.is_catalog_stale) || catalog.recent_bytes() > 0;
        self.frozen_catalog =
            is_stale.then(|| Arc::new((catalog.encode(), catalog.freeze_changes())));
    }

    /// Returns what was frozen, now that files hold it: freeing it is slow, and needs no lock.
    pub fn thaw(&mut self) -> impl Sized + use<> {
        self.catalog.thaw();
        (self.rows.thaw(), self.frozen_catalog.take(), self.history.frozen.take())
    }

    /// Takes the ledger and the catalog that were published with imported runs. The catalog must
    /// have grown from this one, so that each host keeps its slot.
    pub fn adopt(&mut self, ledger: Ledger, catalog: Catalog) {
        self.rows.adopt(ledger);
        (self.catalog, self.not_before_ms) = (catalog, [0; _]);
        (self.indexes, self.holding_rules) = Default::default();
        // Any of their lanes may have gained rows.
        for host in self.turns.hosts() {
            let queue = self.catalog.hosts.record(host).id;
            self.turns.forget(host);
            self.offer(host, RowKey::start_of(queue));
        }
        self.review_all();
    }
}
