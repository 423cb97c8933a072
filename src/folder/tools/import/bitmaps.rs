//! Importing stores in bitmap mode: a bit is on if it is on in any.

use super::{MergeReport, Others};
use crate::disk::Kind;
use crate::error::Result;
use crate::folder::engine::{BitmapState, Cause, Edit, Imported, View, Writer};
use crate::folder::index::BitmapIndex;

/// The caller holds the write lock.
pub fn import(writer: &Writer, own: &BitmapState, others: &Others) -> Result<MergeReport> {
    // A checkpoint that ended later would publish its own bitmaps over these.
    writer.checkpoint()?;

    // The store's own bitmaps must not answer for the others' keys until those are durable.
    let sizing = own.with_index(|own| own.sizing);
    let mut union = BitmapIndex::new(sizing, 0)?;
    let (mut most_keys, mut all_keys) = (0, 0u64);
    for other in others.views() {
        let keys = add(&mut union, &other?.1)?;
        (most_keys, all_keys) = (most_keys.max(keys), all_keys.saturating_add(keys));
    }
    let new_keys = own.with_index(|own| {
        union.import(own, 0);
        let estimate = union.estimate_keys().saturating_sub(own.estimate_keys());
        (union.bitmap != own.bitmap)
            .then(|| estimate.clamp(most_keys.saturating_sub(own.keys()), all_keys))
    });
    let Some(new_keys) = new_keys else { return Ok(MergeReport::default()) };

    let (name, draft) = BitmapIndex::write(&writer.state.space.files, || &union)?;
    let cause =
        Cause::Import(Imported { new_keys, bitmaps: Some(union), ..Imported::default() }.into());
    writer.install(Edit { cause, bitmaps: Some(name), drafts: vec![draft], ..Edit::default() })?;
    Ok(MergeReport { keys: new_keys, ..MergeReport::default() })
}

/// Turns on the bits of a store, and returns how many keys it has called new.
fn add(union: &mut BitmapIndex, other: &View) -> Result<u64> {
    other.load_bitmaps(union)?;
    let before = union.keys();
    for part in other.parts(Kind::Journal) {
        let file = part.file()?;
        other.replay_journal(part, |offset, records| {
            let misfit = || file.damaged(offset, "a record does not fit the store");
            union.apply(records).then_some(()).ok_or_else(misfit)
        })?;
    }
    Ok(other.manifest.keys + (union.keys() - before))
}
