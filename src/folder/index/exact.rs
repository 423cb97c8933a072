//! The exact index: recent marks in a table, older ones in snapshots. The newest mark of a key
//! is the one that counts.

use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use super::snapshot::{Key, Mark, Scrambler, Snapshot, SnapshotScan, Source, Union};
use super::table::{BURST_KEYS, Table};
use super::two_threads::on_two_threads;
use crate::error::{Error, Result};
use crate::model::key::Digest;
use crate::model::{FORGOTTEN, FleetHash, Stamp};

/// How many keys are looked up in one file before the next is asked. Even if all are new, about
/// a dozen pass a snapshot's bitmaps, so that their disk reads can overlap.
const GROUP_KEYS: usize = 4096;
/// This many probes of snapshots take some ten times as long as starting a thread to share them.
const SHARED_PROBES: usize = 1 << 15;
/// A table for this many keys takes long enough to fault in that a batch would feel it.
const LARGE_TABLE_KEYS: usize = 1 << 18;
const SMALLEST_TABLE_KEYS: usize = 256;

pub struct ExactIndex {
    store: Arc<Path>,
    pub scrambler: Scrambler,
    /// The keys that a table may hold within the memory budget.
    table_limit: usize,
    pub recent: Table,
    /// The table that a checkpoint is writing out.
    frozen: Option<Arc<Table>>,
    /// An empty table that is in memory already: one that went out of use, or one that was made
    /// ready in the background. It takes the frozen table's share of the budget.
    spare: Option<Table>,
    /// Oldest first.
    snapshots: Vec<Arc<Snapshot>>,
    handover: Option<Handover>,
    keys: u64,
    /// Of the fleets whose fingerprints it holds.
    pub fleet_hashes: Vec<FleetHash>,
}

/// A compaction's output, while it takes the place of its inputs a range of keys at a time. So no batch
/// waits for its bitmaps to load, and yet lookups never need two sets of them.
pub struct Handover {
    pub inputs: Range<usize>,
    pub output: Arc<Snapshot>,
    /// It answers for the keys of this many of its sections.
    pub sections: usize,
}

impl ExactIndex {
    /// An index of the `keys` in these snapshots. `is_timed` says whether keys expire.
    pub fn new(
        store: &Path,
        store_id: u128,
        table_limit: usize,
        is_timed: bool,
        snapshots: Vec<Arc<Snapshot>>,
        keys: u64,
    ) -> Result<Self> {
        Ok(Self {
            store: store.into(),
            scrambler: Scrambler::new(store_id),
            table_limit,
            recent: Table::new(0, is_timed).map_err(out_of_memory(store))?,
            frozen: None,
            spare: None,
            snapshots,
            handover: None,
            keys,
            fleet_hashes: Vec::new(),
        })
    }

    pub fn snapshots(&self) -> &[Arc<Snapshot>] {
        &self.snapshots
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        [&self.recent].into_iter().chain(self.frozen.as_deref())
    }

