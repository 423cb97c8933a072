//! The writer's side of its connections. Each has a thread, which holds no lock while it waits for
//! its client. So a client that is slow or stopped holds up nobody but itself.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::hub::Hub;
use super::messages::{MAGIC, Preamble, Purpose, Reply, Request};
use super::session::{ROUND, Session};
use super::wire::{Channel, GREETING_LIMIT_BYTES, REQUEST_LIMIT_BYTES, decode, encode};
use crate::disk::platform::socket::{self, Listener, Stream};
use crate::folder::engine::Terms;
use crate::model::{Config, Durability, Leasing};

/// How long a connection may take to say what it is for.
const GREETING_PATIENCE: Duration = Duration::from_secs(10);
/// The pause after a failed `accept`, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Server {
    reception: Arc<Reception>,
    listener: Arc<Listener>,
    thread: JoinHandle<()>,
}

pub struct Reception {
    hub: Arc<Hub>,
    sessions: Mutex<HashMap<u64, Weak<Session>>>,
    is_stopping: AtomicBool,
}

impl Server {
    pub fn start(listener: Listener, hub: Arc<Hub>) -> io::Result<Self> {
        let (reception, listener) = (Arc::new(Reception::new(hub)), Arc::new(listener));
        let accept = {
            let (reception, listener) = (reception.clone(), listener.clone());
            move || reception.accept_all(&listener)
        };
        let thread = thread::Builder::new().name("seenlog-listen".into()).spawn(accept);
        Ok(Self { thread: thread.inspect_err(|_| _ = listener.close())?, reception, listener })
    }

    pub fn stop(self) {
        self.reception.is_stopping.store(true, SeqCst);
        if self.listener.close() {
            let _ = self.thread.join();
        }
    }
}

impl Reception {
    pub fn new(hub: Arc<Hub>) -> Self {
        let (sessions, is_stopping) = Default::default();
        Self { hub, sessions, is_stopping }
    }

    fn accept_all(self: Arc<Self>, listener: &Listener) {
        // The thread of each connection holds a clone, which counts it.
        let (seat, mut has_rounds) = (Arc::new(()), false);
        loop {
            match listener.accept() {
                _ if self.is_stopping.load(SeqCst) => return,
                // A client whose connection is closed unanswered tries again.
                Ok(_) if Arc::strong_count(&seat) > socket::most_connections() => {}
                Ok(stream) => {
                    has_rounds = has_rounds || self.start_rounds();
                    self.clone().spawn(stream, seat.clone());
                }
                Err(_) => thread::sleep(ACCEPT_PAUSE),
            }
        }
    }

    /// Looks for silent clients until the store closes. Returns false if there is no thread for it.
    fn start_rounds(self: &Arc<Self>) -> bool {
        let reception = self.clone();
        let count_rounds = move || {
            while !reception.hub.closes_within(ROUND) {
                let sessions: Vec<_> = reception.sessions.lock().values().cloned().collect();
                sessions.iter().filter_map(Weak::upgrade).for_each(|it| it.count_round());
            }
        };
        thread::Builder::new().name("seenlog-rounds".into()).spawn(count_rounds).is_ok()
    }

    fn spawn(self: Arc<Self>, stream: Stream, seat: Arc<()>) {
        let serve = move || {
            let _seat = seat;
            if let Err(error) = self.serve(Channel::new(stream), socket::set_patience) {
                log::debug!("a client of {} has gone: {error}", self.hub.path.display());
            }
        };
        // Without a thread the connection is closed, as one too many is.
        let _ = thread::Builder::new().name("seenlog-client".into()).spawn(serve);
    }

    pub fn serve<S: Read + Write>(
        &self,
        mut channel: Channel<S>,
        set_patience: impl Fn(&S, Option<Duration>) -> io::Result<()>,
    ) -> io::Result<()> {
        set_patience(channel.stream(), Some(GREETING_PATIENCE))?;
        let purpose = self.read_greeting(&mut channel)?;
        let known = |id| self.sessions.lock().get(&id).cloned().unwrap_or_default();
        let mut welcome = || {
            channel.send(&encode(&(Preamble::OURS, self.hub.store_id)))?;
            set_patience(channel.stream(), None)
        };
        let session = match purpose {
            Purpose::Begin { session, syncs, leasing } => self.begin(session, syncs, leasing)?,
            Purpose::Join { session } => known(session).upgrade().ok_or(ErrorKind::NotFound)?,
            // A watcher does not keep its session from ending.
            Purpose::Watch { session } => {
                return welcome().and_then(|()| self.serve_watcher(channel, &known(session)));
            }
        };
        welcome()?;
        loop {
            let request = channel.receive(REQUEST_LIMIT_BYTES)?;
            let mut announce = || {
                // Locks are held, and a client that reads no replies must not keep them so.
                set_patience(channel.stream(), Some(ROUND))?;
                channel.send(&encode(&Reply::<()>::Begun))?;
                set_patience(channel.stream(), None)
            };
            let reply = session.answer(&request, &mut announce).ok_or(ErrorKind::InvalidData)?;
            drop(request);
            if let Err(error) = channel.send(&reply) {
                // A client that gave up waiting has said so behind its request.
                set_patience(channel.stream(), Some(ROUND))?;
                let last = channel.receive(GREETING_LIMIT_BYTES)?;
                if let Some(Request::Leave { .. }) = decode::<Request>(&last) {
                    session.answer(&last, &mut || Ok(()));
                }
                return Err(error);
            }
        }
    }

    fn read_greeting(&self, channel: &mut Channel<impl Read + Write>) -> io::Result<Purpose> {
        let greeting = channel.receive(GREETING_LIMIT_BYTES)?;
        match decode::<Preamble>(&greeting) {
            Some(Preamble::OURS) if !self.hub.is_closed() => {}
            Some(Preamble::OURS) => return Err(ErrorKind::ConnectionAborted.into()),
            Some(Preamble { magic: MAGIC, .. }) => {
                channel.send(&encode(&Preamble::OURS))?;
                return Err(ErrorKind::Unsupported.into());
            }
            _ => return Err(ErrorKind::InvalidData.into()),
        }
        let (_, purpose): (Preamble, _) = decode(&greeting).ok_or(ErrorKind::InvalidData)?;
        Ok(purpose)
    }

    fn begin(&self, id: u64, syncs: bool, leasing: Leasing) -> io::Result<Arc<Session>> {
        Config { leasing, ..Config::default() }.check(&self.hub.path).map_err(io::Error::other)?;
        let durability = if syncs { Durability::Sync } else { Durability::Process };
        let session = Arc::new(Session::new(self.hub.clone(), Terms { durability, leasing }));
        let mut sessions = self.sessions.lock();
        sessions.retain(|_, session| session.strong_count() > 0);
        sessions.insert(id, Arc::downgrade(&session));
        Ok(session)
    }

    fn serve_watcher(
        &self,
        mut channel: Channel<impl Read + Write>,
        session: &Weak<Session>,
    ) -> io::Result<()> {
        loop {
            let message = channel.receive(GREETING_LIMIT_BYTES)?;
            if let Some(session) = session.upgrade() {
                session.hear();
            }
            if self.hub.closes_within(ROUND) {
                return Ok(());
            }
            channel.send(&message)?;
        }
    }
}
