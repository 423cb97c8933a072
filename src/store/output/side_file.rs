//! Copies of bytes that would otherwise be lost.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use super::sync_name;
use crate::disk::{Disk, File};
use crate::{Error, Result};

const CHUNK_BYTES: u64 = 1 << 20;

/// Copies a part of an output to a new file beside `path`, durably, and returns its path.
///
/// It is named after its contents, so a copy that a crash broke off is replaced by the next.
pub fn keep(
    disk: &dyn Disk,
    output: &File,
    part: Range<u64>,
    path: &Path,
    mode: u32,
) -> Result<PathBuf> {
    let mut hash = Xxh3::new();
    read_chunks(output, part.clone(), |chunk, _| {
        hash.update(chunk);
        Ok(())
    })?;
    let mut side = path.as_os_str().to_owned();
    side.push(format!(".kept-{:016x}", hash.digest()));
    let side = PathBuf::from(side);
    let mut created = disk.create_with_mode(&side, mode);
    if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        // The old copy may be the only durable one.
        output.sync()?;
        created = disk.remove(&side).and_then(|()| disk.create_with_mode(&side, mode));
    }
    let copy = created.map_err(|error| Error::io("create", &side, error))?;
    let copied = copy_to(disk, output, part, &File::outside_store(copy, &side));
    if copied.is_err() {
        let _ = disk.remove(&side);
    }
    copied.map(|()| side)
}

/// Writes an output that has lost its name at `path` again. If another file with anything in it has
/// taken that name, it goes to a side file, whose path is returned.
pub fn restore(disk: &dyn Disk, output: &File, path: &Path, mode: u32) -> Result<Option<PathBuf>> {
    let whole = 0..output.size()?;
    let opened = disk.create_with_mode(path, mode).or_else(|_| disk.open_output(path, false));
    match opened.map(|file| File::outside_store(file, path)) {
        Ok(file) if file.size()? == 0 => copy_to(disk, output, whole, &file).map(|()| None),
        _ => keep(disk, output, whole, path, mode).map(Some),
    }
}

fn copy_to(disk: &dyn Disk, from: &File, part: Range<u64>, to: &File) -> Result<()> {
    read_chunks(from, part, |chunk, offset| to.write_all(chunk, offset))?;
    to.sync()?;
    sync_name(disk, to.path())
}

/// Shows each chunk of a part of a file, with its offset in that part.
fn read_chunks(
    file: &File,
    part: Range<u64>,
    mut visit: impl FnMut(&[u8], u64) -> Result<()>,
) -> Result<()> {
    let mut chunk = Vec::new();
    for offset in part.clone().step_by(CHUNK_BYTES as usize) {
        chunk.resize(CHUNK_BYTES.min(part.end - offset) as usize, 0);
        let read = file.read_up_to(&mut chunk, offset)?;
        visit(&chunk[..read], offset - part.start)?;
    }
    Ok(())
}
