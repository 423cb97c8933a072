//! The catalog: a store's hosts, patterns, rules and values, and the file that a checkpoint copies them to.

use std::ops::Range;

use super::hosts::{HostSlot, HostTable};
use crate::damage::Damage;
use crate::disk::{Draft, Kind};
use crate::error::Result;
use crate::folder::format::{
    FileRef, Files, PAGE_BYTES, Part, SealedFile, decode_value, encode_value, encode_within, v2,
};
use crate::model::{HostProfile, LAST_FORGET, Queue, RuleBook, Values};

/// In a change, the id that stands for the defaults.
pub const DEFAULTS: Queue = 0;
const USUAL_HOST_BYTES: usize = 64;
/// How much of a file is read at a time.
const STRETCH_BYTES: usize = 64 * PAGE_BYTES;
const MALFORMED: &str = "the catalog is malformed";

#[derive(Clone, Default)]
pub struct Catalog {
    pub hosts: HostTable,
    pub rules: RuleBook,
    pub values: Values,
}

/// A catalog as its file holds it.
pub struct CatalogImage {
    pub body: Vec<u8>,
    footer: v2::CatalogFooter,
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
            v2::Change::AddRule(rule) => self.rules.add(rule),
            v2::Change::RemoveRule(rule) => self.rules.remove(&rule),
            v2::Change::Refusals(rule, count) => self.rules.count_refusals(&rule, count),
            v2::Change::Value(name, bytes) => self.values.apply((name, bytes)),
        }
        Touched::Nobody
    }

    /// Whether it holds anything that a person, or a crawler's own code, has set.
    pub fn is_steered(&self) -> bool {
        self.hosts.defaults().is_steered()
            || !self.rules.is_empty()
            || self.values.iter().next().is_some()
            || self.steered_hosts() > 0
            || self.hosts.patterns.is_released
            || self.hosts.patterns.hosts().values().any(|host| host.is_steered())
    }

    fn steered_hosts(&self) -> u64 {
        self.hosts.slots().filter(|&slot| self.hosts.profile(slot).is_steered()).count() as u64
    }

    /// About the size of its file.
    pub fn stored_bytes(&self) -> u64 {
        let hosts = self.hosts.slots().len() * USUAL_HOST_BYTES;
        (hosts + self.values.bytes() + self.hosts.patterns.stored_bytes()) as u64
    }

    pub fn encode(&self) -> CatalogImage {
        let mut body = Vec::with_capacity(self.stored_bytes() as usize);
        let mut slots = self.hosts.slots();
        while !slots.is_empty() {
            body.resize(body.len().next_multiple_of(PAGE_BYTES), 0);
            self.encode_page(&mut slots, &mut body);
        }
        let footer =
            v2::CatalogFooter { host_bytes: body.len(), steered_hosts: self.steered_hosts() };

        let last_forget = self.values.last_forget.to_le_bytes();
        let mut add = |change| encode_value(&change, &mut body);
        if *self.hosts.defaults() != HostProfile::default() {
            let profile = (*self.hosts.defaults()).into();
            add(v2::Change::Host { id: DEFAULTS, name: &[], profile, clears_error: false });
        }
        for slot in self.hosts.slots() {
            let id = self.hosts.record(slot).id;
            self.hosts.aliases(slot).iter().for_each(|&queue| add(v2::Change::Alias { id, queue }));
        }
        for (rule, refused) in self.rules.iter() {
            add(v2::Change::AddRule(rule.clone()));
            add(v2::Change::Refusals(rule.clone(), refused));
        }
        if self.values.last_forget > 0 {
            add(v2::Change::Value(LAST_FORGET, Some(&last_forget)));
        }
        self.values.iter().for_each(|(name, bytes)| add(v2::Change::Value(name, Some(bytes))));
        self.learned(true, |learning| encode_value(&v2::Change::Patterns(learning), &mut body));
        CatalogImage { body, footer }
    }

    /// Appends as many hosts as a page holds, and takes them off `slots`.
    ///
    /// No host straddles two pages, so that damage to one page costs only its own hosts. A page is
    /// a count (`u16`), that many hosts, and zeros.
    fn encode_page(&self, slots: &mut Range<HostSlot>, body: &mut Vec<u8>) {
        let (mut page, mut used, mut count) = ([0; PAGE_BYTES], size_of::<u16>(), 0u16);
        for slot in slots.clone() {
            let Some(bytes) = encode_within(&self.hosts.to_stored(slot), &mut page[used..]) else {
                break;
            };
            (used, count) = (used + bytes, count + 1);
        }
        assert!(count > 0, "a host's name and error are clipped to fit a page");
        slots.start += HostSlot::from(count);
        page[..size_of::<u16>()].copy_from_slice(&count.to_le_bytes());
        body.extend_from_slice(&page[..used]);
    }

    pub fn read(part: &Part) -> Result<Self> {
        let (mut catalog, mut buffer) = (Self::new(part.store_id), Vec::new());
        let (file, footer) = Self::open(part)?;
        catalog.hosts.reserve(footer.host_bytes / USUAL_HOST_BYTES);
        file.will_need(0..footer.host_bytes);
        for stretch in stretches(footer, STRETCH_BYTES) {
            catalog.read_hosts(&file, stretch, &mut buffer)?;
        }
        let changes = file.read(footer.host_bytes..file.body_bytes, &mut buffer)?;
        let is_whole = catalog.read_changes(&buffer[changes]);
        is_whole.then_some(catalog).ok_or_else(|| file.damaged(footer.host_bytes, MALFORMED))
    }

    /// Takes in what is sound of a file. Returns the first damage met, and whether any setting,
    /// rule or value went with it.
    pub fn salvage(&mut self, part: &Part) -> Result<Option<(Damage, bool)>> {
        let (file, footer) = Self::open(part)?;
        let (mut buffer, mut damage) = (Vec::new(), None);
        for page in stretches(footer, PAGE_BYTES) {
            damage = damage.or(Damage::catch(self.read_hosts(&file, page, &mut buffer))?.err());
        }
        let has_lost_hosts = self.steered_hosts() < footer.steered_hosts;

        let (start, end) = (footer.host_bytes, file.body_bytes);
        let part = file.salvage(start..end)?;
        let page_ends = (start.next_multiple_of(PAGE_BYTES)..end).step_by(PAGE_BYTES).chain([end]);
        let sound = page_ends.map_while(|end| part.get(start..end)).last().unwrap_or_default();
        if self.read_changes(sound) && start + sound.len() == end {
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

    fn read_page(&mut self, page: &[u8]) -> Option<()> {
        let (&count, mut hosts) = page.split_first_chunk()?;
        (0..u16::from_le_bytes(count))
            .try_for_each(|_| decode_value(&mut hosts).map(|host| self.hosts.add_stored(host)))
    }

    /// Returns whether the bytes were changes from end to end.
    fn read_changes(&mut self, mut bytes: &[u8]) -> bool {
        while let Some(change) = decode_value(&mut bytes) {
            self.apply(change);
        }
        bytes.is_empty()
    }
}

/// The pages of hosts, so many bytes at a time.
fn stretches(footer: v2::CatalogFooter, bytes: usize) -> impl Iterator<Item = Range<usize>> {
    (0..footer.host_bytes)
        .step_by(bytes)
        .map(move |start| start..footer.host_bytes.min(start + bytes))
}

impl CatalogImage {
    pub fn write(&self, files: &Files) -> Result<(FileRef, Draft)> {
        files.write(Kind::Catalog, &self.body, &self.footer)
    }
}
