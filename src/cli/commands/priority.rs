//! `seenlog priority`.

use std::ffi::OsString;

use crate::cli::store_args::{self, Keys, WriteArgs};
use crate::cli::term::{Outcome, Output, Progress, units};
use crate::model::{Filter, Sweep};

const AFTER_HELP: &str = "\
In a folder, they go after the entries that have that priority already. An entry that is being
fetched stays as it is, and so does a link that is found later.

Examples:
  seenlog priority crawl.seen 'https://example.com/docs/*' 10
  seenlog priority crawl.seen '*/archive/*' -1";

/// Change the priority of the pending entries that match
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,

    /// A URL, or a pattern for the whole URL: * is any text, and ? is one character
    glob: OsString,

    /// Higher is leased first. An entry has 0 unless it was given another
    #[arg(allow_negative_numbers = true)]
    priority: i32,
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open(Keys::Any)?;
    let progress = Progress::spinner("changing");
    let glob = Filter::Glob(args.glob.into_encoded_bytes().into());
    let outcome = store.sweep(Sweep::Prioritize(args.priority), glob);
    let count = units::show_count_of(store_args::close(store, outcome)?, "entry", "entries");
    drop(progress);
    Output::print(&format!("gave {count} the priority {}", args.priority))
}