    /// All that holds marks, newest first.
    pub fn sources(&self) -> Vec<Box<dyn Source + '_>> {
        let tables = self.tables().map(|table| Box::new(table) as Box<dyn Source>);
        let scans = self.snapshots.iter().rev().map(|file| Box::new(SnapshotScan::new(file)) as _);
        tables.chain(scans).collect()
    }

    /// The keys whose stamps are later than `horizon`, a section at a time.
    pub fn seen(&self, section_marks: usize, horizon: Stamp) -> Union<'_> {
        Union::new(self.sources(), section_marks, horizon, false)
    }

    pub fn keys(&self) -> u64 {
        if !self.recent.is_timed() {
            return self.keys;
        }
        // Keys expire unseen, so they cannot be counted as they come and go.
        let stored = self.snapshots.iter().map(|file| file.marks - file.contents.forgotten);
        stored.chain(self.tables().map(|table| table.len() as u64)).sum()
    }

    /// What `read` makes of each digest's stamp, which is [`FORGOTTEN`] if it has none.
    pub fn stamps<T: Clone + Default + Send>(
        &self,
        digests: &[Digest],
        read: impl Fn(Stamp) -> T + Sync,
    ) -> Result<Vec<T>> {
        let mut answers = vec![T::default(); digests.len()];
        let mut groups = digests.chunks(GROUP_KEYS).zip(answers.chunks_mut(GROUP_KEYS));
        let answer = |(group, answers): (&[Digest], &mut [T])| {
            let stamps = self.look_up(group)?.into_iter().map(|stamp| stamp.unwrap_or(FORGOTTEN));
            answers.iter_mut().zip(stamps).for_each(|(answer, stamp)| *answer = read(stamp));
            Ok(())
        };
        if groups.len() > 1 && digests.len() * self.snapshots.len() >= SHARED_PROBES {
            on_two_threads(groups, answer)?;
        } else {
            groups.try_for_each(answer)?;
        }
        Ok(answers)
    }

    fn look_up(&self, digests: &[Digest]) -> Result<Vec<Option<Stamp>>> {
        let keys: Vec<_> =
            digests.iter().map(|it| self.scrambler.scramble(it.to_bytes())).collect();
        let (mut stamps, mut open) = (vec![None; keys.len()], (0..keys.len()).collect::<Vec<_>>());
        self.recent.look_up(&keys, &open, &mut stamps);
        if let Some(frozen) = &self.frozen {
            keep_unanswered(&mut open, &stamps);
            frozen.look_up(&keys, &open, &mut stamps);
        }
        if let Some(Handover { inputs, output, sections }) = &self.handover {
            let is_handed_over = |which: &mut usize| output.section_of(keys[*which]) < *sections;
            let mut handed_over = open.extract_if(.., is_handed_over).collect();
            let mut snapshots = self.snapshots.clone();
            snapshots.splice(inputs.clone(), [output.clone()]);
            ask_snapshots(&snapshots, &keys, &mut handed_over, &mut stamps)?;
        }
        ask_snapshots(&self.snapshots, &keys, &mut open, &mut stamps)?;
        Ok(stamps)
    }

    /// Whether this many more digests would take the table past the memory budget.
    pub fn is_full_for(&self, digests: usize) -> bool {
        self.recent.len() > 0 && self.recent.len() + digests > self.table_limit
    }

    pub fn reserve(&mut self, digests: usize) -> Result<()> {
        if self.must_grow_for(digests) {
            let capacity = self.capacity_for(self.recent.len() + digests);
            let mut grown = self.empty_table(capacity..=capacity)?;
            self.recent.copy_into(&mut grown);
            let outgrown = std::mem::replace(&mut self.recent, grown);
            self.recycle(outgrown);
        }
        Ok(())
    }

    /// Tables grow fourfold, in steps that end on the limit. Only one huge batch, or a journal
    /// written under a larger budget, takes a table past it.
    fn capacity_for(&self, keys: usize) -> usize {
        let mut capacity = self.table_limit;
        while capacity / 4 >= keys.max(SMALLEST_TABLE_KEYS) {
            capacity /= 4;
        }
        if keys > capacity { keys.max(2 * self.recent.len()) } else { capacity }
    }

    pub fn mark(&mut self, digests: &[[u8; 16]], stamp: Stamp) {
        let (scrambler, mut marks) = (self.scrambler, Vec::new());
        for burst in digests.chunks(BURST_KEYS) {
            marks.clear();
            marks.extend(burst.iter().map(|&it| Mark { key: scrambler.scramble(it), stamp }));
            self.recent.set_all(&marks);
        }
        let change = if stamp == FORGOTTEN { -1 } else { 1 } * digests.len() as i64;
        self.keys = self.keys.saturating_add_signed(change);
    }

    /// As [`Self::mark`], where no room was reserved.
    pub fn mark_now(&mut self, digests: &[[u8; 16]], stamp: Stamp) -> Result<()> {
        self.reserve(digests.len()).map(|()| self.mark(digests, stamp))
    }

    /// Makes sure that [`Self::freeze`] has a table to go on in. One that is a step too small will
    /// do: by the time that it is full, the frozen one is usually free to take its place.
    pub fn prepare_freeze(&mut self) -> Result<()> {
        let capacity = self.capacity_for(self.recent.len().min(self.table_limit));
        self.spare = Some(self.empty_table(capacity / 4..=capacity)?);
        Ok(())
    }

    /// The spare table if it has one of these capacities, or else a new one of the greatest.
    fn empty_table(&mut self, capacities: RangeInclusive<usize>) -> Result<Table> {
        let spare = self.spare.take().filter(|spare| capacities.contains(&spare.capacity()));
        let new = || Table::new(*capacities.end(), self.recent.is_timed());
        spare.map_or_else(new, Ok).map_err(out_of_memory(&self.store))
    }

    /// Keeps a table that has gone out of use as the spare, if the budget has room for it.
    fn recycle(&mut self, mut table: Table) {
        if self.frozen.is_none() && table.capacity() <= self.table_limit {
            table.clear();
            self.spare = Some(table);
        }
    }

    /// Whether the recent table must grow to take this many more digests.
    pub fn must_grow_for(&self, digests: usize) -> bool {
        self.recent.len() + digests > self.recent.capacity()
    }

    /// The capacity of a large table that the recent one will soon grow into, if none is ready.
    pub fn wanted_spare(&self) -> Option<usize> {
        let capacity = self.recent.capacity();
        let will_grow = self.frozen.is_none()
            && (LARGE_TABLE_KEYS..self.table_limit).contains(&capacity)
            && self.recent.len() >= capacity / 4 * 3;
        let wanted = will_grow.then(|| self.capacity_for(capacity + 1))?;
        self.spare.as_ref().is_none_or(|spare| spare.capacity() != wanted).then_some(wanted)
    }

    pub fn keep_spare(&mut self, table: Table) {
        self.spare = Some(table);
    }

    /// Frees the tables that hold nothing, when no flood of keys is to be expected.
    pub fn free_empty_tables(&mut self) {
        self.spare = None;
        if self.recent.len() == 0
            && let Ok(smallest) = Table::new(0, self.recent.is_timed())
        {
            self.recent = smallest;
        }
    }

    /// Sets the recent table aside for a checkpoint.
    pub fn freeze(&mut self) {
        assert!(self.frozen.is_none(), "one checkpoint ends before the next begins");
        let next = self.spare.take().expect("the freeze was prepared");
        self.frozen = Some(Arc::new(std::mem::replace(&mut self.recent, next)));
    }

    pub fn frozen(&self) -> Option<Arc<Table>> {
        self.frozen.clone()
    }

    /// Lets the frozen table go, now that a snapshot holds its marks.
    pub fn thaw(&mut self) {
        if let Some(table) = self.frozen.take().and_then(Arc::into_inner) {
            self.recycle(table);
        }
    }

    /// Counts keys that came in snapshots, and not as marks.
    pub fn count_imported(&mut self, keys: u64) {
        self.keys += keys;
    }

    pub fn hand_over(&mut self, handover: Handover) {
        self.handover = Some(handover);
    }

    pub fn replace(&mut self, place: Range<usize>, snapshots: Vec<Arc<Snapshot>>) {
        if !place.is_empty() {
            self.handover = None;
        }
        self.snapshots.splice(place, snapshots);
    }
}

