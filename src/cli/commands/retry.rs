//! `seenlog retry`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::time::SystemTime;

use serde::Deserialize;

use crate::cli::status;
use crate::cli::store_args::{self, Keys, WriteArgs};
use crate::cli::term::{Failure, Outcome, Output, Progress, message, units};
use crate::{Status, UrlState};

const AFTER_HELP: &str = "\
Each has all its attempts before it again. A URL from the history comes back as it was pushed, and
the rules hold for it.

Examples:
  seenlog retry crawl.seen && seenlog work crawl.seen -- ./fetch
  seenlog retry crawl.seen 'https://example.com/*'
  seenlog retry crawl.seen --state done '*/news/*'
  seenlog retry crawl.seen --status 404 --older-than 7d";

/// Make the failed entries pending again, or have pages that are done fetched again
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,

    /// Only those whose whole URL matches: * is any text, and ? is one character
    glob: Option<OsString>,

    /// Which URLs to bring back: failed, done, dropped or refused [default: failed, or done with
    /// one of the two options below]
    #[arg(long, value_parser = parse_state)]
    state: Option<UrlState>,

    /// Only the pages whose result has this HTTP status, such as 404 or 4xx. Repeatable
    #[arg(long, value_name = "CODE", value_parser = parse_codes, value_delimiter = ',')]
    status: Vec<RangeInclusive<u16>>,

    /// Only those whose state is older than 7d, or than a time in UTC such as 2026-01-31
    #[arg(long, value_name = "TIME", value_parser = status::parse_time)]
    older_than: Option<SystemTime>,
}

fn parse_state(text: &str) -> Result<UrlState, String> {
    use UrlState::{Done, Dropped, Failed, Refused};
    let state = text.parse().ok().filter(|state| [Failed, Done, Dropped, Refused].contains(state));
    state.ok_or_else(|| "expected failed, done, dropped or refused".into())
}

fn parse_codes(text: &str) -> Result<RangeInclusive<u16>, String> {
    let with = |digit| text.replace(['x', 'X'], digit).parse().ok().filter(|code| *code >= 100);
    let is_code = text.len() == 3 && !text.trim_end_matches(['x', 'X']).contains(['x', 'X']);
    let codes = with("0").zip(with("9")).filter(|_| is_code).map(|(first, last)| first..=last);
    codes.ok_or_else(|| "expected an HTTP status such as 404, or a class such as 4xx".into())
}

/// A result is an object with a `status`, as `crawl` gives it, or the number alone.
fn code_of(result: &[u8]) -> Option<u16> {
    #[derive(Deserialize)]
    struct Object {
        status: u16,
    }
    let of_object = serde_json::from_slice(result).map(|Object { status }| status);
    of_object.or_else(|_| serde_json::from_slice(result)).ok()
}

impl Args {
    fn wants(&self, page: &Status) -> bool {
        let has_code = |code| self.status.iter().any(|codes| codes.contains(&code));
        status::matches(&self.glob, page)
            && self.older_than.is_none_or(|time| page.time <= Some(time))
            && (self.status.is_empty()
                || page.result.as_deref().and_then(code_of).is_some_and(has_code))
    }
}

pub fn run(args: Args) -> Outcome {
    let asks_history = !args.status.is_empty() || args.older_than.is_some();
    let state = args.state.unwrap_or(if asks_history { UrlState::Done } else { UrlState::Failed });
    if asks_history && state == UrlState::Failed
        || !args.status.is_empty() && state != UrlState::Done
    {
        let flag = if args.status.is_empty() { "--older-than" } else { "--status" };
        return Err(Failure::Usage(format!(
            "{flag} cannot choose among {state} URLs: leave it out, or --state"
        )));
    }
    let store = args.store.open(Keys::Any)?;
    let progress = Progress::spinner("requeueing");
    let outcome = match (state, &args.glob) {
        (UrlState::Failed, Some(glob)) => {
            store.retry_matching(|entry| entry.matches(glob.as_encoded_bytes()))
        }
        (UrlState::Failed, None) => store.retry_failed(),
        _ => store.push_again(state, |page| args.wants(page)),
    };
    let count = store_args::close(store, outcome)?;
    drop(progress);
    if count == 0 && args.state.is_none() && !asks_history && args.glob.is_some() {
        message::say(format_args!(
            "seenlog: no failed entry matches: for pages that are done, add --state done"
        ));
    }
    Output::print(&format!("requeued {}", units::show_count_of(count, "entry", "entries")))
}
