//! A folder of WARC files, in which each process has one that grows.
//!
//! The store has a value that says in which folder such a file is, and another with its length. A
//! file that is full, or whose run has ended, is forgotten: the user may then move it away. Its
//! index is made whole before that, and only by the process that has the file locked.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::slice;
use std::time::SystemTime;

use uuid::Uuid;

use super::indexer::{AddToIndex, Indexer};
use super::page::Page;
use super::sink::Sink;
use super::spool::Bytes;
use super::spot::Spot;
use super::supervisor::WorkError;
use crate::disk::{Disk, RealDisk};
use crate::model::WriteBatch;
use crate::store::output::{self, Bookmark, PageList, Record, Tail};
use crate::{Error, Lease, Result, Store};

/// The name of a growing file follows it.
const VALUE_PREFIX: &str = "warc:";

pub struct ArchiveFormat {
    /// Makes the record with which a file of this name begins.
    pub first_record: fn(&str) -> Vec<u8>,
    pub index: AddToIndex,
    pub remove_index: fn(&Path) -> io::Result<()>,
}

pub struct Archive {
    folder: PathBuf,
    /// Its whole path, as the store's values spell it.
    folder_name: Vec<u8>,
    file_bytes: u64,
    format: ArchiveFormat,
    /// Of the growing file, and dropped before that.
    indexer: Indexer,
    growing: Option<Tail>,
}

impl Archive {
    /// Creates the folder, and cuts off what a crash left unrecorded in it.
    pub fn open(
        store: &Store,
        folder: &Path,
        file_bytes: u64,
        format: ArchiveFormat,
    ) -> Result<Self> {
        let made = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let whole = made.map_err(|error| Error::io("create the folder", folder, error))?;
        if let Some(parent) = whole.parent() {
            // Its name must be durable before any record is.
            let synced = RealDisk.open_dir(parent).and_then(|parent| parent.sync());
            synced.map_err(|error| Error::io("sync", parent, error))?;
        }
        let folder_name = whole.as_os_str().as_encoded_bytes().to_vec();
        let mut archive = Self {
            folder: folder.into(),
            folder_name,
            file_bytes,
            format,
            indexer: Indexer::default(),
            growing: None,
        };
        for tail in archive.open_abandoned(store)? {
            if archive.growing.is_none() && (1..file_bytes).contains(&tail.length()) {
                archive.growing = Some(tail);
            } else {
                archive.finish(store, tail, 0)?;
            }
        }
        archive.tidy();
        Ok(archive)
    }

    /// The files that crashes left in this folder, each cut back to its recorded length. The values
    /// of files that need nothing more are removed.
    fn open_abandoned(&self, store: &Store) -> Result<Vec<Tail>> {
        let values = store.values(output::VALUE_PREFIX).chain(store.values(VALUE_PREFIX));
        let values = values.collect::<Result<BTreeMap<_, _>>>()?;
        let names = values.keys().filter_map(|value| {
            let own = value.strip_prefix(output::VALUE_PREFIX).filter(|name| is_own_name(name));
            Path::new(own.or(value.strip_prefix(VALUE_PREFIX))?).file_name()
        });
        let (mut paths, mut finished) = (self.empty_files()?, Vec::new());
        for path in names.map(|name| self.folder.join(name)).collect::<BTreeSet<_>>() {
            let record = values.get(&output::value_name(&path)?);
            let record = record.and_then(|value| Record::decode(value));
            if let Some(Record { end, is_closed: true }) = record {
                match RealDisk.open_output(&path, false) {
                    // Its own process is finishing it.
                    Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                    Err(_) => {}
                    Ok(_lock) => self.finish_index(&path, 0..end.length)?,
                }
                finished.push(path);
            } else if path.exists() {
                paths.insert(path);
            } else if self.may_be_gone(store, &path, record, values.get(&value_for(&path)))? {
                finished.push(path);
            }
        }
        forget(store, &finished)?;
        paths.iter().filter_map(|path| self.take_over(store, path).transpose()).collect()
    }

