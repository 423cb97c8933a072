//! What `seenlog crawl` says at its end: what it left out and why, what it did, and the next step.

use std::time::Duration;

use super::running;
use super::term::units::{show_count, show_count_of, show_size};
use super::term::{Outcome, message, signals};
use crate::crawl::{Cause, Crawl, Omission, Summary};
use crate::worker::Counts;
use crate::{Pattern, Rule, Stats, Store};

pub fn print(store: &Store, crawl: &Crawl, summary: &Summary, time: Duration) -> Outcome {
    for omission in &summary.omissions {
        message::say(describe(omission, crawl, store.keeps_history()));
    }
    print_traps(store)?;
    if crawl.check_links {
        message::say("`seenlog broken STORE` lists the broken links, and the pages that hold them");
    }
    let stats = store.stats()?;
    let Summary { done, failed_attempts, .. } = *summary;
    message::say(format_args!(
        "{} in {:.1} s; {} done in all, {}",
        running::describe(Counts { done, failed_attempts, running: 0 }),
        time.as_secs_f64(),
        show_count(stats.done),
        next_step(crawl, summary, &stats, time),
    ));
    Ok(())
}

fn print_traps(store: &Store) -> Outcome {
    let mut traps = store.patterns()?;
    traps.retain(|pattern| pattern.held > 0 && pattern.cap.is_none());
    traps.sort_by_key(|pattern| std::cmp::Reverse(pattern.held));
    for Pattern { name, held, example, .. } in &traps {
        let held = show_count_of(*held, "URL is", "URLs are");
        message::say(format_args!(
            "{held} held back under {name}, which is the pattern of {example}"
        ));
    }
    if !traps.is_empty() {
        message::say(
            "such pages have long brought no new text: if they are no trap, add --release-traps",
        );
    }
    Ok(())
}

fn describe(
    Omission { cause, count, example }: &Omission,
    crawl: &Crawl,
    has_history: bool,
) -> String {
    let links = format!("{} not followed", show_count_of(*count, "link was", "links were"));
    let pages = show_count_of(*count, "page was", "pages were");
    let (what, remedy) = match cause {
        Cause::Nofollow => (
            format!("{links} because of nofollow"),
            "on a site where you may, add --ignore-nofollow",
        ),
        Cause::Scope => (format!("{links} out of the scope"), "widen --scope"),
        Cause::Robots => {
            (format!("{pages} forbidden by robots.txt"), "only the site's owner can allow them")
        }
        Cause::Size => (
            format!("{pages} truncated at {}", show_size(crawl.max_size as u64)),
            if has_history {
                "raise --max-size, and name them to `seenlog retry --state done`"
            } else {
                "raise --max-size"
            },
        ),
        Cause::Rule(Rule::Allow(_)) => {
            (format!("{links} because no allow rule matches"), "add an --allow")
        }
        Cause::Rule(rule) => (
            format!("{links} because of the rule {rule}"),
            match rule {
                Rule::Block(_) => "remove it with `seenlog rules`",
                Rule::MaxDepth(_) => "raise --max-depth",
                _ => "if they are no trap, raise it with `seenlog rules`",
            },
        ),
    };
    let example = example.as_ref().map(|url| format!(", such as {url}"));
    // The pages that had the links are done, so only the history has those.
    let is_lost = !has_history && *cause != Cause::Robots;
    let caveat = if is_lost { ", in a new store, as this one keeps no history" } else { "" };
    format!("{what}{}: {remedy}{caveat}", example.unwrap_or_default())
}

fn next_step(crawl: &Crawl, summary: &Summary, stats: &Stats, time: Duration) -> String {
    let pending = show_count(stats.pending);
    let is_out_of_time = crawl.max_time.is_some_and(|most| time >= most);
    if signals::count() > 0 {
        format!("{pending} pending: run the same line again to resume")
    } else if stats.pending > 0 {
        let reason = if crawl.max_pages.is_some_and(|most| stats.done >= most) {
            ": raise --max-pages to go on"
        } else if crawl.max_bytes.is_some_and(|most| summary.bytes >= most) {
            ": raise --max-bytes to go on"
        } else if is_out_of_time {
            " at --max-time: run the same line again to resume"
        } else {
            " and held back"
        };
        format!("{pending} pending{reason}")
    } else if stats.revisits > 0 {
        format!("{} to revisit", show_count(stats.revisits))
    } else if stats.failed > 0 {
        format!("{} parked", show_count(stats.failed))
    } else if summary.done == 0 {
        "nothing was left to fetch: to crawl afresh, name a new store".into()
    } else {
        let places = crawl.warc.iter().chain(&crawl.output).map(|path| path.display().to_string());
        match places.collect::<Vec<_>>().join(" and ") {
            places if places.is_empty() => {
                "nothing is left: --warc would have kept the pages".into()
            }
            places => format!("nothing is left: see {places}"),
        }
    }
}
