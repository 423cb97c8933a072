//! Writing a snapshot. A checkpoint writes the union of one table, and a compaction that of snapshots.

use super::line::{LINE_BYTES, Line};
use super::scan::SnapshotScan;
use super::{Mark, Snapshot, Source, fraction, line, locate};
use crate::disk::{Draft, Kind};
use crate::error::Result;
use crate::folder::format::{Files, PAGE_BYTES, SealedWriter, Section, SnapshotFooter};
use crate::model::{FORGOTTEN, SEEN, Stamp, is_seen};

/// A section this long starts on a page, so that its lines share few pages with keys.
const ALIGNED_SECTION_MARKS: usize = 6000;
/// A bucket this full means that the keys are not uniform.
const CROWDED_BUCKET_MARKS: u32 = 32;

/// Unites sources, a section at a time.
#[derive(Default)]
pub struct Union<'a> {
    /// Newest first: of two marks for a key, the first wins.
    sources: Vec<Box<dyn Source + 'a>>,
    /// Stamps up to here have expired.
    horizon: Stamp,
    /// Whether older snapshots exist, from which tombstones must go on hiding keys.
    keeps_tombstones: bool,
    sections: usize,
    next_section: usize,
    gathered: Vec<Mark>,
    sorted: Vec<Mark>,
    buckets: Vec<u32>,
}

impl<'a> Union<'a> {
    pub fn new(
        sources: Vec<Box<dyn Source + 'a>>,
        section_marks: usize,
        horizon: Stamp,
        keeps_tombstones: bool,
    ) -> Self {
        let marks: u64 = sources.iter().map(|source| source.marks()).sum();
        let sections = marks.div_ceil(section_marks as u64).max(1) as usize;
        Self { sources, horizon, keeps_tombstones, sections, ..Self::default() }
    }

    /// The marks of the next section, in order.
    pub fn next_section(&mut self) -> Result<Option<&[Mark]>> {
        if self.next_section == self.sections {
            return Ok(None);
        }
        let start = |section: usize| ((section as u128) << 64).div_ceil(self.sections as u128);
        let range = start(self.next_section) as u64..=(start(self.next_section + 1) - 1) as u64;
        self.next_section += 1;
        self.gathered.clear();
        for source in &mut self.sources {
            source.take(range.clone(), &mut self.gathered)?;
        }
        self.sort();
        if self.sources.len() > 1 {
            self.sorted.dedup_by_key(|mark| mark.key);
        }
        self.sorted.retain(|mark| {
            is_seen(mark.stamp, self.horizon) || (mark.stamp == FORGOTTEN && self.keeps_tombstones)
        });
        Ok(Some(&self.sorted))
    }

    /// A stable sort in linear time, however many sources there are: uniform keys dealt into
    /// buckets by value are all but sorted.
    fn sort(&mut self) {
        let Self { gathered, sorted, buckets, sections, .. } = self;
        let bucket_count = 2 * gathered.len();
        let bucket = |mark: &Mark| locate(locate(fraction(mark.key), *sections).1, bucket_count).0;
        buckets.clear();
        buckets.resize(bucket_count, 0);
        for mark in gathered.iter() {
            buckets[bucket(mark)] += 1;
        }
        let (mut start, mut fullest) = (0, 0);
        for count in buckets.iter_mut() {
            fullest = fullest.max(*count);
            start += std::mem::replace(count, start);
        }
        sorted.resize(gathered.len(), Mark::default());
        for mark in gathered.iter() {
            let next = &mut buckets[bucket(mark)];
            sorted[*next as usize] = *mark;
            *next += 1;
        }
        if fullest > CROWDED_BUCKET_MARKS {
            sorted.sort_by_key(|mark| mark.key);
        } else {
            insertion_sort(sorted);
        }
    }

