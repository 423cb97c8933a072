//! An export as a file: private, whole and compressed when it is written, and decoded when it is read.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use flate2::write::GzEncoder;

use super::lists::{LineError, Text};
use super::term::signals;
use crate::disk::platform::sync::{sync_file, sync_folder};
use crate::{Error, MergeReport, Options, Result, Store};

const EXPORT_START: &[u8] = b"{\"seenlog\":";

/// Takes the place of an older export at `path` once it is whole.
pub fn export_to(store: &Store, path: &Path) -> Result<()> {
    let failed = |error| Error::io("write", path, error);
    if is_special(path) {
        return write(store, &File::create(path).map_err(failed)?, path);
    }
    if holds_other_data(path).map_err(failed)? {
        let cause = "is there already, and is no export: name another file, or remove it";
        return Err(Error::invalid("file", format!("{} {cause}", path.display())));
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let folder = target.parent().unwrap_or(&target);
    // A temporary file is private from the start.
    let file = tempfile::NamedTempFile::with_prefix_in(".seenlog-export-", folder);
    let file = file.map_err(|error| failed(error.kind().into()))?;
    write(store, file.as_file(), path)?;
    file.persist(&target).map_err(|error| failed(error.into()))?;
    // Not every system can sync a folder.
    let _ = File::open(folder).and_then(|folder| sync_folder(&folder));
    Ok(())
}

/// As a crawl's output does, or a file of a store.
fn holds_other_data(path: &Path) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    let (is_empty, mut start) = (file.metadata()?.len() == 0, [0; EXPORT_START.len()]);
    let is_read =
        Text::decode(Box::new(file)).is_ok_and(|mut it| it.bytes.read_exact(&mut start).is_ok());
    Ok(!(is_empty || is_read && start == EXPORT_START))
}

/// Whether it is a pipe or a device, which a rename would replace and not write to.
pub(super) fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

/// Compresses as the name says.
pub(super) fn write(store: &Store, file: &File, name: &Path) -> Result<()> {
    let failed = |error| Error::io("write", name, error);
    let export = |output: &mut dyn Write| {
        store.export(UntilSignal(output)).map_err(|error| match error {
            Error::Io { action: "write", source, .. } => failed(source),
            error => error,
        })
    };
    match name.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => {
            let mut output = GzEncoder::new(file, flate2::Compression::fast());
            export(&mut output)?;
            output.finish().map_err(failed)?;
        }
        Some("zst") => {
            let mut output = zstd::Encoder::new(file, 0).map_err(failed)?;
            output.include_checksum(true).map_err(failed)?;
            export(&mut output)?;
            output.finish().map_err(failed)?;
        }
        _ => export(&mut { file })?,
    }
    let is_regular = file.metadata().is_ok_and(|metadata| metadata.is_file());
    if is_regular { sync_file(file).map_err(failed) } else { Ok(()) }
}

struct UntilSignal<'a>(&'a mut dyn Write);

impl Write for UntilSignal<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if signals::count() > 0 { Err(io::Error::other("stopped")) } else { self.0.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// With no `file`, it reads standard input.
pub fn import_from(options: &Options, location: &Path, file: Option<&Path>) -> Result<MergeReport> {
    let unreadable = |error| {
        let cause = match error {
            LineError::Io(error) => {
                return Error::io("read", file.unwrap_or("standard input".as_ref()), error);
            }
            LineError::Truncated { .. } => {
                "it is cut short: get a whole copy, or export again".into()
            }
            LineError::Corrupt { format, cause, .. } => {
                format!("its {format} data is corrupt ({cause}): get a whole copy, or export again")
            }
            error => error.to_string(),
        };
        Error::invalid("export", cause)
    };
    let source: Box<dyn Read> = match file {
        Some(path) => Box::new(File::open(path).map_err(|error| unreadable(error.into()))?),
        None => Box::new(io::stdin().lock()),
    };
    let mut text = Text::decode(source).map_err(unreadable)?;
    options.import(location, &mut text.bytes).map_err(|error| match error {
        Error::Io { path, source, .. } if path.as_os_str() == crate::store::EXPORT => {
            unreadable(text.explain(source, 0))
        }
        error => error,
    })
}
