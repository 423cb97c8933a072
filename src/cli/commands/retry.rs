//! `seenlog retry`.

use std::ffi::OsString;

use crate::cli::store_args::{self, Keys, WriteArgs};
use crate::cli::term::{Outcome, Output, Progress, units};

const AFTER_HELP: &str = "\
Each has all its attempts before it again.

Examples:
  seenlog retry crawl.seen && seenlog work crawl.seen -- ./fetch
  seenlog retry crawl.seen 'https://example.com/*'";

/// Make the failed entries pending again
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,

    /// Only those whose whole URL matches: * is any text, and ? is one character
    glob: Option<OsString>,
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open(Keys::Any)?;
    let progress = Progress::spinner("requeueing");
    let outcome = match &args.glob {
        Some(glob) => store.retry_matching(|entry| entry.matches(glob.as_encoded_bytes())),
        None => store.retry_failed(),
    };
    let count = store_args::close(store, outcome)?;
    drop(progress);
    Output::print(&format!("requeued {}", units::show_count_of(count, "entry", "entries")))
}
