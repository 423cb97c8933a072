//! The catalog: a store's hosts, patterns, rules and values, and the files that a checkpoint writes
//! of them. Hosts and values have no bound, so those that have changed go to a dictionary. The rest
//! is written whole.

use std::ops::Range;
use std::sync::Arc;

use super::hosts::{HOST_MEMORY_BYTES, HostSlot, HostTable};
use super::saved_hosts::{FrozenHosts, USUAL_ITEM_BYTES};
use super::values::{Changes, Values};
use crate::damage::Damage;
use crate::disk::{Draft, Kind};
use crate::error::Result;
use crate::folder::dictionary::{Dictionaries, Dictionary, DictionaryWriter};
use crate::folder::format::{
    FileRef, Files, PAGE_BYTES, Part, SealedFile, decode_value, encode_value, v2,
};
use crate::model::{HostProfile, LAST_FORGET, Queue, RuleBook};

/// In a change, the id that stands for the defaults.
pub const DEFAULTS: Queue = 0;
/// How much of a file is read at a time.
const STRETCH_BYTES: usize = 64 * PAGE_BYTES;
const MALFORMED: &str = "the catalog is malformed";

#[derive(Clone, Default)]
pub struct Catalog {
    pub hosts: HostTable,
    pub rules: RuleBook,
    pub values: Values,
    /// The hosts and values as they were last saved.
    pub dictionaries: Dictionaries,
}

/// The hosts and values that a checkpoint is writing out.
pub struct FrozenChanges {
    values: Arc<Changes>,
    hosts: FrozenHosts,
    has_older: bool,
}

/// Whose turn may have changed with a record.
pub enum Touched {
    Nobody,
    Host(HostSlot),
    /// The lanes of these hosts, which are often the same.
    Lanes([HostSlot; 2]),
    Everybody,
}

impl Catalog {
    pub fn new(store_id: u128) -> Self {
        Self { hosts: HostTable::new(store_id), ..Self::default() }
    }

    pub fn apply(&mut self, change: v2::Change) -> Touched {
        match change {
            v2::Change::Host { id: DEFAULTS, profile, .. } => {
                self.hosts.set_defaults(profile.into());
                return Touched::Everybody;
            }
            v2::Change::Host { id, name, profile, clears_error } => {
                let slot = self.hosts.enter(id, || name);
                self.hosts.set_profile(slot, profile.into(), clears_error.then_some(""));
                return Touched::Host(slot);
            }
            v2::Change::Health { id, rest_until_ms, failures, last_error } => {
                let slot = self.hosts.enter(id, || b"");
                let profile = HostProfile {
                    rest_until_ms,
                    health: failures.into(),
                    ..self.hosts.profile(slot)
                };
                self.hosts.set_profile(slot, profile, last_error);
                return Touched::Host(slot);
            }
            v2::Change::Alias { id, queue } => {
                if let Some(slot) = self.hosts.find(id) {
                    self.hosts.add_alias(slot, queue);
                }
            }
            v2::Change::Patterns(learning) => return self.learn(learning),
            v2::Change::Totals(totals) => self.hosts.totals = totals,
            v2::Change::AddRule(rule) => self.rules.add(rule),
            v2::Change::RemoveRule(rule) => self.rules.remove(&rule),
            v2::Change::Refusals(rule, count) => self.rules.count_refusals(&rule, count),
            v2::Change::Value(name, bytes) => self.values.apply((name, bytes)),
        }
        Touched::Nobody
    }

    /// Whether it holds anything that a person, or a crawler's own code, has set.
    pub fn is_steered(&self) -> Result<bool> {
        Ok(self.hosts.defaults().is_steered()
            || !self.rules.is_empty()
            || self.values_with("").next().transpose()?.is_some()
            || self.hosts.totals.settings != 0
            || self.hosts.patterns.is_released
            || self.hosts.patterns.hosts().values().any(|host| host.is_steered()))
    }

    /// The memory that hosts and values have taken by changing since the last freeze.
    pub fn recent_bytes(&self) -> usize {
        self.hosts.changed() * HOST_MEMORY_BYTES + self.values.recent_bytes()
    }

    /// About what writing all of it anew would take.
    pub fn rewrite_bytes(&self) -> u64 {
        let values = self.values.recent_bytes() + self.values.frozen_bytes();
        let in_memory =
            self.hosts.unsaved() * USUAL_ITEM_BYTES + values + self.hosts.patterns.stored_bytes();
        self.dictionaries.sizes().sum::<u64>() + in_memory as u64
    }

    /// Sets the hosts and values that have changed aside, for a dictionary.
    pub fn freeze_changes(&mut self) -> FrozenChanges {
        let hosts = FrozenHosts::of(&self.hosts);
        self.hosts.freeze();
        FrozenChanges {
            values: self.values.freeze(),
            hosts,
            has_older: !self.dictionaries.is_empty(),
        }
    }

    /// Notes that what was frozen is among the dictionaries.
    pub fn thaw(&mut self) {
        self.hosts.thaw();
        self.values.thaw();
    }

