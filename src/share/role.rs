//! Finding a shared store's writer, or becoming it.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::connections::{Connections, Lost, Refusal};
use super::messages::VERSION;
use super::patience::Patience;
use super::served::Served;
use super::session::Session;
use crate::disk::{FileName, Folder};
use crate::error::{Error, Result};
use crate::folder::engine::{Setup, Terms};

const RETRY_INTERVAL: Duration = Duration::from_millis(5);
/// How long a writer may be without a socket: it takes the lock first, and gives it up last.
const DEAF_PATIENCE: Duration = Duration::from_millis(250);
/// How long a writer may take to greet, or to close. It greets once it has recovered.
const BUSY_PATIENCE: Duration = Duration::from_secs(20);

/// What a process is to a shared store.
pub enum Role {
    /// Its writer or, if read-only, the reader of a store that has none.
    Opener(Served),
    Client(Connections),
}

/// Opens the store, or connects to the writer that has it open.
pub fn open_shared(path: &Path, setup: &Setup) -> Result<Role> {
    let (folder, started, mut last_heard) = (setup.folder(path)?, Instant::now(), Instant::now());
    find_role(&folder, setup, &Patience::new(&folder), false, |refusal| {
        if matches!(refusal, Refusal::Busy) {
            last_heard = Instant::now();
        }
        last_heard.elapsed() < DEAF_PATIENCE && started.elapsed() < BUSY_PATIENCE
    })
}

/// Tries for as long as `goes_on` says, which is told why the last try failed.
pub fn find_role(
    folder: &Folder,
    setup: &Setup,
    patience: &Arc<Patience>,
    is_take_over: bool,
    mut goes_on: impl FnMut(&Refusal) -> bool,
) -> Result<Role> {
    let connect = || Connections::open(&folder.path_of(&FileName::Socket), &setup.config, patience);
    let open = || Served::open(folder.path(), setup, is_take_over).map(Role::Opener);
    if setup.config.read_only {
        // The files tell nearly as much, so a reader waits for nobody.
        return connect().map_or_else(|_| open(), |writer| Ok(Role::Client(writer)));
    }
    let mut look_up = patience.begin();
    loop {
        let pid = match open() {
            Err(Error::Locked { pid, .. }) => pid,
            opened => return opened,
        };
        match connect() {
            Ok(writer) => return Ok(Role::Client(writer)),
            Err(Refusal::Version(theirs)) => {
                let cause = format!(
                    "it speaks version {theirs} of the protocol, and this seenlog version {VERSION}: \
                     use the same release of seenlog for both"
                );
                let cause = io::Error::other(cause);
                return Err(Error::io("talk to the writer of", folder.path(), cause));
            }
            Err(refusal) if goes_on(&refusal) => {
                look_up()?;
                thread::sleep(RETRY_INTERVAL);
            }
            Err(_) => {
                let path = folder.path().into();
                return Err(Error::Locked { path, pid, is_unreachable: true });
            }
        }
    }
}

/// Where a client's requests go.
#[expect(clippy::large_enum_variant, reason = "a handle has only one")]
pub enum Route {
    Remote(Connections),
    /// The client has taken over, and answers itself. The session must end before the store does.
    Own(Session, Served),
}

impl Route {
    pub fn new(role: Role, setup: &Setup) -> Self {
        let terms = Terms::of(&setup.config);
        match role {
            Role::Client(writer) => Self::Remote(writer),
            Role::Opener(served) => Self::Own(Session::new(served.hub.clone(), terms), served),
        }
    }

    pub fn store_id(&self) -> u128 {
        match self {
            Self::Remote(writer) => writer.store_id,
            Self::Own(_, served) => served.hub.store_id,
        }
    }

    pub fn exchange(&self, request: &[u8]) -> Result<Vec<u8>, Lost> {
        match self {
            Self::Remote(writer) => writer.exchange(request),
            Self::Own(session, _) => {
                Ok(session.answer(request, &mut || Ok(())).expect("a client's requests are sound"))
            }
        }
    }
}
