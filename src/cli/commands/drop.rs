//! `seenlog drop`.

use std::ffi::OsString;

use crate::Store;
use crate::cli::listing;
use crate::cli::store_args::{self, Keys, WriteArgs};
use crate::cli::term::{Outcome, Output, Progress, message, units};
use crate::model::{Filter, Sweep};

const AFTER_HELP: &str = "\
This is the way out of a crawler trap. The URLs stay seen, so links to them are not followed again.
To keep new URLs of the trap out too, add `seenlog rules --block`.

Examples:
  seenlog drop crawl.seen --dry-run '*/calendar/*'
  seenlog drop crawl.seen 'https://example.com/calendar/*'
  seenlog drop crawl.seen '*\\?sessionid=*'";

/// Retire the entries that match, whether pending, failed or due for a revisit, and leave them seen
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,

    /// A pattern for the whole URL: * is any text, slashes included, ? is one character, and \
    /// makes the next one literal
    glob: OsString,

    /// Print the URLs that would go, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open_to(!args.dry_run, Keys::Any)?;
    let glob = args.glob.as_encoded_bytes();
    if args.dry_run {
        let outcome = print_matching(&store, glob);
        return store_args::close(store, outcome);
    }
    let progress = Progress::spinner("dropping");
    let outcome = store.sweep(Sweep::Drop, Filter::Glob(glob.to_vec().into()));
    let count = store_args::close(store, outcome)?;
    drop(progress);
    Output::print(&format!("dropped {}", units::show_count_of(count, "entry", "entries")))
}

fn print_matching(store: &Store, glob: &[u8]) -> Outcome {
    let (mut output, mut count) = (Output::stdout()?, 0);
    for entry in store.pending()?.chain(store.failed()?).chain(store.revisits()?) {
        let entry = entry?;
        if entry.matches(glob) {
            output.line(&listing::url_line(&entry))?;
            count += 1;
        }
    }
    output.flush()?;
    message::say(format_args!("would drop {}", units::show_count_of(count, "entry", "entries")));
    Ok(())
}