    /// The body of its own file: all but the hosts and the values.
    pub fn encode(&self) -> Vec<u8> {
        let mut body = Vec::with_capacity(self.hosts.patterns.stored_bytes());
        let last_forget = self.values.last_forget.to_le_bytes();
        let mut add = |change| encode_value(&change, &mut body);
        if *self.hosts.defaults() != HostProfile::default() {
            let profile = (*self.hosts.defaults()).into();
            add(v2::Change::Host { id: DEFAULTS, name: &[], profile, clears_error: false });
        }
        if self.hosts.totals.hosts > 0 {
            add(v2::Change::Totals(self.hosts.totals));
        }
        for (queue, id) in self.hosts.all_aliases() {
            add(v2::Change::Alias { id, queue });
        }
        for (rule, refused) in self.rules.iter() {
            add(v2::Change::AddRule(rule.clone()));
            add(v2::Change::Refusals(rule.clone(), refused));
        }
        if self.values.last_forget > 0 {
            add(v2::Change::Value(LAST_FORGET, Some(&last_forget)));
        }
        self.learned(true, |learning| encode_value(&v2::Change::Patterns(learning), &mut body));
        body
    }

    pub fn write(files: &Files, body: &[u8]) -> Result<(FileRef, Draft)> {
        files.write(Kind::Catalog, body, &v2::CatalogFooter::default())
    }

    /// Takes in a file, on top of its dictionaries. One of format 2 holds every host and value
    /// itself, and those count as changed.
    pub fn read(&mut self, part: &Part) -> Result<()> {
        let ((file, footer), mut buffer) = (Self::open(part)?, Vec::new());
        file.will_need(0..footer.host_bytes);
        for stretch in stretches(footer, STRETCH_BYTES) {
            self.read_hosts(&file, stretch, &mut buffer)?;
        }
        let changes = file.read(footer.host_bytes..file.body_bytes, &mut buffer)?;
        let is_whole = self.read_changes(&buffer[changes])?;
        is_whole.then_some(()).ok_or_else(|| file.damaged(footer.host_bytes, MALFORMED))
    }

    /// Takes in what is sound of a file. Returns the first damage met, and whether any setting,
    /// rule or value went with it.
    pub fn salvage(&mut self, part: &Part) -> Result<Option<(Damage, bool)>> {
        let (file, footer) = Self::open(part)?;
        let (mut buffer, mut damage) = (Vec::new(), None);
        for page in stretches(footer, PAGE_BYTES) {
            damage = damage.or(Damage::catch(self.read_hosts(&file, page, &mut buffer))?.err());
        }
        let steered = self.hosts.slots().filter(|&slot| self.hosts.profile(slot).is_steered());
        let has_lost_hosts = (steered.count() as u64) < footer.steered_hosts;

        let (start, end) = (footer.host_bytes, file.body_bytes);
        let part = file.salvage(start..end)?;
        let page_ends = (start.next_multiple_of(PAGE_BYTES)..end).step_by(PAGE_BYTES).chain([end]);
        let sound = page_ends.map_while(|end| part.get(start..end)).last().unwrap_or_default();
        if self.read_changes(sound)? && start + sound.len() == end {
            return Ok(damage.map(|damage| (damage, has_lost_hosts)));
        }
        let malformed = Damage::from_error(file.damaged(start, MALFORMED))?;
        let has_all_settings = !has_lost_hosts && self.hosts.patterns.texts.stored_bytes() > 0;
        Ok(Some((damage.or(part.damage).unwrap_or(malformed), !has_all_settings)))
    }

    fn open(part: &Part) -> Result<(SealedFile, v2::CatalogFooter)> {
        let (file, footer): (_, v2::CatalogFooter) = SealedFile::open(part)?;
        match footer.host_bytes <= file.body_bytes {
            true => Ok((file, footer)),
            false => Err(file.damaged(file.body_bytes, MALFORMED)),
        }
    }

    fn read_hosts(
        &mut self,
        file: &SealedFile,
        pages: Range<usize>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let bytes = file.read(pages.clone(), buffer)?;
        for (page, start) in buffer[bytes].chunks(PAGE_BYTES).zip(pages.step_by(PAGE_BYTES)) {
            self.read_page(page).ok_or_else(|| file.damaged(start, MALFORMED))?;
        }
        Ok(())
    }

    /// A page is a count (`u16`), that many hosts, and zeros.
    fn read_page(&mut self, page: &[u8]) -> Option<()> {
        let (&count, mut hosts) = page.split_first_chunk()?;
        (0..u16::from_le_bytes(count))
            .try_for_each(|_| decode_value(&mut hosts).map(|host| self.hosts.put(host)))
    }

    /// Returns whether the bytes were changes from end to end.
    fn read_changes(&mut self, mut bytes: &[u8]) -> Result<bool> {
        let changes: Vec<v2::Change> = std::iter::from_fn(|| decode_value(&mut bytes)).collect();
        self.load(&changes.iter().filter_map(|it| self.host_of_change(it)).collect::<Vec<_>>())?;
        changes.into_iter().for_each(|change| _ = self.apply(change));
        Ok(bytes.is_empty())
    }
}

/// The pages of hosts, so many bytes at a time.
fn stretches(footer: v2::CatalogFooter, bytes: usize) -> impl Iterator<Item = Range<usize>> {
    (0..footer.host_bytes)
        .step_by(bytes)
        .map(move |start| start..footer.host_bytes.min(start + bytes))
}

impl FrozenChanges {
    /// `None` if nothing has changed.
    pub fn write(&self, files: &Files) -> Result<Option<(Dictionary, Draft)>> {
        let items = self.values.items().len() + self.hosts.count();
        let mut writer = DictionaryWriter::new(files, items, files.next_number(), self.has_older);
        self.values.items().try_for_each(|item| writer.add(item))?;
        self.hosts.write(&mut writer)?;
        writer.finish()
    }
}
