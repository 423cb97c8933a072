//! Replaying the frames that are sound, and weighing the gaps between them.
//!
//! A frame holds a whole operation. One that is lost takes with it both the marks and the entries
//! of a push, and both the links and the retiring of a completed page, so most gaps cost only
//! repeated work. The exceptions are a forget, and a forced push.

use std::ops::Range;

use roaring::RoaringTreemap;

use super::RepairReport;
use super::remains::{Part, Remains};
use crate::damage::Damage;
use crate::disk::{File, Kind};
use crate::error::Result;
use crate::frontier::{Arena, Row};
use crate::index::Index;
use crate::journal::{FORGOTTEN, FRAME_HEADER_BYTES, JournalReader, Record, Records, SEEN};

/// A gap this long is no single frame.
const FRAME_LIMIT_BYTES: u64 = 256 << 20;

/// What the journals add up to.
pub struct Replay {
    pub index: Index,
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
    /// Some are past reading even as a hint.
    pub anything: bool,
}

impl Replay {
    pub fn of(remains: &Remains, index: Index, report: &mut RepairReport) -> Result<Self> {
        let (rows, retired, gaps, last_gaps) = Default::default();
        let mut replay = Self { index, rows, retired, has_forgets: false, gaps, last_gaps };
        let last = remains.parts(Kind::Journal).next_back().map(|part| part.name);
        for part in remains.parts(Kind::Journal) {
            let is_last = Some(part.name) == last;
            if let Err(damage) = Damage::catch(replay.read(remains, part, is_last, report))? {
                let cost = replay.lose(remains, None, "the rest of the journal")?;
                report.note(damage, cost);
            }
        }
        Ok(replay)
    }

    fn read(
        &mut self,
        remains: &Remains,
        part: &Part,
        is_last: bool,
        report: &mut RepairReport,
    ) -> Result<()> {
        let (file, header) = (part.file()?, remains.journal_header(part.name.number));
        if let Err(damage) =
            Damage::catch(JournalReader::open_as(file.clone(), header.store_id, header.number))?
        {
            report.note(damage, "a journal's header holds no change");
        }
        let mut reader = JournalReader::assuming(file.clone(), header)?;
        // Only the manifest knows how much of a journal was synced, and where an older one ends.
        let vouched = if remains.has_manifest() { part.name.bytes } else { 0 };
        let end = if is_last { reader.size().max(part.name.bytes) } else { part.name.bytes };
        let mut offset = reader.first_frame();
        while offset < end {
            let mut visit = |offset, records: Records| match fits(remains, records) {
                true => self.apply(records),
                false => Err(file.damaged(offset, "a record does not fit the store")),
            };
            let damage = match Damage::catch(reader.visit_frame(offset, &mut visit))? {
                Ok(Some((_, next))) => {
                    offset = next;
                    continue;
                }
                Ok(None) => Damage::from_error(reader.bad_frame(offset))?,
                Err(damage) => damage,
            };
            let is_tail = offset >= vouched
                && reader.find_frame(offset + 1, |frame| frame.vouched > offset)?.is_none();
            // What a crash tore was never acknowledged. Without a manifest it may be damage.
            if is_tail && (remains.has_manifest() || reader.dropped_after(offset)? == 0) {
                break;
            }
            let next = if is_tail { None } else { reader.find_frame(offset + 1, |_| true)? };
            let gap = offset..next.map_or(end, |next| next.min(end));
            let hint = read_gap(&file, &gap, reader.size())?;
            let hint = hint.as_deref().and_then(Records::parse);
            let what = format!("{} bytes of the journal", gap.end - gap.start);
            report.note(damage, self.lose(remains, hint, &what)?);
            offset = gap.end;
        }
        Ok(())
    }

    fn apply(&mut self, records: Records) -> Result<()> {
        for record in records {
            match record {
                Record::Mark { stamp, digests } => {
                    self.index.reserve(digests.len())?;
                    self.index.mark(digests, stamp);
                    self.has_forgets |= stamp == FORGOTTEN;
                }
                Record::Enqueue(bytes) => {
                    self.rows.push(Row::parse(bytes).expect("the frame fits the store"));
                    self.last_gaps = Suspicion::default();
                }
                Record::Retire(serial) => drop(self.retired.insert(serial)),
                // In the new store nothing is out.
                Record::Lease { .. } | Record::Release(_) | Record::Strike(_) => {}
            }
        }
        Ok(())
    }

    fn forget(&mut self, digests: &[[u8; 16]]) -> Result<()> {
        self.index.reserve(digests.len())?;
        self.index.mark(digests, FORGOTTEN);
        Ok(())
    }

    /// Takes note of lost frames, and says what they cost. `hint` is what they read as, though it
    /// failed its checksum: it is believed only where it makes a key new, or raises a suspicion.
    fn lose(&mut self, remains: &Remains, hint: Option<Records>, what: &str) -> Result<String> {
        let cost = format!("lost {what}: keys first seen there are new again");
        if remains.settings.sizing.is_some() {
            return Ok(cost);
        }
        let mut held = Suspicion { anything: hint.is_none(), ..Suspicion::default() };
        for record in hint.into_iter().flatten() {
            match record {
                // Whatever the stamp reads as, it may have been a tombstone.
                Record::Mark { stamp, digests } => {
                    self.forget(digests)?;
                    held.forgets |= stamp == FORGOTTEN;
                }
                Record::Enqueue(bytes) => {
                    self.forget(
                        Row::parse(bytes).map(|row| row.header.digest.to_bytes()).as_slice(),
                    )?;
                    held.entries = true;
                }
                _ => {}
            }
        }
        for gaps in [&mut self.gaps, &mut self.last_gaps] {
            gaps.entries |= held.entries;
            gaps.forgets |= held.forgets;
            gaps.anything |= held.anything;
        }
        Ok(cost + ", any forgotten there may be seen again, and any entries queued there are gone")
    }
}

/// Whether a writer of this store could have written these records.
fn fits(remains: &Remains, mut records: Records) -> bool {
    let is_exact = remains.settings.sizing.is_none();
    records.all(|record| match record {
        Record::Mark { stamp, .. } => is_exact || stamp == SEEN,
        Record::Enqueue(bytes) => {
            is_exact && Row::parse(bytes).is_some_and(|row| row.bytes.len() == bytes.len())
        }
        _ => is_exact,
    })
}

/// The payload of the frame that would fill a gap, unchecked.
fn read_gap(file: &File, gap: &Range<u64>, size: u64) -> Result<Option<Vec<u8>>> {
    let start = gap.start + FRAME_HEADER_BYTES as u64;
    if start >= gap.end || gap.end > size.min(start + FRAME_LIMIT_BYTES) {
        return Ok(None);
    }
    let mut payload = vec![0; (gap.end - start) as usize];
    Ok(Damage::catch(file.read_exact(&mut payload, start))?.ok().map(|()| payload))
}
