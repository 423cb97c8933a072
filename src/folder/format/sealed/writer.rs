use serde::Serialize;

use super::reader::SealedFile;
use super::{Files, PAGE_BYTES};
use crate::disk::{Draft, File, FileName, Kind};
use crate::error::Result;
use crate::folder::format::checksum::Checksum;
use crate::folder::format::envelope::{Version, seal};
use crate::folder::format::v1::Footer;

/// A long file is synced as it grows. Otherwise its last sync would flood the disk, and the
/// journal's syncs would queue behind it.
const SYNC_EVERY_BYTES: u64 = 8 << 20;

/// Writes a sealed file from start to end. Dropping it removes the file.
pub struct SealedWriter<'a> {
    files: &'a Files,
    file: File,
    draft: Draft,
    kind: Kind,
    number: u64,
    buffer: Vec<u8>,
    page_sums: Vec<u8>,
    written: u64,
    synced: u64,
}

impl<'a> SealedWriter<'a> {
    pub fn create(files: &'a Files, kind: Kind) -> Result<Self> {
        let number = files.take_number();
        let (file, draft) = files.folder.create(&FileName::Numbered(kind, number))?;
        let (buffer, page_sums) = Default::default();
        Ok(Self { files, file, draft, kind, number, buffer, page_sums, written: 0, synced: 0 })
    }

    /// The length of the body so far.
    pub fn position(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(filling) = bytes.split_off(..self.files.buffer_bytes - self.buffer.len()) {
            self.buffer.extend_from_slice(filling);
            self.flush()?;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Pads the body with zeros to a multiple of `bytes`, which is at most a page.
    pub fn align(&mut self, bytes: usize) -> Result<()> {
        let padding = self.position().next_multiple_of(bytes as u64) - self.position();
        self.write(&[0; PAGE_BYTES][..padding as usize])
    }

    fn flush(&mut self) -> Result<()> {
        let checksum = Checksum::for_file(self.files.store_id, self.number);
        let offsets = (self.written..).step_by(PAGE_BYTES);
        for (page, offset) in self.buffer.chunks(PAGE_BYTES).zip(offsets) {
            self.page_sums.extend(checksum.at(offset, page).to_le_bytes());
        }
        self.file.write_all(&self.buffer, self.written)?;
        self.written = self.position();
        self.buffer.clear();
        if self.written - self.synced >= SYNC_EVERY_BYTES {
            self.file.sync()?;
            self.synced = self.written;
        }
        Ok(())
    }

    /// Ends the file with a footer that holds `contents`, syncs it, and opens it for reading.
    /// Its name is not yet durable.
    pub fn finish(mut self, contents: &impl Serialize) -> Result<(SealedFile, Draft)> {
        self.flush()?;
        let Self { files: &Files { store_id, .. }, file, draft, kind, number, .. } = self;
        let body_bytes = self.written;
        let footer =
            seal(kind.magic(), Version::LATEST, &Footer { store_id, number, body_bytes, contents });
        let mut ending = self.page_sums;
        ending.extend_from_slice(&footer);
        ending.extend((footer.len() as u32).to_le_bytes());
        file.write_all(&ending, body_bytes)?;
        file.sync()?;
        Ok((SealedFile::map(file, store_id, number, body_bytes)?, draft))
    }
}
