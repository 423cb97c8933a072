//! `seenlog host`.

use std::ffi::OsString;
use std::time::Duration;

use crate::cli::host_view;
use crate::cli::store_args::{self, CreateArgs, Keys, set};
use crate::cli::term::message::escape;
use crate::cli::term::units::{self, show_count};
use crate::cli::term::{Failure, Outcome, Output};
use crate::model::ALL_HOSTS;
use crate::{Host, HostChange, HostState, Result, Store};

const AFTER_HELP: &str = "\
Without a flag that changes something, it only reads. A host's own setting wins over the flag of a
run, and that over the default. Settings, pauses and rests are kept in the store. A setting
or a pause creates the store if there is none, as `seenlog push` would.

Examples:
  seenlog host crawl.seen example.com
  seenlog host crawl.seen example.com --delay 5s --quota 10k
  seenlog host crawl.seen '*' --delay 1s --per-host 2      Set the defaults of every host
  seenlog host crawl.seen '*' --pause                      Pause the whole crawl";

/// Show one host, or set its delay, its limits and its pause
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: CreateArgs,

    /// A host, or one of its URLs. '*' stands for the defaults of all, and for the whole crawl
    name: OsString,

    /// The least time between the starts of two of its pages, such as 500ms
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    delay: Option<Duration>,

    /// The most of its pages that are fetched at once
    #[arg(long, value_name = "N")]
    per_host: Option<u32>,

    /// The most of its pages that may be done. Entries past that stay pending
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    quota: Option<u64>,

    /// Fetch none of its pages until --resume
    #[arg(long, group = "pausing")]
    pause: bool,

    /// Fetch none of its pages for this long, such as 2h
    #[arg(long, group = "pausing", value_name = "TIME", value_parser = units::parse_duration)]
    pause_for: Option<Duration>,

    /// End its pause, and its rest after a 429 or after failures
    #[arg(long, group = "pausing")]
    resume: bool,

    /// First drop its own settings, pause, rest and last error. Its counts stay
    #[arg(long)]
    reset: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    fn change(&self) -> HostChange {
        let mut change = if self.reset { HostChange::new().reset() } else { HostChange::new() };
        change = set(change, HostChange::delay, self.delay);
        change = set(change, HostChange::per_host, self.per_host);
        change = set(change, HostChange::quota, self.quota);
        match (self.pause, self.resume) {
            (true, _) => change.pause(),
            (_, true) => change.resume(),
            _ => set(change, HostChange::pause_for, self.pause_for),
        }
    }
}

pub fn run(args: Args) -> Outcome {
    let (name, change) = (args.name.as_encoded_bytes().trim_ascii(), args.change());
    let is_change = change != HostChange::new();
    let store = match is_change && !args.resume && !args.reset {
        true => args.store.open_to_prepare()?,
        false => args.store.write.open_to(is_change, Keys::Any)?,
    };
    let outcome = refuse_expanded_star(&args, &store).and_then(|()| {
        let host = if is_change { store.set_host(name, change) } else { store.host(name) }?;
        Ok((host, store.host(ALL_HOSTS.as_bytes())?))
    });
    let (host, defaults) = store_args::close(store, outcome)?;
    if args.json {
        let mut line = Vec::new();
        host_view::write_json(&host, &mut line);
        Output::print(&String::from_utf8_lossy(&line))
    } else {
        Output::table(&rows(&host, &defaults))
    }
}

/// In a folder that holds only the store, a shell turns a bare `*` into the store's name.
fn refuse_expanded_star(args: &Args, store: &Store) -> Outcome {
    let is_known = || -> Result<bool> {
        let Host { pending, leased, done, failed, .. } =
            store.host(args.name.as_encoded_bytes())?;
        Ok(pending + leased + done + failed > 0)
    };
    if args.store.location() == args.name && !is_known()? {
        let text = "NAME is the store's own name: for all hosts, write '*' in quotes, and for a \
                    host of that name, give one of its URLs";
        return Err(Failure::Usage(text.into()));
    }
    Ok(())
}

fn rows(host: &Host, defaults: &Host) -> Vec<(&'static str, String)> {
    let mut state = host_view::describe_state(host);
    if host.name != ALL_HOSTS && defaults.state == HostState::Paused {
        state.push_str(" (the whole crawl is paused)");
    }
    let mut rows = vec![
        ("host", escape(host.name.as_bytes())),
        ("state", state),
        ("pending", show_count(host.pending)),
        ("leased", show_count(host.leased)),
        ("done", show_count(host.done)),
        ("failed", show_count(host.failed)),
    ];
    let settings = host_view::settings(host).into_iter().zip(host_view::settings(defaults));
    rows.extend(settings.map(|((name, own), (_, default))| {
        let default = default.map(|value| format!("{value} (the default)"));
        (name, own.or(default).unwrap_or_else(|| "not set".into()))
    }));
    rows.extend(host.last_error.iter().map(|error| ("last error", escape(error.as_bytes()))));
    rows
}
