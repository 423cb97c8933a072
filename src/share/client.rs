//! A store's calls, made through the process that has it open.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_bytes::Bytes;

use super::caller::Caller;
use super::connections::Connections;
use super::messages::{Call, Ticket};
use super::session::LONGEST_WAIT;
use crate::error::Result;
use crate::folder::engine::{Engine, Setup, require_manifest};
use crate::folder::frontier::HeldLease;
use crate::folder::index::keep_first_of_each;
use crate::model::key::{Digest, Normalization};
use crate::model::pattern::Pattern;
use crate::model::{
    Digests, Driver, Entries, Entry, Host, Lease, LeaseId, List, Marker, Marking, Page, Receipt,
    Row, RuleBook, Settings, Stats, Status, UrlState, Value, WriteBatch, Written,
};

/// The most leases of one call.
const LEASES_LIMIT: usize = 1 << 20;
/// Stands for a lease whose handle has closed.
const NO_TICKET: Ticket = Ticket::MAX;

pub struct Client {
    settings: Settings,
    caller: Arc<Caller>,
    next_ticket: AtomicU64,
    /// One thread at a time waits at the writer, so that the others leave connections for `complete`.
    turn_to_wait: Mutex<()>,
}

impl Client {
    pub fn new(path: &Path, setup: &Setup, writer: Connections) -> Result<Self> {
        let folder = setup.folder(path)?;
        let settings = require_manifest(&folder)?.settings;
        setup.config.check_against(&settings, folder.path())?;
        let caller = Caller::start(folder, setup, writer)?;
        Ok(Self { settings, caller, next_ticket: AtomicU64::new(0), turn_to_wait: Mutex::new(()) })
    }

    fn lease_once(&self, max: usize, wait: Duration) -> Result<Option<Vec<Lease>>> {
        let (caller, first) =
            (&self.caller, self.next_ticket.fetch_add(max as u64, Ordering::Relaxed));
        let request = Call::Lease { first, max: max as u32, wait };
        caller.call_with(&request, &mut false, |reply| {
            let Some(rows) = caller.parse::<Option<Vec<&Bytes>>>(reply)? else { return Ok(None) };
            let rows: Option<Vec<_>> = rows.into_iter().map(|row| Row::parse(row)).collect();
            let (rows, mut held) = (rows.ok_or_else(|| caller.nonsense())?, caller.held.lock());
            let lease = |(row, ticket): (Row, Ticket)| {
                let (id, digest) = (LeaseId(row.header.serial), row.header.digest.to_bytes());
                held.insert(ticket, HeldLease { id, queue: row.header.queue, digest });
                let lender = Arc::downgrade(caller) as _;
                Lease::new(Entry::from_row(row), caller.store_id, LeaseId(ticket), lender)
            };
            Ok(Some(rows.into_iter().zip(first..).map(lease).collect()))
        })
    }

    /// A list is read from the store's files, so that a long one costs the writer nothing.
    fn reader(&self) -> Result<Engine> {
        let mut setup = self.caller.setup.clone();
        setup.config.read_only = true;
        Engine::open(self.caller.folder.path(), &setup, |_| false)
    }

    #[cfg(feature = "export")]
    pub fn import_staged(&self) -> Result<crate::MergeReport> {
        self.caller.call(&Call::Import)
    }

    pub fn close(&self, by_crash: bool) -> Result<()> {
        self.caller.shut_down(by_crash)
    }

    fn ticket_of(&self, lease: &Lease) -> Result<Ticket> {
        self.caller.check_process()?;
        Ok(lease.id_for(self.caller.store_id, &self.caller)?.map_or(NO_TICKET, |id| id.0))
    }
}

impl Driver for Client {
    fn normalization(&self) -> Option<&Normalization> {
        self.settings.normalization.as_ref()
    }

    fn contains(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        let ask = |some: &[Digest]| self.caller.call(&Call::Contains(Digests(some.into())));
        Ok(digests.chunks(1 << 20).map(ask).collect::<Result<Vec<Vec<bool>>>>()?.concat())
    }

