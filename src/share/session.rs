//! One client as its writer sees it: the leases that it holds, and the answers to its requests.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, Once};
use serde::Serialize;
use serde_bytes::{ByteBuf, Bytes};

use super::fault::Fault;
use super::hub::Hub;
use super::messages::{Reply, Request, Ticket};
use super::wire::{decode, encode};
use crate::error::{Error, Result};
use crate::folder::engine::{Engine, Terms};
use crate::folder::frontier::HeldLease;
use crate::model::{Driver, LeaseId, Lender, WriteBatch, Written};

/// A client waits for leases this long at a time, which is also how long it can delay closing.
pub const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// How often a running client is heard from, and how often the writer looks for silent ones.
pub const ROUND: Duration = Duration::from_millis(250);
const SILENT_ROUNDS: u32 = 40;

/// Tells the client that its change is about to be made. It fails if the client has gone.
pub type Announce<'a> = &'a mut dyn FnMut() -> io::Result<()>;

pub struct Session {
    hub: Arc<Hub>,
    number: u64,
    terms: Terms,
    leases: Mutex<HashMap<Ticket, LeaseId>>,
    /// Since the client's last message. Counting them, and not the time, holds nothing against a
    /// client that was stopped together with its writer.
    silent_rounds: AtomicU32,
    first_lease: Once,
}

impl Session {
    pub fn new(hub: Arc<Hub>, terms: Terms) -> Self {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        hub.set_leasing(number, Some(terms.leasing));
        let (leases, silent_rounds, first_lease) = Default::default();
        Self { hub, number, terms, leases, silent_rounds, first_lease }
    }

    pub fn hear(&self) {
        self.silent_rounds.store(0, Ordering::Relaxed);
    }

    /// Counts a round, and takes back the leases of a client that has stopped, so that their hosts
    /// can go on. That is no crash, and the client may go on later.
    pub fn count_round(&self) {
        let rounds = self.silent_rounds.fetch_add(1, Ordering::Relaxed);
        if rounds >= SILENT_ROUNDS && !self.leases.lock().is_empty() {
            let (store, silence) = (self.hub.path.display(), ROUND * SILENT_ROUNDS);
            log::warn!(
                "a client of {store} has been silent for {silence:?}: its entries are pending again"
            );
            self.hub.with_engine(self.terms, |engine| self.give_all_back(engine, false));
        }
    }

    /// The reply to a message. `None` if that is no request.
    pub fn answer(&self, message: &[u8], announce: Announce) -> Option<Vec<u8>> {
        let request = decode(message)?;
        self.hear();
        if matches!(request, Request::Lease { .. }) {
            self.hub.wait_for_reclaims();
        }
        let outcome =
            self.hub.with_engine(self.terms, |engine| self.run(engine, request, announce));
        Some(match outcome {
            Some(Ok(reply)) => reply,
            Some(Err(error)) => encode(&Reply::<()>::Failed(Fault::of(&error, &self.hub.path))),
            None => encode(&Reply::<()>::Closing),
        })
    }

    fn run(&self, engine: &Engine, request: Request, announce: Announce) -> Result<Vec<u8>> {
        match request {
            Request::Contains(digests) => done(engine.contains(&digests.0)),
            Request::Write(tickets, batch) => done(self.write(engine, &tickets, &batch, announce)),
            Request::Lease { first, max, wait } => self.lease(engine, first, max as usize, wait),
            Request::Reclaim(claims) => done(self.reclaim(engine, &claims)),
            Request::Renew(ticket) => done(self.renew(engine, ticket)),
            Request::Release { ticket, by_crash } => {
                let (id, writer) = (self.leases.lock().remove(&ticket), engine.writer()?);
                if let Some(id) = id {
                    writer.give_back(id, by_crash);
                }
                done(Ok(()))
            }
            Request::Status(key) => done(engine.status(crate::Digest::from_bytes(key))),
            Request::Host(name) => done(engine.host(&name)),
            Request::Hosts { from } => done(engine.hosts(from)),
            Request::Patterns => done(engine.patterns()),
            Request::Learned => done(engine.learned()),
            Request::Rules => done(engine.rules()),
            Request::Value(name) => {
                let _settled = self.hub.values.lock();
                done(engine.value(&name).map(|bytes| bytes.map(ByteBuf::from)))
            }
            Request::Values { prefix, after } => {
                let _settled = self.hub.values.lock();
                done(engine.values(&prefix, after))
            }
            Request::Stats => done(engine.stats()),
            Request::Sync => done(engine.sync()),
            Request::Compact => done(engine.compact()),
            Request::Import => done(crate::folder::tools::import_staged(engine)),
            Request::Leave { by_crash } => {
                self.give_all_back(engine, by_crash);
                done(engine.sync())
            }
        }
    }

