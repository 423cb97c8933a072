//! A simulated file: what reads see, what the disk holds, and the changes between the two.

use std::sync::Arc;

use fastrand::Rng;

use super::cut::PowerCut;

/// Real sectors have 512 bytes or more. Smaller ones tear the small frames of tests as well.
const SECTOR_BYTES: [usize; 4] = [8, 32, 512, 4096];

/// Cloning shares the bytes, so an image can be taken at every call.
#[derive(Clone, Debug, Default)]
pub(super) struct File {
    cached: Arc<Vec<u8>>,
    durable: Arc<Vec<u8>>,
    unsynced: Vec<Change>,
    /// How many changes were ever made.
    pub version: usize,
}

#[derive(Clone, Debug)]
enum Change {
    Write { offset: usize, bytes: Arc<[u8]> },
    Truncate { size: usize },
}

impl Change {
    fn apply(&self, contents: &mut Vec<u8>) {
        contents.resize(self.size_after(contents.len()), 0);
        if let Self::Write { offset, bytes } = self {
            contents[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
    }

    fn size_after(&self, size_before: usize) -> usize {
        match self {
            Self::Write { offset, bytes } => size_before.max(offset + bytes.len()),
            Self::Truncate { size } => *size,
        }
    }
}

impl File {
    pub fn durable(contents: impl Into<Arc<Vec<u8>>>) -> Self {
        let contents = contents.into();
        Self { cached: contents.clone(), durable: contents, ..Self::default() }
    }

    pub fn contents(&self) -> &[u8] {
        &self.cached
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.change(Change::Write { offset, bytes: bytes.into() });
    }

    pub fn truncate(&mut self, size: usize) {
        self.change(Change::Truncate { size });
    }

    fn change(&mut self, change: Change) {
        change.apply(Arc::make_mut(&mut self.cached));
        self.unsynced.push(change);
        self.version += 1;
    }

    /// Makes the changes up to a version durable: a sync need not cover writes that overlap it.
    pub fn sync(&mut self, version: usize) {
        let covered = self.unsynced.len().saturating_sub(self.version - version);
        for change in self.unsynced.drain(..covered) {
            change.apply(Arc::make_mut(&mut self.durable));
        }
    }

    /// As Linux does, marks the pages clean: they read back, and no later sync writes them.
    pub fn fail_sync(&mut self) {
        self.unsynced.retain(|change| matches!(change, Change::Truncate { .. }));
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced.is_empty() && self.cached == self.durable
    }

    pub fn after(&self, cut: PowerCut, rng: &mut Rng) -> Self {
        let keeps_none = self.unsynced.is_empty()
            || match cut {
                PowerCut::LoseAll | PowerCut::KeepNames => true,
                PowerCut::KeepContents => false,
                PowerCut::Random(_) => rng.u8(..8) == 0,
            };
        if keeps_none {
            return Self::durable(self.durable.clone());
        }
        if cut == PowerCut::KeepContents {
            let mut file = self.clone();
            file.sync(self.version);
            return file.after(PowerCut::LoseAll, rng);
        }
        Self::durable(self.torn_contents(rng))
    }

    /// Each sector of each write meets its own fate, so later ones may land without earlier ones.
    fn torn_contents(&self, rng: &mut Rng) -> Vec<u8> {
        let sector_bytes = SECTOR_BYTES[rng.usize(..SECTOR_BYTES.len())];
        let one_in = [2, 4, 16, 64][rng.usize(..4)];
        let mut contents = Vec::clone(&self.durable);
        for change in &self.unsynced {
            let Change::Write { offset, bytes } = change else {
                if rng.bool() {
                    change.apply(&mut contents);
                }
                continue;
            };
            contents.resize(change.size_after(contents.len()), 0);
            let (mut start, end) = (*offset, offset + bytes.len());
            while start < end {
                let stop = end.min((start + 1).next_multiple_of(sector_bytes));
                let (old, new) =
                    (&mut contents[start..stop], &bytes[start - offset..stop - offset]);
                if rng.u8(..one_in) == 0 {
                    spoil(old, new, rng);
                } else {
                    old.copy_from_slice(new);
                }
                start = stop;
            }
        }
        contents.resize(self.torn_size(rng), 0);
        contents
    }

    /// The length lands apart from the contents: it is any that the file had, or one in between.
    fn torn_size(&self, rng: &mut Rng) -> usize {
        if rng.bool() {
            return self.cached.len();
        }
        let landed = &self.unsynced[..rng.usize(..self.unsynced.len())];
        let before = landed.iter().fold(self.durable.len(), |size, change| change.size_after(size));
        let after = self.unsynced[landed.len()].size_after(before);
        if after > before && rng.bool() { rng.usize(before..after) } else { before }
    }
}

/// Touches only the bytes that were being written: a torn sector keeps what was synced before.
fn spoil(old: &mut [u8], new: &[u8], rng: &mut Rng) {
    match rng.u8(..4) {
        0 => {}
        1 => old.fill(0),
        2 => rng.fill(old),
        _ => {
            let landed = rng.usize(..new.len());
            old[..landed].copy_from_slice(&new[..landed]);
        }
    }
}
