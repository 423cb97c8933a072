//! Read-only mappings of finished files.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

#[cfg(unix)]
use memmap2::Advice;
use memmap2::Mmap;

use super::Mapping;

pub fn finished_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: a mapped file must not change. Only sealed files are mapped: they are written
    // once under a fresh name, and are cut down after their removal only if no handle holds them.
    // This file's handle does, and outlives every use of the mapping. A spool's file has no name,
    // and is closed once it is mapped.
    unsafe { Mmap::map(file) }
}

impl Mapping for Mmap {
    fn bytes(&self) -> &[u8] {
        self
    }

    #[cfg(unix)]
    fn will_need(&self, range: std::ops::Range<usize>) {
        // Linux heeds no more at a time than the disk's read-ahead, which is this by default.
        const STRETCH_BYTES: usize = 128 << 10;
        let end = range.end.min(self.len());
        for start in (range.start..end).step_by(STRETCH_BYTES) {
            // Advice that is refused costs speed alone.
            let _ = self.advise_range(Advice::WillNeed, start, STRETCH_BYTES.min(end - start));
        }
    }

    #[cfg(unix)]
    fn expect_random_access(&self) {
        let _ = self.advise(Advice::Random);
    }
}
