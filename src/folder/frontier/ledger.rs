//! Which rows are live. Rows never change, so this is all the state that the journal alters.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use roaring::RoaringTreemap;

use crate::disk::{Draft, Kind};
use crate::error::Result;
use crate::folder::format::{
    FileRef, Files, Frame, LedgerFooter, Part, Record, SealedFile, Version,
};
use crate::model::{BLOCKED, FAILED, FIRST_HOST, Queue, REVISITS, RowHeader};

/// Rows by serial number. Those are given in order, so a set of them takes about a bit a row.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    next_serial: u64,
    live: RoaringTreemap,
    /// The live rows of each queue of `APART`.
    apart: [RoaringTreemap; APART.len()],
    /// The live rows that are leased, and their queues.
    out: HashMap<u64, Queue>,
    /// How many crashes in a row each of these was out during.
    crashes: BTreeMap<u64, u32>,
}

/// The queues whose rows are counted apart from those that a run may lease. Format 1 had the first.
const APART: [Queue; 3] = [FAILED, REVISITS, BLOCKED];

/// Far beyond any crawl, and far from overflowing.
pub(super) const SERIAL_LIMIT: u64 = 1 << 62;

impl Ledger {
    /// An empty ledger, for a store that has given out the serial numbers below this one.
    pub fn starting_at(next_serial: u64) -> Self {
        Self { next_serial: next_serial.min(SERIAL_LIMIT), ..Self::default() }
    }

    pub fn next_serial(&self) -> u64 {
        self.next_serial
    }

    #[inline]
    pub fn is_live(&self, serial: u64) -> bool {
        self.live.contains(serial)
    }

    pub fn live(&self) -> &RoaringTreemap {
        &self.live
    }

    pub fn live_among(&self, serials: &RangeInclusive<u64>) -> u64 {
        let before = serials.start().checked_sub(1).map_or(0, |serial| self.live.rank(serial));
        self.live.rank(*serials.end()).saturating_sub(before)
    }

    pub fn failed(&self) -> &RoaringTreemap {
        &self.apart[0]
    }

    pub fn revisits(&self) -> u64 {
        self.apart[1].len()
    }

    /// The entries that are pending or leased.
    pub fn unfinished(&self) -> u64 {
        self.live.len().saturating_sub(self.failed().len() + self.revisits())
    }

    pub fn leased_rows(&self) -> u64 {
        self.out.len() as u64
    }

    pub fn is_out(&self, serial: u64) -> bool {
        self.out.contains_key(&serial)
    }

    /// The leased rows, in order, and their queues.
    pub fn out(&self) -> BTreeMap<u64, Queue> {
        self.out.iter().map(|(&serial, &queue)| (serial, queue)).collect()
    }

    /// Adds the records that bring every leased row back unharmed.
    pub fn release_all(&self, frame: &mut Frame) {
        self.out().into_keys().for_each(|serial| frame.push(Record::Release(serial)));
    }

    pub fn crashes(&self, serial: u64) -> u32 {
        self.crashes.get(&serial).copied().unwrap_or(0)
    }

    /// Returns false, and adds nothing, if the serial number is out of order.
    pub fn add(&mut self, row: &RowHeader) -> bool {
        row.serial >= self.next_serial && self.add_out_of_order(row)
    }

    /// Returns false, and adds nothing, if the serial number is live already, or impossible.
    pub fn add_out_of_order(&mut self, row: &RowHeader) -> bool {
        if row.serial >= SERIAL_LIMIT || !self.live.insert(row.serial) {
            return false;
        }
        self.next_serial = self.next_serial.max(row.serial + 1);
        if let Some(set) = APART.iter().position(|&queue| queue == row.queue) {
            self.apart[set].insert(row.serial);
        }
        true
    }

    /// Adds the live rows of another ledger, in which none is out.
    pub fn add_all(&mut self, other: &Self) {
        self.next_serial = self.next_serial.max(other.next_serial);
        self.live |= &other.live;
        self.apart.iter_mut().zip(&other.apart).for_each(|(own, other)| *own |= other);
    }

    /// If the row was live, returns the queue that it was counted under: one of those that are
    /// counted apart, or else [`FIRST_HOST`].
    pub fn retire(&mut self, serial: u64) -> Option<Queue> {
        self.release(serial);
        let set = self.apart.iter_mut().position(|set| !set.is_empty() && set.remove(serial));
        self.live.remove(serial).then(|| set.map_or(FIRST_HOST, |set| APART[set]))
    }

    pub fn lease(&mut self, serial: u64, queue: Queue) {
        if self.is_live(serial) {
            self.out.insert(serial, queue);
        }
    }

    pub fn release(&mut self, serial: u64) {
        self.out.remove(&serial);
        self.crashes.remove(&serial);
    }

    pub fn count_crash(&mut self, serial: u64) {
        if self.out.remove(&serial).is_some() {
            self.crashes.insert(serial, self.crashes(serial).saturating_add(1));
        }
    }

    /// Writes nothing for a frontier that was never used.
    pub fn write(&self, files: &Files) -> Result<Option<(FileRef, Draft)>> {
        if self.next_serial == 0 {
            return Ok(None);
        }
        let mut body = Vec::new();
        for set in [&self.live].into_iter().chain(&self.apart) {
            set.serialize_into(&mut body).expect("a Vec takes any bytes");
        }
        let (next_serial, out, crashes) = (self.next_serial, self.out(), self.crashes.clone());
        files.write(Kind::Ledger, &body, &LedgerFooter { next_serial, out, crashes }).map(Some)
    }

    pub fn read(part: &Part) -> Result<Self> {
        let (file, LedgerFooter { next_serial, out, crashes }) = SealedFile::open(part)?;
        let mut buffer = Vec::new();
        let body = file.read(0..file.body_bytes, &mut buffer)?;
        let mut body = &buffer[body];
        let mut next_set = || RoaringTreemap::deserialize_from(&mut body).ok();
        let mut ledger =
            Self { next_serial, out: out.into_iter().collect(), crashes, ..Self::default() };
        let stored = if file.version == Version::V1 { 1 } else { APART.len() };
        let is_whole = [&mut ledger.live]
            .into_iter()
            .chain(&mut ledger.apart[..stored])
            .all(|set| next_set().map(|read| *set = read).is_some());
        (is_whole && ledger.is_coherent())
            .then_some(ledger)
            .ok_or_else(|| file.damaged(0, "the sets of rows are malformed"))
    }

    fn is_coherent(&self) -> bool {
        self.next_serial <= SERIAL_LIMIT
            && self.live.max().is_none_or(|last| last < self.next_serial)
            && self.apart.iter().all(|set| set.is_subset(&self.live))
            && self.out.keys().all(|&serial| self.is_live(serial))
    }
}
