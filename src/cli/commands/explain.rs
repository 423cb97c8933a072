//! `seenlog explain`.

use std::ffi::OsString;

use crate::cli::lists;
use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::message::escape;
use crate::cli::term::units::{show_duration, show_rate, show_time};
use crate::cli::term::{Failure, Outcome, Output};
use crate::cli::waiting;
use crate::{Digest, Entries, Entry, Mode, Normalization, Result, Stats, Store};

const AFTER_HELP: &str = "\
It works beside a live writer, and changes nothing.

Examples:
  seenlog explain crawl.seen 'https://example.com/page?utm_source=mail#top'";

/// Show a URL's key, digest, lanes and verdict: why was it skipped, or why does it wait?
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
    let store = args.store.open_live(Keys::FromLines)?;
    let rows = explain(&store, line);
    Output::table(&store_args::close(store, rows)?)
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
    if stats.failed > 0
        && let Some(entry) = find(store.failed()?, digest)?
    {
        let reason = escape(entry.reason().unwrap_or_default().as_bytes());
        rows.push(("queue", format!("failed as {}: {reason}", escape(entry.url()))));
    } else if stats.pending + stats.leased > 0
        && let Some(entry) = find(store.pending()?, digest)?
    {
        rows.push(("queue", format!("pending as {}", escape(entry.url()))));
        rows.push(("depth", entry.depth().to_string()));
        let reasons = waiting::reasons(store, &entry)?;
        rows.extend(reasons.iter().map(|reason| ("waits", escape(reason.as_bytes()))));
        return Ok(rows);
    } else if stats.revisits > 0
        && let Some(entry) = find(store.revisits()?, digest)?
    {
        rows.push(("queue", format!("scheduled as {}", escape(entry.url()))));
        rows.push(("depth", entry.depth().to_string()));
        let due = entry.not_before().map(show_time);
        rows.extend(due.map(|due| ("waits", format!("its next visit is due at {due}"))));
    }
    if stats.mode == Mode::Exact {
        rows.extend(refusal(store, line, is_seen)?.map(|text| ("rules", escape(text.as_bytes()))));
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

fn find(mut entries: Entries, digest: Digest) -> Result<Option<Entry>> {
    entries.find(|entry| entry.as_ref().map_or(true, |entry| entry.digest() == digest)).transpose()
}