    /// It holds no lock, or a slow client would stall the writer. So two may call one key new.
    fn ask(&self, digests: &[Digest]) -> Result<(Vec<bool>, Marker<'_>)> {
        let insert = |digests| self.write(&mut [], &WriteBatch::of_marks(Marking::Seen, digests));
        // Whatever would refuse the marks does so before the caller has acted.
        insert(Vec::new())?;
        let mut is_new: Vec<bool> = self.contains(digests)?.iter().map(|seen| !seen).collect();
        keep_first_of_each(digests, &mut is_new);
        let mut digests = digests.to_vec();
        let mark = move |is_new: &[bool], _| {
            digests.truncate(is_new.len());
            insert(digests).map(|_| Receipt::DONE)
        };
        Ok((is_new, Box::new(mark)))
    }

    fn write(&self, leases: &mut [Lease], batch: &WriteBatch) -> Result<Written> {
        let tickets = leases.iter().map(|lease| self.ticket_of(lease)).collect::<Result<_>>()?;
        let (call, mut is_repeated) = (Call::Write(tickets, batch), false);
        let written = self
            .caller
            .call_with(&call, &mut is_repeated, |reply| self.caller.parse::<Written>(reply));
        if let (Some((Marking::Seen, Digests(digests))), true) = (&batch.marks, is_repeated) {
            // The lost call may have marked them. Calling them all new repeats work, and loses none.
            let mut answers = vec![true; digests.len()];
            keep_first_of_each(digests, &mut answers);
            return match written {
                Ok(written) => Ok(Written { answers, ..written }),
                Err(error) => Err(error.with_answers(answers)),
            };
        }
        if written.as_ref().is_ok_and(|written| !(batch.needs_leases && written.is_late)) {
            let mut held = self.caller.held.lock();
            for lease in leases.iter_mut().filter(|lease| lease.lender().is_some()) {
                held.remove(&lease.lease_id().0);
                lease.disarm();
            }
        }
        written
    }

    fn lease(&self, max: usize, wait: Duration) -> Result<Option<Vec<Lease>>> {
        self.caller.check_process()?;
        let started = Instant::now();
        loop {
            let left = || wait.saturating_sub(started.elapsed());
            let turn = (!wait.is_zero()).then(|| self.turn_to_wait.try_lock_for(left())).flatten();
            let slice = turn.as_ref().map_or(Duration::ZERO, |_| left().min(LONGEST_WAIT));
            match self.lease_once(max.min(LEASES_LIMIT), slice)? {
                Some(leases) if leases.is_empty() && !left().is_zero() => {}
                leases => return Ok(leases),
            }
        }
    }

    fn renew(&self, lease: &Lease) -> Result<bool> {
        self.caller.call(&Call::Renew(self.ticket_of(lease)?))
    }

    fn list(&self, list: Option<List>) -> Result<Entries> {
        self.reader()?.list(list)
    }

    fn keeps_history(&self) -> bool {
        self.settings.keeps_history()
    }

    fn status(&self, key: Digest) -> Result<Status> {
        self.caller.call(&Call::Status(key.to_bytes()))
    }

    fn history(&self, state: Option<UrlState>) -> Result<Entries<Status>> {
        self.reader()?.history(state)
    }

    fn host(&self, name: &[u8]) -> Result<Host> {
        self.caller.call(&Call::Host(name.to_vec().into()))
    }

    fn hosts(&self, from: u64) -> Result<Page<Host, u64>> {
        self.caller.call(&Call::Hosts { from })
    }

    fn patterns(&self) -> Result<Vec<Pattern>> {
        self.caller.call(&Call::Patterns)
    }

    fn learned(&self) -> Result<Vec<serde_bytes::ByteBuf>> {
        self.caller.call(&Call::Learned)
    }

    fn rules(&self) -> Result<RuleBook> {
        self.caller.call(&Call::Rules)
    }

    fn value(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let bytes: Option<serde_bytes::ByteBuf> = self.caller.call(&Call::Value(name.into()))?;
        Ok(bytes.map(serde_bytes::ByteBuf::into_vec))
    }

    fn values(&self, prefix: &str, after: String) -> Result<Page<Value, String>> {
        self.caller.call(&Call::Values { prefix: prefix.into(), after })
    }

    fn stats(&self) -> Result<Stats> {
        self.caller.call(&Call::Stats)
    }

    fn sync(&self) -> Result<()> {
        self.caller.call(&Call::Sync)
    }

    fn compact(&self) -> Result<()> {
        self.caller.call(&Call::Compact)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.caller.check_process().is_err() {
            // Ending its session would write to the parent's files.
            return std::mem::forget(self.caller.clone());
        }
        if let Err(error) = self.close(std::thread::panicking()) {
            log::warn!("{error}");
        }
    }
}
