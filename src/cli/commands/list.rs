//! `seenlog list`.

use std::ffi::OsString;
use std::sync::mpsc;
use std::time::SystemTime;
use std::{iter, thread};

use bstr::ByteSlice;

use crate::cli::status;
use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::{Outcome, Output};
use crate::model::hide_url_passwords;
use crate::{Status, Store, UrlState};

const GROUP_URLS: usize = 1024;

const AFTER_HELP: &str = "\
A folder's URLs come in the order in which they last changed. Keys that are only seen, as by `dedup`,
have no URL to list. It works beside a live writer, and changes nothing.

Examples:
  seenlog list crawl.seen --state done
  seenlog list crawl.seen '*/docs/*' --since 2h --json
  seenlog list crawl.seen --state refused --json | jq -r .reason | sort | uniq -c";

/// Print the URLs that were pushed or refused, and what became of them
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// Only the URLs that match, as in '*/docs/*'
    glob: Option<OsString>,

    /// Only the URLs that are pending, leased, done, failed, refused or dropped. Repeatable
    #[arg(long, value_parser = parse_state)]
    state: Vec<UrlState>,

    /// Only those whose state is younger than 2h, or than a time in UTC such as 2026-01-31
    #[arg(long, value_name = "TIME", value_parser = status::parse_time)]
    since: Option<SystemTime>,

    /// Print a JSON object a line, with the state, time, depth, attempts, via, reason and result
    #[arg(long)]
    json: bool,
}

fn parse_state(text: &str) -> Result<UrlState, String> {
    match text.parse() {
        Ok(UrlState::New | UrlState::Seen) | Err(_) => {
            Err("expected pending, leased, done, failed, refused or dropped".into())
        }
        Ok(state) => Ok(state),
    }
}

impl Args {
    fn wants(&self, status: &Status) -> bool {
        (self.state.is_empty() || self.state.contains(&status.state))
            && self.since.is_none_or(|since| status.time >= Some(since))
            && status::matches(&self.glob, status)
    }

    /// One thread reads the history while this one prints it, as each takes about half of the time.
    fn print(&self, store: &Store) -> Outcome {
        let only = self.state.first().copied().filter(|_| self.state.len() == 1);
        let mut wanted =
            store.history_of(only)?.filter(|it| !it.as_ref().is_ok_and(|it| !self.wants(it)));
        let (mut output, mut line) = (Output::stdout()?, Vec::new());
        thread::scope(|scope| {
            let (sender, groups) = mpsc::sync_channel(2);
            scope.spawn(move || {
                let next_group = || Some(wanted.by_ref().take(GROUP_URLS).collect::<Vec<_>>());
                let mut groups = iter::from_fn(next_group).take_while(|group| !group.is_empty());
                groups.try_for_each(|group| sender.send(group))
            });
            for status in groups.into_iter().flatten() {
                line.clear();
                match status {
                    Ok(status) if self.json => status::write_json(&status, &mut line),
                    Ok(status) => status.url.replace_into("\n", "%0A", &mut line),
                    Err(error) => return output.flush().and(Err(error.into())),
                }
                output.line(&hide_url_passwords(&line))?;
            }
            output.flush()
        })
    }
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open(Keys::Any)?;
    let outcome = args.print(&store);
    store_args::close(store, outcome)
}
