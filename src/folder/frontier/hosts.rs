//! The hosts that are in memory: each one's name, its settings and its counts.
//!
//! A host comes in when it is needed, and may leave once a dictionary holds it as it is. Whoever
//! changes a host, or relies on its being found, has the catalog load it first.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hashbrown::HashTable;

use super::host_record::{HostName, HostRecord, NO_DELAY, RareFields};
use super::patterns::PatternTable;
use crate::folder::format::{v2, v3::HostTotals};
use crate::memory;
use crate::model::{
    BLOCKED, ERROR_LIMIT_BYTES, FAILED, FIRST_HOST, Fields, HostProfile, Queue, REVISITS, Row,
    clip, clip_name, tag_of,
};

/// A host's place in the table, which it keeps while it is in memory.
pub type HostSlot = u32;

/// About what a host takes in memory: here, in the schedule, and in a checkpoint's copy.
pub const HOST_MEMORY_BYTES: usize = 176;
/// How many saved hosts are asked to leave, at most, for each that has come. Many may have to stay.
const TRIES_AN_ARRIVAL: usize = 64;
/// How many more slots are kept free than the last call took.
const SPARE_SLOTS: usize = 16;

#[derive(Clone, Default)]
pub struct HostTable {
    pub store_id: u128,
    records: Vec<HostRecord>,
    /// Ids are hashes already.
    slots: HashTable<HostSlot>,
    /// By slot.
    names: Vec<HostName>,
    rare_fields: HashMap<HostSlot, RareFields>,
    /// Format 1 gave some spellings of a host a queue of their own, where their rows still lie.
    aliases: HashMap<Queue, HostSlot>,
    pub patterns: PatternTable,
    defaults: HostProfile,
    /// Of all hosts, in memory or not.
    pub totals: HostTotals,
    /// False while the counts of entries are unknown, as they are after format 1.
    pub is_counted: bool,
    /// How many times the changed hosts have been frozen, plus one.
    epoch: u32,
    /// The last epoch whose changes a dictionary holds.
    saved_epoch: u32,
    /// How many hosts have changed in this epoch, and how many others are not saved yet.
    changed: usize,
    frozen: usize,
    vacant: Vec<HostSlot>,
    /// The last slot that eviction has looked at, and how many were taken since.
    hand: HostSlot,
    arrivals: usize,
}

impl HostTable {
    pub fn new(store_id: u128) -> Self {
        let totals = HostTotals { held: Some(0), ..HostTotals::default() };
        Self { store_id, totals, is_counted: true, epoch: 1, ..Self::default() }
    }

    /// Those that are occupied.
    pub fn slots(&self) -> impl DoubleEndedIterator<Item = HostSlot> {
        (0..self.records.len() as HostSlot).filter(|&slot| self.record(slot).is_occupied)
    }

    pub fn in_memory(&self) -> usize {
        self.slots.len()
    }

    /// With those whose patterns are held. The total must have been counted.
    pub fn held(&self) -> u64 {
        let of_patterns = self.patterns.held(|slot| !self.is_held(slot));
        self.totals.held.unwrap_or(0).saturating_add(of_patterns)
    }

