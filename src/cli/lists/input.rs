//! The lists that a user names, looked at before a store is touched.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use same_file::Handle;

use super::chunk::Chunk;
use super::decode::refuse_binary;
use super::error::{LineError, ListError};
use super::reading::Reading;
use super::records::RecordReader;
use crate::disk::platform::process;

/// Lists that were checked, and how to read them. A `Feed` does the reading.
pub struct Input {
    pub sources: Vec<Source>,
    /// Their size on disk, unless one is a pipe.
    pub total_bytes: Option<u64>,
    pub(super) reading: Reading,
}

impl Input {
    /// Refuses a missing, binary or unsuitable list. No path at all, or `-`, is standard input.
    pub fn check(paths: &[PathBuf], reading: Reading) -> Result<Self, ListError> {
        let mut sources: Vec<_> = paths.iter().cloned().map(Source::named).collect();
        if sources.is_empty() {
            sources.push(Source::Stdin);
        }
        let mut total_bytes = Some(0);
        for source in &sources {
            let bytes = source.check(&reading).map_err(|error| source.failure(&error, &reading))?;
            total_bytes = total_bytes.zip(bytes).map(|(total, bytes)| total + bytes);
        }
        Ok(Self { sources, total_bytes, reading })
    }

    /// Keeps the record that each key was taken from, and the header of a table.
    pub fn with_records(mut self) -> Self {
        self.reading.keeps_records = true;
        self
    }

    pub fn reads_stdin(&self) -> bool {
        self.sources.iter().any(|source| matches!(source, Source::Stdin))
    }

    /// Makes the named pipes take one writer after another. As they then never end, each becomes
    /// an input of its own, to be read beside the rest.
    pub fn follow_pipes(self) -> Vec<Self> {
        let part = |sources| Self { sources, total_bytes: None, reading: self.reading.clone() };
        let (mut inputs, mut rest) = (Vec::new(), Vec::new());
        for source in self.sources {
            match source {
                Source::File(path) if process::is_pipe(&path) => {
                    inputs.push(part(vec![Source::FollowedPipe(path)]));
                }
                source => rest.push(source),
            }
        }
        inputs.push(part(rest));
        inputs
    }
}

pub enum Source {
    Stdin,
    File(PathBuf),
    /// A named pipe that is opened anew for each writer.
    FollowedPipe(PathBuf),
}

impl Source {
    fn named(path: PathBuf) -> Self {
        if path.as_os_str() == "-" { Self::Stdin } else { Self::File(path) }
    }

    /// Returns the source's size, if it has one.
    fn check(&self, reading: &Reading) -> Result<Option<u64>, LineError> {
        let metadata = match (self.metadata(), self) {
            // A console on Windows has none.
            (Err(_), Self::Stdin) => return Ok(None),
            (metadata, _) => metadata?,
        };
        if metadata.is_dir() {
            return Err(io::Error::other("it is a folder, not a file").into());
        }
        // A pipe can be read only once, and opening a named one waits for its writer.
        if let (Self::File(path), true) = (self, metadata.is_file()) {
            let file = File::open(path)?;
            if !reading.raw {
                refuse_binary(file, reading.skip_invalid)?;
            }
            if !reading.takes_whole_lines() {
                refuse_unsuitable(File::open(path)?, reading)?;
            }
        }
        Ok(metadata.is_file().then_some(metadata.len()))
    }

    pub(super) fn open(&self) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Stdin => Box::new(io::stdin()),
            Self::File(path) => Box::new(File::open(path)?),
            Self::FollowedPipe(path) => Box::new(process::open_pipe(path)?),
        })
    }

    /// Whether it is the regular file that standard output goes to.
    pub fn is_stdout(&self) -> bool {
        let handle = match self {
            // Opening a named pipe would wait for its writer.
            _ if !self.metadata().is_ok_and(|metadata| metadata.is_file()) => return false,
            Self::Stdin => Handle::stdin(),
            Self::File(path) | Self::FollowedPipe(path) => Handle::from_path(path),
        };
        matches!((handle, Handle::stdout()), (Ok(own), Ok(stdout)) if own == stdout)
    }

    fn metadata(&self) -> io::Result<fs::Metadata> {
        match self {
            Self::Stdin => Handle::stdin()?.as_file().metadata(),
            Self::File(path) | Self::FollowedPipe(path) => fs::metadata(path),
        }
    }

    pub(super) fn failure(&self, error: &LineError, reading: &Reading) -> ListError {
        let hint = match error {
            _ if error.is_skippable() => " (--skip-invalid skips such lines)",
            LineError::Io(cause) => crate::error::advise_on(cause),
            LineError::Truncated { .. } | LineError::Corrupt { .. } => "; get a whole copy of it",
            LineError::Broken { .. } => "; mend the file there, and run this again",
            _ => "",
        };
        let way_out = match error {
            LineError::Invalid { .. } | LineError::Broken { .. } | LineError::Unsuitable(_)
                if reading.guesses =>
            {
                "; if each line is one key, give --lines"
            }
            _ => "",
        };
        ListError(format!("cannot read {self}: {error}{hint}{way_out}"))
    }
}

/// Reads up to the first key, to refuse a missing column or a sitemap index. Other errors are left
/// to the feed, which reports them after the keys before them.
fn refuse_unsuitable(file: File, reading: &Reading) -> Result<(), LineError> {
    let mut reader = RecordReader::new(file, reading, 8 << 10)?;
    match reader.read_or_skip(&mut Chunk::default(), None::<fn(LineError)>) {
        Err(error @ LineError::Unsuitable(_)) => Err(error),
        _ => Ok(()),
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("standard input"),
            Self::File(path) | Self::FollowedPipe(path) => path.display().fmt(f),
        }
    }
}
