//! Getting a request answered, whoever the writer is by then.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use serde::Deserialize;

use super::connections::{Connections, Lost, Watch};
use super::messages::{Call, Reply, Ticket};
use super::patience::Patience;
use super::role::{Route, find_role};
use super::wire::{REQUEST_LIMIT_BYTES, decode, encode};
use crate::disk::{FileName, Folder};
use crate::error::{Error, Result};
use crate::folder::engine::{Setup, find_manifest};
use crate::folder::frontier::HeldLease;
use crate::model::{LeaseId, Lender, within};

/// The pause before a watcher that was turned away tries again.
const WATCH_PAUSE: Duration = Duration::from_millis(100);

pub struct Caller {
    pub folder: Folder,
    pub setup: Setup,
    pub store_id: u128,
    /// The leases that are out, to reclaim from the next writer.
    pub held: Mutex<HashMap<Ticket, HeldLease>>,
    /// Held from a request until its reply is acted on, so that a new writer is told of every lease.
    current: RwLock<Current>,
    patience: Arc<Patience>,
    is_closing: AtomicBool,
    opened_by: u32,
}

struct Current {
    /// `None` between two writers, and once closed.
    link: Option<Route>,
    /// Counts the links, so that threads which lose the same one replace it once.
    generation: u64,
}

impl Caller {
    pub fn start(folder: Folder, setup: &Setup, writer: Connections) -> Result<Arc<Self>> {
        // A folder that has been deleted must not come back as a new store.
        let mut setup = setup.clone();
        setup.config.must_exist = true;
        let caller = Arc::new(Self {
            folder,
            setup,
            store_id: writer.store_id,
            patience: writer.patience.clone(),
            held: Mutex::default(),
            current: RwLock::new(Current { link: Some(Route::Remote(writer)), generation: 0 }),
            is_closing: AtomicBool::new(false),
            opened_by: std::process::id(),
        });
        if !caller.setup.config.read_only {
            let weak = Arc::downgrade(&caller);
            let watcher = thread::Builder::new().name("seenlog-watch".into());
            let spawned = watcher.spawn(move || while watch(&weak).is_some() {});
            spawned
                .map_err(|error| Error::io("start a thread for", caller.folder.path(), error))?;
        }
        Ok(caller)
    }

    pub fn call<T: for<'a> Deserialize<'a>>(&self, request: &Call) -> Result<T> {
        self.call_with(request, &mut false, |reply| self.parse(reply))
    }

    /// Asks until a writer answers. `is_repeated` is set if one had begun the change, and was lost.
    pub fn call_with<T>(
        &self,
        request: &Call,
        is_repeated: &mut bool,
        act: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        self.check_process()?;
        if self.setup.config.read_only && !request.only_reads() {
            return Err(self.refusal());
        }
        let message = encode(request);
        within("a request to a shared store", message.len(), REQUEST_LIMIT_BYTES)?;
        loop {
            self.patience.check()?;
            let current = self.patience.lock(|wait| self.current.try_read_for(wait))?;
            match current.link.as_ref().map(|link| link.exchange(&message)) {
                Some(Ok(reply)) if !is_closing(&reply) => return act(&reply),
                Some(Err(Lost { had_begun })) => *is_repeated |= had_begun,
                _ => {}
            }
            let lost = current.generation;
            drop(current);
            self.patience.check()?;
            self.replace(lost)?;
        }
    }

    pub fn parse<'a, T: Deserialize<'a>>(&self, reply: &'a [u8]) -> Result<T> {
        match decode(reply) {
            Some(Reply::Done(value)) => Ok(value),
            Some(Reply::Failed(fault)) => Err(fault.into_error(self.folder.path())),
            _ => Err(self.nonsense()),
        }
    }

    pub fn nonsense(&self) -> Error {
        Error::io("understand the writer of", self.folder.path(), io::ErrorKind::InvalidData.into())
    }

    fn refusal(&self) -> Error {
        Error::ReadOnly { path: self.folder.path().into() }
    }

    /// Finds the next writer, or becomes it, and reclaims the leases that are out.
    fn replace(&self, lost: u64) -> Result<()> {
        let mut current = self.patience.lock(|wait| self.current.try_write_for(wait))?;
        if current.generation != lost {
            return Ok(());
        }
        current.link = None;
        let goes_on = || !self.is_closing.load(SeqCst);
        while current.link.is_none() {
            if !goes_on() {
                return Err(self.refusal());
            }
            // Looked at first too, since opening another store would change it.
            self.require_store(find_manifest(&self.folder)?.map(|manifest| manifest.store_id))?;
            let role = find_role(&self.folder, &self.setup, &self.patience, true, |_| goes_on())?;
            let mut link = Route::new(role, &self.setup);
            self.require_store(Some(link.store_id()))?;
            let is_there = self.reclaim(&link)?;
            if let Route::Own(_, served) = &mut link {
                served.begin_leasing()?;
            }
            current.link = is_there.then_some(link);
        }
        current.generation += 1;
        Ok(())
    }

