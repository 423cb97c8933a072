//! Read-only mappings of finished files.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::Mmap;

use super::Mapping;
use crate::disk::platform::file as platform;

pub fn finished_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: a mapped file must not change. Only sealed files are mapped: they are written
    // once under a fresh name, and are cut down after their removal only if no handle holds them.
    // This file's handle does, and outlives every use of the mapping.
    unsafe { Mmap::map(file) }
}

impl Mapping for Mmap {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn will_need(&self, range: Range<usize>) {
        platform::will_need(self, range);
    }

    fn expect_random_access(&self) {
        platform::expect_random_access(self);
    }
}