    /// False if no host in memory has failed, or has a limit, a quota or a pause of its own.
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
        &self.names[slot as usize]
    }

    #[inline(always)]
    pub fn profile(&self, slot: HostSlot) -> HostProfile {
        self.record(slot).profile(self.rare_fields(slot))
    }

    /// Whether the crawl is drained without its entries.
    pub fn is_held(&self, slot: HostSlot) -> bool {
        self.holds(self.profile(slot), self.record(slot).done)
    }

    /// The same, for a host that has this profile and has done so many pages.
    pub fn holds(&self, profile: HostProfile, done: u64) -> bool {
        profile.health.is_down() || profile.is_held(&self.defaults, done)
    }

    /// Finds a host or adds it. `name` is asked only of one that has none yet.
    #[inline]
    pub fn enter<Name: AsRef<[u8]>>(&mut self, id: Queue, name: impl FnOnce() -> Name) -> HostSlot {
        let slot = self.find(id).unwrap_or_else(|| {
            let slot = self.occupy(id);
            self.totals.hosts = self.totals.hosts.saturating_add(1);
            self.touch(slot);
            slot
        });
        if !self.record(slot).has_name && self.give_name(slot, name().as_ref()) {
            self.touch(slot);
        }
        slot
    }

    /// Takes in a host as a dictionary holds it, unless it is here.
    pub fn admit(&mut self, host: v2::Host) {
        if self.find(host.id).is_none() {
            let slot = self.occupy(host.id);
            self.give_name(slot, host.name);
            self.write_counts(slot, &host);
            // Most hosts have counts alone.
            if host.profile != v2::Profile::default() || !host.last_error.is_empty() {
                self.write_profile(slot, host.profile.into(), Some(host.last_error));
            }
        }
    }

    /// Adds a host, or replaces all that is known of it.
    pub fn put(&mut self, host: v2::Host) {
        let slot = self.enter(host.id, || host.name);
        self.set_profile(slot, host.profile.into(), Some(host.last_error));
        let others = self.totals.done.saturating_sub(self.record(slot).done);
        self.totals.done = others.saturating_add(host.done);
        self.change(slot, |table| table.write_counts(slot, &host));
    }

    fn occupy(&mut self, id: Queue) -> HostSlot {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.records.push(HostRecord::default());
            self.names.push(HostName::new());
            self.records.len() as HostSlot - 1
        });
        let record = HostRecord { id, delay_ms: NO_DELAY, is_occupied: true, ..Default::default() };
        self.records[slot as usize] = record;
        self.slots.insert_unique(id, slot, |&slot| self.records[slot as usize].id);
        self.arrivals += 1;
        slot
    }

    /// Returns false if the name is empty.
    fn give_name(&mut self, slot: HostSlot, name: &[u8]) -> bool {
        self.names[slot as usize] = HostName::from_slice(clip_name(name));
        self.records[slot as usize].has_name = !name.is_empty();
        !name.is_empty()
    }

    /// Frees slots for the hosts that will come, while more than `most_saved` are here that need not
    /// be. The slots take turns, so those that came first go first. A host with patterns or aliases
    /// stays, since its other queues are found through it.
    #[inline]
    pub fn evict(&mut self, most_saved: usize, mut may_leave: impl FnMut(&Self, HostSlot) -> bool) {
        let arrivals = std::mem::take(&mut self.arrivals);
        let mut tries = arrivals * TRIES_AN_ARRIVAL + SPARE_SLOTS;
        for _ in 0..self.records.len() {
            let has_room = self.vacant.len() >= arrivals + SPARE_SLOTS;
            if has_room || tries == 0 || self.in_memory() - self.unsaved() <= most_saved {
                return;
            }
            self.hand = if self.hand as usize + 1 < self.records.len() { self.hand + 1 } else { 0 };
            let (slot, record) = (self.hand, self.record(self.hand));
            if record.is_occupied && record.changed_in <= self.saved_epoch {
                tries -= 1;
                let has_one_queue =
                    self.aliases(slot).is_empty() && self.patterns.of_host(slot).is_none();
                if has_one_queue && may_leave(self, slot) {
                    self.vacate(slot);
                }
            }
        }
    }

    fn vacate(&mut self, slot: HostSlot) {
        let record = std::mem::take(&mut self.records[slot as usize]);
        self.slots.find_entry(record.id, |&other| other == slot).expect("it was here").remove();
        self.names[slot as usize] = HostName::new();
        if record.has_rare_fields {
            self.rare_fields.remove(&slot);
        }
        self.vacant.push(slot);
    }

    /// Notes that a host has changed.
    #[inline]
    fn touch(&mut self, slot: HostSlot) {
        let last = std::mem::replace(&mut self.records[slot as usize].changed_in, self.epoch);
        if last != self.epoch {
            self.changed += 1;
            self.frozen -= usize::from(last > self.saved_epoch);
        }
    }

    /// How many hosts have changed since the last freeze.
    pub fn changed(&self) -> usize {
        self.changed
    }

    pub fn changed_slots(&self) -> impl Iterator<Item = HostSlot> {
        self.slots().filter(|&slot| self.record(slot).changed_in == self.epoch)
    }

    /// How many hosts no dictionary holds as they are.
    pub fn unsaved(&self) -> usize {
        self.changed + self.frozen
    }

    /// Notes that the changed hosts have been copied for a checkpoint. They stay until it ends.
    pub fn freeze(&mut self) {
        (self.epoch, self.frozen, self.changed) = (self.epoch + 1, self.unsaved(), 0);
    }

    pub fn thaw(&mut self) {
        (self.saved_epoch, self.frozen) = (self.epoch - 1, 0);
    }

    /// Counts a new row, and returns its host.
    #[inline]
    pub fn add_row(&mut self, row: Row) -> HostSlot {
        let queue = row.host(self.store_id);
        let slot =
            self.find(queue).filter(|&slot| self.record(slot).has_name).unwrap_or_else(|| {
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

    /// Each with its host, in order.
    pub fn all_aliases(&self) -> BTreeMap<Queue, Queue> {
        self.aliases.iter().map(|(&queue, &slot)| (queue, self.record(slot).id)).collect()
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
        self.totals.done = self.totals.done.saturating_add(pages);
        self.change(slot, |table| {
            let done = &mut table.records[slot as usize].done;
            *done = done.saturating_add(pages);
        });
    }

    pub fn set_asked(&mut self, id: Queue, at_ms: u64) {
        if let Some(slot) = self.find(id) {
            self.records[slot as usize].asked_ms = at_ms;
            self.touch(slot);
        }
    }

    pub fn set_profile(&mut self, slot: HostSlot, profile: HostProfile, last_error: Option<&str>) {
        let (id, old) = (self.record(slot).id, self.profile(slot));
        let [was_down, is_down] = [old, profile].map(|it| u64::from(it.health.is_down()));
        self.totals.down = self.totals.down.wrapping_sub(was_down).wrapping_add(is_down);
        self.change(slot, |table| table.write_profile(slot, profile, last_error));
        let others = self.totals.settings.wrapping_sub(settings_hash(id, old));
        self.totals.settings = others.wrapping_add(settings_hash(id, self.profile(slot)));
    }

    fn write_profile(&mut self, slot: HostSlot, profile: HostProfile, last_error: Option<&str>) {
        let record = &mut self.records[slot as usize];
        (record.delay_ms, record.rest_until_ms) =
            (profile.delay_ms.unwrap_or(NO_DELAY), profile.rest_until_ms);
        self.change_rare_fields(slot, |rare| {
            rare.profile = HostProfile { delay_ms: None, rest_until_ms: 0, ..profile };
            if let Some(error) = last_error {
                clip(error, ERROR_LIMIT_BYTES).clone_into(&mut rare.last_error);
            }
        });
    }

    fn write_counts(&mut self, slot: HostSlot, host: &v2::Host) {
        let record = &mut self.records[slot as usize];
        (record.pending, record.failed) = (host.pending, host.failed as u32);
        (record.done, record.asked_ms) = (host.done, host.asked_ms);
        if host.blocked != self.blocked(slot) {
            self.change_rare_fields(slot, |rare| rare.blocked = host.blocked);
        }
    }

    pub fn set_defaults(&mut self, defaults: HostProfile) {
        if std::mem::replace(&mut self.defaults, defaults).quota != defaults.quota {
            self.totals.held = None;
        }
    }

    /// Sets every count of entries to zero. All hosts must be here.
    pub(super) fn forget_entries(&mut self) {
        for slot in self.slots().collect::<Vec<_>>() {
            let record = &mut self.records[slot as usize];
            (record.pending, record.failed) = (0, 0);
            self.touch(slot);
        }
        self.rare_fields.values_mut().for_each(|rare| rare.blocked = 0);
        self.patterns.forget_entries();
        self.totals.held = Some(0);
    }

    pub fn to_stored(&self, slot: HostSlot) -> v2::Host<'_> {
        self.record(slot).to_stored(self.name(slot), self.rare_fields(slot))
    }

    #[inline]
    pub(super) fn rare_fields(&self, slot: HostSlot) -> Option<&RareFields> {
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

    /// Changes one host, and keeps the total of held entries true.
    #[inline]
    fn change(&mut self, slot: HostSlot, change: impl FnOnce(&mut Self)) {
        let before = self.held_of(slot);
        change(self);
        self.touch(slot);
        let after = self.held_of(slot);
        self.totals.held =
            self.totals.held.map(|held| held.wrapping_sub(before).wrapping_add(after));
    }
}

/// What a host adds to the [total](HostTotals::settings) of settings.
pub fn settings_hash(id: Queue, profile: HostProfile) -> u64 {
    let HostProfile { delay_ms, per_host, quota, paused_until_ms, .. } = profile;
    let settings = [delay_ms.map(u64::from), per_host.map(u64::from), quota];
    let [delay_ms, per_host, quota] = settings.map(|it| it.map_or(0, |it| it.wrapping_add(1)));
    if profile.is_steered() { tag_of([id, delay_ms, per_host, quota, paused_until_ms]) } else { 0 }
}
