//! Making a catalog that may outgrow memory. As in a checkpoint, what has changed goes to a
//! dictionary, and leaves memory.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crate::disk::{Draft, drafted};
use crate::error::Result;
use crate::folder::dictionary::Dictionaries;
use crate::folder::engine::{Edit, Workspace, tiers};
use crate::folder::format::{v2, v3::Learning};
use crate::folder::frontier::{Catalog, HostSlot};
use crate::model::{Queue, Row, ValueChange, queue_of};

pub struct NewCatalog<'a> {
    space: &'a Workspace,
    catalog: Catalog,
    /// The hosts that it began with keep their slots, so that a live store can adopt it.
    first_own_slot: HostSlot,
    /// Of its newest dictionaries, which no manifest names yet.
    drafts: Vec<Draft>,
}

impl<'a> NewCatalog<'a> {
    pub fn new(space: &'a Workspace, catalog: Catalog) -> Self {
        let first_own_slot = catalog.hosts.slots().next_back().map_or(0, |last| last + 1);
        Self { space, catalog, first_own_slot, drafts: Vec::new() }
    }

    /// Finds a host or adds it. The slot holds until the next of these calls.
    pub fn enter(&mut self, name: &[u8]) -> Result<HostSlot> {
        let id = queue_of(name, self.hosts.store_id);
        self.prepare_for(Some(id)).map(|()| self.hosts.enter(id, || name))
    }

    pub fn put_host(&mut self, host: v2::Host) -> Result<()> {
        self.prepare_for(Some(host.id)).map(|()| self.hosts.put(host))
    }

    pub fn add_row(&mut self, row: Row) -> Result<()> {
        self.prepare_for(Some(self.host_of_row(row))).map(|()| _ = self.hosts.add_row(row))
    }

    pub fn learn(&mut self, learning: Learning) -> Result<()> {
        let change = v2::Change::Patterns(learning);
        self.prepare_for(self.host_of_change(&change)).map(|()| _ = self.apply(change))
    }

    pub fn set_value(&mut self, change: ValueChange) -> Result<()> {
        self.prepare_for(None).map(|()| self.values.apply(change))
    }

    /// Makes room for a change, and loads its host.
    fn prepare_for(&mut self, host: Option<Queue>) -> Result<()> {
        let (limits, first) = (&self.space.limits, self.first_own_slot);
        if self.hosts.changed() > limits.saved_hosts || self.recent_bytes() > limits.memory_bytes {
            self.spill()?;
        }
        self.hosts.evict(limits.saved_hosts, |_, slot| slot >= first);
        self.load(host.as_slice())
    }

    fn spill(&mut self) -> Result<()> {
        let Workspace { files, limits, .. } = self.space;
        let first_own = self.dictionaries.0.len() - self.drafts.len();
        let written = self.freeze_changes().write(files)?;
        self.catalog.dictionaries.0.extend(drafted(written, &mut self.drafts).map(Arc::new));
        self.thaw();
        let sizes: Vec<_> = self.dictionaries.sizes().skip(first_own).collect();
        if let Some(due) = tiers::due(&sizes, limits.dictionary_width()) {
            let inputs = Dictionaries(self.dictionaries.0.split_off(first_own + due.start));
            let merged = inputs.merge(files, !self.dictionaries.is_empty(), || Ok(()))?;
            self.drafts.truncate(due.start);
            self.catalog.dictionaries.0.extend(drafted(merged, &mut self.drafts).map(Arc::new));
        }
        Ok(())
    }

    /// Adds its files to an edit, unless it is still as `before`.
    pub fn finish(&mut self, before: &[u8], edit: &mut Edit) -> Result<()> {
        self.spill()?;
        let image = self.encode();
        let Self { space, catalog, drafts, .. } = self;
        if image != before || !drafts.is_empty() {
            let all = &catalog.dictionaries.0;
            edit.dictionaries.extend_from_slice(&all[all.len() - drafts.len()..]);
            edit.drafts.append(drafts);
            edit.catalog = drafted(Some(Catalog::write(&space.files, &image)?), &mut edit.drafts);
        }
        Ok(())
    }

    pub fn into_inner(self) -> Catalog {
        self.catalog
    }
}

impl Deref for NewCatalog<'_> {
    type Target = Catalog;

    fn deref(&self) -> &Catalog {
        &self.catalog
    }
}

impl DerefMut for NewCatalog<'_> {
    fn deref_mut(&mut self) -> &mut Catalog {
        &mut self.catalog
    }
}
