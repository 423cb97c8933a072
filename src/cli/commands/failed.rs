//! `seenlog failed`.

use crate::cli::listing::ListArgs;
use crate::cli::term::Outcome;
use crate::model::hide_url_passwords;

const AFTER_HELP: &str = "\
`seenlog retry` requeues them, and `seenlog drop` gives them up. It works beside a live writer,
and changes nothing.

Examples:
  seenlog failed crawl.seen
  seenlog failed crawl.seen --json | jq -r .reason | sort | uniq -c";

/// Print the URLs that are parked as failed
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    list: ListArgs,
}

pub fn run(args: Args) -> Outcome {
    args.list.print(|store| store.failed(), hide_url_passwords)
}
