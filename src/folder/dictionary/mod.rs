//! Dictionaries: immutable files of keys and their values, of which a key's newest counts.
//!
//! They hold what a store has too much of to keep in memory: its hosts and its named values. A
//! checkpoint writes a [`file`] of those that have changed, and a [`scan`] reads several as one.

mod file;
mod filter;
mod item;
mod scan;

use std::sync::Arc;

pub use file::{Dictionary, DictionaryWriter};
pub use item::Item;
pub use scan::Scan;

use crate::disk::Draft;
use crate::error::Result;
use crate::folder::format::Files;

/// So many keys go through each stage of a lookup together, so that their cache misses overlap.
const KEYS_AT_A_TIME: usize = 128;

/// Oldest first.
#[derive(Clone, Default)]
pub struct Dictionaries(pub Vec<Arc<Dictionary>>);

impl Dictionaries {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|file| file.name().bytes)
    }

    /// Hands over the value of each key that has one. `take` returns `None` if that is malformed.
    pub fn look_up<'a, Key: AsRef<[u8]>>(
        &'a self,
        keys: &[Key],
        mut take: impl FnMut(&Key, &'a [u8]) -> Option<()>,
    ) -> Result<()> {
        for keys in keys.chunks(KEYS_AT_A_TIME) {
            let mut wanted: Vec<_> = keys.iter().collect();
            for file in self.0.iter().rev() {
                let mut may_have = file.may_have(&wanted)?.into_iter();
                let likely: Vec<_> =
                    wanted.extract_if(.., |_| may_have.next() == Some(true)).collect();
                let blocks = file.blocks_of(&likely)?;
                blocks.iter().for_each(|block| file.prefetch(block));
                for (key, block) in likely.into_iter().zip(blocks) {
                    match file.find(key.as_ref(), block.clone())? {
                        Some(Item { value: Some(value), .. }) => {
                            take(key, value).ok_or_else(|| file.malformed(block.start))?
                        }
                        Some(_) => {}
                        None => wanted.push(key),
                    }
                }
            }
        }
        Ok(())
    }

    /// The newest item of each key, from this one on.
    pub fn scan(&self, from: &[u8]) -> Result<Scan<'_>> {
        Scan::new(self.0.iter().rev().map(|file| &**file), from)
    }

    /// Writes them as one. A removal is left out unless there are older files, in which it may hide
    /// a value. `proceed` is asked now and then, and may call the work off with an error.
    pub fn merge(
        &self,
        files: &Files,
        has_older: bool,
        mut proceed: impl FnMut() -> Result<()>,
    ) -> Result<Option<(Dictionary, Draft)>> {
        const BYTES_BETWEEN_PAUSES: usize = 256 << 10;
        let age = self.0.iter().map(|file| file.footer.age).max().unwrap_or(0);
        let most_items = self.0.iter().map(|file| file.footer.items).sum();
        let mut writer = DictionaryWriter::new(files, most_items, age, has_older);
        let mut items = self.scan(&[])?;
        let mut next_pause = BYTES_BETWEEN_PAUSES;
        while let Some(item) = items.item() {
            writer.add(item)?;
            items.advance()?;
            if writer.item_bytes() >= next_pause {
                next_pause = writer.item_bytes() + BYTES_BETWEEN_PAUSES;
                proceed()?;
            }
        }
        writer.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::disk::{Folder, RealDisk};

    #[test]
    fn files_on_top_of_each_other_answer_as_a_map_does_before_and_after_a_merge() {
        let (place, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let mut folder = Folder::new(Arc::new(RealDisk), place.path()).unwrap();
        let (_lock, files) = (folder.lock().unwrap(), Files::new(folder, 7, 1, 4096));
        // Some are shorter than their abbreviations, and many share theirs.
        let key =
            |n: u32| format!("{}{n}", ["", "\0", "a long prefix:"][n as usize % 3]).into_bytes();
        let (mut all, mut expected) = (Dictionaries::default(), BTreeMap::new());
        for age in 0..12 {
            let mut change = || {
                let bytes = if random.u8(..50) == 0 { 70_000 } else { random.usize(..40) };
                (key(random.u32(..900)), (random.u8(..4) > 0).then(|| vec![random.u8(..); bytes]))
            };
            let changes: BTreeMap<_, _> = (0..40 * age + 5).map(|_| change()).collect();
            let mut writer = DictionaryWriter::new(&files, changes.len(), age, !all.is_empty());
            for (key, value) in &changes {
                writer.add(Item { key, value: value.as_deref() }).unwrap();
            }
            all.0.extend(writer.finish().unwrap().map(|(file, _)| Arc::new(file)));
            expected.extend(changes);
            expected.retain(|_, value| value.is_some());
            if age % 3 == 2 {
                let newer = Dictionaries(all.0.split_off(age as usize % 2));
                let merged = newer.merge(&files, !all.is_empty(), || Ok(())).unwrap();
                all.0.extend(merged.map(|(file, _)| Arc::new(file)));
            }
            all.0.iter().for_each(|file| file.check().unwrap());

            let (keys, mut found) = ((0..1000).map(key).collect::<Vec<_>>(), BTreeMap::new());
            let take = |key: &Vec<_>, value: &[_]| {
                found.insert(key.clone(), Some(value.to_vec())).is_none().then_some(())
            };
            all.look_up(&keys, take).unwrap();
            assert!(found == expected, "age {age}");

            let from = key(random.u32(..1000));
            let (mut scan, mut listed) = (all.scan(&from).unwrap(), Vec::new());
            while let Some(Item { key, value }) = scan.item() {
                listed.extend(value.map(|value| (key.to_vec(), Some(value.to_vec()))));
                scan.advance().unwrap();
            }
            assert!(listed.iter().map(|(key, value)| (key, value)).eq(expected.range(from..)));
        }
    }
}
