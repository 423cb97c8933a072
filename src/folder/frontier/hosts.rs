//! The record of each host: its name, its settings and its counts.

use foldhash::HashMap;
use hashbrown::HashTable;

use super::patterns::PatternTable;
use crate::folder::format::v2;
use crate::memory;
use crate::model::{
    BLOCKED, ERROR_LIMIT_BYTES, FAILED, FIRST_HOST, Fields, HostProfile, Queue, REVISITS, Row,
    clip, clip_name,
};

/// A host's place in the table, which it keeps while the store is open.
pub type HostSlot = u32;

const NO_DELAY: u32 = u32::MAX;

/// There may be millions, so what most hosts lack is kept apart.
#[derive(Clone, Default)]
pub struct HostTable {
    pub store_id: u128,
    records: Vec<HostRecord>,
    /// Ids are hashes already.
    slots: HashTable<HostSlot>,
    /// Each is a length byte and then the name. The first is empty.
    names: Vec<u8>,
    rare_fields: HashMap<HostSlot, RareFields>,
    /// Format 1 gave some spellings of a host a queue of their own, where their rows still lie.
    aliases: HashMap<Queue, HostSlot>,
    pub patterns: PatternTable,
    defaults: HostProfile,
    done: u64,
    /// The pending entries, leased or not, that are blocked or whose hosts are held.
    held: u64,
    /// False while the counts of entries are unknown, as they are after format 1.
    pub is_counted: bool,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct HostRecord {
    pub id: Queue,
    /// Those that are leased or blocked too.
    pub pending: u64,
    pub done: u64,
    /// When its last lease under a delay began.
    pub asked_ms: u64,
    rest_until_ms: u64,
    pub failed: u32,
    name: u32,
    delay_ms: u32,
    has_rare_fields: bool,
}

#[derive(Clone, Default, PartialEq)]
struct RareFields {
    /// But for the delay and the rest.
    profile: HostProfile,
    last_error: String,
    blocked: u64,
    aliases: Vec<Queue>,
}

impl HostTable {
    pub fn new(store_id: u128) -> Self {
        Self { store_id, names: vec![0], is_counted: true, ..Self::default() }
    }

    pub fn slots(&self) -> std::ops::Range<HostSlot> {
        0..self.records.len() as HostSlot
    }

    pub fn done(&self) -> u64 {
        self.done
    }

    /// With those whose patterns are held.
    pub fn held(&self) -> u64 {
        self.held.saturating_add(self.patterns.held(|slot| !self.is_held(slot)))
    }

    /// False if no host has failed, or has a limit, a quota or a pause of its own.
    pub fn has_rare_fields(&self) -> bool {
        !self.rare_fields.is_empty()
    }

    pub fn defaults(&self) -> &HostProfile {
        &self.defaults
    }

    #[inline(always)]
    pub fn find(&self, id: Queue) -> Option<HostSlot> {
        let found = self.slots.find(id, |&slot| self.records[slot as usize].id == id);
        found.copied().or_else(|| self.find_other(id))
    }

    fn find_other(&self, queue: Queue) -> Option<HostSlot> {
        self.aliases.get(&queue).copied().or_else(|| Some(self.patterns.lane(queue)?.host))
    }

    /// Starts to load the records of these hosts. It reads none, so that it waits for none.
    pub fn prefetch(&self, ids: impl Iterator<Item = Queue>) {
        let likely_slots = ids.filter_map(|id| self.slots.find(id, |_| true));
        likely_slots.for_each(|&slot| self.prefetch_record(slot));
    }

    /// Makes room for this many more hosts.
    pub fn reserve(&mut self, hosts: usize) {
        self.records.reserve(hosts);
        self.slots.reserve(hosts, |&slot| self.records[slot as usize].id);
    }

    /// A record may lie across two cache lines.
    #[inline]
    pub fn prefetch_record(&self, slot: HostSlot) {
        memory::prefetch(&self.record(slot).id);
        memory::prefetch(&self.record(slot).has_rare_fields);
    }

    #[inline]
    pub fn record(&self, slot: HostSlot) -> &HostRecord {
        &self.records[slot as usize]
    }

    pub fn name(&self, slot: HostSlot) -> &[u8] {
        let start = self.record(slot).name as usize;
        &self.names[start + 1..][..self.names[start].into()]
    }

