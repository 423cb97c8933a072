//! The hosts in the dictionaries: bringing them into memory, reading them where they lie, and
//! writing those that have changed.

use foldhash::HashMap;

use super::catalog::{Catalog, DEFAULTS};
use super::host_record::{HostName, HostRecord, RareFields};
use super::hosts::{HostTable, settings_hash};
use crate::error::Result;
use crate::folder::dictionary::{DictionaryWriter, Item};
use crate::folder::format::v3::{HostTotals, Learning};
use crate::folder::format::{Record, Records, decode_value, encode_value, v2};
use crate::model::{FIRST_HOST, HostProfile, Queue, Row, RowHeader, queue_of};

/// A host's key is this and its id. No text has this byte, so the values' names come first.
pub const HOST_KEY_START: u8 = 0xff;
/// The least that a host takes in a file.
const LEAST_ITEM_BYTES: u64 = 26;
pub(super) const USUAL_ITEM_BYTES: usize = 64;

fn key_of(id: Queue) -> [u8; 9] {
    let mut key = [HOST_KEY_START; 9];
    key[1..].copy_from_slice(&id.to_be_bytes());
    key
}

/// `None` unless the item is a host.
pub fn decode_host<'a>(key: &[u8], mut value: &'a [u8]) -> Option<v2::Host<'a>> {
    let id = Queue::from_be_bytes(key.strip_prefix(&[HOST_KEY_START])?.try_into().ok()?);
    decode_value(&mut value).map(|host| v2::Host { id, ..host })
}

impl Catalog {
    /// Brings those of these hosts into memory that the store has. It must come before any change to
    /// them, which cannot fail and so cannot read.
    pub fn load(&mut self, ids: &[Queue]) -> Result<()> {
        let Self { hosts, dictionaries, .. } = self;
        if dictionaries.is_empty() {
            return Ok(());
        }
        hosts.prefetch(ids.iter().copied());
        let absent = ids.iter().filter(|&&id| hosts.find(id).is_none());
        let mut keys: Vec<_> = absent.map(|&id| key_of(id)).collect();
        keys.dedup();
        dictionaries.look_up(&keys, |key, value| decode_host(key, value).map(|it| hosts.admit(it)))
    }

    /// Loads the hosts that these records change.
    pub fn load_for(&mut self, records: Records) -> Result<()> {
        if self.dictionaries.is_empty() {
            let records = records.take_while(|_| records.counts.added_rows > 0);
            self.hosts.prefetch(records.filter_map(|record| match record {
                Record::Enqueue(row) => RowHeader::parse(row).map(|header| header.queue),
                _ => None,
            }));
            return Ok(());
        }
        let ids = records.filter_map(|record| match record {
            Record::Enqueue(row) => Row::parse(row).map(|row| self.host_of_row(row)),
            Record::Remove { host, .. } | Record::Asked { host, .. } => Some(host),
            Record::Change(bytes) => self.host_of_change(&v2::Change::parse(bytes)?),
            _ => None,
        });
        self.load(&ids.collect::<Vec<_>>())
    }

    /// What to load for a new row. The host of a lane that is known is in memory.
    #[inline]
    pub fn host_of_row(&self, row: Row) -> Queue {
        let (queue, fields) = (row.header.queue, row.fields());
        let founds_lane =
            || fields.lane.kind().is_some() && self.hosts.patterns.lane(queue).is_none();
        if queue < FIRST_HOST || founds_lane() {
            fields.host_queue(self.hosts.store_id)
        } else {
            queue
        }
    }

    pub fn host_of_change(&self, change: &v2::Change) -> Option<Queue> {
        use v2::Change::{Alias, Health, Host, Patterns};
        match *change {
            Host { id: DEFAULTS, .. } => None,
            Host { id, .. } | Health { id, .. } | Alias { id, .. } => Some(id),
            Patterns(Learning::Lesson { host, .. } | Learning::Steer { host, .. }) => Some(host),
            Patterns(Learning::Host { name, .. }) => Some(queue_of(name, self.hosts.store_id)),
            _ => None,
        }
    }