    /// Those of a process that was killed before it could tell the store of them.
    fn empty_files(&self) -> Result<BTreeSet<PathBuf>> {
        let names = RealDisk.list(&self.folder).or_else(|error| match error.kind() {
            ErrorKind::NotFound => Ok(Vec::new()),
            _ => Err(Error::io("list", &self.folder, error)),
        })?;
        let own = names.into_iter().filter(|name| name.to_str().is_some_and(is_own_name));
        let is_empty = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() == 0);
        // One with a page list is known to some store, and may be waiting to be filled again.
        let is_unknown = |path: &PathBuf| !PageList::path_for(path).exists();
        Ok(own.map(|name| self.folder.join(name)).filter(is_empty).filter(is_unknown).collect())
    }

    /// Whether the store can forget a file that is not in this folder. Fails if pages are lost.
    fn may_be_gone(
        &self,
        store: &Store,
        path: &Path,
        record: Option<Record>,
        folder_name: Option<&Vec<u8>>,
    ) -> Result<bool> {
        // Without both values, it was not begun or was all but forgotten.
        let Some((record, folder_name)) = record.zip(folder_name) else { return Ok(true) };
        let is_here = *folder_name == self.folder_name;
        let list = PageList::open(&RealDisk, path, record.end)?;
        let last_append = list.as_ref().and_then(|(_, append)| append.as_ref());
        let size = last_append.map_or(record.end.length, |append| append.end);
        // On a fleet, a file that has left no page list here may be on another machine.
        let was_here = list.is_some() || (is_here && !store.spans_machines());
        if size >= self.file_bytes {
            return Ok(is_here || was_here);
        }
        if record.end.length == 0 {
            return Ok(was_here);
        }
        // Its process may have finished it meanwhile.
        if was_here && Record::read(store, path)? == Some(record) {
            return Err(output::missing(store, path));
        }
        Ok(false)
    }

    fn begin_file(&self, store: &Store) -> Result<Tail> {
        // Until a new file is locked, another process may take it for an abandoned one.
        self.create_file(store).or_else(|_| self.create_file(store))
    }

    fn create_file(&self, store: &Store) -> Result<Tail> {
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let time = time.replace(|c: char| !c.is_ascii_digit(), "");
        let name = format!("seenlog-{time}-{:08x}.warc.gz", Uuid::new_v4().as_fields().0);
        let tail = Tail::open(store, &self.folder.join(name))?;
        store.set_value(&value_for(tail.path()), &self.folder_name)?;
        store.sync().map(|()| tail)
    }

    /// `indexed` is how much of it is in its index.
    fn finish(&self, store: &Store, mut tail: Tail, indexed: u64) -> Result<()> {
        let path = tail.path().to_owned();
        if tail.length() < self.file_bytes {
            tail.check(store)?;
        }
        self.finish_index(&path, indexed..tail.length())?;
        forget(store, slice::from_ref(&path))?;
        if tail.length() == 0 {
            // It would be no valid gzip file.
            fs::remove_file(&path).map_err(|error| Error::io("remove", &path, error))?;
        }
        Ok(())
    }

    /// Leaves the indexer ready for the next file, and returns how much of this one it has done.
    fn stop_indexer(&mut self) -> u64 {
        std::mem::take(&mut self.indexer).wait()
    }

    fn finish_index(&self, path: &Path, rest: Range<u64>) -> Result<()> {
        let failed = |error| Error::io("write the index of", path, error);
        let indexed = (rest.end > 0).then(|| (self.format.index)(path, rest, true));
        match indexed.unwrap_or(Err(ErrorKind::NotFound.into())) {
            Ok(()) => {
                return RealDisk.open_dir(&self.folder).and_then(|it| it.sync()).map_err(failed);
            }
            Err(error) => match error.kind() {
                // It is empty, or is full and has been moved away.
                ErrorKind::NotFound => {}
                ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::UnexpectedEof => {
                    log::warn!("{} is damaged, and gets no index: {error}", path.display());
                }
                _ => return Err(failed(error)),
            },
        }
        (self.format.remove_index)(path).map_err(failed)
    }

    /// `None` if the file is still being written, or has been finished meanwhile.
    fn take_over(&self, store: &Store, path: &Path) -> Result<Option<Tail>> {
        let file = match RealDisk.open_output(path, false) {
            Ok(file) => file,
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::NotFound) => {
                return Ok(None);
            }
            Err(error) => return Err(Error::io("open", path, error)),
        };
        let record = Record::read(store, path)?;
        let is_open = record.is_some_and(|record| !record.is_closed);
        if path.metadata().is_ok_and(|file| is_open || file.len() == 0) {
            return Tail::resume(store, file, path).map(Some);
        }
        record.map_or(Ok(()), |record| self.finish_index(path, 0..record.end.length))?;
        forget(store, &[path.into()]).map(|()| None)
    }

    /// The bytes to append for these pages. They are one write, so a kill cuts them at a block's end.
    fn place(&self, store: &Store, tail: &Tail, pages: &mut [Page]) -> Result<Bytes, WorkError> {
        let file = &*tail.path().file_name().unwrap_or_default().to_string_lossy();
        let (folder, length) = (&*self.folder, tail.length());
        let first = (length == 0).then(|| (self.format.first_record)(file));
        let mut unsaved: Vec<&[u8]> = first.as_deref().into_iter().collect();
        let (mut end, mut spool) = (length + first.as_ref().map_or(0, Vec::len) as u64, None);
        for page in pages {
            if let Some(finish) = page.on_placed.take() {
                finish(
                    page,
                    &Spot { store, file, offset: end, folder, length, unsaved: &unsaved },
                )?;
            }
            for record in &page.records {
                spool = spool.or_else(|| record.is_on_disk().then(|| record.spool()));
                end += record.len() as u64;
                unsaved.push(record);
            }
        }
        let Some(mut spool) = spool else { return Ok(unsaved.concat().into()) };
        unsaved.into_iter().for_each(|record| spool.append(record));
        Ok(spool.finish(usize::MAX)?)
    }
}