    #[inline(always)]
    pub fn profile(&self, slot: HostSlot) -> HostProfile {
        let HostRecord { delay_ms, rest_until_ms, .. } = *self.record(slot);
        let rare = self.rare_fields(slot).map_or_else(HostProfile::default, |rare| rare.profile);
        HostProfile { delay_ms: Some(delay_ms).filter(|&ms| ms != NO_DELAY), rest_until_ms, ..rare }
    }

    pub fn last_error(&self, slot: HostSlot) -> &str {
        self.rare_fields(slot).map_or("", |rare| &rare.last_error)
    }

    /// Whether the crawl is drained without its entries.
    pub fn is_held(&self, slot: HostSlot) -> bool {
        let profile = self.profile(slot);
        profile.health.is_down() || profile.is_held(&self.defaults, self.record(slot).done)
    }

    /// The hosts that are down, in no order.
    pub fn down(&self) -> impl Iterator<Item = HostSlot> {
        self.rare_fields
            .iter()
            .filter(|(_, rare)| rare.profile.health.is_down())
            .map(|(&slot, _)| slot)
    }

    /// Finds a host or adds it. `name` is asked only of one that has none yet.
    #[inline]
    pub fn enter<Name: AsRef<[u8]>>(&mut self, id: Queue, name: impl FnOnce() -> Name) -> HostSlot {
        let slot = self.find(id).unwrap_or_else(|| {
            let (slot, records) = (self.slots().end, &mut self.records);
            records.push(HostRecord { id, delay_ms: NO_DELAY, ..HostRecord::default() });
            self.slots.insert_unique(id, slot, |&slot| records[slot as usize].id);
            slot
        });
        if self.record(slot).name == 0 {
            self.give_name(slot, clip_name(name().as_ref()));
        }
        slot
    }

    fn give_name(&mut self, slot: HostSlot, name: &[u8]) {
        if let (false, Ok(start)) = (name.is_empty(), self.names.len().try_into()) {
            self.records[slot as usize].name = start;
            self.names.push(name.len() as u8);
            self.names.extend_from_slice(name);
        }
    }

    /// Counts a new row, and returns its host.
    #[inline]
    pub fn add_row(&mut self, row: Row) -> HostSlot {
        let queue = row.host(self.store_id);
        let slot =
            self.find(queue).filter(|&slot| self.record(slot).name != 0).unwrap_or_else(|| {
                let fields @ Fields { lane, url, .. } = row.fields();
                let (name, id) = (fields.group(), fields.host_queue(self.store_id));
                let slot = self.enter(id, || &name);
                if queue != id && queue == lane.queue(id) {
                    self.patterns.enter((slot, id), lane, url, &name);
                }
                self.add_alias(slot, queue);
                slot
            });
        if row.header.queue < FIRST_HOST {
            // It may be steered before its turn comes.
            let fields @ Fields { lane, url, .. } = row.fields();
            if lane.kind().is_some() {
                self.patterns.enter((slot, queue), lane, url, &fields.group());
            }
        }
        self.count(slot, row.header.queue, 1);
        self.patterns.add(row.header.queue, 1, 0);
        slot
    }

    /// Notes that a queue is this host's, unless that is known.
    pub fn add_alias(&mut self, slot: HostSlot, queue: Queue) {
        if self.find(queue).is_none() {
            self.aliases.insert(queue, slot);
            self.change_rare_fields(slot, |rare| rare.aliases.push(queue));
        }
    }

    /// The queues other than its own that may hold its rows.
    #[inline]
    pub fn aliases(&self, slot: HostSlot) -> &[Queue] {
        self.rare_fields(slot).map_or(&[], |rare| &rare.aliases)
    }

    /// Changes the count that rows of this queue come under.
    #[inline]
    pub fn count(&mut self, slot: HostSlot, queue: Queue, change: i32) {
        self.change(slot, |table| {
            let record = &mut table.records[slot as usize];
            match queue {
                REVISITS => {}
                FAILED => record.failed = record.failed.saturating_add_signed(change),
                _ => record.pending = record.pending.saturating_add_signed(change.into()),
            }
            if queue == BLOCKED {
                table.change_rare_fields(slot, |rare| {
                    rare.blocked = rare.blocked.saturating_add_signed(change.into())
                });
            }
        });
    }

