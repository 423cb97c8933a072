//! The place in the archive to which a page's records are about to go.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use crate::store::output::Record;
use crate::{Result, Store};

pub struct Spot<'a> {
    pub store: &'a Store,
    /// The name of the growing file.
    pub file: &'a str,
    pub offset: u64,
    pub(super) folder: &'a Path,
    pub(super) length: u64,
    /// The records that are appended together with the page, and before it.
    pub(super) unsaved: &'a [&'a [u8]],
}

impl Spot<'_> {
    /// The bytes from this offset of one of the folder's files. `None` if they are not there, or if a
    /// crash could cut them off and leave the page's own.
    pub fn read(&self, file: &str, offset: u64) -> Result<Option<Box<dyn BufRead + '_>>> {
        if file == self.file && offset >= self.length {
            let starts = self.unsaved.iter().scan(self.length, |end, record| {
                Some(std::mem::replace(end, *end + record.len() as u64))
            });
            let found = starts.zip(self.unsaved).find(|&(start, _)| start == offset);
            return Ok(found.map(|(_, &record)| Box::new(record) as _));
        }
        let path = self.folder.join(file);
        let Ok(mut input) = File::open(&path) else { return Ok(None) };
        let is_unrecorded = file != self.file
            && Record::read(self.store, &path)?.is_some_and(|record| offset >= record.end.length);
        let is_there = !is_unrecorded && input.seek(SeekFrom::Start(offset)).is_ok();
        Ok(is_there.then(|| Box::new(BufReader::new(input)) as _))
    }
}
