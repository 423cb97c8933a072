//! `seenlog push`.

use std::time::Duration;

use crate::cli::input_args::InputArgs;
use crate::cli::lists::Feed;
use crate::cli::store_args::{self, CreateArgs};
use crate::cli::term::{Outcome, Tally, message, signals, units};
use crate::cli::waiting;
use crate::{Push, Result, Store};

const AFTER_HELP: &str = "\
A line is marked as seen and enqueued in one step, so no crash leaves it seen but not queued.
A table or JSON gives its column of URLs, a sitemap gives its pages, and comments are left out.

Examples:
  seenlog push crawl.seen seeds.txt
  seenlog push crawl.seen sitemap.xml.gz sites.csv
  seenlog push crawl.seen --urls domains.txt
  seenlog push crawl.seen --field target redirects.csv
  seenlog push jobs.seen --lines jobs.jsonl
  seenlog push crawl.seen --priority 10 urgent.txt
  seenlog push crawl.seen --after 12h tonight.txt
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

    /// Put the first visit off by this long, such as 12h
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = units::parse_duration)]
    after: Duration,
}

pub fn run(args: Args) -> Outcome {
    let input = args.input.check_seeds(args.store.location())?;
    signals::catch()?;
    let store = args.store.open_frontier(args.store.options().shared(true))?;
    let has_rules = !store.rules()?.is_empty();
    let others = if has_rules { "repeated or refused" } else { "repeated" };
    let (mut tally, mut refusals) = (Tally::new(&input, ["enqueued", others]), Refusals::default());
    let outcome = tally.read(Feed::lines(input, args.store.memory())?, |batch, tally| {
        let push =
            |line| Push::new(line).priority(args.priority).force(args.force).after(args.after);
        let enqueued = store.push_many(&batch.lines().map(push).collect::<Vec<_>>())?;
        tally.add(batch, &enqueued);
        if has_rules {
            let left_out = batch.lines().zip(enqueued).filter(|(_, is_in)| !is_in);
            refusals.add(
                &store,
                &left_out.map(|(line, _)| line).collect::<Vec<_>>(),
                args.force,
            )?;
        }
        Ok(())
    });
    refusals.report();
    tally.finish(store_args::close(store, outcome))
}

#[derive(Default)]
struct Refusals {
    count: u64,
    example: Option<String>,
}

impl Refusals {
    /// Tells them from repeats by their not being seen. The store's own counts would take in what
    /// other processes of a fleet push.
    fn add(&mut self, store: &Store, left_out: &[&[u8]], is_forced: bool) -> Result<()> {
        let seen = store.contains_digests(&store.digests(left_out))?;
        for (line, _) in left_out.iter().zip(seen).filter(|(_, is_seen)| is_forced || !is_seen) {
            self.count += 1;
            if self.example.is_none() {
                self.example = store.refusing_rule(line, 0)?.as_ref().map(waiting::name_refusal);
            }
        }
        Ok(())
    }

    fn report(&self) {
        if let Some(example) = &self.example {
            message::say(format_args!(
                "seenlog: {} refused and not marked seen, the first by {example}; see `seenlog rules`",
                units::show_count_of(self.count, "URL was", "URLs were"),
            ));
        }
    }
}