/// Whether a file is unfinished, so that its index may lag behind it.
pub fn is_growing(store: &Store, file: &Path) -> Result<bool> {
    Ok(store.value(&value_for(file))?.is_some())
}

fn is_own_name(name: &str) -> bool {
    let middle = name.strip_prefix("seenlog-").and_then(|rest| rest.strip_suffix(".warc.gz"));
    middle.and_then(|middle| middle.split_once('-')).is_some_and(|(time, random)| {
        time.bytes().chain(random.bytes()).all(|byte| byte.is_ascii_hexdigit())
    })
}

fn value_for(file: &Path) -> String {
    format!("{VALUE_PREFIX}{}", file.file_name().unwrap_or_default().display())
}

/// Removes all the values of these files in one step, and their page lists.
fn forget(store: &Store, paths: &[PathBuf]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let mut names = Vec::new();
    for path in paths {
        PageList::remove(&RealDisk, path)?;
        names.extend([value_for(path), output::value_name(path)?]);
    }
    let mut batch = WriteBatch::default();
    names.iter().for_each(|name| batch.set_value((name, None)));
    store.write(Vec::new(), &batch)?;
    store.sync()
}

impl Sink for Archive {
    fn save(
        &mut self,
        store: &Store,
        leases: &[Lease],
        pages: &mut [Page],
    ) -> Result<Option<Bookmark>, WorkError> {
        if pages.iter().all(|page| page.records.is_empty()) {
            return Ok(None);
        }
        let mut tail = self.growing.take().map_or_else(|| self.begin_file(store), Ok)?;
        let appended = self.place(store, &tail, pages).and_then(|bytes| {
            let saved = leases.iter().zip(&*pages).filter(|(_, page)| !page.records.is_empty());
            Ok(tail.append(store, &bytes, saved.map(|(lease, _)| &**lease), self.file_bytes)?)
        });
        match appended {
            Ok(bookmark) => {
                // Another machine may have swept this value up while it was the only one.
                let name = value_for(self.growing.insert(tail).path());
                Ok(bookmark.map(|bookmark| bookmark.with(name, self.folder_name.clone())))
            }
            Err(error) => {
                // The run ends here. If the file cannot be finished now, the next run does it.
                let indexed = self.stop_indexer();
                let _ = tail.rewind(store).and_then(|()| self.finish(store, tail, indexed));
                Err(error)
            }
        }
    }

    fn confirm(&mut self, store: &Store) -> Result<(), WorkError> {
        self.growing.iter_mut().for_each(Tail::confirm);
        let full = self.growing.take_if(|tail| tail.length() >= self.file_bytes);
        let Some(tail) = full else { return Ok(()) };
        let indexed = self.stop_indexer();
        Ok(self.finish(store, tail, indexed)?)
    }

    fn tidy(&mut self) {
        if let Some(tail) = &self.growing {
            self.indexer.follow(tail.path(), tail.length(), self.format.index);
        }
    }

    fn take_back(&mut self, store: &Store) -> Result<(), WorkError> {
        Ok(self.growing.iter_mut().try_for_each(|tail| tail.rewind(store))?)
    }

    fn rescue(&mut self, store: &Store) {
        self.growing.iter_mut().for_each(|tail| tail.rescue(store));
    }

    fn close(&mut self, store: &Store) -> Result<(), WorkError> {
        let indexed = self.stop_indexer();
        self.growing.take().map_or(Ok(()), |tail| self.finish(store, tail, indexed))?;
        // Others that wrote here may have been killed meanwhile, and may never be started again.
        let mut abandoned = self.open_abandoned(store)?.into_iter();
        Ok(abandoned.try_for_each(|tail| self.finish(store, tail, 0))?)
    }
}
