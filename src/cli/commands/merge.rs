//! `seenlog merge`.

use std::path::PathBuf;

use crate::cli::store_args::{self, Keys, WriteArgs};
use crate::cli::term::{Failure, Outcome, Progress, units};
use crate::store::open_to_merge;
use crate::{Error, is_fleet};

const AFTER_HELP: &str = "\
STORE gains all or nothing; the others are only read, and may have live writers. Pending and failed
entries come too, unless STORE holds one for the same key. If there is no STORE, it is created with
the settings of the first OTHER. Stores whose mode, bitmap size, key scheme, normalising rules,
grouping or expiry differ are refused.

STORE may be a fleet. That merge is not atomic: if it is interrupted, run it again.

Examples:
  seenlog merge crawl.seen laptop.seen
  seenlog merge all.seen shard-*.seen
  seenlog merge redis://host:6379/0#crawl crawl.seen";

/// Add the keys and entries of other stores to one
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,

    /// The stores to take in
    #[arg(value_name = "OTHER", required = true, value_parser = store_args::location_parser())]
    others: Vec<PathBuf>,

    /// The number of keys to size a new fleet for, such as 100M or 1e9
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    capacity: Option<u64>,
}

pub fn run(Args { store, others, capacity }: Args) -> Outcome {
    let location = &store.read.location;
    let mut options = store.options(Keys::Any).create(true);
    options.0.config.capacity = capacity;
    let stores = units::show_count_of(others.len() as u64, "store", "stores");
    let progress = Progress::spinner(format!("merging {stores}"));
    if capacity.is_some() && !is_fleet(location) {
        let cause =
            "--capacity is for a new fleet: a new store takes the settings of the first OTHER";
        return Err(Failure::Usage(cause.to_owned()));
    }
    let opened = store.when_unlocked(|| open_to_merge(location, &others, &options));
    let store = opened.map_err(|failure| match failure {
        Failure::Store(error) => explain(error),
        failure => failure,
    })?;
    let added = store.merge_from(&others).map_err(explain);
    let added = store_args::close(store, added)?;
    let contents = units::describe_contents(added.keys, added.pending, added.failed);
    progress.finish(format_args!("added {contents} from {stores}"));
    Ok(())
}

/// Here a mismatch is between stores, so the usual advice to leave a flag out would mislead.
fn explain(error: Error) -> Failure {
    match error {
        Error::Mismatch { .. } => Failure::Failed(format!(
            "cannot merge: {error}; name stores that were created with the same settings"
        )),
        error => error.into(),
    }
}
