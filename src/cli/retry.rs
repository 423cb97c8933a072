//! `seenlog retry`.

use super::failure::Outcome;
use super::output::Output;
use super::progress::Progress;
use super::store_args::{self, Keys, WriteArgs};
use super::units::show_count_of;

const AFTER_HELP: &str = "\
Each has all its attempts before it again.

Example:
  seenlog retry crawl.seen && seenlog work crawl.seen -- ./fetch";

/// Make the failed entries pending again
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open(Keys::Any)?;
    let progress = Progress::spinner("requeueing");
    let outcome = store.retry_failed().map_err(Into::into);
    let count = store_args::close(store, outcome)?;
    drop(progress);
    Output::print(&format!("requeued {}", show_count_of(count, "entry", "entries")))
}
