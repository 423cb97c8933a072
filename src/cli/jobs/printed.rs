//! The lines that a command printed, kept until it is known whether they count.

use std::io::{self, Seek, Write};
use std::{env, mem};

use tempfile::SpooledTempFile;

use super::resolve::Base;
use crate::cli::lists::{Chunk, LineError, LineReader};
use crate::cli::term::units::show_size;
use crate::worker::{Link, Page, Verdict, WorkError};
use crate::{Entry, Store};

/// Output past this waits in a temporary file.
const IN_MEMORY_BYTES: usize = 256 << 10;
/// Output past this fails the attempt, before it fills the disk.
const LIMIT_BYTES: u64 = 1 << 30;
const CHUNK_BYTES: usize = 256 << 10;
/// Links past this, as a page counts them, are pushed ahead of their page.
const HELD_LINK_BYTES: usize = 2 << 20;

/// Warns now, and not at the first long page, if long output has nowhere to wait.
pub fn check_temporary_folder() {
    if let Err(error) = tempfile::tempfile().and_then(|mut file| file.write_all(b"\n")) {
        log::warn!(
            "cannot use the temporary folder {}: {error}; a command that prints more than {} will \
             fail, so set TMPDIR to another",
            env::temp_dir().display(),
            show_size(IN_MEMORY_BYTES as u64),
        );
    }
}

pub struct Printed {
    output: SpooledTempFile,
    bytes: u64,
    raw: bool,
}

impl Printed {
    pub fn new(raw: bool) -> Self {
        Self { output: SpooledTempFile::new(IN_MEMORY_BYTES), bytes: 0, raw }
    }

    /// Keeps more output, or gives the reason why the attempt fails.
    pub fn append(&mut self, text: &[u8]) -> Result<(), String> {
        let too_long = |bytes| format!("the command printed more than {}", show_size(bytes));
        if let Err(error) = self.output.write_all(text) {
            let next_step = match error.kind() {
                io::ErrorKind::FileTooLarge => "raise `ulimit -f`",
                _ => "set TMPDIR to a folder with room",
            };
            return Err(format!(
                "{}, and {} took no more: {error}; {next_step} if the page is meant to be so long",
                too_long(self.bytes),
                env::temp_dir().display(),
            ));
        }
        self.bytes += text.len() as u64;
        if self.bytes > LIMIT_BYTES {
            return Err(format!("{}: print only links", too_long(LIMIT_BYTES)));
        }
        Ok(())
    }

    /// Reads it all, so that invalid output pushes nothing, and returns the first fault. If there
    /// is a `skip`, it takes the faults that spoil only one line.
    pub fn check(&mut self, skip: Option<impl Fn(LineError)>) -> io::Result<Option<LineError>> {
        let checked = self.reader().and_then(|mut reader| {
            let mut chunk = Chunk::default();
            while reader.read_or_skip(&mut chunk, skip.as_ref())? {}
            Ok(())
        });
        match checked {
            Err(LineError::Io(error)) => Err(error),
            checked => Ok(checked.err()),
        }
    }

    /// The page that has the valid lines as its links. Of very many, it has only the last, and the
    /// others are pushed now. After a crash in between, the command runs again.
    pub fn into_verdict(mut self, store: &Store, entry: &Entry) -> Result<Verdict, WorkError> {
        let unread = |error| {
            WorkError::System(format!(
                "cannot read a command's output: {error}: check the folder in TMPDIR"
            ))
        };
        let base = Some(Base::of(entry.url())).filter(|base| base.is_of_web_page && !self.raw);
        let depth = Some(entry.depth().saturating_add(1));
        // A command may do more than print, so few must be repeated after a kill.
        let mut page = Page { is_awaited: true, ..Page::default() };
        let (mut reader, mut chunk) = (self.reader().map_err(unread)?, Chunk::default());
        while reader.read_or_skip(&mut chunk, Some(drop)).map_err(unread)? {
            for line in chunk.lines() {
                let url = base.as_ref().map_or(Some(line.into()), |base| base.resolve(line));
                let Some(url) = url.map(Vec::from) else { continue };
                if page.links.bytes() > HELD_LINK_BYTES {
                    store.push_many(&mem::take(&mut page.links).pushes())?;
                }
                if let Err(reason) = page.links.add(Link { url, depth, ..Link::default() }) {
                    return Ok(Verdict::Fail(reason));
                }
            }
        }
        Ok(Verdict::Done(page))
    }

    fn reader(&mut self) -> Result<LineReader<'_>, LineError> {
        self.output.rewind()?;
        LineReader::new(&mut self.output, self.raw, CHUNK_BYTES)
    }
}