    fn require_store(&self, found: Option<u128>) -> Result<()> {
        let cause = match found {
            Some(store_id) if store_id == self.store_id => return Ok(()),
            Some(_) => "another store is there now",
            None => "MANIFEST is gone",
        };
        Err(Error::Replaced { path: self.folder.path().into(), cause: cause.into() })
    }

    /// Returns false if this writer has gone too.
    fn reclaim(&self, link: &Route) -> Result<bool> {
        let claims: Vec<_> = self.held.lock().clone().into_iter().collect();
        if claims.is_empty() {
            return Ok(true);
        }
        let reply = link.exchange(&encode(&Call::Reclaim(claims)));
        let Some(reply) = reply.ok().filter(|reply| !is_closing(reply)) else { return Ok(false) };
        let (lost, mut held): (Vec<Ticket>, _) = (self.parse(&reply)?, self.held.lock());
        lost.iter().for_each(|ticket| _ = held.remove(ticket));
        Ok(true)
    }

    pub fn check_process(&self) -> Result<()> {
        let forked = || Error::Forked { path: self.folder.path().into() };
        (self.opened_by == std::process::id()).then_some(()).ok_or_else(forked)
    }

    pub fn shut_down(&self, by_crash: bool) -> Result<()> {
        if self.check_process().is_err() || self.is_closing.swap(true, SeqCst) {
            return Ok(());
        }
        // Once the patience has run out, whoever holds the lock is about to let go of it.
        let current = self.patience.lock(|wait| self.current.try_write_for(wait));
        let link = current.unwrap_or_else(|_| self.current.write()).link.take();
        let Some(link) = link else { return Ok(()) };
        let had_patience = self.patience.check().is_ok();
        // A writer that has gone is not replaced for this: its recovery frees the leases too.
        let left = match self.setup.config.read_only {
            true => None,
            false => link.exchange(&encode(&Call::Leave { by_crash })).ok(),
        };
        let left = left.filter(|reply| !is_closing(reply)).map_or(Ok(()), |it| self.parse(&it));
        match link {
            Route::Remote(_) if had_patience => left.and(self.patience.check()),
            Route::Remote(_) => left,
            // Only its own leases have met a crash, and leaving has counted that.
            Route::Own(_, mut served) => left.and(served.shut_down(false)),
        }
    }
}

impl Lender for Caller {
    fn give_back(&self, LeaseId(ticket): LeaseId, by_crash: bool) {
        if self.check_process().is_err() {
            return;
        }
        // Forgotten first, or a take-over just after the reply would reclaim it for nobody. A new
        // writer finds it pending, and after a failure it is free once this session has ended.
        self.held.lock().remove(&ticket);
        if let Err(error) = self.call::<()>(&Call::Release { ticket, by_crash }) {
            log::debug!("a dropped lease was not given back: {error}");
        }
    }
}

fn is_closing(reply: &[u8]) -> bool {
    matches!(decode(reply), Some(Reply::<()>::Closing))
}

/// Watches one writer until it has gone, and has it replaced. `None` once there is no more need.
fn watch(caller: &Weak<Caller>) -> Option<()> {
    let open = || caller.upgrade().filter(|caller| !caller.is_closing.load(SeqCst));
    let (socket, session, generation) = {
        let caller = open()?;
        caller.patience.check().ok()?;
        let current = caller.current.read();
        let session = match &current.link {
            Some(Route::Own(..)) => return None,
            Some(Route::Remote(writer)) => Some(writer.session),
            None => None,
        };
        (caller.folder.path_of(&FileName::Socket), session, current.generation)
    };
    let watch = session.and_then(|session| Watch::open(&socket, session).ok());
    // Asked once the watch is open, or it might be on a later writer than the calls go to.
    open()?.call::<Vec<bool>>(&Call::Contains(Default::default())).ok();
    if open()?.current.read().generation != generation {
        return Some(());
    }
    match watch {
        Some(mut watch) => {
            while watch.is_writer_there() {
                let caller = open()?;
                caller.patience.hear();
                // A new session with the same writer needs its own watch, or it would seem silent.
                if caller.current.try_read().is_some_and(|it| it.generation != generation) {
                    break;
                }
            }
        }
        None => thread::sleep(WATCH_PAUSE),
    }
    Some(())
}