fn ask_snapshots(
    snapshots: &[Arc<Snapshot>],
    keys: &[Key],
    open: &mut Vec<usize>,
    stamps: &mut [Option<Stamp>],
) -> Result<()> {
    let ask = |snapshot: &Arc<Snapshot>| {
        keep_unanswered(open, stamps);
        snapshot.look_up(keys, open, stamps)
    };
    // The newest mark counts. But where all are alike any will do, and the oldest files hold
    // the most.
    if snapshots.iter().all(|snapshot| snapshot.contents.are_all_simply_seen()) {
        snapshots.iter().try_for_each(ask)
    } else {
        snapshots.iter().rev().try_for_each(ask)
    }
}

/// `Vec::retain` without a branch, since hits fall at random.
fn keep_unanswered(open: &mut Vec<usize>, stamps: &[Option<Stamp>]) {
    let (indexes, mut kept) = (open.as_mut_slice(), 0);
    for index in 0..indexes.len() {
        let which = indexes[index];
        indexes[kept] = which;
        kept += usize::from(stamps[which].is_none());
    }
    open.truncate(kept);
}

fn out_of_memory(store: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |source| Error::io("allocate a table for", store, source)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::Folder;
    use crate::disk::sim::SimDisk;
    use crate::folder::format::Files;
    use crate::folder::index::Union;
    use crate::model::SEEN;

    #[test]
    fn every_stage_of_a_handover_gives_the_same_answers() {
        let mut folder = Folder::new(Arc::new(SimDisk::new()), Path::new("/store")).unwrap();
        folder.make().unwrap();
        let _lock = folder.lock().unwrap();
        let files = Files::new(folder, 7, 1, 0);
        let write = |sources: Vec<Box<dyn Source + '_>>, has_older| {
            let merge = Union::new(sources, 16, FORGOTTEN, has_older);
            Arc::new(merge.write(&files, 0, |_| Ok(())).unwrap().unwrap().0)
        };
        let digests: Vec<_> = (0..400u32).map(|key| Digest::of(key.to_le_bytes())).collect();
        let mut index = ExactIndex::new(Path::new(""), 7, 1000, false, Vec::new(), 0).unwrap();
        let epochs = [(0..300, SEEN), (100..200, FORGOTTEN), (300..350, SEEN), (150..160, SEEN)];
        for (keys, stamp) in epochs {
            index.reserve(keys.len()).unwrap();
            index.mark(&digests[keys].iter().map(|key| key.to_bytes()).collect::<Vec<_>>(), stamp);
            index.prepare_freeze().unwrap();
            index.freeze();
            index.snapshots.push(write(vec![Box::new(&*index.frozen().unwrap())], true));
            index.thaw();
        }
        let inputs = index.snapshots[1..3].iter().rev();
        let output =
            write(inputs.map(|file| Box::new(SnapshotScan::new(file)) as _).collect(), true);
        let expected: Vec<_> =
            (0..400).map(|key| matches!(key, 0..100 | 150..160 | 200..350)).collect();
        for sections in 0..=output.section_count() {
            index.hand_over(Handover { inputs: 1..3, output: output.clone(), sections });
            let seen = index.stamps(&digests, |stamp| stamp == SEEN).unwrap();
            assert_eq!(seen, expected, "{sections} sections");
        }
    }
}
