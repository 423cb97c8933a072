//! `seenlog pending`.

use std::cmp::Reverse;

use crate::cli::listing::ListArgs;
use crate::cli::term::Outcome;
use crate::{Entries, Result};

/// A queue within both limits is sorted in memory.
const MAX_SORTED_ENTRIES: usize = 100_000;
const MAX_SORTED_BYTES: usize = 32 << 20;

const AFTER_HELP: &str = "\
They include those that are leased, held or waiting for a retry. They come by priority, and then as
they were pushed; a queue of over 100,000 entries or 32 MiB comes a host at a time instead. It works
beside a live writer, and changes nothing.

Examples:
  seenlog pending crawl.seen | head
  seenlog pending crawl.seen --json | jq .depth | sort -n | uniq -c
  seenlog pending crawl.seen --revisits --json | head -1";

/// Print the URLs that are still to fetch
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    list: ListArgs,

    /// Print instead those that wait for a revisit, or for a first visit that was put off
    #[arg(long)]
    revisits: bool,
}

pub fn run(args: Args) -> Outcome {
    match args.revisits {
        true => args.list.print(|store| store.revisits(), |line| line.into()),
        false => args.list.print(|store| sorted_if_short(store.pending()?), |line| line.into()),
    }
}

/// A store lists a host at a time, and the order of hosts differs from one store to the next.
fn sorted_if_short(mut entries: Entries) -> Result<Entries> {
    let (mut held, mut held_bytes) = (Vec::new(), 0);
    while held.len() <= MAX_SORTED_ENTRIES && held_bytes <= MAX_SORTED_BYTES {
        match entries.next() {
            Some(Ok(entry)) => {
                held_bytes += entry.row().bytes.len();
                held.push(entry);
            }
            Some(Err(error)) => return Err(error),
            None => {
                held.sort_by_cached_key(|entry| (Reverse(entry.priority()), entry.id()));
                return Ok(Entries::new(held.into_iter().map(Ok)));
            }
        }
    }
    Ok(Entries::new(held.into_iter().map(Ok).chain(entries)))
}
