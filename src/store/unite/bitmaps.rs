//! Uniting stores in bitmap mode: a bit is on if it is on in any.

use super::{MergeReport, Others};
use crate::error::Result;
use crate::index::{BitmapIndex, Index};
use crate::journal::{Record, SEEN};
use crate::manifest::Manifest;
use crate::settings::Sizing;
use crate::store::view::View;
use crate::store::writer::Turn;

pub fn unite(turn: &Turn, sizing: Sizing, others: &Others) -> Result<MergeReport> {
    let (writer, state) = (turn.writer, &turn.writer.state);
    // A checkpoint that ended later would publish its own bitmaps over these.
    writer.checkpoint()?;

    // The store's own bitmaps must not answer for the others' keys until those are durable.
    let mut union = BitmapIndex::new(sizing, 0)?;
    let (mut most_keys, mut all_keys) = (0, 0u64);
    for other in others.views() {
        let keys = add(&mut union, sizing, &other?.1)?;
        (most_keys, all_keys) = (most_keys.max(keys), all_keys.saturating_add(keys));
    }
    let new_keys = match &*state.index.read() {
        Index::Bitmap(own) => {
            union.unite(own, 0);
            if union.bitmap() == own.bitmap() {
                return Ok(MergeReport::default());
            }
            let estimate = union.estimate_keys().saturating_sub(own.estimate_keys());
            estimate.clamp(most_keys.saturating_sub(own.keys()), all_keys)
        }
        Index::Exact(_) => unreachable!("a store with a sizing is in bitmap mode"),
    };

    let (name, draft) = BitmapIndex::write_file(&state.files, sizing, |words| union.copy(words))?;
    // As at a checkpoint, the file must hold no bit whose record is not durable.
    writer.journal().sync()?;
    let obsolete = state.publish(vec![draft], &writer.poison, |manifest| {
        manifest.bitmaps = Some(name);
        manifest.keys += new_keys;
    })?;
    if let Index::Bitmap(own) = &mut *state.index.write() {
        own.unite(&union, new_keys);
    }
    state.files.folder.discard(obsolete);
    turn.warn_of_rate();
    Ok(MergeReport { keys: new_keys, ..MergeReport::default() })
}

/// Turns on the bits of a store, and returns how many keys it has called new.
fn add(union: &mut BitmapIndex, sizing: Sizing, other: &View) -> Result<u64> {
    let Manifest { store_id, bitmaps, mut keys, ref journals, .. } = other.manifest;
    if let Some(name) = bitmaps {
        union.load(&BitmapIndex::open_file(sizing, other.file(name), store_id, name)?)?;
    }
    for &name in journals {
        other.replay_journal(name, |offset, records| {
            for record in records {
                let Record::Mark { stamp: SEEN, digests } = record else {
                    return Err(other
                        .file(name)
                        .damaged(offset, "a record does not fit the store"));
                };
                union.mark(digests);
                keys += digests.len() as u64;
            }
            Ok(())
        })?;
    }
    Ok(keys)
}
