//! An open store, with the socket on which it serves other processes.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::hub::Hub;
use super::server::Server;
use crate::disk::platform::socket::Listener;
use crate::disk::{FileName, Folder};
use crate::error::Result;
use crate::folder::engine::{Engine, Setup};

/// How long the clients of the last writer have to reclaim their leases. They have been waiting at
/// the socket since recovery began.
const RECLAIM_TIME: Duration = Duration::from_millis(100);

pub struct Served {
    pub hub: Arc<Hub>,
    server: Option<Server>,
    engine: Engine,
}

impl Served {
    /// `is_take_over` says that there was a writer a moment ago, which may have had other clients.
    /// The caller then reclaims its own leases, and calls [`Self::begin_leasing`].
    pub fn open(path: &Path, setup: &Setup, is_take_over: bool) -> Result<Self> {
        // Bound before recovery, so that a client can tell a slow start from a deaf writer.
        let (mut listener, mut may_have_clients) = (None, false);
        let engine = Engine::open(path, setup, |folder| {
            listener = listen(folder, setup);
            may_have_clients =
                is_take_over || listener.as_ref().is_some_and(|it| it.follows_a_kill);
            may_have_clients
        });
        let engine = engine.inspect_err(|_| listener.iter().for_each(|it| _ = it.close()))?;
        let hub = Arc::new(Hub::new(&engine));
        let server = listener.and_then(|listener| {
            Server::start(listener, hub.clone()).inspect_err(|error| warn(&hub.path, error)).ok()
        });
        let mut served = Self { hub, server, engine };
        if !may_have_clients || !is_take_over && !served.has_rows_out() {
            served.hub.begin_leasing();
        } else if !is_take_over {
            served.begin_leasing()?;
        }
        Ok(served)
    }

    /// Lets the last writer's clients reclaim their leases, and counts a crash against the rest.
    pub fn begin_leasing(&mut self) -> Result<()> {
        if self.engine.writer().is_ok() {
            std::thread::sleep(RECLAIM_TIME);
            // After a failure they stay out, for the next writer to count.
            self.engine.count_crash().inspect_err(|_| _ = self.shut_down(true))?;
        }
        self.hub.begin_leasing();
        Ok(())
    }

    pub fn shut_down(&mut self, by_crash: bool) -> Result<()> {
        if self.engine.read().is_err() {
            // After a fork, the socket and the locks are the parent's.
            std::mem::forget((self.server.take(), self.hub.clone()));
            return self.engine.shut_down(by_crash);
        }
        self.hub.close();
        let closed = self.engine.shut_down(by_crash);
        // The socket stays until now, so that a client waits for the lock and does not give up.
        self.server.take().into_iter().for_each(Server::stop);
        closed
    }
}

fn listen(folder: &Folder, setup: &Setup) -> Option<Listener> {
    if setup.config.refuses_clients || !folder.disk().has_sockets() {
        return None;
    }
    let [socket, lock] = [FileName::Socket, FileName::Lock].map(|name| folder.path_of(&name));
    Listener::bind(&socket, &lock).inspect_err(|error| warn(folder.path(), error)).ok()
}

fn warn(folder: &Path, error: &std::io::Error) {
    log::warn!(
        "cannot make a socket in {}: {error}; other processes cannot steer or share the store until \
         this one has closed it",
        folder.display()
    );
}

impl Deref for Served {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if let Err(error) = self.shut_down(false) {
            log::warn!("{error}");
        }
    }
}
