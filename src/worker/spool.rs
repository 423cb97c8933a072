//! Bytes that wait in memory while there is room, and otherwise in a file that has no name.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::Mmap;

use crate::disk::map::finished_file;
use crate::{Error, Result};

/// More than this always goes to the disk.
pub const LARGE_BYTES: usize = 4 << 20;
/// What a spool that has a file gathers for one write.
const CHUNK_BYTES: usize = 256 << 10;
/// Less than this is not worth a write.
const SMALL_BYTES: usize = 8 << 10;

/// What the spools of one run share.
pub struct Spools {
    folder: PathBuf,
    room_bytes: usize,
    held_bytes: AtomicUsize,
}

impl Spools {
    pub fn new(folder: PathBuf, room_bytes: usize) -> Arc<Self> {
        Arc::new(Self { folder, room_bytes, held_bytes: AtomicUsize::new(0) })
    }

    pub fn open(self: &Arc<Self>) -> Spool {
        Spool { share: Share { spools: Some(self.clone()), bytes: 0 }, ..Spool::default() }
    }
}

/// The memory that one buffer takes of the room.
#[derive(Default)]
struct Share {
    spools: Option<Arc<Spools>>,
    bytes: usize,
}

impl Share {
    /// Returns whether all the shares still fit.
    fn resize(&mut self, bytes: usize) -> bool {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        self.spools.as_ref().is_none_or(|spools| {
            spools.held_bytes.fetch_add(change, Relaxed).wrapping_add(change) <= spools.room_bytes
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// Bytes that are being gathered. The default keeps them all in memory.
///
/// No write fails. An error waits for [`Self::finish`], so that it is not taken for the source's.
#[derive(Default)]
pub struct Spool {
    /// What follows the bytes in the file. Whoever adds to it must heed [`Self::is_full`].
    pub buffer: Vec<u8>,
    file: Option<io::Result<File>>,
    spilled: usize,
    share: Share,
}

impl Spool {
    pub fn len(&self) -> usize {
        self.spilled + self.buffer.len()
    }

    /// Whether it is time to [`Self::spill`].
    pub fn is_full(&mut self) -> bool {
        let has_room = self.share.resize(self.buffer.len());
        self.buffer.len() > if has_room { self.most_buffered() } else { SMALL_BYTES }
    }

    /// Whether so much waits for the disk that this must not wait too.
    pub fn is_overdue(&self) -> bool {
        (self.share.spools.as_ref())
            .is_some_and(|it| it.held_bytes.load(Relaxed) / 2 > it.room_bytes)
    }

    fn most_buffered(&self) -> usize {
        match (&self.share.spools, &self.file) {
            (None, _) => usize::MAX,
            (_, None) => LARGE_BYTES,
            (_, Some(_)) => CHUNK_BYTES,
        }
    }

    pub fn spill(&mut self) {
        let buffer = std::mem::take(&mut self.buffer);
        self.spill_bytes(&buffer);
        self.share.resize(0);
    }

    fn spill_bytes(&mut self, bytes: &[u8]) {
        let folder = &self.share.spools.as_ref().expect("the default is never full").folder;
        let file = self.file.take().unwrap_or_else(|| tempfile::tempfile_in(folder));
        self.file = Some(file.and_then(|mut file| file.write_all(bytes).map(|()| file)));
        self.spilled += bytes.len();
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if self.buffer.len() + bytes.len() <= self.most_buffered() {
            return self.buffer.extend_from_slice(bytes);
        }
        self.spill();
        self.spill_bytes(bytes);
    }

    /// Replaces some of its first bytes, once the last have been added.
    pub fn overwrite(&mut self, offset: usize, bytes: &[u8]) {
        if self.file.is_none() {
            return self.buffer[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        self.spill();
        let write = |mut file: File| {
            file.seek(SeekFrom::Start(offset as u64))?;
            file.write_all(bytes).map(|()| file)
        };
        self.file = self.file.take().map(|file| file.and_then(write));
    }

    /// At most so many of its bytes. It may have to write the last of them.
    pub fn finish(mut self, most: usize) -> Result<Bytes> {
        if self.file.is_some() && !self.buffer.is_empty() {
            self.spill();
        }
        let length = self.len().min(most);
        let Self { buffer, file, mut share, .. } = self;
        share.resize(buffer.len());
        let map = file.map(|file| finished_file(&file?)).transpose().map_err(|error| {
            let folder = &share.spools.as_ref().expect("it had a file").folder;
            Error::io("keep a large page in", folder, error)
        })?;
        Ok(Bytes { buffer, map, length, share })
    }

    /// Whether [`Self::finish`] has anything to do with the disk.
    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a spool has gathered.
pub struct Bytes {
    buffer: Vec<u8>,
    map: Option<Mmap>,
    length: usize,
    share: Share,
}

impl Bytes {
    /// For what is made from these bytes.
    pub fn spool(&self) -> Spool {
        self.share.spools.as_ref().map_or_else(Spool::default, Spools::open)
    }

    pub fn is_on_disk(&self) -> bool {
        self.map.is_some()
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(buffer: Vec<u8>) -> Self {
        Self { length: buffer.len(), buffer, map: None, share: Share::default() }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map.as_deref().unwrap_or(&self.buffer)[..self.length]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_go_to_the_disk_when_they_are_large_or_the_room_is_taken() {
        let folder = tempfile::tempdir().unwrap();
        let spools = Spools::new(folder.path().into(), 100_000);
        let gather = |length: usize| {
            let mut spool = spools.open();
            for _ in 0..length / 10_000 {
                spool.buffer.extend([7; 10_000]);
                if spool.is_full() {
                    spool.spill();
                }
            }
            spool.overwrite(1, b"ab");
            spool.finish(length - 1).unwrap()
        };
        let (first, second) = (gather(90_000), gather(90_000));
        assert!(!first.is_on_disk() && second.is_on_disk());
        assert_eq!((&*first, first.len(), &first[..4]), (&*second, 89_999, &b"\x07ab\x07"[..]));
        drop((first, second));
        assert!(!gather(90_000).is_on_disk());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);

        let mut spool = Spools::new(folder.path().join("gone"), usize::MAX).open();
        spool.append(&vec![0; LARGE_BYTES + 1]);
        assert!(spool.finish(usize::MAX).err().unwrap().to_string().contains("a large page"));
    }
}
