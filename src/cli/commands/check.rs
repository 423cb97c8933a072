//! `seenlog check`.

use crate::cli::input_args::InputArgs;
use crate::cli::lists::Feed;
use crate::cli::records::{self, Printer};
use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::{Failure, Outcome, Output, Tally, signals};

const AFTER_HELP: &str = "\
It works beside a live writer, and answers from the store as it was at the start.

Examples:
  seenlog check crawl.seen urls.txt
  seenlog check crawl.seen --new urls.txt | wc -l
  seenlog check crawl.seen --new --field page.url pages.jsonl";

/// Print the lines that are seen, and change nothing
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    #[command(flatten)]
    input: InputArgs,

    /// Print the lines that are not seen instead
    #[arg(long)]
    new: bool,

    /// Go on with a bitmap store that is overfull, and so calls ever more new lines seen
    #[arg(long)]
    overfill: bool,
}

pub fn run(mut args: Args) -> Outcome {
    args.store.overfill = args.overfill;
    let input = args.input.check(&args.store.location)?.with_records();
    let mut printer = Printer::new(Output::stdout()?);
    // Each line printed would be read and printed again, until the disk is full.
    if let Some(source) = input.sources.iter().find(|source| source.is_stdout()) {
        return Err(Failure::Usage(format!(
            "{source} is both an input and the output: write to another file"
        )));
    }
    let store = args.store.open(Keys::FromLines)?;
    signals::catch()?;
    let mut tally = Tally::new(&input, ["seen", "new"]);
    let outcome = tally.read(Feed::hashed(input, args.store.memory, &store)?, |batch, tally| {
        let seen = store.contains_digests(batch.digests())?;
        let records = batch.records().zip(&seen).filter(|&(_, &seen)| seen != args.new);
        let mut records = records.map(|(record, _)| record).peekable();
        printer.begin(batch, records.peek().copied())?;
        records::print(batch, records, &mut printer.output)?;
        printer.output.flush()?;
        tally.add(batch, &seen);
        Ok(())
    });
    tally.finish(store_args::close(store, outcome))
}
