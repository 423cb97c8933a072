//! `seenlog value`.

use std::ffi::OsString;

use serde_json::json;

use crate::Store;
use crate::cli::store_args::{self, Keys, WriteArgs};
use crate::cli::term::message::escape;
use crate::cli::term::units::show_hex;
use crate::cli::term::{Failure, Outcome, Output};

/// How much of each value the list shows.
const SHOWN_BYTES: usize = 60;
const MEASURED_NAMES: usize = 4096;

const AFTER_HELP: &str = "\
Values hold a crawler's own state. One is printed exactly as it is kept, with no line end added;
a terminal gets it escaped. Without --set or --remove, the command only reads.

Examples:
  seenlog value crawl.seen
  seenlog value crawl.seen cursor
  seenlog value crawl.seen cursor --set page-17
  seenlog value crawl.seen cursor --remove";

/// List, read, set or remove the store's named values
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,

    /// The value's name. Without one, all are listed
    name: Option<String>,

    /// Keep this text under NAME
    #[arg(long, value_name = "TEXT", requires = "name", group = "action")]
    #[arg(allow_negative_numbers = true)]
    set: Option<OsString>,

    /// Remove the value NAME
    #[arg(long, requires = "name", group = "action")]
    remove: bool,

    /// Print a JSON object a line
    #[arg(long, group = "action")]
    json: bool,
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open_to(args.set.is_some() || args.remove, Keys::Any)?;
    let outcome = act(&store, &args);
    store_args::close(store, outcome)
}

fn act(store: &Store, args: &Args) -> Outcome {
    let Some(name) = &args.name else { return list(store, args.json) };
    if let Some(text) = &args.set {
        return Ok(store.set_value(name, text.as_encoded_bytes())?);
    }
    let bytes = store.value(name)?.ok_or_else(|| {
        Failure::Failed(format!(
            "there is no value named {name}: `seenlog value` without a name lists them"
        ))
    })?;
    match (args.remove, args.json) {
        (true, _) => Ok(store.remove_value(name)?),
        (_, true) => Output::print(&to_json(name, &bytes)),
        _ => Output::verbatim(&bytes),
    }
}

fn list(store: &Store, as_json: bool) -> Outcome {
    let mut output = Output::stdout()?;
    let mut values = store.values("").map(|value| {
        value.map(|(name, bytes)| match bytes.split_at_checked(SHOWN_BYTES) {
            _ if as_json => (String::new(), to_json(&name, &bytes)),
            Some((start, [_, ..])) => {
                (escape(name.as_bytes()), format!("{}... ({} bytes)", escape(start), bytes.len()))
            }
            _ => (escape(name.as_bytes()), escape(&bytes)),
        })
    });
    let first: Vec<_> = values.by_ref().take(if as_json { 0 } else { MEASURED_NAMES }).collect();
    // The names line up by the widest among the first, since there may be millions.
    let width = first.iter().flatten().map(|(name, _)| name.len()).max().unwrap_or(0);
    for row in first.into_iter().chain(values) {
        let (name, shown) = row?;
        let line = if as_json { shown } else { format!("{name:width$}  {shown}") };
        output.line(line.as_bytes())?;
    }
    output.flush()
}

fn to_json(name: &str, bytes: &[u8]) -> String {
    let mut object = json!({ "name": name, "value": String::from_utf8_lossy(bytes) });
    if str::from_utf8(bytes).is_err() {
        object["value_hex"] = show_hex(bytes).into();
    }
    object.to_string()
}
