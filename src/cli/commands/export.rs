//! `seenlog export`.

use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::Error;
use crate::cli::export_file;
use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::{Failure, Outcome, Progress, signals};

const AFTER_HELP: &str = "\
It writes the settings, hosts, rules, values, keys, entries and history, and `seenlog import` reads
them. It works beside a live writer, and changes nothing. The lines hold the passwords in URLs, so
only you can read a FILE that it makes. That replaces an older export, and no other file.

Examples:
  seenlog export crawl.seen crawl.jsonl.zst
  seenlog export redis://host:6379/0#crawl | seenlog import crawl.seen";

/// Write all that a store holds as lines of JSON
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// Where to write: compressed if the name ends in .gz or .zst. None, or -, is standard output
    file: Option<PathBuf>,
}

pub fn run(Args { store, file }: Args) -> Outcome {
    let file = file.filter(|file| file.as_os_str() != "-");
    if file.is_none() && io::stdout().is_terminal() {
        let cause = "an export is not for a terminal: name a FILE, or pipe it to a program";
        return Err(Failure::Usage(cause.into()));
    }
    // A signal must leave the time to remove an unfinished file.
    if file.as_deref().is_some_and(|path| !export_file::is_special(path)) {
        signals::catch()?;
    }
    let (store, progress) = (store.open(Keys::Any)?, Progress::spinner("exporting"));
    let name = file.as_deref().unwrap_or(Path::new("standard output"));
    let written = match &file {
        Some(path) => export_file::export_to(&store, path),
        None => Handle::stdout()
            .map_err(|error| Error::io("open", name, error))
            .and_then(|stdout| export_file::write(&store, stdout.as_file(), name)),
    };
    let written = written.map_err(|error| match error.io_kind() {
        Some(ErrorKind::BrokenPipe) => Failure::OutputClosed,
        _ => signals::check().err().unwrap_or(error.into()),
    });
    store_args::close(store, written)?;
    progress.finish(format_args!("exported to {}", name.display()));
    Ok(())
}
