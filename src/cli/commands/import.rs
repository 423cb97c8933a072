//! `seenlog import`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use crate::cli::import_from;
use crate::cli::store_args::{Keys, WriteArgs};
use crate::cli::term::{Failure, Outcome, Progress, units};
use crate::{Error, is_fleet};

const AFTER_HELP: &str = "\
If there is no STORE, it is created with the settings of the export. Otherwise it gains what a merge
would give it, and may have a live writer. An export that is cut short is refused, and changes
nothing. If an import is killed, run it again.

Examples:
  seenlog import crawl.seen crawl.jsonl.zst
  seenlog export crawl.seen | seenlog import redis://host:6379/0#crawl";

/// Read what `seenlog export` wrote into a store
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,

    /// The export: plain, gzip or zstd. None, or -, is standard input
    file: Option<PathBuf>,

    /// The number of keys to size a new fleet for, such as 100M or 1e9
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    capacity: Option<u64>,
}

pub fn run(Args { store, file, capacity }: Args) -> Outcome {
    let (location, file) = (&store.read.location, file.filter(|file| file.as_os_str() != "-"));
    let usage = |cause: &str| Err(Failure::Usage(cause.into()));
    if capacity.is_some() && !is_fleet(location) {
        return usage("--capacity is for a new fleet: a new folder takes the export's settings");
    }
    if !is_fleet(location) && location.is_file() {
        let cause = "it is a file, and a store is a folder (STORE comes before FILE)".into();
        return Err(Error::NotAStore { path: location.into(), cause }.into());
    }
    if file.is_none() && io::stdin().is_terminal() {
        return usage("there is nothing to import: name a FILE, or pipe an export in");
    }
    let name = file.as_ref().map_or("standard input".into(), |file| file.display().to_string());
    let (mut options, progress) = (store.options(Keys::Any), Progress::spinner("importing"));
    options.0.config.capacity = capacity;
    // The input can be read only once, so any wait for the store comes first.
    if !is_fleet(location) && options.0.folder(location)?.has_live_writer() {
        store.when_unlocked(|| match options.clone().shared(true).open(location) {
            Err(error @ Error::Locked { .. }) => Err(error),
            _ => Ok(()),
        })?;
    }
    let added = import_from(&options, location, file.as_deref()).map_err(|error| match error {
        Error::Invalid { what: "export", cause } => {
            Failure::Failed(format!("cannot import {name}: {cause}"))
        }
        Error::Mismatch { .. } => Failure::Failed(format!(
            "cannot import {name}: {error}; name a new store, or one with the same settings"
        )),
        error => error.into(),
    })?;
    let contents = units::describe_contents(added.keys, added.pending, added.failed);
    progress.finish(format_args!("added {contents} from {name}"));
    Ok(())
}
