//! Reading what is left of a run.

use foldhash::HashMap;

use super::Run;
use super::chunk::{DIGEST_BYTES, SLOT_BYTES, Slot};
use crate::damage::Damage;
use crate::error::Result;
use crate::folder::format::{Chunk, Salvaged};
use crate::model::key::Digest;
use crate::model::{ROW_HEADER_BYTES, Row, RowHeader};

/// What is left of a row.
pub enum Remnant<'a> {
    Whole(Row<'a>),
    /// What the index says of it.
    Named {
        serial: u64,
        digest: Digest,
    },
    Nothing,
}

impl Run {
    /// Visits what is left of each row, live or not, and returns the first damage met.
    pub fn salvage(&self, mut visit: impl FnMut(Remnant) -> Result<()>) -> Result<Option<Damage>> {
        let mut damage = None;
        for (index, &chunk) in self.contents.chunks.iter().enumerate() {
            let part = self.file.salvage(chunk.whole())?;
            let whole_rows = salvage_chunk(chunk, &part, &mut visit)?;
            damage = damage.or(part.damage);
            if damage.is_none() && whole_rows < chunk.rows as usize {
                damage = Some(Damage::from_error(self.malformed(index))?);
            }
        }
        Ok(damage)
    }
}

/// Returns how many rows were whole.
fn salvage_chunk(
    chunk: Chunk,
    part: &Salvaged,
    visit: &mut impl FnMut(Remnant) -> Result<()>,
) -> Result<usize> {
    let offsets = chunk.slots().step_by(SLOT_BYTES).zip(chunk.digests().step_by(DIGEST_BYTES));
    let items = offsets.filter_map(|(slot, digest)| {
        Some((Slot::decode(part.array(slot)?).serial, Digest::from_bytes(part.array(digest)?)))
    });
    let mut unmet: HashMap<u64, Digest> = items.collect();
    let (mut offset, end) = (chunk.start, chunk.rows().end);
    let (mut is_in_step, mut whole_rows) = (true, 0);
    while offset < end {
        // Past a hole, a row is known by what the index says of it.
        let header = part.get(offset..offset + ROW_HEADER_BYTES).and_then(RowHeader::parse);
        let header = header.filter(|header| {
            header.row_bytes() <= end - offset
                && (is_in_step || unmet.get(&header.serial) == Some(&header.digest))
        });
        is_in_step = header.is_some();
        let Some(header) = header else {
            offset += 1;
            continue;
        };
        match part.get(offset..offset + header.row_bytes()) {
            Some(bytes) => {
                unmet.remove(&header.serial);
                whole_rows += 1;
                visit(Remnant::Whole(Row { header, bytes }))?;
            }
            None => drop(unmet.insert(header.serial, header.digest)),
        }
        offset += header.row_bytes();
    }
    for (&serial, &digest) in &unmet {
        visit(Remnant::Named { serial, digest })?;
    }
    for _ in whole_rows + unmet.len()..chunk.rows as usize {
        visit(Remnant::Nothing)?;
    }
    Ok(whole_rows)
}
