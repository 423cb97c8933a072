//! Taking a store elsewhere, as lines of JSON.

mod line;
mod reader;

use std::io::{BufWriter, Read, Write};
use std::path::Path;

use super::handle::{Location, Store};
use super::merging::open_to_merge;
use super::options::Options;
use crate::error::{Error, Result};
use crate::folder::engine::{Engine, Setup};
use crate::folder::tools::{self, MergeReport, Staging};
use crate::location::is_fleet;
use crate::model::Keying;
use crate::model::export::{Header, Line, Sink};
use reader::Reader;

/// Stands in messages where a path would.
pub const EXPORT: &str = "the export";
const BUFFER_BYTES: usize = 128 << 10;

/// # Exporting
impl Store {
    /// Writes all that the store holds as lines of JSON, which [`Options::import`] reads. It works
    /// beside writers, and changes nothing. Entries that are leased are written as pending.
    ///
    /// The lines hold the passwords in URLs, and all payloads and values, so keep them private.
    ///
    /// ```
    /// use seenlog::{Options, Store};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let (here, there) = (folder.path().join("a.seen"), folder.path().join("b.seen"));
    /// let store = Store::open(&here)?;
    /// store.push("https://example.com/")?;
    /// let mut lines = Vec::new();
    /// store.export(&mut lines)?;
    /// assert_eq!(Options::new().import(&there, &lines[..])?.pending, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn export(&self, output: impl Write) -> Result<()> {
        let (mut output, mut lines) = (BufWriter::with_capacity(BUFFER_BYTES, output), 0);
        let failed = |error| Error::io("write", EXPORT, error);
        let mut write = |line: Line| {
            serde_json::to_writer(&mut output, &line).map_err(|error| failed(error.into()))?;
            output.write_all(b"\n").map_err(failed)
        };
        self.export_lines(&mut |line| write(line).map(|()| lines += 1))?;
        write(Line::End { lines })?;
        output.flush().map_err(failed)
    }

    fn export_lines(&self, take: Sink) -> Result<()> {
        let mut setup = Setup::default();
        match self.location() {
            Location::Folder(served) if served.writer().is_err() => {
                return tools::export(served, take);
            }
            Location::Folder(served) => {
                setup.environment.clock = served.read()?.space.clock.clone()
            }
            Location::Client(_) => {}
            #[cfg(feature = "fleet")]
            Location::Fleet(fleet) => return fleet.export(take),
        }
        (setup.config.read_only, setup.environment.disk) = (true, self.disk());
        tools::export(&Engine::open(self.path(), &setup, |_| false)?, take)
    }
}

impl Options {
    /// Adds what [`Store::export`] wrote to the store at `location`, as [`Store::merge_from`] would.
    /// If there is none, it is created with the settings of the export. A folder may have a live writer.
    ///
    /// The input is read to its end before anything is changed. If the import is killed, run it again.
    ///
    /// # Errors
    /// [`Error::Invalid`] for an export that is cut short or malformed, and [`Error::Mismatch`] if
    /// the store has other settings.
    pub fn import(&self, location: impl AsRef<Path>, input: impl Read) -> Result<MergeReport> {
        let (location, mut reader) = (location.as_ref(), Reader::new(input));
        if self.0.config.read_only {
            return Err(Error::ReadOnly { path: crate::location::display(location).into() });
        }
        let (header, settings) = reader.header()?;
        let scratch = is_fleet(location).then(scratch_folder).transpose()?;
        let staging = Staging::begin(scratch.as_ref().map_or(location, |it| it.path()), &self.0)?;
        let keying = Keying(settings.normalization.as_ref());
        staging
            .fill((&header, settings.clone()), &self.0, |take| reader.read_rest(keying, take))?;
        self.merge_staged(location, &staging, &header, reader.id()).map_err(|mut error| {
            if let Error::Mismatch { path, .. } | Error::Unsupported { path, .. } = &mut error
                && path == staging.path()
            {
                *path = EXPORT.into();
            }
            error
        })
    }

    #[cfg_attr(not(feature = "fleet"), expect(unused_variables))]
    fn merge_staged(
        &self,
        location: &Path,
        staging: &Staging,
        header: &Header,
        export_id: u128,
    ) -> Result<MergeReport> {
        let mut options = self.clone().shared(true);
        // Under one id, the keys are in order already.
        options.0.environment.store_id = Some(staging.store_id);
        if is_fleet(location)
            && matches!(Store::open_read_only(location), Err(Error::NotFound { .. }))
        {
            let config = &mut options.0.config;
            config.capacity = config.capacity.or(header.fleet_hash().map(|hash| hash.capacity));
            config.history = config.history.or(Some(header.history));
        }
        let store = open_to_merge(location, &[staging.path()], &options)?;
        if header.history && header.bitmap.is_none() && !store.keeps_history() {
            log::warn!("{} keeps no history, so the export's is left out", store.path().display());
        }
        let added = match store.location() {
            Location::Folder(served) => tools::import_staged(served),
            Location::Client(client) => client.import_staged(),
            #[cfg(feature = "fleet")]
            Location::Fleet(fleet) => store.merge_into(fleet, &[staging.path()], Some(export_id)),
        };
        let closed = store.close();
        added.and_then(|added| closed.map(|()| added))
    }
}

/// A fleet has no folder of its own.
fn scratch_folder() -> Result<tempfile::TempDir> {
    let made = tempfile::TempDir::with_prefix("seenlog-import-");
    made.map_err(|error| Error::io("create a folder in", std::env::temp_dir(), error))
}
