//! `seenlog stats`.

use serde_json::{Value, json};

use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::units::{
    show_count, show_duration, show_exact_time, show_rate, show_size, show_time,
};
use crate::cli::term::{Outcome, Output};
use crate::{Mode, Stats};

const AFTER_HELP: &str = "\
It works beside a live writer, and changes nothing.

Examples:
  seenlog stats crawl.seen
  seenlog stats crawl.seen --json | jq .keys
  seenlog stats crawl.seen --prometheus";

/// Show what a store holds, and its settings
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Print the counts in Prometheus's text format
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open_live(Keys::Any)?;
    let stats = store.stats();
    let stats = store_args::close(store, stats)?;
    if args.json {
        Output::print(&to_json(&stats).to_string())
    } else if args.prometheus {
        Output::print(&stats.prometheus())
    } else {
        Output::table(&rows(&stats))
    }
}

/// Every field of `Stats`. A few are spelled as in the flags, and as other programs can read them.
fn to_json(stats: &Stats) -> Value {
    let mut json = json!(stats);
    json["mode"] = json!(stats.mode.to_string());
    json["order"] = json!(stats.order.to_string());
    json["group_by"] = json!(stats.group_by.to_string());
    json["next_revisit"] = json!(stats.next_revisit.map(show_exact_time));
    json["expire_after"] = json!(stats.expire_after.map(|time| time.as_secs_f64()));
    rename(&mut json, "expire_after", "expire_after_seconds");
    rename(&mut json["normalization"], "stripped_params", "strip_params");
    rename(&mut json, "normalization", "normalize");
    json
}

fn rename(object: &mut Value, old: &str, new: &str) {
    if let Some(value) = object.as_object_mut().and_then(|fields| fields.remove(old)) {
        object[new] = value;
    }
}

fn rows(stats: &Stats) -> Vec<(&'static str, String)> {
    let mut rows = vec![("mode", stats.mode.to_string()), ("keys", describe_keys(stats))];
    rows.extend(stats.capacity.map(|capacity| {
        let percent = 100.0 * stats.keys as f64 / capacity as f64;
        ("capacity", format!("{} ({percent:.0}% used)", show_count(capacity)))
    }));
    rows.push(("false positives", describe_false_positives(stats)));
    if stats.mode == Mode::Exact {
        rows.push(("pending", show_count(stats.pending)));
        if stats.held > 0 {
            let held = show_count(stats.held);
            rows.push((
                "held",
                format!("{held} of those, by a pause, a quota, a rule, a pattern or an outage"),
            ));
        }
        rows.push(("leased", show_count(stats.leased)));
        rows.push(("failed", show_count(stats.failed)));
        rows.push(("done", show_count(stats.done)));
        rows.extend(stats.next_revisit.map(|next| {
            (
                "revisits",
                format!("{}, the first at {}", show_count(stats.revisits), show_time(next)),
            )
        }));
        rows.push(("hosts", show_count(stats.hosts)));
        rows.push(("group by", stats.group_by.to_string()));
        rows.push(("order", stats.order.to_string()));
    }
    // They are the counts of a live writer's run.
    let counters =
        [("duplicates", stats.duplicates), ("retries", stats.retries), ("rests", stats.rests)];
    let counters = counters.into_iter().filter(|&(_, count)| count > 0);
    rows.extend(counters.map(|(name, count)| (name, format!("{} in this run", show_count(count)))));
    // A fleet has no files of its own.
    if stats.disk_bytes > 0 {
        rows.push(("disk", describe_disk(stats)));
    }
    if stats.bitmap_bytes > 0 {
        rows.push(("bitmaps in RAM", show_size(stats.bitmap_bytes)));
    }
    rows.push(("key scheme", stats.key_scheme.clone()));
    rows.push((
        "normalize",
        stats.normalization.as_ref().map_or("off".into(), ToString::to_string),
    ));
    rows.extend(stats.expire_after.map(|time| ("expire after", show_duration(time))));
    if stats.dropped_bytes > 0 {
        rows.push(("torn tail", format!("{} left by a crash", show_size(stats.dropped_bytes))));
    }
    rows
}

fn describe_keys(stats: &Stats) -> String {
    let keys = show_count(stats.keys);
    match (stats.mode, stats.expire_after) {
        (Mode::Bitmap, _) => format!("about {keys}"),
        (_, Some(_)) => format!("at most {keys} (expired keys count until `compact`)"),
        _ => keys,
    }
}

fn describe_false_positives(stats: &Stats) -> String {
    let now = show_rate(stats.false_positive_rate);
    match stats.error_rate {
        Some(asked) => format!("{now} now, {} asked for", show_rate(asked)),
        None if stats.false_positive_rate == 0.0 => "none".into(),
        None => now,
    }
}

fn describe_disk(stats: &Stats) -> String {
    let size = show_size(stats.disk_bytes);
    match stats.keys {
        0 => size,
        keys => format!("{size} ({:.1} B a key)", stats.disk_bytes as f64 / keys as f64),
    }
}
