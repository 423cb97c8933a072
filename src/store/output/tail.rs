//! The end of one output file, kept in step with the store's record of it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::page_list::{Append, PageList};
use super::record::{Bookmark, Position, Record};
use super::refetch::{self, SavedPage};
use super::{folder_of, refusal, side_file, sync_name};
use crate::disk::{Disk, DiskFile, File, Folder};
use crate::{Entry, Error, Result, Store};

/// A file is known by this much of its start and of its end, so it may be copied or moved.
const SAMPLE_BYTES: u64 = 4 << 10;

const OTHER_FILE: &str = "it is not the file of that name to which this store's pages were saved";

pub struct Tail {
    disk: Arc<dyn Disk>,
    file: File,
    /// Its path, in a spelling that outlasts a change of the working directory.
    whole_path: PathBuf,
    /// The numbers of its device and of the file itself.
    numbers: (u64, u64),
    /// Its permissions, which any copy of its bytes gets too.
    mode: u32,
    /// Whether each append is made durable.
    syncs: bool,
    end: Position,
    list: Option<PageList>,
    /// The last append, until the store is known to have recorded it.
    unconfirmed: Option<Append>,
    /// What another program did to the file. After that, nothing more is written to it.
    stop_cause: Option<String>,
}

/// Opening, and finding the place to go on from.
impl Tail {
    /// Opens or creates a file, and cuts off what the store has not recorded.
    pub fn open(store: &Store, path: &Path) -> Result<Self> {
        let may_create = Record::read(store, path)?.is_none_or(|record| record.end.length == 0);
        Self::resume(store, Self::lock(store, path, may_create)?, path)
    }

    /// Opens or creates a file of which the store has no record, and takes it as it is.
    pub(super) fn open_whole(store: &Store, path: &Path, syncs: bool) -> Result<Self> {
        let mut tail = Self { syncs, ..Self::new(store, Self::lock(store, path, true)?, path)? };
        tail.end = tail.position(tail.file.size()?)?;
        if syncs {
            tail.file.sync()?;
            sync_name(&*tail.disk, path)?;
        }
        Ok(tail)
    }