    /// Writes what `sift` leaves of each section's marks, unless that is nothing. It may also call
    /// the work off, with an error.
    pub fn write(
        mut self,
        files: &Files,
        last_journal: u64,
        mut sift: impl FnMut(&mut Vec<Mark>) -> Result<()>,
    ) -> Result<Option<(Snapshot, Draft)>> {
        if self.sources.iter().all(|source| source.marks() == 0) {
            return Ok(None);
        }
        let mut writer = SealedWriter::create(files, Kind::Snapshot)?;
        let mut contents = SnapshotFooter { last_journal, ..SnapshotFooter::default() };
        let sections = self.sections;
        while self.next_section()?.is_some() {
            sift(&mut self.sorted)?;
            let marks = &self.sorted;
            contents.count(marks);
            contents.sections.push(write_section(&mut writer, marks, sections)?);
        }
        if writer.position() == 0 {
            return Ok(None);
        }
        let (file, draft) = writer.finish(&contents)?;
        Ok(Some((Snapshot::new(file, contents)?, draft)))
    }
}

fn insertion_sort(marks: &mut [Mark]) {
    for index in 1..marks.len() {
        let mark = marks[index];
        let mut place = index;
        while place > 0 && { marks[place - 1].key } > { mark.key } {
            marks[place] = marks[place - 1];
            place -= 1;
        }
        marks[place] = mark;
    }
}

fn write_section(writer: &mut SealedWriter, marks: &[Mark], sections: usize) -> Result<Section> {
    writer.align(if marks.len() >= ALIGNED_SECTION_MARKS { PAGE_BYTES } else { LINE_BYTES })?;
    let section = Section {
        start: writer.position() as usize,
        marks: marks.len() as u32,
        has_stamps: marks.iter().any(|mark| mark.stamp != SEEN),
    };
    writer.write(lines_of(marks, sections).as_flattened())?;
    write_column(writer, marks, |mark| mark.key.to_le_bytes())?;
    if section.has_stamps {
        write_column(writer, marks, |mark| mark.stamp.to_le_bytes())?;
    }
    Ok(section)
}

/// The bitmaps of a section's marks.
fn lines_of(marks: &[Mark], sections: usize) -> Vec<Line> {
    let mut lines = vec![[0; LINE_BYTES]; marks.len().div_ceil(line::KEYS_PER_LINE)];
    for (index, mark) in marks.iter().enumerate() {
        let line = locate(locate(fraction(mark.key), sections).1, lines.len()).0;
        line::add(&mut lines[line], mark.key, index);
    }
    lines
}

fn write_column<const N: usize>(
    writer: &mut SealedWriter,
    marks: &[Mark],
    field: impl Fn(&Mark) -> [u8; N],
) -> Result<()> {
    let mut column = [[0; N]; 256];
    for marks in marks.chunks(column.len()) {
        column.iter_mut().zip(marks).for_each(|(cell, mark)| *cell = field(mark));
        writer.write(column[..marks.len()].as_flattened())?;
    }
    Ok(())
}

impl Snapshot {
    /// Reads every byte, and checks that the bitmaps and the footer are those of the marks.
    pub fn check(&self) -> Result<()> {
        let (mut scan, mut counted) = (SnapshotScan::new(self), SnapshotFooter::default());
        let mut buffer = Vec::new();
        for (index, section) in self.contents.sections.iter().enumerate() {
            let lines = self.file.read(section.lines(), &mut buffer)?;
            let marks = scan.section(index)?;
            if buffer[lines] != *lines_of(&marks, self.section_count()).as_flattened() {
                return Err(self.file.damaged(section.start, "the bitmaps disagree with the keys"));
            }
            counted.count(&marks);
        }
        let totals = |contents: &SnapshotFooter| (contents.forgotten, contents.latest_stamp);
        if totals(&counted) == totals(&self.contents) {
            return Ok(());
        }
        Err(self.file.damaged(self.file.body_bytes, "the footer disagrees with the stamps"))
    }
}
