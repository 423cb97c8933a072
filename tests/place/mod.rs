//! Somewhere to keep a store, on each back end. `tests/contract` and `tests/fleet` share this.
//!
//! The servers are real ones on loopback. `SEENLOG_TEST_SERVER` names a program to run in
//! `redis-server`'s place.

#![allow(dead_code, reason = "each suite uses a part")]

mod calls;
#[cfg(feature = "server-tests")]
pub mod server;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use seenlog::{Options, Push, Store};
use xxhash_rust::xxh3::xxh3_64;

pub use self::calls::*;

type WriterSlot = Mutex<Option<Store>>;

/// A location with no store yet, and whatever must live as long as it does.
#[derive(Clone)]
pub struct Place {
    pub location: String,
    /// Whether all entries come in one order. In a Cluster each shard has its own.
    pub has_one_order: bool,
    /// For a shared folder, the handle that the others are clients of.
    writer: Option<Arc<WriterSlot>>,
    _owner: Arc<dyn Send + Sync>,
}

impl Place {
    pub fn embedded() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let location = folder.path().join("store").to_str().unwrap().to_owned();
        Self { location, has_one_order: true, writer: None, _owner: Arc::new(folder) }
    }

    /// A folder whose handles make their calls through a socket.
    pub fn shared() -> Self {
        Self { writer: Some(Arc::default()), ..Self::embedded() }
    }

    #[cfg(feature = "server-tests")]
    pub fn single() -> Self {
        let server = server::Server::start(&[]);
        Self {
            location: server.address(),
            has_one_order: true,
            writer: None,
            _owner: Arc::new(server),
        }
    }

    #[cfg(feature = "server-tests")]
    pub fn cluster() -> Self {
        let cluster = server::Cluster::shared();
        let location = format!("{}-{}", cluster.address(), fastrand::u64(..));
        Self { location, has_one_order: false, writer: None, _owner: cluster }
    }

    /// A place for another store on the same back end.
    pub fn another(&self) -> Self {
        let location = format!("{}-{}", self.location, fastrand::u64(..));
        Self { location, writer: self.writer.as_ref().map(|_| Arc::default()), ..self.clone() }
    }

    pub fn open(&self, options: Options) -> Store {
        if let Some(writer) = &self.writer {
            let mut writer = writer.lock().unwrap();
            // The last writer's limits on hosts would bind this handle too.
            *writer = None;
            *writer = Some(self.try_open(options.clone()).unwrap());
        }
        self.try_open(options).unwrap()
    }

    fn try_open(&self, options: Options) -> seenlog::Result<Store> {
        options.shared(self.writer.is_some()).open(&self.location)
    }

    pub fn refusal(&self, options: Options) -> seenlog::Error {
        self.try_open(options).expect_err("the open succeeded")
    }

    pub fn folder(&self) -> Option<&Path> {
        (!seenlog::is_fleet(&self.location)).then_some(self.location.as_ref())
    }

    /// A count that takes a folder through checkpoints. A server has none, and is slower.
    pub fn many(&self, count: usize) -> usize {
        if self.folder().is_some() { count } else { count / 20 }
    }

    /// Has the push take its turn among others made so, if their hosts are [`Self::neighbour`]s. In
    /// a Cluster, one key means that one shard gives out the turns.
    pub fn in_one_order<'a>(&self, push: Push<'a>) -> Push<'a> {
        if self.has_one_order { push } else { push.key("shared").force(true) }
    }

    /// A host name that starts with `name`. In a Cluster, all that are made so share a shard.
    pub fn neighbour(&self, name: &str) -> String {
        let is_in_first_shard = |name: &String| xxh3_64(name.as_bytes()).is_multiple_of(256);
        let mut longer_names = (0..).map(|number| format!("{name}{number}"));
        if self.has_one_order {
            name.to_owned()
        } else {
            longer_names.find(is_in_first_shard).unwrap()
        }
    }

    /// Asserts the order of URLs where the back end has one, and else only which they are.
    #[track_caller]
    pub fn assert_order(&self, urls: Vec<String>, expected: &[impl ToString]) {
        let expected = Vec::from_iter(expected.iter().map(ToString::to_string));
        if self.has_one_order {
            assert_eq!(urls, expected);
        } else {
            assert_eq!(sorted(urls), sorted(expected));
        }
    }

    /// Ends a handle, and leaves the store as `kill -9` would.
    pub fn kill(&self, store: Store) {
        let Some(folder) = self.folder().filter(|_| self.writer.is_none()) else {
            return store.abort().unwrap();
        };
        let files = files_in(folder);
        drop(store);
        fs::remove_dir_all(folder).unwrap();
        fs::create_dir(folder).unwrap();
        files.into_iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    }
}

pub fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.is_file());
    files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}
