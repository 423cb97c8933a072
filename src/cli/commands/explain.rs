//! `seenlog explain`.

use std::ffi::OsString;

use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::message::escape;
use crate::cli::term::units::{show_duration, show_rate, show_time};
use crate::cli::term::{Failure, Outcome, Output};
use crate::cli::waiting;
use crate::cli::{lists, status};
use crate::model::hide_url_passwords;
use crate::{
    Digest, Entries, Entry, Error, Mode, Normalization, Result, Stats, Status, Store, UrlState,
};

const AFTER_HELP: &str = "\
It works beside a live writer, and changes nothing.

Examples:
  seenlog explain crawl.seen 'https://example.com/page?utm_source=mail#top'";

/// Say what became of a URL, how the crawl came to it, and why it was skipped or still waits
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// The URL, or any other line
    url: OsString,

    /// Keep the blanks around it
    #[arg(long)]
    raw: bool,

    /// Print one JSON object, as `seenlog list --json` does
    #[arg(long)]
    json: bool,
}

pub fn run(mut args: Args) -> Outcome {
    // The verdict says how far a bitmap store can be trusted.
    args.store.overfill = true;
    let given = args.url.as_encoded_bytes();
    let line = if args.raw { given } else { lists::trim(given) };
    if line.is_empty() && !args.raw {
        return Err(Failure::Usage(
            "the URL is blank, and blank lines are skipped: name a URL".into(),
        ));
    }
    let store = match args.store.open_live(Keys::FromLines) {
        Err(refusal @ Failure::Store(Error::Mismatch { setting: "key scheme", .. })) => {
            return explain_by_url(&args, line)?.ok_or(refusal);
        }
        opened => opened?,
    };
    if args.json {
        let status = store.status(line);
        return print_json(&store_args::close(store, status)?);
    }
    let rows = explain(&store, line);
    Output::table(&store_args::close(store, rows)?)
}

fn print_json(status: &Status) -> Outcome {
    let mut object = Vec::new();
    status::JsonWriter::default().write(status, &mut object);
    Output::print(&String::from_utf8_lossy(&hide_url_passwords(&object)))
}

/// For a store whose keys only its own program can work out, such as a Scrapy spider's. Each URL
/// takes a pass over the history. `None` if it is not there.
fn explain_by_url(args: &Args, url: &[u8]) -> Outcome<Option<()>> {
    let store = args.store.open(Keys::Any)?;
    let find = |url: &[u8]| {
        store.history()?.try_fold(Status::default(), |newest, status| {
            status.map(|it| if it.url == url && it.time >= newest.time { it } else { newest })
        })
    };
    let status = if store.keeps_history() { find(url)? } else { Status::default() };
    match status.state {
        UrlState::New => Ok(None),
        _ if args.json => print_json(&status).map(Some),
        _ => Output::table(&history(&status, find)?).map(Some),
    }
}

fn explain(store: &Store, line: &[u8]) -> Result<Vec<(&'static str, String)>> {
    let stats = store.stats()?;
    let key = store.key(line);
    let digest = Digest::of(&key);
    let is_seen = store.contains_digests(&[digest])? == [true];

    let mut rows = Vec::new();
    if let Some(rules) = &stats.normalization {
        rows.push(("url", escape(line)));
        rows.push(("normalize", rules.to_string()));
        // With the basic rules alone, a key that differs from its URL says it all.
        if *rules != Normalization::new() {
            let applied = rules.rules_applied(line);
            let by = if applied.is_empty() { "no rule".into() } else { applied.join(", ") };
            rows.push(("changed", format!("by {by}")));
        }
    }
    rows.push(("key", escape(&key)));
    rows.push(("digest", digest.to_string()));
    rows.push(("lanes", digest.lanes().map(|lane| lane.to_string()).join(" ")));
    rows.push(("verdict", verdict(is_seen, &stats)));
    let status = store.status(line)?;
    rows.extend(history(&status, |page| store.status(page))?);
    #[cfg(feature = "crawl")]
    {
        let check =
            store.status(crate::crawl::key_of_check(store, &String::from_utf8_lossy(line)))?;
        rows.extend(check.result.map(|result| ("checked", show(&result))));
    }
    if let Some((state, entry)) = entry_of(store, &status, digest, &stats)? {
        let url = show(entry.url());
        match state {
            UrlState::Failed => {
                let reason = show(entry.reason().unwrap_or_default().as_bytes());
                rows.push(("queue", format!("failed as {url}: {reason}")));
            }
            UrlState::Done => {
                rows.push(("queue", format!("scheduled as {url}")));
                rows.push(("depth", entry.depth().to_string()));
                let due = entry.not_before().map(show_time);
                rows.extend(due.map(|due| ("waits", format!("its next visit is due at {due}"))));
            }
            _ => {
                rows.push(("queue", format!("pending as {url}")));
                rows.push(("depth", entry.depth().to_string()));
                let reasons = waiting::reasons(store, &entry)?;
                rows.extend(reasons.iter().map(|reason| ("waits", show(reason.as_bytes()))));
                return Ok(rows);
            }
        }
    }
    if stats.mode == Mode::Exact {
        rows.extend(refusal(store, line, is_seen)?.map(|text| ("rules", escape(text.as_bytes()))));
    }
    Ok(rows)
}

