//! A simulated folder, whose entries become durable apart from the files that they name.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use fastrand::Rng;

use super::cut::PowerCut;

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Node {
    File { inode: usize },
    Folder,
}

type Entries = BTreeMap<OsString, Node>;

#[derive(Clone, Debug, Default)]
pub(super) struct Folder {
    cached: Arc<Entries>,
    durable: Arc<Entries>,
    unsynced: Vec<Change>,
}

/// Lands whole or not at all. A rename does both parts.
#[derive(Clone, Debug)]
struct Change {
    unlink: Option<OsString>,
    link: Option<(OsString, Node)>,
}

impl Change {
    fn apply(&self, entries: &mut Arc<Entries>) {
        let entries = Arc::make_mut(entries);
        if let Some(name) = &self.unlink {
            entries.remove(name);
        }
        entries.extend(self.link.clone());
    }
}

impl Folder {
    pub fn entries(&self) -> &Entries {
        &self.cached
    }

    pub fn change(&mut self, unlink: Option<&OsStr>, link: Option<(&OsStr, Node)>) {
        let link = link.map(|(name, node)| (name.into(), node));
        let change = Change { unlink: unlink.map(Into::into), link };
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        self.durable = self.cached.clone();
        self.unsynced.clear();
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced.is_empty()
    }

    /// Any subset of the unsynced changes may land: a removal, say, without the rename before it.
    pub fn after(&self, cut: PowerCut, rng: &mut Rng) -> Self {
        let mut entries = self.durable.clone();
        for change in &self.unsynced {
            let lands = match cut {
                PowerCut::LoseAll | PowerCut::KeepContents => false,
                PowerCut::KeepNames => true,
                PowerCut::Random(_) => rng.bool(),
            };
            if lands {
                change.apply(&mut entries);
            }
        }
        Self { cached: entries.clone(), durable: entries, unsynced: Vec::new() }
    }
}