    pub fn add_done(&mut self, slot: HostSlot, pages: u64) {
        self.done = self.done.saturating_add(pages);
        self.change(slot, |table| {
            let done = &mut table.records[slot as usize].done;
            *done = done.saturating_add(pages);
        });
    }

    pub fn set_asked(&mut self, id: Queue, at_ms: u64) {
        if let Some(slot) = self.find(id) {
            self.records[slot as usize].asked_ms = at_ms;
        }
    }

    pub fn set_profile(&mut self, slot: HostSlot, profile: HostProfile, last_error: Option<&str>) {
        self.change(slot, |table| {
            let record = &mut table.records[slot as usize];
            (record.delay_ms, record.rest_until_ms) =
                (profile.delay_ms.unwrap_or(NO_DELAY), profile.rest_until_ms);
            table.change_rare_fields(slot, |rare| {
                rare.profile = HostProfile { delay_ms: None, rest_until_ms: 0, ..profile };
                last_error.inspect(|error| {
                    clip(error, ERROR_LIMIT_BYTES).clone_into(&mut rare.last_error)
                });
            });
        });
    }

    pub fn set_defaults(&mut self, defaults: HostProfile) {
        self.defaults = defaults;
        self.held = self.slots().fold(0, |sum, slot| sum.wrapping_add(self.held_of(slot)));
    }

    /// Sets every count of entries to zero, for a caller that will add each live row.
    pub fn forget_entries(&mut self) {
        self.records.iter_mut().for_each(|record| (record.pending, record.failed) = (0, 0));
        self.rare_fields.values_mut().for_each(|rare| rare.blocked = 0);
        self.patterns.forget_entries();
        self.held = 0;
    }

    pub fn to_stored(&self, slot: HostSlot) -> v2::Host<'_> {
        let HostRecord { id, pending, done, asked_ms, failed, .. } = *self.record(slot);
        let (name, last_error, profile) =
            (self.name(slot), self.last_error(slot), self.profile(slot).into());
        v2::Host {
            id,
            name,
            pending,
            blocked: self.blocked(slot),
            failed: failed.into(),
            done,
            asked_ms,
            profile,
            last_error,
        }
    }

    pub fn add_stored(&mut self, host: v2::Host) {
        let slot = self.enter(host.id, || host.name);
        let profile = HostProfile::from(host.profile);
        // Most hosts have counts alone, and opening a store reads them all.
        if profile != HostProfile::default() || !host.last_error.is_empty() {
            self.set_profile(slot, profile, Some(host.last_error));
        }
        self.done = self.done.saturating_add(host.done);
        self.change(slot, |table| {
            let record = &mut table.records[slot as usize];
            (record.pending, record.failed, record.asked_ms) =
                (host.pending, host.failed as u32, host.asked_ms);
            record.done = record.done.saturating_add(host.done);
            if host.blocked > 0 {
                table.change_rare_fields(slot, |rare| rare.blocked = host.blocked);
            }
        });
    }

    #[inline]
    fn rare_fields(&self, slot: HostSlot) -> Option<&RareFields> {
        self.record(slot).has_rare_fields.then(|| &self.rare_fields[&slot])
    }

    fn blocked(&self, slot: HostSlot) -> u64 {
        self.rare_fields(slot).map_or(0, |rare| rare.blocked)
    }

    fn change_rare_fields(&mut self, slot: HostSlot, change: impl FnOnce(&mut RareFields)) {
        let has_rare_fields = &mut self.records[slot as usize].has_rare_fields;
        let mut rare =
            has_rare_fields.then(|| self.rare_fields.remove(&slot)).flatten().unwrap_or_default();
        change(&mut rare);
        *has_rare_fields = rare != RareFields::default();
        self.rare_fields.extend(has_rare_fields.then_some((slot, rare)));
    }

    #[inline]
    fn held_of(&self, slot: HostSlot) -> u64 {
        match self.record(slot) {
            record if !record.has_rare_fields && self.defaults.quota.is_none() => 0,
            record if self.is_held(slot) => record.pending,
            _ => self.blocked(slot),
        }
    }

    /// Keeps the total of held entries true through a change to one host.
    #[inline]
    fn change(&mut self, slot: HostSlot, change: impl FnOnce(&mut Self)) {
        let before = self.held_of(slot);
        change(self);
        self.held = self.held.wrapping_sub(before).wrapping_add(self.held_of(slot));
    }
}
