//! A client's connections to one writer. Calls that are made together each take one.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::messages::{Call, MAGIC, Preamble, Purpose, Reply};
use super::patience::{Patience, Patient, TICK};
use super::wire::{Channel, GREETING_LIMIT_BYTES, decode, encode};
use crate::disk::platform::socket::{self, Stream};
use crate::model::{Config, Durability};

/// Enough for a client's threads to share syncs. Each costs the writer a thread.
const MOST_CONNECTIONS: usize = 8;
/// A wait for a greeting ends this often, to see whether it should go on.
const GREETING_PATIENCE: Duration = Duration::from_secs(1);

/// Why no connection was made.
pub enum Refusal {
    /// Nobody listens, or this process may not connect.
    Deaf,
    /// The writer is closing, is starting or has too many clients.
    Busy,
    /// The writer speaks this version of the protocol.
    Version(u32),
}

/// A call that got no reply.
pub struct Lost {
    /// Whether the writer had said that it was about to make the change.
    pub had_begun: bool,
}

pub struct Connections {
    pub store_id: u128,
    pub session: u64,
    pub patience: Arc<Patience>,
    socket: PathBuf,
    pool: Mutex<Pool>,
    has_idle: Condvar,
}

struct Pool {
    idle: Vec<Channel<Patient>>,
    /// How many more may be made.
    room: usize,
    is_broken: bool,
}

impl Connections {
    /// Begins a session.
    pub fn open(socket: &Path, config: &Config, patience: &Arc<Patience>) -> Result<Self, Refusal> {
        let session = RandomState::new().hash_one(std::process::id());
        let (syncs, leasing) = (config.durability == Durability::Sync, config.leasing);
        let (stream, store_id) = connect(socket, Purpose::Begin { session, syncs, leasing })?;
        let channel = Channel::new(Patient::new(stream, patience).map_err(|_| Refusal::Busy)?);
        let pool = Pool { idle: vec![channel], room: MOST_CONNECTIONS - 1, is_broken: false };
        let (socket, pool, has_idle) = (socket.to_owned(), Mutex::new(pool), Condvar::new());
        Ok(Self { store_id, session, patience: patience.clone(), socket, pool, has_idle })
    }

    pub fn exchange(&self, request: &[u8]) -> Result<Vec<u8>, Lost> {
        let mut had_begun = false;
        let mut channel = self.take().ok_or(Lost { had_begun })?;
        let reply = channel.send(request).and_then(|()| {
            loop {
                let reply = channel.receive(usize::MAX).inspect_err(|_| {
                    if self.patience.check().is_err() {
                        // Once the writer goes on, it must not take this for a crash.
                        let _ = channel.send(&encode(&Call::Leave { by_crash: false }));
                    }
                })?;
                match decode(&reply) {
                    Some(Reply::<()>::Begun) => had_begun = true,
                    _ => return Ok(reply),
                }
            }
        });
        let mut pool = self.pool.lock();
        match reply {
            Ok(_) => pool.idle.push(channel),
            Err(_) => pool.is_broken = true,
        }
        self.has_idle.notify_all();
        reply.map_err(|_| Lost { had_begun })
    }

    fn take(&self) -> Option<Channel<Patient>> {
        let (mut pool, mut look_up) = (self.pool.lock(), self.patience.begin());
        while !pool.is_broken {
            if let Some(channel) = pool.idle.pop() {
                return Some(channel);
            }
            if pool.room == 0 {
                self.has_idle.wait_for(&mut pool, TICK);
            } else {
                // After a refusal, the calls take turns on the connections that there are.
                pool.room -= 1;
                let join = Purpose::Join { session: self.session };
                let joined = MutexGuard::unlocked(&mut pool, || connect(&self.socket, join));
                if let Ok(Ok(stream)) = joined.map(|(it, _)| Patient::new(it, &self.patience)) {
                    return Some(Channel::new(stream));
                }
            }
            MutexGuard::unlocked(&mut pool, &mut look_up).ok()?;
        }
        None
    }
}

/// A connection on which nothing is asked, so that an idle client learns when its writer has gone.
/// It also tells the writer that the client runs.
pub struct Watch(Channel<Stream>);

impl Watch {
    pub fn open(socket: &Path, session: u64) -> Result<Self, Refusal> {
        connect(socket, Purpose::Watch { session }).map(|(stream, _)| Self(Channel::new(stream)))
    }

    /// Returns false as soon as the writer has gone, and true after a moment in which it has not.
    pub fn is_writer_there(&mut self) -> bool {
        self.0.send(&encode(&())).and_then(|()| self.0.receive(GREETING_LIMIT_BYTES)).is_ok()
    }
}

fn connect(socket: &Path, purpose: Purpose) -> Result<(Stream, u128), Refusal> {
    let refusal = |error: io::Error| match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::Interrupted => Refusal::Busy,
        _ => Refusal::Deaf,
    };
    let mut channel = Channel::new(socket::connect(socket).map_err(refusal)?);
    let mut greet = || -> io::Result<_> {
        socket::set_patience(channel.stream(), Some(GREETING_PATIENCE))?;
        channel.send(&encode(&(Preamble::OURS, purpose)))?;
        let reply = channel.receive(GREETING_LIMIT_BYTES)?;
        socket::set_patience(channel.stream(), None)?;
        match decode(&reply) {
            Some(Preamble::OURS) => Ok(decode(&reply).map(|(_, id): (Preamble, _)| Ok(id))),
            Some(Preamble { magic: MAGIC, version }) => Ok(Some(Err(Refusal::Version(version)))),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    };
    let store_id = greet().ok().flatten().ok_or(Refusal::Busy)??;
    Ok((channel.into_stream(), store_id))
}