fn show(text: &[u8]) -> String {
    escape(&hide_url_passwords(text))
}

/// What became of it, and the chain of links back to a seed.
fn history(
    status: &Status,
    find: impl Fn(&[u8]) -> Result<Status>,
) -> Result<Vec<(&'static str, String)>> {
    const LONGEST_CHAIN: usize = 100;
    let Some(time) = status.time else { return Ok(Vec::new()) };
    let mut rows = vec![("state", format!("{} since {}", status.state, show_time(time)))];
    let reason = status.reason.as_ref().filter(|_| status.state == UrlState::Refused);
    rows.extend(reason.map(|reason| ("reason", show(reason.as_bytes()))));
    // An entry shows its own.
    let depth = status.depth.filter(|_| status.to_entry().is_none());
    rows.extend(depth.map(|depth| ("depth", depth.to_string())));
    rows.extend(status.result.as_ref().map(|result| ("result", show(result))));
    let (mut chain, mut via) = (vec![status.url.clone()], status.via.clone());
    while let Some(page) = via.filter(|page| !chain.contains(page)) {
        if chain.len() > LONGEST_CHAIN {
            rows.push(("via", "more pages: explain the last to go on".into()));
            break;
        }
        via = find(&page)?.via;
        rows.push(("via", show(&page)));
        chain.push(page);
    }
    Ok(rows)
}

/// A URL that is not queued has no depth, so a limit on depth can only be pointed out.
fn refusal(store: &Store, url: &[u8], is_seen: bool) -> Result<Option<String>> {
    if let Some(rule) = store.refusing_rule(url, 0)? {
        return Ok(Some(format!("refused by {}", waiting::name_refusal(&rule))));
    }
    let if_deep = store.refusing_rule(url, u32::MAX)?.filter(|_| !is_seen);
    Ok(if_deep.map(|rule| format!("let in as a seed; as a link, it must meet the rule {rule}")))
}

fn verdict(is_seen: bool, stats: &Stats) -> String {
    match (is_seen, stats.mode, stats.expire_after) {
        (false, ..) => "new".into(),
        (true, Mode::Bitmap, _) => format!(
            "seen (its four bits are set, as they are by chance for {} of other keys)",
            show_rate(stats.false_positive_rate)
        ),
        (true, _, Some(time)) => format!("seen within the last {}", show_duration(time)),
        (true, ..) => "seen".into(),
    }
}

/// Its entry, and whether that is failed, pending, or waits for its next visit as one that is done.
/// Only for a URL without a history does it take a pass over the queue.
fn entry_of(
    store: &Store,
    status: &Status,
    digest: Digest,
    stats: &Stats,
) -> Result<Option<(UrlState, Entry)>> {
    if status.time.is_some() || (store.keeps_history() && status.state == UrlState::New) {
        return Ok(status.to_entry().map(|entry| (status.state, entry)));
    }
    type List = fn(&Store) -> Result<Entries>;
    let lists: [(_, _, List); 3] = [
        (stats.failed, UrlState::Failed, Store::failed),
        (stats.pending + stats.leased, UrlState::Pending, Store::pending),
        (stats.revisits, UrlState::Done, Store::revisits),
    ];
    for (_, state, list) in lists.into_iter().filter(|&(entries, ..)| entries > 0) {
        let is_own =
            |entry: &Result<Entry>| entry.as_ref().map_or(true, |it| it.digest() == digest);
        if let Some(entry) = list(store)?.find(is_own) {
            return Ok(Some((state, entry?)));
        }
    }
    Ok(None)
}
