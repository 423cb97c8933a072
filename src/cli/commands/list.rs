//! `seenlog list`.

use std::ffi::OsString;
use std::time::SystemTime;

use bstr::ByteSlice;

use crate::cli::status;
use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::{Outcome, Output};
use crate::model::hide_url_passwords;
use crate::{Status, Store, UrlState};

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

    fn print(&self, store: &Store) -> Outcome {
        let only = self.state.first().copied().filter(|_| self.state.len() == 1);
        let statuses = store.history_of(only)?;
        let (mut output, mut line) = (Output::stdout()?, Vec::new());
        let mut json = status::JsonWriter::default();
        let listed = statuses.lend_each(|status| {
            if !self.wants(status) {
                return Ok(());
            }
            line.clear();
            if self.json {
                json.write(status, &mut line);
            } else if status.url.find_byte(b'\n').is_some() {
                status.url.replace_into("\n", "%0A", &mut line);
            } else {
                line.extend_from_slice(&status.url);
            }
            output.line(&hide_url_passwords(&line))
        });
        output.flush().and(listed)
    }
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open(Keys::Any)?;
    let outcome = args.print(&store);
    store_args::close(store, outcome)
}