    fn lock(store: &Store, path: &Path, may_create: bool) -> Result<Box<dyn DiskFile>> {
        store.disk().open_output(path, may_create).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                let cause = "another writer has it open: give each writer a file of its own".into();
                Error::Output { path: path.into(), cause }
            }
            ErrorKind::NotFound if !may_create => missing(store, path),
            _ => Error::io("open", path, error),
        })
    }

    fn new(store: &Store, file: Box<dyn DiskFile>, path: &Path) -> Result<Self> {
        let (disk, not_found) = (store.disk(), |error| Error::io("find", path, error));
        Ok(Self {
            mode: file.mode().map_err(not_found)?,
            file: File::outside_store(file, path),
            whole_path: disk.anchor(path).map_err(not_found)?,
            numbers: disk.identify_busy(path).map_err(not_found)?.file,
            disk: disk.clone(),
            syncs: true,
            end: Position::default(),
            list: None,
            unconfirmed: None,
            stop_cause: None,
        })
    }

    /// Goes on with a file that [`Disk::open_output`] has opened.
    pub fn resume(store: &Store, file: Box<dyn DiskFile>, path: &Path) -> Result<Self> {
        let (disk, mut tail) = (store.disk(), Self::new(store, file, path)?);
        // Only now that the file is locked: its last writer may have gone on until a moment ago.
        let record = Record::read(store, path)?;
        let recorded = record.map_or(0, |record| record.end.length);
        if let Some(record) = record {
            let (list, unconfirmed) = PageList::open(&*disk, path, record.end)?.unzip();
            (tail.list, tail.unconfirmed) = (list, unconfirmed.flatten());
        }
        let (size, mut unlisted) = (tail.file.size()?, 0);
        if size < recorded {
            unlisted = tail.refetch_lost(store, size, recorded)?;
        } else {
            tail.settle(record, size)?;
        }
        if tail.list.is_none() {
            PageList::remove(&*disk, path)?;
        }
        // Both must be durable before any record is: the file's name, and where our part begins.
        tail.file.sync()?;
        sync_name(&*disk, path)?;
        Record { end: tail.end, is_closed: false }.write(store, path)?;
        if tail.list.is_none() {
            tail.list = PageList::create(&*disk, path, recorded)?;
        }
        tail.forget_unconfirmed()?;
        if unlisted > 0 {
            let cause = format!(
                "nothing says which pages were in its first {unlisted} bytes, which are gone. \
                 Run again to go on without them, or crawl into a new store to have them all"
            );
            return Err(Error::Output { path: path.into(), cause });
        }
        Ok(tail)
    }

    /// Cuts off what a call that failed may have left unrecorded.
    pub fn rewind(&mut self, store: &Store) -> Result<()> {
        let record = Record::read(store, self.path())?;
        let recorded = record.map_or(0, |record| record.end.length);
        let size = self.check_place(store, recorded)?;
        if self.unconfirmed.as_ref().is_some_and(|append| append.end == recorded) {
            self.confirm();
        }
        self.settle(record, size)?;
        self.file.sync()?;
        self.forget_unconfirmed()
    }

    fn forget_unconfirmed(&mut self) -> Result<()> {
        self.unconfirmed = None;
        self.list.as_mut().map_or(Ok(()), |list| list.go_on_from(self.end))
    }

    /// Finds the end of a file that has at least as many bytes as were recorded.
    fn settle(&mut self, record: Option<Record>, size: u64) -> Result<()> {
        let Some(Record { end, is_closed }) = record else { return self.keep_all(size) };
        // Whole lines in a file to which we never wrote are somebody's own, and tear nothing.
        let is_unused = self.list.as_ref().is_some_and(PageList::is_unused);
        if end.length == 0 && (is_closed || size == 0 || (is_unused && self.ends_line(size)?)) {
            return self.keep_all(size);
        }
        let is_unfinished = match &self.unconfirmed {
            Some(append) if append.start == end => append.wrote(&self.file, size)?,
            _ => false,
        };
        // A copy of a file in which nothing is recorded yet is known only by that append.
        if self.position(end.length)? != end && !(end.length == 0 && is_unfinished) {
            return Err(self.refusal(OTHER_FILE));
        }
        if is_closed && size > end.length {
            return self.keep_all(size);
        }
        self.cut(end.length, size, is_unfinished)
    }

    /// Goes on from `length`. What lies past it is kept in a side file, unless it `is_ours`.
    pub(super) fn cut(&mut self, length: u64, size: u64, is_ours: bool) -> Result<()> {
        if is_ours {
            self.file.truncate(length)?;
        } else {
            self.set_aside(length, size)?;
        }
        self.end = self.position(length)?;
        Ok(())
    }

    /// Goes on behind what somebody else wrote, on a line of its own.
    fn keep_all(&mut self, mut size: u64) -> Result<()> {
        if !self.ends_line(size)? {
            self.file.write_all(b"\n", size)?;
            size += 1;
        }
        self.end = self.position(size)?;
        Ok(())
    }

    fn ends_line(&self, size: u64) -> Result<bool> {
        let mut last = [b'\n'];
        if size > 0 {
            self.file.read_up_to(&mut last, size - 1)?;
        }
        Ok(last == [b'\n'])
    }

    /// Moves what lies past `length` to a side file.
    fn set_aside(&self, length: u64, size: u64) -> Result<()> {
        if size == length {
            return Ok(());
        }
        let side =
            side_file::keep(&*self.disk, &self.file, length..size, &self.whole_path, self.mode)?;
        if self.file.size()? != size {
            return Err(refusal(self.path(), "another program is writing to it"));
        }
        self.file.truncate(length)?;
        log::warn!(
            "{} ended in {} bytes that this store has not recorded: they were moved to {}",
            self.path().display(),
            size - length,
            side.display()
        );
        Ok(())
    }

    /// Goes back to the last append that a shortened file has whole, and makes the later pages
    /// pending again. Returns how many of the lost bytes the list does not cover.
    fn refetch_lost(&mut self, store: &Store, size: u64, recorded: u64) -> Result<u64> {
        let too_short = format!("it has {size} bytes, and {recorded} were saved to it");
        let mut first_lost = None;
        let list = self.list.as_ref().ok_or_else(|| refusal(self.path(), &too_short))?;
        let is_sound = list.visit(|frame, append| {
            first_lost = first_lost.or((append.end > size).then_some((frame, append.start)));
            Ok(())
        })?;
        let Some((frame, start)) = first_lost.filter(|_| is_sound) else {
            return Err(refusal(self.path(), &too_short));
        };
        let is_ours = (1..=size).contains(&start.length) && self.position(start.length)? == start;
        if !is_ours && size > 0 {
            return Err(self.refusal(&too_short));
        }
        let length = start.length.min(size);
        let unlisted = list.unlisted_bytes().saturating_sub(length);
        // Entries are dropped before they are pushed again, so a crash must find their list.
        list.sync()?;
        sync_name(&*self.disk, self.path())?;
        let count = refetch::push_again(store, list, frame)?;
        self.set_aside(length, size)?;
        log::warn!(
            "{}: {too_short}: {count} of its pages are pending again",
            self.path().display()
        );
        self.end = self.position(length)?;
        if let Some(list) = &mut self.list {
            list.end_at(frame);
        }
        Ok(unlisted)
    }

    fn refusal(&self, cause: &str) -> Error {
        offer_refetch(refusal(self.path(), cause), self.list.is_some())
    }
}

