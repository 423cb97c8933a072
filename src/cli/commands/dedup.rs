//! `seenlog dedup`: ask, print, and only then mark.

use crate::cli::delivery::Delivery;
use crate::cli::input_args::InputArgs;
use crate::cli::lists::Feed;
use crate::cli::store_args::{self, CreateArgs};
use crate::cli::term::{Outcome, Output, Tally, signals, worse};

const AFTER_HELP: &str = "\
A line is printed first and marked as seen afterwards. So a crash can repeat the last lines (at
most 100,000) and never swallows one. On Linux, a line in a pipe is marked once it has been read.
If its reader can crash after that, use `seenlog push` and `seenlog work`.

Examples:
  seenlog dedup crawl.seen urls.txt
  extract-links | seenlog dedup crawl.seen >> todo.txt
  seenlog dedup crawl.seen --quiet history.txt.gz
  seenlog dedup crawl.seen --field url sites.csv > new-sites.csv
  seenlog dedup tidy.seen --normalize --strip-param 'utm_*' urls.txt
  seenlog dedup small.seen --mode bitmap --capacity 100M urls.txt";

/// Print the lines that were never seen before, and mark them as seen
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: CreateArgs,

    #[command(flatten)]
    input: InputArgs,

    /// Record the lines without printing them
    #[arg(long, short)]
    quiet: bool,

    /// Go on with a bitmap store that is overfull, and so calls ever more new lines seen
    #[arg(long)]
    overfill: bool,
}

pub fn run(mut args: Args) -> Outcome {
    args.store.write.read.overfill = args.overfill;
    let input = args.input.check(args.store.location())?;
    let input = if args.quiet { input } else { input.with_records() };
    let output = (!args.quiet).then(Output::stdout).transpose()?;
    signals::catch()?;
    let store = args.store.open()?;
    let mut tally = Tally::new(&input, ["new", "repeated"]);
    let feed = Feed::hashed(input, args.store.memory(), &store)?;
    let mut delivery = Delivery::new(&store, output);
    let outcome = deliver_all(feed, &mut delivery, &mut tally);
    let outcome = worse(outcome, delivery.finish());
    tally.finish(store_args::close(store, outcome))
}

fn deliver_all(mut feed: Feed, delivery: &mut Delivery, tally: &mut Tally) -> Outcome {
    let is_stopping = || signals::count() > 0;
    loop {
        while delivery.has_unread_lines() && !is_stopping() && !feed.is_ready_soon() {
            delivery.mark_what_was_read()?;
        }
        match feed.next_batch(is_stopping)? {
            Some(batch) => delivery.deliver(batch, tally)?,
            None => return signals::check(),
        }
    }
}
