use std::path::Path;
use std::sync::Arc;

use super::*;
use crate::disk::sim::SimDisk;
use crate::disk::{Access, Draft, File, FileName, Folder, Kind, Lock};
use crate::error::{Error, Result};
use crate::folder::format::{Files, Version};
use crate::model::Config;

const NUMBER: u64 = 5;
/// Not a whole number of pages.
const PADDING_BYTES: u64 = 5008;

struct Rig {
    journal: Journal,
    header: JournalHeader,
    disk: SimDisk,
    files: Files,
    _held: (Draft, Box<dyn Lock>),
}

impl Rig {
    fn new(version: Version) -> Self {
        let disk = SimDisk::new();
        let mut folder = Folder::new(Arc::new(disk.clone()), Path::new("/store")).unwrap();
        folder.make().unwrap();
        let lock = folder.lock().unwrap();
        let settings = Config::default().settings().unwrap();
        let header = JournalHeader { version, store_id: 7, number: NUMBER, settings };
        let files = Files::new(folder, header.store_id, NUMBER, 0);
        let (journal, draft) = Journal::create(&files, &header).unwrap();
        files.folder.sync().unwrap();
        Self { journal, header, disk, files, _held: (draft, lock) }
    }

    /// Appends a frame that takes this much of the file.
    fn append(&self, frame_bytes: u64, padding_bytes: u64) -> Result<()> {
        const RECORD_HEADER_BYTES: usize = 5;
        let (mut frame, body) = (Frame::default(), frame_bytes as usize - FRAME_HEADER_BYTES);
        frame.push(Record::Change(&vec![1; body - RECORD_HEADER_BYTES]));
        self.journal.append(&mut frame, padding_bytes as usize)
    }

    fn file(&self) -> File {
        self.files.folder.open(&FileName::Numbered(Kind::Journal, NUMBER), Access::Read).unwrap()
    }

    fn padding_left(&self) -> u64 {
        self.file().size().unwrap() - self.journal.end()
    }
}

#[test]
fn only_a_small_frame_that_passes_the_end_of_the_file_is_padded() {
    const SMALL: u64 = PADDING_BYTES / 16 - 1;
    let rig = Rig::new(Version::LATEST);
    let steps = [
        (SMALL + 1, 0),
        (SMALL, PADDING_BYTES),
        (SMALL, PADDING_BYTES - SMALL),
        (PADDING_BYTES - 2 * SMALL, SMALL),
        (SMALL, 0),
        (SMALL, PADDING_BYTES),
    ];
    for (frame_bytes, padding_left) in steps {
        rig.append(frame_bytes, PADDING_BYTES).unwrap();
        assert_eq!(rig.padding_left(), padding_left);
    }
}

#[test]
fn a_finished_journal_is_synced_and_has_no_padding() {
    for padding_bytes in [0, PADDING_BYTES] {
        let rig = Rig::new(Version::LATEST);
        rig.append(100, padding_bytes).and_then(|()| rig.journal.finish()).unwrap();
        assert_eq!((rig.disk.is_synced(), rig.padding_left()), (true, 0));
        assert_eq!(rig.journal.number, NUMBER);
    }
}

#[test]
fn a_poisoned_journal_takes_no_frame() {
    let rig = Rig::new(Version::LATEST);
    rig.files.poison.unless::<()>(Err(Error::invalid("call", "it failed"))).unwrap_err();
    assert!(matches!(rig.append(100, 0), Err(Error::Poisoned { .. })));
}

#[test]
fn the_first_frame_of_either_version_is_found_without_its_header() {
    for (version, frames) in Version::ALL.into_iter().flat_map(|it| [(it, 0), (it, 1)]) {
        let rig = Rig::new(version);
        let first_frame = rig.journal.end();
        (0..frames).for_each(|_| rig.append(100, 0).unwrap());
        let assumed = JournalHeader { version: Version::LATEST, ..rig.header.clone() };
        let reader = JournalReader::assuming(rig.file(), assumed).unwrap();
        assert_eq!((reader.first_frame, reader.size()), (first_frame, rig.journal.end()));
    }
}

#[test]
fn a_frame_is_found_after_any_number_of_zeros() {
    for zeros in 0..60 {
        let rig = Rig::new(Version::LATEST);
        let (start, name) = (rig.journal.end(), FileName::Numbered(Kind::Journal, NUMBER));
        let file = rig.files.folder.open(&name, Access::Write).unwrap();
        let journal = Journal::resume(&rig.files, file, &rig.header, start + zeros);
        let rig = Rig { journal: journal.unwrap(), ..rig };
        // The length of this payload starts with two zeros.
        rig.append(FRAME_HEADER_BYTES as u64 + (1 << 16), 0).unwrap();
        let mut reader = JournalReader::open(rig.file()).unwrap();
        assert_eq!(reader.find_frame(start, |_| true).unwrap(), Some(start + zeros));
    }
}

#[test]
fn a_reader_goes_back_and_forth_in_a_journal_that_is_cut_meanwhile() {
    let rig = Rig::new(Version::LATEST);
    let start = rig.journal.end();
    [300 << 10, 100].into_iter().for_each(|bytes| rig.append(bytes, PADDING_BYTES).unwrap());
    let [mut reader, mut another] = [(); 2].map(|()| JournalReader::open(rig.file()).unwrap());
    let end = rig.journal.finish().unwrap();
    assert_eq!(another.dropped_after(end - 100).unwrap(), 100);
    assert_eq!(reader.find_frame(end - 100, |_| true).unwrap(), Some(end - 100));
    assert_eq!(reader.size(), end);
    reader.replay(start..end, |_, _| Ok(())).unwrap();
}