/// Writing.
impl Tail {
    /// Appends the bytes of these pages durably. Once the store has recorded the bookmark,
    /// [`Self::confirm`]. After an error, or if it is not recorded, [`Self::rewind`].
    ///
    /// The bookmark closes a file that has reached `full_bytes`.
    pub fn append<'a>(
        &mut self,
        store: &Store,
        bytes: &[u8],
        pages: impl Iterator<Item = &'a Entry>,
        full_bytes: u64,
    ) -> Result<Option<Bookmark>> {
        if bytes.is_empty() {
            return Ok(None);
        }
        self.check(store)?;
        let append = Append::new(self.end, bytes, pages.map(SavedPage::of).collect());
        let length = append.end;
        self.list.as_mut().map_or(Ok(()), |list| list.add(&append))?;
        self.unconfirmed = Some(append);
        // Even if the store does not sync: its record may reach the disk at any moment.
        let written = self.file.write_all(bytes, self.end.length).and_then(|()| self.sync());
        if written.is_err() || self.file.size()? != length {
            // If this fails too, the next start does it.
            let _ = self.take_back(bytes);
            written?;
            self.check(store)?;
            return Err(self.stop_for_change());
        }
        self.end = self.position(length)?;
        Record { end: self.end, is_closed: length >= full_bytes }.bookmark(self.path()).map(Some)
    }

    pub(super) fn sync(&self) -> Result<()> {
        if self.syncs { self.file.sync() } else { Ok(()) }
    }

    /// Cuts off an append that failed, or that landed in the wrong place.
    fn take_back(&self, bytes: &[u8]) -> Result<()> {
        let (size, whole) = (self.file.size()?, bytes.len() as u64);
        for written in [size.saturating_sub(self.end.length), whole] {
            if (1..=whole.min(size)).contains(&written) {
                let mut found = vec![0; written as usize];
                self.file.read_exact(&mut found, size - written)?;
                if bytes.starts_with(&found) {
                    return self.file.truncate(size - written);
                }
            }
        }
        Ok(())
    }

    /// Notes that the store has recorded the last append, so that no copy of it may cut that off.
    pub fn confirm(&mut self) {
        if let (Some(_), Some(list)) = (self.unconfirmed.take(), &mut self.list)
            && let Err(error) = list.confirm(self.end)
        {
            // The pages are done all the same, and the next start makes up for it.
            log::debug!("{error}");
        }
    }

    /// Notes that all of the file is recorded, so that what others append to it later is kept.
    pub fn close(&mut self, store: &Store) -> Result<()> {
        self.check(store)?;
        // A cut that a power failure undid would pass for what others appended.
        self.file.sync()?;
        Record { end: self.end, is_closed: true }.write(store, self.path())?;
        let stats = store.stats()?;
        let may_go_on = stats.pending + stats.leased + stats.failed + stats.revisits > 0;
        match self.list.take() {
            Some(list) if may_go_on && self.end.length > 0 => list.sync(),
            list => {
                drop(list);
                PageList::remove(&*self.disk, &self.whole_path)
            }
        }
    }

    pub fn length(&self) -> u64 {
        self.end.length
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub(super) fn position(&self, length: u64) -> Result<Position> {
        if length == 0 {
            return Ok(Position { length, fingerprint: xxh3_64(&self.numbers.1.to_le_bytes()) });
        }
        let sample = length.min(SAMPLE_BYTES);
        let mut samples = vec![0; 2 * sample as usize];
        let (start, end) = samples.split_at_mut(sample as usize);
        let read = self.file.read_up_to(start, 0)? + self.file.read_up_to(end, length - sample)?;
        if read < samples.len() {
            return Err(Error::Output { path: self.path().into(), cause: self.cut_short(length) });
        }
        Ok(Position { length, fingerprint: xxh3_64(&samples) })
    }
}

