//! What the sound frames add up to, and what the lost ones may have held.

use roaring::RoaringTreemap;

use super::journals::Replayer;
use crate::error::Result;
use crate::folder::format::{Record, Records, v2};
use crate::folder::frontier::Arena;
use crate::folder::history::{Outcomes, Recent};
use crate::folder::index::{BitmapIndex, ExactIndex};
use crate::folder::tools::new_catalog::NewCatalog;
use crate::model::{FORGOTTEN, Row, SEEN};

/// Of an exact store.
pub struct Replay<'a> {
    pub index: ExactIndex,
    pub catalog: NewCatalog<'a>,
    pub history: Recent,
    /// The rows that were enqueued, live or not.
    pub rows: Arena,
    pub retired: RoaringTreemap,
    /// Whether a sound frame forgot a key.
    pub has_forgets: bool,
    /// What all the gaps held.
    pub gaps: Suspicion,
    /// What those held that no sound enqueue follows. For the others, serial numbers tell.
    pub last_gaps: Suspicion,
}

/// What lost frames seem to have held.
#[derive(Clone, Copy, Default)]
pub struct Suspicion {
    pub entries: bool,
    pub forgets: bool,
    pub settings: bool,
    /// Some are past reading even as a hint.
    pub anything: bool,
}

impl<'a> Replay<'a> {
    pub fn new(index: ExactIndex, catalog: NewCatalog<'a>) -> Self {
        let (history, rows, retired, gaps, last_gaps) = Default::default();
        Self { index, catalog, history, rows, retired, has_forgets: false, gaps, last_gaps }
    }
}

impl Replayer for Replay<'_> {
    fn replay(&mut self, records: Records) -> Result<bool> {
        let mut outcomes = Outcomes::default();
        let fits = |record| match record {
            Record::Enqueue(bytes) => Row::parse(bytes).is_some_and(|row| row.bytes == bytes),
            Record::Change(bytes) => v2::Change::parse(bytes).is_some(),
            Record::Time(_) => {
                outcomes.begin_frame();
                true
            }
            Record::Outcome(bytes) => outcomes.read(bytes, |_| ()),
            _ => true,
        };
        if !records.into_iter().all(fits) {
            return Ok(false);
        }
        self.catalog.load_for(records)?;
        for record in records {
            self.history.apply(record);
            match record {
                Record::Mark { stamp, digests } => {
                    self.index.mark_now(digests, stamp)?;
                    self.has_forgets |= stamp == FORGOTTEN;
                }
                Record::Enqueue(bytes) => {
                    let row = Row::parse(bytes).expect("the frame fits the store");
                    self.rows.push(row);
                    self.catalog.hosts.add_row(row);
                    self.last_gaps = Suspicion::default();
                }
                Record::Retire(serial) => drop(self.retired.insert(serial)),
                Record::Remove { serial, host, is_done } => {
                    if self.retired.insert(serial) && is_done {
                        let host = self.catalog.hosts.enter(host, || b"");
                        self.catalog.hosts.add_done(host, 1);
                    }
                }
                Record::Asked { host, at_ms } => self.catalog.hosts.set_asked(host, at_ms),
                Record::Change(bytes) => {
                    self.catalog.apply(v2::Change::parse(bytes).expect("the frame fits the store"));
                }
                Record::Time(_) | Record::Outcome(_) | Record::Shortened(_) => {}
                // In the new store nothing is out.
                Record::Lease { .. } | Record::Release(_) | Record::Crash(_) => {}
            }
        }
        Ok(true)
    }

    /// The hint is believed only where it makes a key new, or raises a suspicion.
    fn lose(&mut self, hint: Option<Records>) -> Result<&'static str> {
        let mut held = Suspicion { anything: hint.is_none(), ..Suspicion::default() };
        for record in hint.into_iter().flatten() {
            match record {
                // Whatever the stamp reads as, it may have been a tombstone.
                Record::Mark { stamp, digests } => {
                    self.index.mark_now(digests, FORGOTTEN)?;
                    held.forgets |= stamp == FORGOTTEN;
                }
                Record::Enqueue(bytes) => {
                    let digest = Row::parse(bytes).map(|row| row.header.digest.to_bytes());
                    self.index.mark_now(digest.as_slice(), FORGOTTEN)?;
                    held.entries = true;
                }
                Record::Change(bytes) => {
                    held.settings |=
                        v2::Change::parse(bytes).is_none_or(|change| change.is_steering())
                }
                _ => {}
            }
        }
        for gaps in [&mut self.gaps, &mut self.last_gaps] {
            gaps.entries |= held.entries;
            gaps.forgets |= held.forgets;
            gaps.settings |= held.settings;
            gaps.anything |= held.anything;
        }
        Ok(", any forgotten there may be seen again, and any entries queued there are gone")
    }
}

impl Replayer for BitmapIndex {
    fn replay(&mut self, records: Records) -> Result<bool> {
        let is_mark = |record| matches!(record, Record::Mark { stamp: SEEN, .. });
        Ok(records.into_iter().all(is_mark) && self.apply(records))
    }

    fn lose(&mut self, _hint: Option<Records>) -> Result<&'static str> {
        Ok("")
    }
}
