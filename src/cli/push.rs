//! `seenlog push`.

use super::failure::{Failure, Outcome};
use super::feed::Feed;
use super::input::InputArgs;
use super::progress::Tally;
use super::signals;
use super::store_args::{self, CreateArgs};
use crate::backend::Backend;
use crate::{Mode, Options, Push};

const AFTER_HELP: &str = "\
A line is marked as seen and enqueued in one step, so no crash leaves it seen but not queued.

Examples:
  seenlog push crawl.seen seeds.txt
  seenlog push crawl.seen --priority 10 urgent.txt
  echo https://example.com/news | seenlog push crawl.seen --force";

/// Enqueue the lines that were never seen before, and mark them as seen
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: CreateArgs,

    #[command(flatten)]
    input: InputArgs,

    /// Higher goes first. It may be negative
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,

    /// Enqueue every line, even one that is seen
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Outcome {
    let input = args.input.check(args.store.location())?;
    signals::catch()?;
    let store = open_frontier(&args.store, args.store.options())?;
    let mut tally = Tally::new(&input, ["enqueued", "repeated"]);
    let outcome = Feed::lines(input, args.store.memory())
        .and_then(|feed| push(feed, &*store, &args, &mut tally));
    tally.finish(store_args::close(store, outcome))
}

fn push(mut feed: Feed, store: &dyn Backend, args: &Args, tally: &mut Tally) -> Outcome {
    while let Some(batch) = feed.next_batch()? {
        let push = |line| Push::new(line).priority(args.priority).force(args.force);
        tally.add(batch, &store.push_many(&Vec::from_iter(batch.lines().map(push)))?);
    }
    Ok(())
}

/// Opens a store to push to. One without a frontier is refused now, and none such is created.
pub fn open_frontier(args: &CreateArgs, options: Options) -> Outcome<Box<dyn Backend>> {
    if args.mode == Some(Mode::Bitmap) {
        return Err(Failure::Usage("--mode bitmap has no frontier: use --mode exact".into()));
    }
    let store = args.open_with(options)?;
    store.push_many(&[])?;
    Ok(store)
}