/// Noticing what other programs do to a file that is open.
impl Tail {
    /// Fails unless the file is where and as the last append left it.
    pub fn check(&mut self, store: &Store) -> Result<()> {
        let size = self.check_place(store, self.end.length)?;
        if size != self.end.length || self.position(size)? != self.end {
            return Err(self.stop_for_change());
        }
        Ok(())
    }

    /// Puts the file back if it has lost its name, when some other error ends the run.
    #[cfg(any(feature = "cli", feature = "crawl"))]
    pub fn rescue(&mut self, store: &Store) {
        if self.stop_cause.is_none()
            && let Err(error) = self.check_place(store, 0)
        {
            log::error!("{error}");
        }
    }

    /// Returns the file's size. Fails if that is below `length`, or if the file has lost its name.
    fn check_place(&mut self, store: &Store, length: u64) -> Result<u64> {
        if let Some(cause) = self.stop_cause.clone() {
            return Err(self.stop(cause));
        }
        let size = self.file.size()?;
        if size < length {
            return Err(self.stop(self.cut_short(length)));
        }
        match self.disk.identify_busy(&self.whole_path) {
            Ok(found) if found.file == self.numbers => Ok(size),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::io("find", self.path(), error))
            }
            _ => {
                let cause = self.restore(store)?;
                Err(self.stop(cause))
            }
        }
    }

    /// Saves the bytes of a file that has lost its name, and says what became of them.
    fn restore(&self, store: &Store) -> Result<String> {
        let folder = folder_of(&self.whole_path);
        if self.disk.list(&folder).is_err() {
            // This fails if the store has gone with the folder, which is then not to come back.
            store.sync()?;
            Folder::new(self.disk.clone(), &folder)?.make()?;
        }
        Ok(match side_file::restore(&*self.disk, &self.file, &self.whole_path, self.mode)? {
            None => {
                "it was deleted or moved while it was being written. It has been put back with \
                     all of its pages: remove any copy that was moved away, and run again"
                    .into()
            }
            Some(side) => format!(
                "another file took its place while it was being written. Its pages are in {}: \
                 give that file this name, and run again",
                side.display()
            ),
        })
    }

    fn stop_for_change(&mut self) -> Error {
        let cause =
            "another program wrote to it: give that program a file of its own, and run again";
        self.stop(cause.into())
    }

    fn stop(&mut self, cause: String) -> Error {
        self.stop_cause = Some(cause.clone());
        Error::Output { path: self.path().into(), cause }
    }

    fn cut_short(&self, length: u64) -> String {
        let or = self
            .list
            .as_ref()
            .map_or("", |_| ", or else run again to fetch the pages that are gone");
        format!("it was cut short while it was being written. Put its {length} bytes back{or}")
    }
}

/// The refusal of a file that is not there, though pages were saved to it.
pub fn missing(store: &Store, path: &Path) -> Error {
    let has_list = store.disk().identify(&PageList::path_for(path)).is_ok();
    offer_refetch(refusal(path, "it is missing, and pages were saved to it"), has_list)
}

fn offer_refetch(mut refusal: Error, has_list: bool) -> Error {
    if let (Error::Output { cause, .. }, true) = (&mut refusal, has_list) {
        *cause += ". To fetch its pages again, put an empty file in its place";
    }
    refusal
}
