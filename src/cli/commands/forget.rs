//! `seenlog forget`.

use crate::cli::input_args::InputArgs;
use crate::cli::lists::Feed;
use crate::cli::store_args::{self, Keys, WriteArgs};
use crate::cli::term::{Outcome, Tally, signals};

const AFTER_HELP: &str = "\
Queued entries stay as they are. A bitmap store cannot forget.

Examples:
  seenlog forget crawl.seen stale.txt
  echo https://example.com/news | seenlog forget crawl.seen";

/// Make lines new again
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> Outcome {
    let input = args.input.check(&args.store.read.location)?;
    signals::catch()?;
    let store = args.store.open(Keys::FromLines)?;
    // A store that cannot forget says so now, and not when the first line arrives.
    store.forget_digests(&[])?;
    let mut tally = Tally::new(&input, ["forgotten", "not seen"]);
    let feed = Feed::hashed(input, args.store.read.memory, &store)?;
    let outcome = tally.read(feed, |batch, tally| {
        tally.add(batch, &store.forget_digests(batch.digests())?);
        Ok(())
    });
    tally.finish(store_args::close(store, outcome))
}
