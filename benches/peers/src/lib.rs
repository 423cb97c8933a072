//! The job that every peer does: what `seenlog dedup` does, on another kind of set.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use md5::{Digest, Md5};

/// A durable peer prints this many lines' worth, then syncs.
const COMMIT_LINES: u64 = 10_000;
const BUFFER_BYTES: usize = 1 << 20;

pub trait SeenSet {
    /// Adds a key, and returns whether it was new.
    fn insert(&mut self, key: &[u8]) -> Result<bool>;

    /// Makes the keys added so far durable, if this set can.
    fn commit(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn md5(key: &[u8]) -> [u8; 16] {
    Md5::digest(key).into()
}

/// Prints the new lines of `input`, and then their number on standard error for the runner to
/// check. Every line of `input` ends with LF and fits the buffer.
pub fn dedup(set: &mut impl SeenSet, input: &Path) -> Result<()> {
    let mut file = File::open(input).with_context(|| format!("cannot open {}", input.display()))?;
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    let mut buffer = vec![0; BUFFER_BYTES];
    let (mut filled, mut lines, mut new_lines) = (0, 0, 0u64);
    while let read @ 1.. = file.read(&mut buffer[filled..])? {
        filled += read;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &buffer[..filled]) {
            if set.insert(&buffer[start..end])? {
                output.write_all(&buffer[start..=end])?;
                new_lines += 1;
            }
            start = end + 1;
            lines += 1;
            if lines % COMMIT_LINES == 0 {
                output.flush()?;
                set.commit()?;
            }
        }
        buffer.copy_within(start..filled, 0);
        filled -= start;
    }
    output.flush()?;
    set.commit()?;
    eprintln!("{new_lines}");
    Ok(())
}