    /// A host, wherever it is. It is left there.
    pub fn host(&self, id: Queue) -> Result<Option<v2::Host<'_>>> {
        let mut found = self.hosts.find(id).map(|slot| self.hosts.to_stored(slot));
        if found.is_none() {
            self.dictionaries.look_up(&[key_of(id)], |key, value| {
                decode_host(key, value).map(|host| found = Some(host))
            })?;
        }
        Ok(found)
    }

    /// Visits about `count` hosts in no order, those with the least ids from `first` on. Returns the
    /// id to go on from, unless these were the last.
    pub fn visit_hosts(
        &self,
        first: Queue,
        count: u64,
        mut visit: impl FnMut(v2::Host) -> Result<()>,
    ) -> Result<Option<Queue>> {
        let hosts = &self.hosts;
        // Ids are hashes, so a share of them has that share of the hosts.
        let most =
            self.dictionaries.sizes().sum::<u64>() / LEAST_ITEM_BYTES + hosts.in_memory() as u64;
        let pages = hosts.totals.hosts.min(most) / count + 1;
        let ids = first..=first.saturating_add(Queue::MAX / pages);
        for slot in hosts.slots().filter(|&slot| ids.contains(&hosts.record(slot).id)) {
            visit(hosts.to_stored(slot))?;
        }
        let mut saved = self.dictionaries.scan(&key_of(first))?;
        while let Some(Item { key, value }) = saved.item() {
            let host =
                value.and_then(|it| decode_host(key, it)).ok_or_else(|| saved.malformed())?;
            if host.id > *ids.end() {
                break;
            } else if hosts.find(host.id).is_none() {
                visit(host)?;
            }
            saved.advance()?;
        }
        Ok(ids.end().checked_add(1))
    }

    /// In no order.
    pub fn for_each_host(&self, visit: impl FnMut(v2::Host) -> Result<()>) -> Result<()> {
        self.visit_hosts(0, u64::MAX, visit).map(drop)
    }

    /// What the totals should be. It reads every host.
    pub fn add_hosts_up(&self) -> Result<HostTotals> {
        let (mut totals, mut held) = (HostTotals::default(), 0u64);
        self.for_each_host(|host| {
            let profile = HostProfile::from(host.profile);
            totals.hosts += 1;
            totals.done = totals.done.saturating_add(host.done);
            totals.down += u64::from(profile.health.is_down());
            totals.settings = totals.settings.wrapping_add(settings_hash(host.id, profile));
            let is_held = self.hosts.holds(profile, host.done);
            held = held.wrapping_add(if is_held { host.pending } else { host.blocked });
            Ok(())
        })?;
        Ok(HostTotals { held: Some(held), ..totals })
    }

    /// Brings every host into memory with no entries, for a caller that will add each live row.
    pub fn forget_entries(&mut self) -> Result<()> {
        let mut saved = self.dictionaries.scan(&[HOST_KEY_START])?;
        while let Some(Item { key, value }) = saved.item() {
            let host =
                value.and_then(|it| decode_host(key, it)).ok_or_else(|| saved.malformed())?;
            self.hosts.admit(host);
            saved.advance()?;
        }
        self.hosts.forget_entries();
        Ok(())
    }
}

/// A copy of the hosts that had changed. Making it holds up every call, so sorting and encoding them
/// is left to the thread that writes them.
pub(super) struct FrozenHosts {
    records: Vec<(HostRecord, HostName)>,
    rare_fields: HashMap<Queue, RareFields>,
}

impl FrozenHosts {
    pub fn of(hosts: &HostTable) -> Self {
        let (mut records, mut rare_fields) =
            (Vec::with_capacity(hosts.changed()), HashMap::default());
        for slot in hosts.changed_slots() {
            let record = *hosts.record(slot);
            records.push((record, HostName::from_slice(hosts.name(slot))));
            rare_fields.extend(hosts.rare_fields(slot).map(|rare| (record.id, rare.clone())));
        }
        Self { records, rare_fields }
    }

    pub fn count(&self) -> usize {
        self.records.len()
    }

    pub fn write(&self, writer: &mut DictionaryWriter) -> Result<()> {
        let mut sorted: Vec<_> = self.records.iter().map(|host| (host.0.id, host)).collect();
        sorted.sort_unstable_by_key(|&(id, _)| id);
        let mut value = Vec::new();
        sorted.into_iter().try_for_each(|(id, (record, name))| {
            value.clear();
            // The key has its id.
            let host = v2::Host { id: 0, ..record.to_stored(name, self.rare_fields.get(&id)) };
            encode_value(&host, &mut value);
            writer.add(Item { key: &key_of(id), value: Some(&value) })
        })
    }
}
