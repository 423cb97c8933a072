//! Appending to a journal.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::frame::Frame;
use super::header::JournalHeader;
use super::poison::Poison;
use super::syncs::{Syncable, Syncs};
use crate::disk::{Draft, File, FileName, Folder, Identity, Kind};
use crate::error::Result;
use crate::folder::format::checksum::Checksum;
use crate::folder::format::envelope::Version;
use crate::folder::format::{FileRef, Files};
use crate::model::Durable;

/// The journal that is being written.
pub struct Journal {
    file: File,
    /// What its name stood for when it was opened.
    identity: Identity,
    pub number: u64,
    pub version: Version,
    checksum: Checksum,
    poison: Arc<Poison>,
    tail: Mutex<Tail>,
    /// Where the last whole frame ends.
    written: AtomicU64,
    syncs: Syncs,
}

/// What lies past the last whole frame.
struct Tail {
    /// The file may hold zeros up to here.
    padded: u64,
    /// A failed write may have left part of a frame.
    is_torn: bool,
}

impl Journal {
    /// Starts a new file. Nothing of it is durable yet.
    pub fn create(files: &Files, header: &JournalHeader) -> Result<(Self, Draft)> {
        let (file, draft) =
            files.folder.create(&FileName::Numbered(Kind::Journal, header.number))?;
        let bytes = header.encode();
        file.write_all(&bytes, 0)?;
        let journal = Self::resume(files, file, header, bytes.len() as u64)?;
        Ok((Self { syncs: Syncs::new(0), ..journal }, draft))
    }

    /// Goes on with a file that is `size` bytes long, all of them durable.
    pub fn resume(files: &Files, file: File, header: &JournalHeader, size: u64) -> Result<Self> {
        Ok(Self {
            file,
            identity: files.folder.identify(&FileName::Numbered(Kind::Journal, header.number))?,
            number: header.number,
            version: header.version,
            checksum: Checksum::for_file(header.store_id, header.number),
            poison: files.poison.clone(),
            tail: Mutex::new(Tail { padded: size, is_torn: false }),
            written: AtomicU64::new(size),
            syncs: Syncs::new(size),
        })
    }

    /// Fails if something else has removed, replaced or overwritten the file.
    pub fn check_claim(&self, folder: &Folder) -> Result<()> {
        let tail = self.tail.lock();
        let longest = if tail.is_torn { u64::MAX } else { tail.padded.max(self.end()) };
        let name = FileName::Numbered(Kind::Journal, self.number);
        folder.check_file(&name, self.identity, self.end()..=longest)
    }

    /// How a manifest names this journal, once all of it is synced.
    pub fn name(&self) -> FileRef {
        FileRef { number: self.number, bytes: self.end() }
    }

    /// Where the last whole frame ends.
    pub fn end(&self) -> u64 {
        self.written.load(Ordering::Acquire)
    }

    /// Writes a frame, without syncing it. After a failure, appending again is safe.
    ///
    /// A small frame that reaches the end of the file has `padding_bytes` of zeros put after it.
    /// The frames that follow then overwrite, and their syncs need not record a new file size.
    pub fn append(&self, frame: &mut Frame, padding_bytes: usize) -> Result<()> {
        let mut tail = self.tail.lock();
        self.poison.check()?;
        if tail.is_torn {
            self.cut(&mut tail)?;
        }
        let offset = self.end();
        let bytes = frame.seal(self.checksum, offset, self.syncs.synced());
        self.file.write_all(bytes, offset).inspect_err(|_| tail.is_torn = true)?;
        let end = offset + bytes.len() as u64;
        if end > tail.padded && bytes.len() < padding_bytes / 16 {
            // Padding buys speed alone, so a disk with no room for it is no error.
            let _ = self.pad(end..end + padding_bytes as u64);
            tail.padded = end + padding_bytes as u64;
        }
        self.written.store(end, Ordering::Release);
        Ok(())
    }

    /// A page at a time: the page cache keeps one large write as one unit, which each later sync
    /// of a few bytes would have to walk.
    fn pad(&self, range: Range<u64>) -> Result<()> {
        const ZEROS: [u8; 4096] = [0; _];
        range.clone().step_by(ZEROS.len()).try_for_each(|start| {
            self.file.write_all(&ZEROS[..ZEROS.len().min((range.end - start) as usize)], start)
        })
    }

    /// Durably drops whatever follows the last whole frame.
    fn cut(&self, tail: &mut Tail) -> Result<()> {
        self.file.truncate(self.end())?;
        self.syncs.force(self)?;
        *tail = Tail { padded: self.end(), is_torn: false };
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.syncs.reach(self.end(), self)
    }

    /// Leaves the file durable and no longer than its frames, and returns its size.
    pub fn finish(&self) -> Result<u64> {
        let mut tail = self.tail.lock();
        if tail.is_torn || tail.padded > self.end() {
            self.cut(&mut tail)?;
        }
        self.sync()?;
        Ok(self.end())
    }
}

impl Durable for Journal {
    /// One sync serves all who wait.
    fn sync_to(&self, offset: u64) -> Result<()> {
        self.poison.check_process()?;
        self.syncs.commit(offset, self)
    }
}

impl Syncable for Journal {
    fn end(&self) -> u64 {
        self.end()
    }

    fn sync_file(&self) -> Result<()> {
        self.poison.check()?;
        self.poison.unless(self.file.sync())
    }
}
