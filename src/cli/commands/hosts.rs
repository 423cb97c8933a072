//! `seenlog hosts`.

use std::borrow::Cow;
use std::io::Write;

use crate::Host;
use crate::cli::host_view;
use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::message::escape;
use crate::cli::term::{Outcome, Output};
use crate::model::key::glob_matches;
use crate::store::in_listing_order;

/// A longer name pushes its own row aside, and not the whole table.
const WIDEST_NAME: usize = 40;
const COUNT_HEADINGS: [&str; 4] = ["pending", "leased", "done", "failed"];

const AFTER_HELP: &str = "\
It works beside a live writer, changes nothing, and makes no pass over the queue.

Examples:
  seenlog hosts crawl.seen | head
  seenlog hosts crawl.seen '*.example.com'
  seenlog hosts crawl.seen --json | jq -r 'select(.state == \"resting\") | .host'";

/// List the hosts, with most pending first
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// A pattern for the whole name: * is any text, and ? is one character
    glob: Option<String>,

    /// Print a JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open_live(Keys::Any)?;
    // A host's name is kept in lower case, and a group as it was given.
    let globs = args.glob.map(|glob| [glob.to_lowercase(), glob]);
    let is_wanted = |host: &Host| {
        let matches = |glob: &String| glob_matches(glob.as_bytes(), host.name.as_bytes());
        globs.as_ref().is_none_or(|globs| globs.iter().any(matches))
    };
    let mut table = Table::default();
    let hosts = store.hosts_in_no_order().filter(|host| host.as_ref().map_or(true, is_wanted));
    let hosts = in_listing_order(hosts.inspect(|host| host.iter().for_each(|it| table.fit(it))));
    let hosts = store_args::close(store, hosts)?;
    let (mut output, mut line) = (Output::stdout()?, Vec::new());
    let table = (!args.json).then_some(table);
    if let Some(table) = &table {
        output.line(table.heading().as_bytes())?;
    }
    for host in hosts {
        let host = &host?;
        line.clear();
        match &table {
            Some(table) => table.write_row(host, &mut line),
            None => host_view::write_json(host, &mut line),
        }
        output.line(&line)?;
    }
    output.flush()
}

/// The widths of the columns.
struct Table {
    name: usize,
    counts: [usize; 4],
}

impl Default for Table {
    fn default() -> Self {
        Self { name: "host".len(), counts: COUNT_HEADINGS.map(str::len) }
    }
}

impl Table {
    fn fit(&mut self, host: &Host) {
        self.name = self.name.max(shown_name(host).len().min(WIDEST_NAME));
        for (width, count) in self.counts.iter_mut().zip(counts(host)) {
            *width = digits(count).max(*width);
        }
    }

    fn heading(&self) -> String {
        let cells = COUNT_HEADINGS.into_iter().zip(self.counts);
        let counts: String = cells.map(|(name, width)| format!("  {name:>width$}")).collect();
        format!("{:1$}{counts}  state", "host", self.name)
    }

    /// `format!` pads a character at a time, which a million rows would feel.
    fn write_row(&self, host: &Host, line: &mut Vec<u8>) {
        let name = shown_name(host);
        line.extend_from_slice(name.as_bytes());
        line.resize(line.len() + self.name.saturating_sub(name.chars().count()), b' ');
        for (width, count) in self.counts.into_iter().zip(counts(host)) {
            line.resize(line.len() + 2 + width - digits(count), b' ');
            let _ = write!(line, "{count}");
        }
        let _ = write!(line, "  {}", host_view::describe_state(host));
        for (name, value) in host_view::settings(host) {
            let _ = value.map(|value| write!(line, "; {name} {value}"));
        }
        if let Some(error) = &host.last_error {
            let _ = write!(line, "; last error: {}", escape(error.as_bytes()));
        }
    }
}

fn counts(host: &Host) -> [u64; 4] {
    [host.pending, host.leased, host.done, host.failed]
}

fn digits(count: u64) -> usize {
    count.checked_ilog10().unwrap_or(0) as usize + 1
}

fn shown_name(host: &Host) -> Cow<'_, str> {
    match host.name.as_bytes() {
        [] => "(none)".into(),
        name if name.iter().all(u8::is_ascii_graphic) => host.name.as_str().into(),
        name => escape(name).into(),
    }
}