    /// The reply holds the rows, or nothing if the crawl is drained.
    fn lease(&self, engine: &Engine, first: Ticket, max: usize, wait: Duration) -> Result<Vec<u8>> {
        self.first_lease.call_once(|| engine.begin_run());
        let granted = engine.grant(max, wait.min(LONGEST_WAIT))?;
        let ids = granted.iter().flatten().zip(0..);
        self.hold(engine, ids.map(|(&(id, _), index)| (first.wrapping_add(index), id)))?;
        let rows = granted.as_ref().map(|granted| {
            granted.iter().map(|(_, entry)| Bytes::new(entry.row().bytes)).collect::<Vec<_>>()
        });
        done(Ok(rows))
    }

    fn reclaim(&self, engine: &Engine, claims: &[(Ticket, HeldLease)]) -> Result<Vec<Ticket>> {
        let held: Vec<_> = claims.iter().map(|&(_, lease)| lease).collect();
        let mut granted = HashSet::from_iter(engine.submit(|frontier| frontier.reclaim(&held))?.0);
        let claims = claims.iter().map(|&(ticket, lease)| (ticket, lease.id));
        let (kept, lost): (Vec<_>, _) = claims.partition(|(_, id)| granted.remove(id));
        self.hold(engine, kept.into_iter())?;
        Ok(lost.into_iter().map(|(ticket, _)| ticket).collect())
    }

    /// A ticket that is used twice must not strand the lease that it stood for.
    fn hold(&self, engine: &Engine, leases: impl Iterator<Item = (Ticket, LeaseId)>) -> Result<()> {
        let mut held = self.leases.lock();
        let displaced: Vec<_> = leases.filter_map(|(ticket, id)| held.insert(ticket, id)).collect();
        drop(held);
        engine.writer().map(|writer| writer.take_back(&displaced, false))
    }

    fn id_of(&self, ticket: Ticket) -> Option<LeaseId> {
        self.leases.lock().get(&ticket).copied()
    }

    fn renew(&self, engine: &Engine, ticket: Ticket) -> Result<bool> {
        let Some(id) = self.id_of(ticket) else { return Ok(false) };
        Ok(engine.submit(|frontier| frontier.renew(id))?.0)
    }

    fn write(
        &self,
        engine: &Engine,
        tickets: &[Ticket],
        batch: &WriteBatch,
        announce: Announce,
    ) -> Result<Written> {
        batch.check(&[])?;
        // Otherwise it would forget leases that the batch does not end, and never give them back.
        if tickets.len() != batch.endings.len() || batch.marks.is_some() && !tickets.is_empty() {
            return Err(Error::invalid("request", "its leases do not match its endings"));
        }
        // A page that is named twice is done once.
        let mut named = HashSet::default();
        let ids = tickets.iter().map(|&ticket| self.id_of(ticket).filter(|_| named.insert(ticket)));
        let (ids, changes): (Vec<_>, _) = (ids.collect(), batch.values());
        let values = (!changes.is_empty()).then(|| self.hub.values.lock());
        if values.is_some() || batch.marks.is_some() {
            announce().map_err(|error| Error::io("answer", &self.hub.path, error))?;
        }
        let (mut written, receipt) = engine.apply(&ids, batch)?;
        if batch.needs_leases && written.is_late {
            // If its values are set and its leases have all ended, this is the second try of a call
            // whose reply was lost.
            written.is_late = values.is_none();
            for &(name, new) in &changes {
                written.is_late |= engine.value(name)?.as_deref() != new;
            }
            for &ticket in tickets {
                written.is_late |= self.renew(engine, ticket)?;
            }
            if written.is_late {
                return Ok(written);
            }
        }
        drop(values);
        let mut leases = self.leases.lock();
        tickets.iter().for_each(|ticket| _ = leases.remove(ticket));
        drop(leases);
        receipt.wait().map(|()| written)
    }

    fn give_all_back(&self, engine: &Engine, by_crash: bool) {
        let leases: Vec<_> = self.leases.lock().drain().map(|(_, id)| id).collect();
        engine.writer().iter().for_each(|writer| writer.take_back(&leases, by_crash));
    }
}

/// A client that goes without leaving has crashed.
impl Drop for Session {
    fn drop(&mut self) {
        self.hub.with_engine(self.terms, |engine| self.give_all_back(engine, true));
        self.hub.set_leasing(self.number, None);
    }
}

fn done(outcome: Result<impl Serialize>) -> Result<Vec<u8>> {
    outcome.map(|value| encode(&Reply::Done(value)))
}
