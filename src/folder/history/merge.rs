//! One pass over the indexes of all layers, in the order of the keys.

use super::event::Slot;
use super::layers::{History, Layer};
use crate::error::Result;
use crate::model::key::Digest;

/// How many keys of each layer are in hand.
const STRETCH_KEYS: usize = 1024;

/// A key, and the layer and the slot of its newest event.
pub(super) type Winner = (Digest, usize, Slot);

impl History {
    /// All keys in order, some at a time. Sorting their stretches together is several times as fast as
    /// a heap of the layers.
    pub(super) fn merged(&self) -> impl Iterator<Item = Result<Vec<Winner>>> {
        let order = |&(key, ..): &Winner| u128::from_be_bytes(key.to_bytes());
        let mut sources: Vec<_> = self.layers().map(Layer::slots).collect();
        let mut in_hand = vec![Vec::new(); sources.len()];
        let mut next = move || {
            for (layer, (source, stretch)) in sources.iter_mut().zip(&mut in_hand).enumerate() {
                for entry in source.take(STRETCH_KEYS - stretch.len()) {
                    stretch.push(entry.map(|(key, slot)| (key, layer, slot))?);
                }
            }
            // No layer has a key up to this one that is not in hand.
            let limit = in_hand.iter().filter_map(|it| it.get(STRETCH_KEYS - 1)).map(order).min();
            let mut winners = Vec::new();
            // Newest first, which a stable sort keeps.
            for stretch in in_hand.iter_mut().rev() {
                let last =
                    stretch.iter().rposition(|it| limit.is_none_or(|limit| order(it) <= limit));
                winners.extend(stretch.drain(..last.map_or(0, |last| last + 1)));
            }
            winners.sort_by_key(order);
            winners.dedup_by_key(|&mut (key, ..)| key);
            Ok(Some(winners).filter(|winners| !winners.is_empty()))
        };
        std::iter::from_fn(move || next().transpose())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::folder::history::{Event, Recent};
    use crate::model::{Fields, UrlState};

    #[test]
    fn each_key_comes_once_with_its_newest_event_however_the_layers_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        for counts in [[5000, 5000], [9000, 30], [0, 2500], [STRETCH_KEYS, STRETCH_KEYS]] {
            let mut expected = BTreeMap::new();
            let [frozen, recent] = [0, 1].map(|layer| {
                let mut events = Recent::default();
                for ordinal in 0..counts[layer] as u64 {
                    let digest = Digest::of(random.u32(..8000).to_le_bytes());
                    let entry = Fields { digest, ..Fields::default() };
                    events.add(&Event::of(entry, UrlState::Done, 1));
                    expected.insert(digest, (layer, ordinal));
                }
                events
            });
            let mut history = History::default().with(frozen);
            history.freeze();
            let history = history.with(recent);
            let merged = history.merged().flat_map(Result::unwrap);
            assert!(merged.map(|(key, layer, slot)| (key, (layer, slot.ordinal()))).eq(expected));
        }
    }
}
