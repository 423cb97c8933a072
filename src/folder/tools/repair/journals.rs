//! Replaying the frames that are sound, and weighing the gaps between them.
//!
//! A frame holds a whole operation. One that is lost takes with it both the marks and the entries
//! of a push, and both the links and the retiring of a completed page, so most gaps cost only
//! repeated work. The exceptions are a forget, and a forced push.

use std::ops::Range;

use super::Repair;
use crate::damage::Damage;
use crate::disk::{File, Kind};
use crate::error::Result;
use crate::folder::format::{
    FRAME_HEADER_BYTES, JournalHeader, JournalReader, Part, Records, Version,
};

/// A gap this long is no single frame.
const FRAME_LIMIT_BYTES: u64 = 512 << 20;

/// What takes in the frames of a store of one mode.
pub trait Replayer {
    /// Returns false, and applies none, if a writer of this store would not have written them.
    fn replay(&mut self, records: Records) -> Result<bool>;

    /// Takes note of lost frames, and says what they cost besides keys. `hint` is what they read
    /// as, though it failed its checksum.
    fn lose(&mut self, hint: Option<Records>) -> Result<&'static str>;
}

impl Repair<'_> {
    pub(super) fn replay_journals(&mut self, target: &mut dyn Replayer) -> Result<()> {
        let mut journals = self.old.parts(Kind::Journal).peekable();
        while let Some(part) = journals.next() {
            if let Err(damage) =
                Damage::catch(self.replay(target, part, journals.peek().is_none()))?
            {
                self.report.note(damage, lose(target, None, "the rest of the journal")?);
            }
        }
        Ok(())
    }

    fn replay(&mut self, target: &mut dyn Replayer, part: &Part, is_last: bool) -> Result<()> {
        let (file, settings) = (part.file()?, self.space.settings.clone());
        if let Err(damage) = Damage::catch(JournalReader::open_as(part))? {
            self.report.note(damage, "a journal's header holds no change");
        }
        let (store_id, number) = (part.store_id, part.name.number);
        let header = JournalHeader { version: Version::LATEST, store_id, number, settings };
        let mut reader = JournalReader::assuming(file.clone(), header)?;
        // Only the manifest knows how much of a journal was synced, and where an older one ends.
        let synced_to = if self.has_manifest { part.name.bytes } else { 0 };
        let end = if is_last { reader.size().max(part.name.bytes) } else { part.name.bytes };
        let mut offset = reader.first_frame;
        while offset < end {
            let mut visit = |offset, records: Records| match target.replay(records)? {
                true => Ok(()),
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
            let is_tail = offset >= synced_to
                && reader.find_frame(offset + 1, |frame| frame.synced_to > offset)?.is_none();
            // What a crash tore was never acknowledged. Without a manifest it may be damage.
            if is_tail && (self.has_manifest || reader.dropped_after(offset)? == 0) {
                break;
            }
            let next = if is_tail { None } else { reader.find_frame(offset + 1, |_| true)? };
            let gap = offset..next.map_or(end, |next| next.min(end));
            let hint = read_gap(&file, &gap, reader.size())?;
            let hint = hint.as_deref().and_then(Records::parse);
            let what = format!("{} bytes of the journal", gap.end - gap.start);
            self.report.note(damage, lose(target, hint, &what)?);
            offset = gap.end;
        }
        Ok(())
    }
}

fn lose(target: &mut dyn Replayer, hint: Option<Records>, what: &str) -> Result<String> {
    Ok(format!("lost {what}: keys first seen there are new again{}", target.lose(hint)?))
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
